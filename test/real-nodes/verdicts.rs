//! The operator's verdicts on what a real kubelet reports.

use sandbox::prelude::*;

use crate::cluster::{fills_the_disk, real, wait_logged};

/// Longer than any test waits, so a test that passes has not waited for it.
const NEVER: &str = "1h";
const EXITS_ZERO_ON_SIGTERM: &str = "trap 'exit 0' TERM; echo working";

/// A crash leaves it in `Resetting`, with no retry to disturb the record.
fn one_attempt(job: Value) -> Value {
    appwrapper("aw", [job]).setting("retryPausePeriodDuration", NEVER)
}

/// What was done about the first failure on its record, and that failure.
#[track_caller]
fn verdict(aw: &AppWrapper) -> (String, Value) {
    let found = aw.wait("to end an attempt", |found| found["status"]["failures"].is_array());
    let failure = found["status"]["failures"][0].clone();
    (text(&failure["remedy"]).to_owned(), failure)
}

#[track_caller]
fn assert_free_reset(aw: &AppWrapper, disruption: &str) -> Value {
    let (remedy, failure) = verdict(aw);
    assert_eq!((&*remedy, text(&failure["disruption"]), aw.get().retries()), ("Reset", disruption, 0), "{failure}");
    failure
}

#[test]
#[ignore = "needs root"]
fn exiting_zero_under_disk_pressure_is_a_free_reset() {
    let s = real(1);
    let aw = s.submit(one_attempt(job("job", fills_the_disk(EXITS_ZERO_ON_SIGTERM))));
    let failure = assert_free_reset(&aw, "NodeFault");
    assert!(text(&failure["message"]).contains("low on resource: ephemeral-storage"), "{failure}");
}

#[test]
#[ignore = "needs root"]
fn exiting_zero_when_evicted_for_its_own_storage_is_no_success() {
    let s = real(1);
    let script = format!("{EXITS_ZERO_ON_SIGTERM}; dd if=/dev/zero of=/scratch/data bs=1M count=5; sleep 9999 & wait");
    let spec = runs(&script).with("/volumes/-", json!({"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}}));
    let spec = spec.with("/containers/0/volumeMounts/-", json!({"name": "scratch", "mountPath": "/scratch"}));
    let (remedy, failure) = verdict(&s.submit(one_attempt(job("job", spec).fails_at_once())));
    assert_eq!((&*remedy, text(&failure["cause"])), ("Reset", "Workload"), "{failure}");
    assert!(failure["exitCode"] == 137 || text(&failure["message"]).contains("exceeds the limit"), "{failure}");
}

#[test]
#[ignore = "needs root"]
fn exiting_zero_when_deleted_or_drained_is_no_success() {
    let s = real(1);
    let start = |name: &str, agent| {
        // With this policy the Job waits for the exit, and without an agent counts it as a success.
        let job = job(name, runs(&format!("{EXITS_ZERO_ON_SIGTERM}; sleep 9999 & wait")));
        let aw = one_attempt(job.with("/spec/podReplacementPolicy", "Failed")).with("/metadata/name", name);
        let aw = s.submit(aw.setting("retryLimit", "0").setting("disruptionLimit", "1").setting("agent", agent));
        wait_logged(&s, &aw.wait_running_pod(), "working");
        aw
    };
    let (deleted, drained) = (start("deleted", "off"), start("drained", "on"));
    let first = drained.wait_running_pod();
    s.delete("Pod", first.name());
    wait_logged(&s, &drained.wait_replacement(&first), "working");
    s.delete("Pod", deleted.wait_running_pod().name());
    let (remedy, failure) = verdict(&deleted);
    assert!(remedy == "Reset" && text(&failure["message"]).contains("exited 0"), "{failure}");

    s.kubectl().run(&["drain", &s.node(1), "--delete-emptydir-data"]).checked().unwrap();
    assert_free_reset(&drained, "Drained");
}

#[test]
#[ignore = "needs root"]
fn a_reboot_is_a_disruption_whatever_the_exit_code_rules() {
    let s = real(1);
    let aw = s.submit(one_attempt(job("job", runs_forever())).setting("retryableExitCodes", "1"));
    let pod = aw.wait_running_pod();
    s.real_nodes().reboot(pod.node()).unwrap();
    assert_eq!(assert_free_reset(&aw, "NodeFault")["exitCode"], 255);
    aw.wait_replacement(&pod);
}

#[test]
#[ignore = "needs root"]
fn containers_that_the_kubelet_has_lost_are_a_disruption() {
    let s = real(1);
    let aw = s.submit(one_attempt(job("job", runs_forever()).ranks(2)).setting("retryableExitCodes", "1"));
    aw.wait_running_pods(2);
    s.real_nodes().reboot_with_empty_runtime(&s.node(1)).unwrap();
    assert_eq!(assert_free_reset(&aw, "NodeFault")["exitCode"], 137);
}

#[test]
#[ignore = "needs root"]
fn a_kubelets_refusal_is_a_disruption() {
    let s = real(1);
    // Past the scheduler, as if the node had lost a GPU since.
    let aw = s.submit(one_attempt(job("job", runs_forever().gpus(9).with("/nodeName", s.node(1)))));
    let failure = assert_free_reset(&aw, "NodeFault");
    assert!(text(&failure["message"]).contains("Pod was rejected"), "{failure}");
}

#[test]
#[ignore = "needs root"]
fn a_container_restart_is_a_failure() {
    let s = real(1);
    // Only its first run fails, so it never shows CrashLoopBackOff.
    let fails_once = |name: &str, pods| {
        let spec = runs("[ -e /scratch/ran ] || { touch /scratch/ran; exit 42; }; sleep 9999")
            .with("/restartPolicy", "OnFailure")
            .with("/volumes/-", json!({"name": "scratch", "emptyDir": {}}))
            .with("/containers/0/volumeMounts/-", json!({"name": "scratch", "mountPath": "/scratch"}));
        one_attempt(job(name, spec).ranks(pods)).with("/metadata/name", name)
    };
    let terminal = s.submit(fails_once("terminal", 1).setting("terminalExitCodes", "42"));
    let (ranks, lone) =
        (s.submit(fails_once("ranks", 2).setting("stableRunDuration", "0s")), s.submit(fails_once("lone", 1)));
    for (aw, expected) in [(terminal, "Fail"), (ranks, "Reset")] {
        let (remedy, failure) = verdict(&aw);
        assert_eq!((&*remedy, &failure["exitCode"]), (expected, &json!(42)), "{failure}");
    }
    let has_restarted = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"] == 1;
    s.wait_until("the lone pod to restart", || lone.pods().iter().any(has_restarted));
    lone.wait_ready();
    lone.stays_in("Running", 2);
}

#[test]
#[ignore = "needs root"]
fn a_start_that_hangs_names_the_missing_secret_and_is_retried() {
    let s = real(1);
    let spec = runs_forever().with("/volumes/-", json!({"name": "keys", "secret": {"secretName": "token"}}));
    let spec = spec.with("/containers/0/volumeMounts/-", json!({"name": "keys", "mountPath": "/keys"}));
    let aw = s.submit(one_attempt(job("job", spec)));
    let missing = "secret \"token\" not found";
    aw.wait("to show the cause", |found| found.message("PodsReady").contains(missing));
    let stuck = aw.pods().remove(0);
    aw.set("warmupGracePeriodDuration", "0s");
    let (_, failure) = verdict(&aw);
    assert_eq!([text(&failure["pod"]), text(&failure["node"])], [stuck.name(), stuck.node()]);
    assert!(text(&failure["message"]).contains(missing), "{failure}");

    s.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}}));
    aw.patch(json!({}).setting("warmupGracePeriodDuration", NEVER).setting("retryPausePeriodDuration", "0s"));
    aw.wait_replacement(&stuck);
}

#[test]
#[ignore = "needs root"]
fn without_an_agent_a_log_that_was_just_rotated_is_no_hang() {
    let s = real(1);
    let aw = s.submit(one_attempt(job("job", runs("echo started; sleep 9999"))).setting("agent", "off"));
    let pod = aw.wait_running_pod();
    let (timeout, log) = (15, || s.cluster().api().log(s.namespace(), pod.name()));
    wait_logged(&s, &pod, "started");
    // So that the operator looks at the log as soon as it has a timeout.
    aw.stays_in("Running", timeout);
    s.wait_until("the log to be rotated", || {
        let lines = log().map_or(usize::MAX, |log| log.lines().count());
        // A rotation in the middle of the writing leaves too little for another.
        if (1..40_000).contains(&lines) {
            s.kubectl().run(&["exec", pod.name(), "--", "sh", "-c", "seq 40000 > /proc/1/fd/1"]).checked().unwrap();
        }
        lines == 0
    });

    aw.set("progressTimeoutDuration", &format!("{timeout}s"));
    s.wait_until("a look at the log", || s.operator_requests().iter().any(|request| request.resource == "pods/log"));
    aw.stays_in("Running", 2);
}

#[test]
#[ignore = "needs root"]
fn without_an_agent_a_progress_bar_cannot_be_seen_and_the_verdict_says_so() {
    let s = real(1);
    let bar = runs("while true; do printf '\\r%s' \"$(date)\"; sleep 1; done");
    let (_, failure) = verdict(
        &s.submit(one_attempt(job("job", bar)).setting("agent", "off").setting("progressTimeoutDuration", "3s")),
    );
    let message = text(&failure["message"]);
    assert!(message.contains("progress bar") && message.contains("heartbeat"), "{failure}");
}

#[test]
#[ignore = "needs root"]
fn the_end_of_a_long_log_is_recorded_with_its_lines() {
    let s = real(1);
    let script = "seq 2000 | sed 's/.*/batch & of the first epoch, and all is well/'; echo out of memory; exit 1";
    let aw = one_attempt(job("job", runs(script)).fails_at_once()).setting("captureLogTail", "true");
    let (_, failure) = verdict(&s.submit(aw));
    let end = "\nbatch 2000 of the first epoch, and all is well\nout of memory";
    assert!(text(&failure["message"]).trim_end().ends_with(end), "{failure}");
}

#[test]
#[ignore = "needs root"]
fn exiting_zero_after_a_failed_liveness_probe_is_a_failure_that_names_the_probe() {
    let s = real(1);
    let probe = json!({"exec": {"command": ["false"]}, "initialDelaySeconds": 5, "periodSeconds": 2});
    let spec = runs(&format!("{EXITS_ZERO_ON_SIGTERM}; sleep 99999 & wait")).with("/containers/0/livenessProbe", probe);
    let submit = |agent| {
        s.submit(
            one_attempt(job(agent, spec.clone()).fails_at_once()).with("/metadata/name", agent).setting("agent", agent),
        )
    };
    for aw in ["on", "off"].map(submit) {
        let (remedy, failure) = verdict(&aw);
        assert_eq!((&*remedy, text(&failure["cause"])), ("Reset", "Workload"), "{failure}");
        assert!(text(&failure["message"]).contains("Liveness probe failed"), "{failure}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_pods_finalizer_does_not_hold_up_the_deletion_of_a_namespace() {
    let s = real(1);
    let spec = runs(&format!("{EXITS_ZERO_ON_SIGTERM}; sleep 99999 & wait"));
    s.submit(appwrapper("aw", [job("job", spec)])).wait_held_pod();
    s.delete("Namespace", s.namespace());
    s.wait_gone("Namespace", s.namespace());
}
