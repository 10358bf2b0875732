//! Watches drive progress, and no verdict rests on one that lags.

use sandbox::prelude::*;

use crate::clusters::plain;

fn one_job() -> Value {
    appwrapper("aw", [job("job", runs_forever())])
}

#[test]
fn a_new_job_is_not_missing_while_its_watch_lags() {
    let s = plain();
    let lag = s.delay_events("jobs", Duration::from_secs(2));
    let aw = s.submit(one_job());
    s.kubelet().exit(&aw.wait_running_pod(), 0);
    aw.wait_phase("Succeeded");
    assert!(lag.hits() > 0);
    assert!(aw.history().iter().all(|version| !version.is("Unhealthy")));
}

#[test]
fn a_job_that_loses_our_label_is_not_missing() {
    let s = plain();
    let aw = s.submit(one_job());
    aw.wait_running_pod();
    s.patch("Job", "job", json!({"metadata": {"labels": {names::APPWRAPPER_LABEL: null}}}));
    aw.stays_in("Running", 3);
}

#[test]
fn quota_is_held_for_a_pod_that_the_watch_has_not_shown() {
    let s = plain();
    let unseen = s.delay_events("pods", Duration::MAX);
    let aw = s.submit(one_job());
    let pod = s.wait_for("a running pod", || aw.running_pods().pop());
    s.kubelet().refuse_to_die(&pod);
    aw.set_suspend(true);
    s.wait_gone("Job", "job");
    aw.stays_in("Suspending", 3);

    assert!(unseen.hits() > 0);
    drop(unseen);
    s.kubelet().let_die(&pod);
    aw.wait_phase("Suspended");
}

#[test]
fn a_terminal_code_counts_when_the_failure_of_the_job_arrives_first() {
    let s = plain();
    let aw = appwrapper("aw", [job("job", runs_forever()).fails_at_once()]);
    let aw = s.submit(aw.impatient().setting("terminalExitCodes", "42"));
    let pod = aw.wait_held_pod();
    let unseen = s.delay_events("pods", Duration::MAX);
    s.kubelet().exit(&pod, 42);
    assert_eq!(aw.wait_phase("Failed").retries(), 0);
    assert!(unseen.hits() > 0);
}

#[test]
fn the_event_of_a_failed_pod_is_what_prompts_the_reset() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [pod("pod", runs_forever())]).impatient());
    let pod = aw.wait_held_pod();
    let unseen = s.delay_events("pods", Duration::MAX);
    s.kubelet().exit(&pod, 1);
    s.wait_until("the event to be held", || unseen.hits() > 0);
    aw.stays_in("Running", 2);
    drop(unseen);
    aw.wait_replacement(&pod);
}
