//! Verdicts that depend on what the API server and the Job controller make of a kubelet's statuses.

use sandbox::prelude::*;

use super::{NEVER, avoided_by, charges, evict, failures, gpu_job, recorded, wait_unschedulable};
use crate::clusters::plain;

/// Its program exits 0 on SIGTERM, and the Job waits for that exit and counts it.
fn trusting_job(name: &str) -> Value {
    let job = job(name, runs("trap 'exit 0' TERM; sleep 9999 & wait")).with("/spec/podReplacementPolicy", "Failed");
    appwrapper(name, [job]).setting("failureGracePeriodDuration", NEVER)
}

#[test]
fn exiting_zero_at_a_shutdown_is_a_free_reset() {
    let s = plain();
    let aw = s.submit(trusting_job("aw"));
    let pod = aw.wait_running_pod();
    s.kubelet().shut_down_pods_on(pod.node());
    aw.wait_replacement(&pod);
    let retried = aw.get();
    assert_eq!((charges(&retried), recorded(&retried, "disruption")), ((0, 1), vec!["NodeFault"]));
}

/// The operator hears of the Job's success while it still thinks that the pod, which is gone, runs.
fn ends_with_the_pod_watch_behind(end_pod: fn(&Scenario, &Value)) -> Value {
    let s = plain();
    let aw = s.submit(trusting_job("aw").setting("retryLimit", "0"));
    let pod = aw.wait_held_pod();
    let lag = s.delay_events("pods", Duration::MAX);
    let outage = s.inject(Requests::verb("get").to("jobs"), Fault::Refuse(500));
    end_pod(&s, &pod);
    s.collect_pod(pod.name());
    s.wait_for_object("Job", "aw", "to complete", |job| job.is("Complete"));
    drop(outage);
    aw.stays_in("Running", 5);
    drop(lag);
    aw.wait("to end", |aw| aw.phase() != "Running")
}

#[test]
fn an_evicted_pod_that_exits_zero_and_is_gone_fails_a_job_with_no_budget() {
    let ended = ends_with_the_pod_watch_behind(evict);
    assert_eq!((ended.phase(), recorded(&ended, "disruption")), ("Failed", vec!["Evicted"]));
}

#[test]
fn a_deleted_pod_that_exits_zero_and_is_gone_fails_a_job_with_no_budget() {
    let ended = ends_with_the_pod_watch_behind(|s, pod| s.delete("Pod", pod.name()));
    assert_eq!((ended.phase(), recorded(&ended, "disruption")), ("Failed", vec!["Deleted"]));
}

#[test]
fn a_pod_that_finished_and_was_then_drained_away_is_a_success() {
    let ended = ends_with_the_pod_watch_behind(|s, pod| {
        s.kubelet().exit(pod, 0);
        s.wait_for_object("Pod", pod.name(), "to succeed", |pod| pod.phase() == "Succeeded");
        evict(s, pod);
    });
    assert_eq!(ended.phase(), "Succeeded");
}

#[test]
fn a_write_that_finds_an_evicted_pod_gone_does_not_make_its_exit_a_success() {
    let s = plain();
    let no_hold = s.inject(Requests::verb("patch").to("pods"), Fault::Refuse(500));
    let aw = s.submit(trusting_job("aw").setting("retryLimit", "0"));
    let pod = aw.wait_running_pod();
    let [pod_lag, job_lag] = ["pods", "jobs"].map(|resource| s.delay_events(resource, Duration::MAX));
    evict(&s, &pod);
    s.wait_gone("Pod", pod.name());
    s.wait_for_object("Job", "aw", "to complete", |job| job.is("Complete"));
    drop(no_hold);
    s.wait_until("the write", || s.operator_writes().iter().any(|write| write.code == 404));
    drop(job_lag);
    aw.stays_in("Running", 5);
    drop(pod_lag);
    assert_eq!(recorded(&aw.wait_failed(), "disruption"), ["Evicted"]);
}

#[test]
fn pods_that_a_success_policy_stops_may_exit_zero() {
    let s = plain();
    let ranks = job("job", runs("trap 'exit 0' TERM; sleep 9999 & wait")).ranks(3);
    let ranks = ranks.with("/spec/podReplacementPolicy", "Failed");
    let ranks = ranks.with("/spec/successPolicy/rules/-", json!({"succeededIndexes": "0"}));
    let aw = s.submit(appwrapper("aw", [ranks]).setting("retryLimit", "0"));
    s.kubelet().exit(&aw.wait_running_pods(3)[0], 0);
    aw.wait_phase("Succeeded");
}

#[test]
fn each_fault_of_a_node_is_a_disruption_whatever_the_exit_code_rules() {
    let s = plain();
    (3..=4).for_each(|number| drop(s.add_node(node(&s.node(number), 8))));
    let aw = s.submit(gpu_job("aw").setting("retryableExitCodes", "1").setting("retryPausePeriodDuration", "0s"));
    let faults: [fn(&sandbox::Kubelet, &Value); 3] = [
        |kubelet, pod| kubelet.reboot(pod.node()).unwrap(),
        |kubelet, pod| kubelet.lose_container(pod),
        |kubelet, pod| {
            kubelet.exit_because(pod, 128, "StartError", "nvidia-container-cli: device error: unknown device")
        },
    ];
    let mut pod = aw.wait_running_pod();
    for fault in faults {
        fault(s.kubelet(), &pod);
        pod = aw.wait_replacement(&pod);
    }
    let retried = aw.get();
    assert_eq!((charges(&retried), recorded(&retried, "disruption")), ((0, 3), vec!["NodeFault"; 3]));
}

#[test]
fn a_node_that_keeps_refusing_pods_is_ruled_out_and_costs_nothing() {
    let s = plain();
    s.kubelet().refuse_pods_on(&s.node(1), "TopologyAffinityError", "Resources cannot be allocated");
    s.set_cordoned(&s.node(2), true);
    let aw = s.submit(gpu_job("aw"));
    let waiting = wait_unschedulable(&aw);
    assert_eq!((charges(&waiting), recorded(&waiting, "node")), ((0, 0), vec![&*s.node(1); 2]));
    s.set_cordoned(&s.node(2), false);
    assert_eq!(aw.wait_running_pod().node(), s.node(2));
}

#[test]
fn one_restart_in_place_with_a_terminal_code_ends_the_job() {
    let s = plain();
    let job = job("job", runs_forever().with("/restartPolicy", "OnFailure")).with("/spec/backoffLimit", 99);
    let aw = s.submit(appwrapper("aw", [job]).setting("terminalExitCodes", "42"));
    s.kubelet().exit(&aw.wait_running_pod(), 42);
    assert_eq!(failures(&aw.wait_failed())[0]["exitCode"], 42);
}

#[test]
fn a_start_that_hangs_names_the_missing_secret_and_accuses_no_node() {
    let s = plain();
    let spec = runs_forever().with("/volumes/-", json!({"name": "keys", "secret": {"secretName": "token"}}));
    let aw = s.submit(appwrapper("aw", [job("job", spec)]).setting("retryPausePeriodDuration", NEVER));
    let missing = "FailedMount: MountVolume.SetUp failed for volume \"keys\" : secret \"token\" not found";
    aw.wait("to show the cause", |aw| aw.message("PodsReady").ends_with(missing));
    let stuck = aw.pods().remove(0);
    aw.set("warmupGracePeriodDuration", "0s");
    let reset = aw.wait_phase("Resetting");
    assert_eq!([recorded(&reset, "pod"), recorded(&reset, "node")], [[stuck.name()], [stuck.node()]]);
    assert!(recorded(&reset, "message")[0].ends_with(missing), "{reset}");

    s.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}}));
    aw.patch(json!({}).setting("warmupGracePeriodDuration", NEVER).setting("retryPausePeriodDuration", "0s"));
    assert_eq!(avoided_by(&aw.wait_replacement(&stuck)), [""; 0]);
}

#[test]
fn a_log_that_was_just_rotated_is_no_hang() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [job("job", runs("echo started; sleep infinity"))]));
    let pod = aw.wait_running_pod();
    aw.stays_in("Running", 5);
    s.kubelet().log(&pod, "the last line of a full log");
    s.kubelet().rotate_log(&pod);
    let looks = s.inject(Requests::all().to("pods/log"), Fault::Delay(Duration::ZERO));
    aw.set("progressTimeoutDuration", "4s");
    s.wait_until("a look", || looks.hits() > 0);
    s.kubelet().keep_logging(&pod);
    s.wait_until("another look, or a verdict", || looks.hits() > 1 || aw.get().retries() > 0);
    assert_eq!(aw.phases(), ["Resuming", "Running"]);
}

#[test]
fn a_progress_bar_needs_a_heartbeat_and_the_verdict_says_so() {
    let s = plain();
    let bar = runs("for i in $(seq 900); do printf '\\rstep %s' $i >&2; sleep 1; done");
    let aw = s.submit(appwrapper("aw", [job("job", bar)]).setting("retryLimit", "0"));
    let pod = aw.wait_running_pod();
    let beat =
        || s.patch("Pod", pod.name(), json!({}).setting("heartbeat", &chrono::Utc::now().timestamp().to_string()));
    beat();
    aw.set("progressTimeoutDuration", "3s");
    s.stays(8, "it runs", || beat().phase() == "Running" && aw.get().phase() == "Running");
    assert!(recorded(&aw.wait_failed(), "message")[0].contains("progress bar"));
}
