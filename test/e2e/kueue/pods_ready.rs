//! Kueue's `waitForPodsReady`. Its timeouts are either an hour or a second, so that no outcome depends on speed.

use sandbox::prelude::*;

use super::support::*;
use crate::clusters::options;

const GAVE_UP: &str = "DeactivatedDueToRequeuingLimitExceeded";

fn waiting_for_pods(timeout: &str) -> KueueOptions {
    let requeuing = json!({"backoffLimitCount": 2, "backoffBaseSeconds": 1, "backoffMaxSeconds": 1});
    let waiting = json!({"timeout": timeout, "recoveryTimeout": timeout, "requeuingStrategy": requeuing});
    KueueOptions::external().config(json!({"waitForPodsReady": waiting}))
}

fn distinct(history: &[Value], read: impl Fn(&Value) -> Option<Value>) -> Value {
    let mut values: Vec<_> = history.iter().filter_map(read).collect();
    values.dedup();
    values.into()
}

#[test]
fn only_a_job_that_stays_unready_for_too_long_is_requeued() {
    let cluster = Cluster::private(options().without_leader_election().kueue(waiting_for_pods("1h")));
    let s = Scenario::new(&cluster);
    s.create_queue(64);
    let quick = s.submit(gpu_job("quick", 1).impatient());
    let slow = s.submit(gpu_job("slow", 1).impatient().setting("retryPausePeriodDuration", "1h"));
    let (quick_pod, slow_pod) = (quick.wait_running_pod(), slow.wait_running_pod());
    let [workload, _] = [&quick, &slow].map(|aw| aw.wait_workload("to be ready", |found| found.is("PodsReady")));

    s.kubelet().exit(&quick_pod, 1);
    quick.wait_workload("to recover", |found| found.reason("PodsReady") == "Recovered");
    let reasons = distinct(&workload_history(&s, &quick), |found| found.condition("PodsReady").get("reason").cloned());
    assert_eq!(reasons, json!(["Started", "WaitForRecovery", "Recovered"]));

    cluster.kueue().start(&waiting_for_pods("1s")).unwrap();
    let unschedulable = s.submit(gpu_job("unschedulable", 16));
    s.kubelet().hold_pending(s.namespace(), "ContainerCreating", "");
    s.kubelet().exit(&slow_pod, 1);
    for (aw, first_cause) in [(&unschedulable, "WaitForStart"), (&slow, "WaitForRecovery")] {
        assert_eq!(wait_released(aw, GAVE_UP)["spec"]["active"], false);
        let history = workload_history(&s, aw);
        let evicted = history.iter().find(|found| found.is("Evicted")).unwrap();
        // The second can pass before the condition is first written, and Kueue then reads it as `WaitForStart`.
        let cause = Some(evicted.reason("PodsReady")).filter(|reason| !reason.is_empty()).unwrap_or("WaitForStart");
        assert_eq!((evicted.reason("Evicted"), cause), ("PodsReadyTimeout", first_cause));
        assert_eq!(distinct(&history, |found| found["status"]["requeueState"].get("count").cloned()), json!([1, 2]));
    }
    assert_undisturbed(&s, &quick, &workload);

    cluster.kueue().start(&waiting_for_pods("1h")).unwrap();
    s.kubelet().release_pending(s.namespace());
    set_active(&s, &slow, true);
    slow.wait_replacement(&slow_pod);
    assert_eq!([&quick, &slow, &unschedulable].map(|aw| aw.get().retries()), [1, 1, 0]);
}
