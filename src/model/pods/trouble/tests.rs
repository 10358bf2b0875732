use serde_json::json;

use crate::model::pods::fixtures::{TestPod, end, pod};
use crate::model::pods::pod::Pod;

/// The state; then the disruption, whether it was interrupted, and the codes that are judged.
fn summary(pod: &Pod) -> String {
    let mut words = vec![format!("{:?}", pod.state)];
    if let Some(trouble) = &pod.trouble {
        words.extend(trouble.disruption.map(|disruption| format!("{disruption:?}")));
        words.extend(trouble.interrupted.then(|| "interrupted".into()));
        words.extend(trouble.judged_codes.iter().map(i32::to_string));
    }
    words.join(" ")
}

#[track_caller]
fn assert_all(cases: impl IntoIterator<Item = (&'static str, TestPod, &'static str)>) {
    for (case, pod, expected) in cases {
        assert_eq!(summary(&pod.read()), expected, "{case}");
    }
}

fn a() -> TestPod {
    pod("a")
}

fn with_init(pod: TestPod, restart_policy: &str, state: serde_json::Value, last: serde_json::Value) -> TestPod {
    pod.with(json!({
        "spec": {"initContainers": [{"name": "init", "restartPolicy": restart_policy}]},
        "status": {"initContainerStatuses": [{"name": "init", "state": state, "lastState": last}]},
    }))
}

fn with_sidecar(pod: TestPod, code: i32, second: i64) -> TestPod {
    with_init(pod, "Always", end(code, "Error", second), json!({}))
}

fn in_phase(pod: TestPod, phase: &str) -> TestPod {
    pod.with(json!({"status": {"phase": phase}}))
}

#[test]
fn exiting_zero_is_a_success_only_if_nobody_asked_for_it() {
    assert_all([
        ("by itself", a().exited(0, 4), "Succeeded"),
        ("collected in the same second", a().exited(0, 5).removed(5), "Succeeded"),
        ("drained later", a().exited(0, 4).targeted("EvictionByEvictionAPI", 9).removed(9), "Succeeded"),
        ("deleted before its kubelet had reported", a().exited(0, 4).deleted(10), "Succeeded"),
        ("deleted, on a node whose clock is behind", a().deleted(5).exited(0, 4), "Lost interrupted"),
        ("deleted while only its sidecar ran", with_sidecar(a().exited(0, 4), 143, 12).deleted(10), "Succeeded"),
        ("an eviction that was never carried out", a().targeted("PreemptionByScheduler", 2).exited(0, 4), "Succeeded"),
        ("deleted", a().deleted(5).exited(0, 7), "Lost interrupted"),
        ("deleted, and quick to exit", a().deleted(5).exited(0, 5), "Lost interrupted"),
        ("evicted", a().evicted(5).exited(0, 7), "Lost Evicted interrupted"),
        ("evicted, at the last step", a().evicted(5).exited(0, 7).removed(9), "Lost Evicted interrupted"),
        ("shutdown", a().shut_down(0, 7), "Lost NodeFault interrupted"),
        ("shutdown, then collected", a().shut_down(0, 7).removed(50), "Lost NodeFault interrupted"),
        ("only the condition", a().exited(0, 7).targeted("TerminationByKubelet", 8), "Lost NodeFault interrupted"),
        ("pressure", in_phase(a().shut_down(0, 7), "Failed"), "Failed NodeFault"),
        (
            "a device's taint",
            a().targeted("DeletionByDeviceTaintManager", 5).deleted(5).exited(0, 7),
            "Lost NodeFault interrupted",
        ),
    ]);
}

#[test]
fn an_exit_that_a_deletion_caused_is_not_judged() {
    assert_all([
        ("after it", a().deleted(5).exited(1, 6), "Lost"),
        ("by its signal", a().deleted(5).exited(143, 5), "Lost"),
        ("at the last step", a().exited(143, 7).removed(9), "Lost"),
        ("on a node whose clock is behind", a().deleted(5).exited(1, 4), "Lost"),
        ("well before it", a().deleted(10).exited(143, 4), "Failed 143"),
        ("seen by the API server before it", a().exited(42, 5).removed(5), "Failed 42"),
        ("evicted after its own failure", a().exited(1, 4).evicted(10), "Failed 1"),
    ]);
}

#[test]
fn the_nodes_faults_are_disruptions() {
    let lost = json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown", "finishedAt": null}});
    let creating = json!({"waiting": {"reason": "ContainerCreating"}});
    let no_gpu = "error running hook #0: nvidia-container-cli: device error: GPU-1: unknown device";
    let too_new = "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13";
    let low = "The node was low on resource: memory.";
    assert_all([
        ("reboot", a().ended(255, "Unknown", 9), "Failed NodeFault"),
        ("reboot, reported after a deletion", a().deleted(5).ended(255, "Unknown", 9), "Lost NodeFault"),
        ("the program's own 255", a().exited(255, 9), "Failed 255"),
        ("lost", a().main("Failed", lost.clone(), json!({})), "Failed NodeFault"),
        ("gone from the runtime", a().main("Failed", creating, lost), "Failed NodeFault"),
        ("no GPU", a().ended(128, "StartError", 9).saying(no_gpu), "Failed NodeFault"),
        ("no CDI device", a().waiting("CreateContainerError", "unresolvable CDI devices gpu=0"), "Failed NodeFault"),
        ("an image that asks too much", a().ended(128, "StartError", 9).saying(too_new), "Failed 128"),
        ("a program that quotes the runtime", a().exited(1, 9).saying(no_gpu), "Failed 1"),
        ("pressure", a().exited(137, 9).ended_by_kubelet("Evicted", low), "Failed NodeFault"),
    ]);
    for reason in ["TopologyAffinityError", "SMTAlignmentError", "TaintToleration", "NodePorts", "NotYetInvented"] {
        let refused = a().with(json!({"status": {"phase": "Failed", "containerStatuses": null}}));
        assert_all([(reason, refused.ended_by_kubelet(reason, "Pod was rejected: no"), "Failed NodeFault")]);
    }
}

#[test]
fn codes_that_the_kubelet_caused_and_those_of_sidecars_are_not_judged() {
    let over_limit = |pod: TestPod| pod.ended_by_kubelet("Evicted", "Usage of EmptyDir volume exceeds the limit");
    let probed = || a().with(json!({"spec": {"containers": [{"name": "main", "livenessProbe": {}}]}}));
    let init_failed = with_init(a().waiting("PodInitializing", ""), "", end(42, "Error", 1), json!({}));
    assert_all([
        ("its own storage limit", over_limit(a().exited(137, 9)), "Failed"),
        ("lost at that eviction", over_limit(a().ended(137, "ContainerStatusUnknown", 9)), "Failed"),
        ("its own deadline", a().exited(143, 9).ended_by_kubelet("DeadlineExceeded", "too long"), "Failed"),
        ("a failed probe", probed().exited(137, 9), "Failed"),
        ("out of memory, with a probe", probed().ended(137, "OOMKilled", 9), "Failed 137"),
        ("a sidecar keeps it running", in_phase(with_sidecar(a().exited(9, 2), 143, 1), "Running"), "Failed 9"),
        (
            "a crash loop",
            a().main("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}}), end(3, "Error", 1)),
            "Failed 3",
        ),
        ("an init container", in_phase(init_failed, "Failed"), "Failed 42"),
    ]);
}

#[test]
fn the_message_comes_from_whoever_knows_best() {
    let cases = [
        (a().exited(1, 5).saying("out of\nmemory"), "out of memory"),
        (a().exited(1, 5), "Error"),
        (a().exited(137, 5).saying("step 9").ended_by_kubelet("Evicted", "too large"), "Evicted: too large"),
        (a().waiting("InvalidImageName", "no such form"), "InvalidImageName \"\": no such form"),
        (a().shut_down(0, 5), "Terminated: shutdown; it exited 0 when told to stop, which is no success"),
    ];
    for (pod, expected) in cases {
        assert_eq!(pod.read().trouble.as_ref().unwrap().message, expected);
    }
}

#[test]
fn a_container_restart_is_seen() {
    let on_failure = || a().with(json!({"spec": {"restartPolicy": "OnFailure"}}));
    let init = |policy, code| with_init(on_failure(), policy, end(0, "Completed", 2), end(code, "Error", 1));
    let cases = [
        ("restarted", a().restarted(42, "Error", 5), Some((vec![42], false))),
        ("about to be", on_failure().main("Running", end(42, "Error", 5), json!({})), Some((vec![42], false))),
        ("by a reboot", a().restarted(255, "Unknown", 5), Some((vec![], false))),
        ("and deleted since", a().restarted(42, "Error", 5).deleted(6).exited(143, 7), Some((vec![42], false))),
        ("an init container", init("", 7), Some((vec![7], true))),
        ("an init container that passed twice", init("", 0), None),
        ("a sidecar", init("Always", 7), None),
        ("stopped by a deletion", on_failure().deleted(4).main("Running", end(1, "Error", 5), json!({})), None),
    ];
    for (case, pod, expected) in cases {
        let restart = pod.read().restart.clone();
        assert_eq!(restart.map(|restart| (restart.trouble.judged_codes, restart.before_work)), expected, "{case}");
    }
}

#[test]
fn a_pods_earlier_state_tells_cause_from_effect() {
    let drained = a().exited(0, 5).targeted("EvictionByEvictionAPI", 5).removed(5);
    let cases = [
        (a().deleted(5).exited(1, 7), a().exited(1, 7).removed(9), "Lost"),
        (a().deleted(5), a().exited(0, 7).removed(9), "Lost interrupted"),
        (a().exited(0, 5), drained, "Succeeded"),
        (a().of_job(true).deleted(5), a().of_job(true).deleted(5).exited(0, 7), "Lost interrupted"),
        (a().of_job(false).deleted(5), a().of_job(false).deleted(5).exited(0, 7), "Lost"),
        (a().of_job(false).deleted(5), a().of_job(false).exited(0, 7).removed(9), "Lost"),
    ];
    for (row, (earlier, later, expected)) in cases.into_iter().enumerate() {
        assert_eq!(summary(&later.read().following(Some(&earlier.read()))), expected, "row {row}");
    }
}

#[test]
fn a_device_that_is_missing_or_unhealthy_is_the_nodes_fault() {
    let jit_cdi = "error running hook: failed to create the automatic CDI modifier: failed to generate CDI spec for \
        mode \"auto\": failed to initialize NVML: Driver Not Loaded";
    let with_device = |health: &str| {
        let devices = json!([{"name": "nvidia.com/gpu", "resources": [{"resourceID": "GPU-1", "health": health}]}]);
        let main = json!({"name": "main", "state": end(1, "Error", 5), "allocatedResourcesStatus": devices});
        a().with(json!({"status": {"phase": "Failed", "containerStatuses": [main]}}))
    };
    assert_all([
        ("under the toolkit's default mode", a().ended(128, "StartError", 5).saying(jit_cdi), "Failed NodeFault"),
        ("a program that prints those words", a().exited(1, 5).saying(jit_cdi), "Failed 1"),
        ("unhealthy", with_device("Unhealthy"), "Failed NodeFault"),
        ("healthy", with_device("Healthy"), "Failed 1"),
        ("of unknown health", with_device("Unknown"), "Failed 1"),
    ]);
}

#[test]
fn a_refusal_for_cores_is_the_pods_only_if_no_node_would_take_it() {
    let refused = |why| {
        in_phase(a(), "Failed")
            .ended_by_kubelet("SMTAlignmentError", &format!("Pod was rejected: SMT Alignment Error: {why}"))
    };
    assert_all([
        ("an odd count", refused("requested 3 cpus not multiple cpus per core = 2"), "Failed"),
        ("none free", refused("not enough free physical CPUs"), "Failed NodeFault"),
    ]);
}

#[test]
fn a_restart_that_a_rule_asks_for_is_no_fault_until_it_loops() {
    let ruled = |operator: &str, state, last| {
        let rule = json!({"action": "RestartAllContainers", "exitCodes": {"operator": operator, "values": [42]}});
        let main = json!({"name": "main", "restartPolicy": "Never", "restartPolicyRules": [rule]});
        a().main("Running", state, last).with(json!({"spec": {"containers": [main]}}))
    };
    let (running, none) = (|| json!({"running": {}}), || json!({}));
    let waiting = |reason| json!({"waiting": {"reason": reason}});
    let made_up = || json!({"terminated": {"exitCode": 137, "reason": "RestartingAllContainers"}});
    let all_restart = json!({"status": {"conditions": [{"type": "AllContainersRestarting", "status": "True"}]}});
    let own_policy = json!({"spec": {"containers": [{"name": "main", "restartPolicy": "OnFailure"}]}});
    // The codes that are judged if it has failed, and whether it counts as restarted.
    let cases = [
        ("the exit", ruled("In", end(42, "Error", 5), none()), None, false),
        ("a neighbour's exit", ruled("In", end(137, "Error", 5), none()).with(all_restart), None, false),
        ("removed", ruled("In", waiting("RestartingAllContainers"), made_up()), None, false),
        ("back", ruled("In", running(), made_up()), None, false),
        ("back, alone", ruled("In", running(), end(42, "Error", 5)), None, false),
        ("any other code", ruled("NotIn", end(1, "Error", 5), none()), None, false),
        ("no rule's code", ruled("In", end(1, "Error", 9), made_up()), Some(vec![1]), false),
        ("a loop", ruled("In", waiting("CrashLoopBackOff"), made_up()), Some(vec![]), false),
        ("its own policy", a().main("Running", end(1, "Error", 5), none()).with(own_policy), None, true),
    ];
    for (case, pod, codes, restarted) in cases {
        let pod = pod.read();
        let judged = pod.trouble.as_ref().map(|trouble| trouble.judged_codes.clone());
        assert_eq!((judged, pod.restart.is_some()), (codes, restarted), "{case}");
    }
}

#[test]
fn a_gate_is_named_unless_it_is_a_step_of_admission() {
    let gated = |gates: &[&str]| {
        let scheduled = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"});
        let spec =
            json!({"nodeName": null, "schedulingGates": Vec::from_iter(gates.iter().map(|it| json!({"name": it})))});
        a().with(json!({"spec": spec, "status": {"phase": "Pending", "conditions": [scheduled]}}))
            .read()
            .obstacle
            .clone()
    };
    assert_eq!(gated(&["kueue.x-k8s.io/topology"]), None);
    assert_eq!(
        gated(&["kueue.x-k8s.io/topology", "kueue.x-k8s.io/admission"]).unwrap(),
        "SchedulingGated: nothing has lifted the gate kueue.x-k8s.io/admission"
    );
}
