//! Failures that a pod's phase does not show.

use sandbox::prelude::*;

use super::{recorded, wait_unschedulable};
use crate::clusters::plain;

#[test]
fn the_schedulers_reason_is_shown_while_a_pod_waits() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [job("job", runs_forever().gpus(9))]));
    let waiting = wait_unschedulable(&aw);
    assert!(waiting.message("PodsReady").contains("Insufficient nvidia.com/gpu"), "{waiting}");
    assert_eq!((waiting.phase(), waiting.is("Unhealthy")), ("Running", false));
}

#[test]
fn a_pull_error_is_shown_and_is_a_fault_only_at_the_warm_up_deadline() {
    let s = plain();
    s.kubelet().hold_pending(s.namespace(), "ImagePullBackOff", "not found");
    let aw = s.submit(appwrapper("aw", [job("job", runs_forever())]).impatient().setting("retryLimit", "0"));
    let words = "ImagePullBackOff in container main (busybox:1.37): not found";
    aw.wait("to show the error", |aw| aw.message("PodsReady") == words);
    aw.stays_in("Running", 2);
    aw.set("warmupGracePeriodDuration", "0s");
    assert!(recorded(&aw.wait_failed(), "message")[0].ends_with(words));
}

#[test]
fn only_a_workload_whose_pods_are_all_seen_to_be_silent_is_hung() {
    let s = plain();
    let start = |name: &str| {
        let aw = s.submit(appwrapper(name, [job(name, runs("echo started; sleep infinity")).ranks(2)]));
        let last_pod = aw.wait_running_pods(2).remove(1);
        (aw, last_pod)
    };
    let ((logging, chatty), (unreadable, mute)) = (start("logging"), start("unreadable"));
    s.kubelet().keep_logging(&chatty);
    s.kubelet().make_logs_unreadable(&mute);
    for aw in [&logging, &unreadable] {
        aw.set("progressTimeoutDuration", "2s");
    }
    logging.stays_in("Running", 6);

    s.kubelet().go_quiet(&chatty);
    let reset = logging.wait_phase("Resetting");
    assert_eq!((reset.retries(), reset.reason("Unhealthy")), (1, "NoProgress"));
    assert_eq!(unreadable.phases(), ["Resuming", "Running"]);
}

#[test]
fn a_sign_of_life_that_ages_while_it_is_read_is_no_proof_of_a_hang() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [job("aw", runs_forever()).ranks(2)]));
    let pods = aw.wait_running_pods(2);
    let slow_logs = s.inject(Requests::all().to("pods/log"), Fault::Delay(Duration::from_secs(4)));
    s.kubelet().log(&pods[0], "the only line");
    s.kubelet().keep_logging(&pods[1]);
    aw.set("progressTimeoutDuration", "3s");
    s.wait_until("another look, or a verdict", || slow_logs.hits() > 3 || aw.get().retries() > 0);
    assert_eq!(aw.phases(), ["Resuming", "Running"]);
}
