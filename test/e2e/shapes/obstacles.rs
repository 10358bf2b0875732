//! Waits that are nobody's fault.

use sandbox::prelude::*;

use super::{WARMUP, alone, patient, set_graces, trial};
use crate::clusters::{WIDGET, plain};
use crate::faults::exclusive::exclusive;

fn forbid(s: &Scenario, resource: &str) {
    s.create(object("v1", "ResourceQuota", "full", json!({"hard": {resource: 0}})));
    s.wait_for_object("ResourceQuota", "full", "to be enforced", |quota| !quota["status"]["used"].is_null());
}

/// Ends every grace once the refusal is on record, and returns what the AppWrapper then says that it waits for.
#[track_caller]
fn obstacle(s: &Scenario, aw: &AppWrapper) -> (String, String) {
    s.wait_until("a refusal", || {
        let is_its = |event: &Value| text(&event["involvedObject"]["name"]).starts_with(aw.name());
        s.list("v1/Event").iter().any(|event| is_its(event) && text(&event["reason"]).starts_with("FailedCreate"))
    });
    set_graces(aw, "0s");
    let found = aw.wait("to name the obstacle", |found| found.is("Obstructed") || found.phase() != "Running");
    aw.stays_in("Running", 1);
    set_graces(aw, "1h");
    (found.reason("Obstructed").to_owned(), found.message("PodsReady").to_owned())
}

#[test]
fn pods_that_a_resource_quota_refuses_are_waited_for() {
    let s = plain();
    forbid(&s, "pods");
    let components = [
        job("job", runs_forever()),
        job_set("set", [(1, job("ranks", runs_forever()))]),
        pytorch_job("train", 1, runs_forever()),
        stateful_set("db", 1, runs_forever()),
        deployment("web", 1, runs_forever()),
    ];
    let all = components.map(|component| s.submit(alone(component)));
    for aw in &all {
        let (reason, words) = obstacle(&s, aw);
        assert!(reason == "WaitingForResourceQuota" && words.contains("exceeded quota: full"), "{reason}: {words}");
    }
    s.delete("ResourceQuota", "full");
    let ready = all[0].wait_ready();
    assert_eq!((ready.is("Obstructed"), ready.retries()), (false, 0));
}

struct KueueOutage<'a>(&'a Cluster);

impl Drop for KueueOutage<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.0.kueue().start(&KueueOptions::external()) {
            eprintln!("Kueue is not back for the next test: {error:#}");
        }
    }
}

#[test]
fn pods_and_components_are_waited_for_while_kueues_webhook_is_down() {
    let (_turn, s) = exclusive();
    let running = s.submit(patient(appwrapper("trials", [sweep("trials", 1, 2, runs_forever())])));
    let first = running.wait_running_pod();
    // Kueue's webhook also refuses changes to AppWrappers, so both must be set up beforehand.
    forbid(&s, "count/jobs.batch");
    let starting = s.submit(patient(appwrapper("job", [job("job", runs_forever())])));
    starting.wait("to wait for the quota", |found| found.reason("Obstructed") == "WaitingForResourceQuota");
    running.set(WARMUP, "15s");

    let outage = KueueOutage(s.cluster());
    s.cluster().kueue().stop();
    s.kubelet().exit(&first, 0);
    for aw in [&running, &starting] {
        let found = aw.wait("to wait for Kueue", |found| found.reason("Obstructed") == "WaitingForKueue");
        assert!(found.message("PodsReady").contains("failed calling webhook"), "{found}");
    }
    drop(outage);
    running.set(WARMUP, "1h");
    s.delete("ResourceQuota", "full");

    trial(&s, &running, 1);
    starting.wait_ready();
    assert!([running, starting].iter().all(|aw| aw.get()["status"]["failures"].is_null()));
}

#[test]
fn a_right_that_the_operator_lacks_is_named_and_waited_for() {
    let s = plain();
    let aw = s.submit(patient(appwrapper("aw", [WIDGET.object("widget", json!({})), job("job", runs_forever())])));
    let waiting = aw.wait("to wait", |found| found.reason("Obstructed") == "WaitingForPermission");
    assert!(waiting.message("Obstructed").contains("widgets"), "{waiting}");
    set_graces(&aw, "0s");
    aw.stays_in("Resuming", 2);
    set_graces(&aw, "1h");
    s.grant(&s.cluster().operator().user(), &["create", "get", "delete"], "sandbox.test", "widgets");
    assert_eq!(aw.wait_ready().retries(), 0);
}
