//! The phases, and the conditions and events that go with them.

use sandbox::prelude::*;

use crate::clusters::plain;

fn one_job() -> Value {
    appwrapper("aw", [job("job", runs_forever()).fails_at_once()])
}

#[test]
fn a_job_runs_to_success_and_keeps_its_resources() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [service("service"), job("job", runs_forever())]));
    let pod = aw.wait_running_pod();
    let running = aw.wait_phase("Running");
    assert!(running.is("QuotaReserved") && running.is("ResourcesDeployed") && !running.is("Unhealthy"));
    assert_eq!(running.reason("PodsReady"), "SufficientPodsReady");
    let component = &running["status"]["componentStatus"][1];
    assert_eq!([&component["apiVersion"], &component["kind"], &component["name"]], ["batch/v1", "Job", "job"]);
    assert!(json!({"status": component}).is("ResourcesDeployed"));

    s.kubelet().exit(&pod, 0);
    let succeeded = aw.wait_phase("Succeeded");
    assert!(!succeeded.is("QuotaReserved") && succeeded.is("ResourcesDeployed"));
    assert_eq!(succeeded.reason("QuotaReserved"), "Succeeded");
    assert_eq!(aw.phases(), ["Resuming", "Running", "Succeeded"]);
    assert!(s.find("Job", "job").is_some() && s.find("Service", "service").is_some());
}

#[test]
fn kubectl_shows_the_phase_and_conditions() {
    let s = plain();
    s.submit(one_job()).wait_running_pod();
    let table = s.kubectl().run(&["get", "aw"]).checked().unwrap().stdout;
    let (header, row) = table.split_once('\n').unwrap();
    for (column, value) in [("STATUS", "Running"), ("QUOTA RESERVED", "True"), ("UNHEALTHY", "False")] {
        assert!(row[header.find(column).unwrap()..].starts_with(value), "{column} in\n{table}");
    }
}

#[test]
fn nothing_exists_while_suspended() {
    let s = plain();
    let aw = s.submit(one_job().with("/spec/suspend", true));
    let suspended = aw.wait_phase("Suspended");
    assert_eq!(suspended["status"]["componentStatus"][0]["name"], "");
    assert_eq!(suspended["status"]["componentStatus"][0]["podSets"][0]["path"], "template.spec.template");
    s.stays(2, "there is no Job", || s.list("Job").is_empty());

    aw.set_suspend(false);
    aw.wait_running_pod();
    aw.set_suspend(true);
    let suspended = aw.wait_phase("Suspended");
    for condition in ["QuotaReserved", "ResourcesDeployed", "PodsReady", "Unhealthy"] {
        assert_eq!(suspended.condition(condition)["status"], "False", "{condition}");
    }
    assert!(s.list("Job").is_empty() && aw.pods().is_empty());
    assert_eq!(aw.wait_event("Suspending")["type"], "Normal");
    assert_eq!(aw.phases(), ["Suspended", "Resuming", "Running", "Suspending", "Suspended"]);
}

#[test]
fn a_suspension_runs_to_its_end_and_costs_no_retry() {
    let s = plain();
    let aw = s.submit(one_job().setting("retryLimit", "0"));
    let pod = aw.wait_running_pod();
    s.kubelet().refuse_to_die(&pod);
    aw.set_suspend(true);
    aw.wait_phase("Suspending");
    aw.set_suspend(false);
    aw.stays_in("Suspending", 2);

    s.kubelet().let_die(&pod);
    aw.wait_replacement(&pod);
    assert_eq!(aw.get().retries(), 0);
    assert_eq!(aw.phases(), ["Resuming", "Running", "Suspending", "Suspended", "Resuming", "Running"]);
}

#[test]
fn a_reset_can_be_suspended() {
    let s = plain();
    let aw = s.submit(one_job().setting("retryPausePeriodDuration", "1h"));
    s.kubelet().exit(&aw.wait_running_pod(), 1);
    aw.wait_phase("Resetting");
    aw.set_suspend(true);
    let suspended = aw.wait_phase("Suspended");
    assert!(!suspended.is("QuotaReserved"));
    assert_eq!([suspended.reason("PodsReady"), suspended.reason("Unhealthy")], ["Suspended", "Suspended"]);
}

#[test]
fn faults_are_retried_up_to_the_limit_with_the_quota_held() {
    let s = plain();
    let aw = s.submit(one_job().impatient().setting("retryLimit", "2"));
    let mut pod = aw.wait_running_pod();
    for retries in 1..=2 {
        s.kubelet().exit(&pod, 1);
        pod = aw.wait_replacement(&pod);
        let retried = aw.get();
        assert_eq!(retried.retries(), retries);
        assert!(!retried.is("Unhealthy"));
    }
    assert!(
        aw.history().iter().filter(|version| !version.phase().is_empty()).all(|version| version.is("QuotaReserved"))
    );

    s.kubelet().exit(&pod, 1);
    let failed = aw.wait_failed();
    assert_eq!(failed.retries(), 2);
    assert!(failed.is("Unhealthy") && s.list("Job").is_empty() && aw.pods().is_empty());
}

#[test]
fn three_retries_are_the_default() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [job("job", runs("exit 1"))]).impatient());
    assert_eq!(aw.wait_failed().retries(), 3);
}

#[test]
fn a_failed_component_is_a_fault_without_grace() {
    let s = plain();
    let aw = s.submit(one_job().setting("failureGracePeriodDuration", "1h").setting("retryLimit", "0"));
    s.kubelet().exit(&aw.wait_running_pod(), 1);
    assert_eq!(aw.wait_failed().reason("Unhealthy"), "FailedComponent");
    let event = aw.wait_event("Unhealthy");
    assert_eq!(event["type"], "Normal");
    assert!(["FailedComponent: ", "FoundFailedPods: "].iter().any(|start| text(&event["message"]).starts_with(start)));
}

#[test]
fn deleting_the_component_that_does_the_work_fails_it_without_a_retry() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [service("service"), job("job", runs_forever())]).impatient());
    aw.wait_running_pod();
    s.delete("Job", "job");
    let failed = aw.wait_failed();
    assert_eq!((failed.reason("Unhealthy"), failed.retries()), ("MissingComponent", 0));
    assert!(text(&aw.wait_event("Unhealthy")["message"]).starts_with("MissingComponent: "));
}

#[test]
fn one_managed_by_another_controller_is_left_alone() {
    let s = plain();
    let theirs = s.submit(one_job().with("/spec/managedBy", "example.com/other"));
    let ours = appwrapper("ours", [pod("ours", runs_forever())]);
    s.submit(ours.with("/spec/managedBy", "workload.codeflare.dev/appwrapper-controller")).wait_running_pod();

    let untouched = theirs.get();
    assert!(untouched["status"].is_null() && !untouched.has_finalizer(names::FINALIZER), "{untouched}");
    assert!(s.list("Job").is_empty());
}
