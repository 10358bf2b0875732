//! A job whose own code never fails is not failed by its cluster. A test changes no setting but a wait that it shortens.

mod roles;
mod waiting;

use sandbox::prelude::*;

/// The remedy and the kind of disruption of each attempt that has ended.
fn incidents(appwrapper: &Value) -> Vec<String> {
    let records = items(&appwrapper["status"]["failures"]).iter();
    records.map(|record| format!("{} {}", text(&record["remedy"]), text(&record["disruption"])).trim().into()).collect()
}

#[track_caller]
fn wait_incident(aw: &AppWrapper) -> Value {
    aw.wait("to end an attempt", |found| !incidents(found).is_empty())
}

/// Lets its pods finish, and checks that the first attempt succeeds.
#[track_caller]
fn assert_succeeds_undisturbed(s: &Scenario, aw: &AppWrapper, pods: &[Value]) {
    pods.iter().for_each(|pod| s.kubelet().exit(pod, 0));
    assert_eq!(incidents(&aw.wait_phase("Succeeded")), [""; 0]);
}

#[track_caller]
fn assert_uncharged(appwrapper: &Value) {
    assert_eq!((appwrapper.retries(), &appwrapper["status"]["disruptionCount"]), (0, &Value::Null), "{appwrapper}");
}
