//! Grace periods and pauses.
//!
//! Most tests set a period of an hour, see that nothing happens, and then shorten it. That also shows that a changed
//! annotation takes effect at once.

use chrono::{DateTime, TimeDelta, Utc};
use sandbox::prelude::*;

use crate::clusters::plain;

const QUIET_SECONDS: u64 = 3;

fn one_job() -> Value {
    appwrapper("aw", [job("job", runs_forever()).fails_at_once()])
}

fn time(timestamp: &Value) -> DateTime<Utc> {
    text(timestamp).parse().unwrap()
}

fn forbid(s: &Scenario, resource: &str) {
    s.create(object("v1", "ResourceQuota", "none", json!({"hard": {resource: 0}})));
    s.wait_for_object("ResourceQuota", "none", "to be enforced", |quota| !quota["status"]["used"].is_null());
}

#[test]
fn pods_that_lack_their_priority_class_fault_at_the_admission_grace() {
    let s = plain();
    let aw = appwrapper("aw", [job("job", runs_forever().with("/priorityClassName", "absent"))]);
    let aw = aw.setting("admissionGracePeriodDuration", "1h").setting("warmupGracePeriodDuration", "2h");
    let aw = s.submit(aw.setting("retryLimit", "0"));
    aw.wait("to name the class", |aw| aw.message("PodsReady").contains("absent"));
    aw.stays_in("Running", QUIET_SECONDS);
    aw.set("admissionGracePeriodDuration", "1s");
    assert_eq!(aw.wait_failed().reason("Unhealthy"), "InsufficientPodsReady");
}

#[test]
fn a_refused_create_is_tried_again_until_it_works() {
    let s = plain();
    forbid(&s, "count/jobs.batch");
    let aw = s.submit(one_job());
    aw.wait_phase("Resuming");
    aw.stays_in("Resuming", QUIET_SECONDS);
    s.delete("ResourceQuota", "none");
    aw.wait_running_pod();
    assert_eq!(aw.get().retries(), 0);
}

#[test]
fn a_failed_pod_faults_at_the_failure_grace() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [pod("pod", runs_forever())]).setting("failureGracePeriodDuration", "1h"));
    s.kubelet().exit(&aw.wait_running_pod(), 1);
    aw.wait("to find the failed pod", |aw| aw.is("Unhealthy") && aw.reason("Unhealthy") == "FoundFailedPods");
    aw.stays_in("Running", QUIET_SECONDS);
    aw.set("failureGracePeriodDuration", "1s");
    let reset = aw.wait_phase("Resetting");
    assert_eq!((reset.reason("Unhealthy"), reset.retries()), ("FoundFailedPods", 1));
    assert!(!reset.is("PodsReady"));
}

/// A StatefulSet that is past its admission grace loses a pod, whose replacement stays Pending.
fn lose_a_pod(s: &Scenario) -> AppWrapper<'_> {
    let aw = appwrapper("aw", [stateful_set("db", 2, runs_forever()).with("/spec/podManagementPolicy", "Parallel")]);
    let aw = s.submit(aw.setting("failureGracePeriodDuration", "1h"));
    let pods = aw.wait_running_pods(2);
    aw.set("admissionGracePeriodDuration", "0s");
    s.kubelet().hold_pending(s.namespace(), "ContainerCreating", "");
    s.delete("Pod", pods[0].name());
    s.wait_until("the pod to go", || aw.pods().iter().all(|pod| pod.uid() != pods[0].uid()));
    aw.wait("to be short of a pod", |aw| !aw.is("PodsReady"));
    aw.stays_in("Running", QUIET_SECONDS);
    aw
}

#[test]
fn a_pod_replaced_within_the_failure_grace_resets_nothing() {
    let s = plain();
    let aw = lose_a_pod(&s);
    s.kubelet().release_pending(s.namespace());
    aw.wait_running_pods(2);
    assert!(!aw.get().is("Unhealthy"));
    assert_eq!(aw.phases(), ["Resuming", "Running"]);
}

#[test]
fn a_retry_waits_out_the_pause() {
    let s = plain();
    let aw = s.submit(one_job().setting("retryPausePeriodDuration", "6s"));
    let first = aw.wait_running_pod();
    s.kubelet().exit(&first, 1);
    let second = aw.wait_replacement(&first);

    let history = aw.history();
    let paused = history.iter().rfind(|version| version.phase() == "Resetting").unwrap();
    let unhealthy_since = time(&paused.condition("Unhealthy")["lastTransitionTime"]);
    assert!(time(&second["metadata"]["creationTimestamp"]) >= unhealthy_since + TimeDelta::seconds(6));
}

fn fail_and_hold(s: &Scenario) -> AppWrapper<'_> {
    let aw = s.submit(one_job().setting("retryLimit", "0").setting("deletionOnFailureGracePeriodDuration", "1h"));
    s.kubelet().exit(&aw.wait_running_pod(), 1);
    let held = aw.wait("to pause its deletion", |aw| aw.reason("DeletingResources") == "DeletionPaused");
    assert!(held.phase() == "Failed" && !held.is("DeletingResources"));
    s.stays(QUIET_SECONDS, "Job and quota are kept", || s.find("Job", "job").is_some() && aw.get().is("QuotaReserved"));
    aw
}

#[test]
fn a_failure_is_kept_for_debugging_until_its_grace_ends() {
    let s = plain();
    let aw = fail_and_hold(&s);
    aw.set("deletionOnFailureGracePeriodDuration", "1s");
    aw.wait_failed();
    assert!(s.list("Job").is_empty());
}

#[test]
fn a_failure_kept_for_debugging_gives_way_to_a_suspension() {
    let s = plain();
    let aw = fail_and_hold(&s);
    aw.set_suspend(true);
    aw.wait_failed();
    assert!(s.list("Job").is_empty());
}

#[test]
fn resources_go_at_the_success_ttl() {
    let s = plain();
    // Zero is not honoured, so the configured week applies.
    let aw = s.submit(appwrapper("aw", [job("job", runs("exit 0"))]).setting("successTTLDuration", "0s"));
    aw.wait_phase("Succeeded");
    s.stays(QUIET_SECONDS, "the Job is kept", || s.find("Job", "job").is_some());
    aw.set("successTTLDuration", "1s");
    assert_eq!(aw.wait("to be torn down", |aw| !aw.is("ResourcesDeployed")).phase(), "Succeeded");
    assert!(s.list("Job").is_empty() && aw.pods().is_empty());
}

#[test]
fn the_ttl_of_a_job_becomes_the_success_ttl() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [job("job", runs_forever()).with("/spec/ttlSecondsAfterFinished", 1)]));
    let pod = aw.wait_running_pod();
    assert_eq!(s.get("Job", "job")["spec"]["ttlSecondsAfterFinished"], Value::Null);
    s.kubelet().exit(&pod, 0);
    assert_eq!(aw.wait("to be torn down", |aw| !aw.is("ResourcesDeployed")).phase(), "Succeeded");
    assert!(s.list("Job").is_empty());
}
