//! What an AppWrapper costs the API server, by its audit log.

use sandbox::audit::Request;
use sandbox::prelude::*;

use crate::clusters::{external_kueue, options, plain};

const REST_SECONDS: u64 = 8;

fn three_components(name: &str) -> Value {
    let job = |role: &str| job(&format!("{name}-{role}"), runs_forever().gpus(1));
    appwrapper(name, [job("leader"), job("worker"), service(name)])
}

/// Waits for the requests that trail the last change, such as events and the pruning of the history, and then expects no more.
fn assert_comes_to_rest(s: &Scenario) {
    let mut last = (0, std::time::Instant::now());
    let settled = s.wait_for("the operator to pause", || {
        let count = s.operator_requests().len();
        if count != last.0 {
            last = (count, std::time::Instant::now());
        }
        (last.1.elapsed() > Duration::from_secs(7)).then_some(count)
    });
    s.stays(REST_SECONDS, "the operator makes no request", || s.operator_requests().len() == settled);
}

fn is_status_write(request: &&Request) -> bool {
    request.resource == "appwrappers/status" && request.is_write()
}

/// The audit log trails the objects, so this waits until it shows so many.
fn requests_after_status_writes(s: &Scenario, count: usize) -> Vec<Request> {
    s.wait_for("the audit log", || {
        let requests = s.operator_requests();
        let stored = requests.iter().filter(is_status_write).filter(|write| write.code == 200).count();
        (stored >= count).then_some(requests)
    })
}

#[test]
fn three_components_start_with_seven_writes_and_nine_requests() {
    let s = plain();
    // Hiding the pods keeps their progress out of the count.
    let unseen = s.delay_events("pods", Duration::MAX);
    s.submit(three_components("aw")).wait_phase("Running");
    let requests = requests_after_status_writes(&s, 2);
    drop(unseen);
    let writes: Vec<_> = requests.iter().filter(|request| request.is_write()).collect();
    // The webhook tries three components and two pods, and lists the quotas.
    let trials = requests.iter().filter(|it| it.is_dry_run || it.resource == "resourcequotas").count();
    assert!(writes.len() <= 7 && requests.len() - trials <= 9 && trials <= 6, "{requests:#?}");
    assert_eq!(writes.iter().filter(|write| matches!(write.resource.as_str(), "jobs" | "services")).count(), 3);
}

#[test]
fn many_pods_start_with_a_handful_of_status_writes() {
    let s = plain();
    let large = appwrapper("large", [job("large", runs_forever()).ranks(40)]);
    s.submit(large.setting("admissionGracePeriodDuration", "5m")).wait_running_pods(40);
    let requests = requests_after_status_writes(&s, 3);
    assert!(requests.iter().filter(is_status_write).count() <= 5, "{requests:#?}");
}

fn bring_one_to_each_phase(s: &Scenario) {
    s.submit(three_components("running")).wait_running_pods(2);
    s.submit(three_components("suspended").with("/spec/suspend", true)).wait_phase("Suspended");
    s.submit(appwrapper("succeeded", [job("succeeded", runs("exit 0"))])).wait_phase("Succeeded");
    s.submit(appwrapper("failed", [job("failed", runs("exit 1"))]).setting("retryLimit", "0")).wait_failed();
}

#[test]
fn nothing_is_asked_at_rest_in_any_phase_and_nothing_is_written_on_a_restart() {
    let s = Scenario::new(&Cluster::private(options().without_leader_election()));
    bring_one_to_each_phase(&s);
    assert_comes_to_rest(&s);

    let before = s.operator_writes();
    s.cluster().operator().restart().unwrap();
    // Passes are taken in order, so the old AppWrappers have had theirs once a new one runs.
    Scenario::new(s.cluster()).submit(three_components("new")).wait_running_pods(2);
    assert_eq!(s.operator_writes(), before);
}

#[test]
fn nothing_is_asked_at_rest_as_kueues_job_side() {
    let s = external_kueue();
    s.create_queue(2);
    let admitted = s.submit(three_components("admitted").queued());
    admitted.wait_workload("to be ready", |workload| workload.is("PodsReady"));
    let queued = s.submit(three_components("queued").queued());
    queued.wait_workload("to be pending", |workload| workload.reason("QuotaReserved") == "Pending");
    assert_comes_to_rest(&s);
}
