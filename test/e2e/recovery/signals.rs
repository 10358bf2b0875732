//! Health signals beyond a lasting Autopilot label, and the circuit breaker.

use sandbox::prelude::*;

use super::own_fleet::OwnFleet;
use super::{NEVER, charges, failures, gpu_job, let_a_second_pass, on_node, recorded, wait_unschedulable};

const GPU_MARK: &str = "health.workload.codeflare.dev/nvidia.com_gpu";

fn with_health(node_health: Value) -> OwnFleet {
    OwnFleet::new(json!({"nodeHealth": node_health}))
}

/// Starts a job on node 1, with node 2 cordoned so that it has nowhere else to go.
fn start_cornered<'a>(s: &'a Scenario, appwrapper: Value) -> (AppWrapper<'a>, Value) {
    s.set_cordoned(&s.node(2), true);
    let aw = s.submit(appwrapper);
    let pod = aw.wait_running_pod();
    (aw, pod)
}

#[test]
fn an_overwritten_flag_still_moves_the_job_and_a_hold_keeps_it_off() {
    let fleet = with_health(json!({"holdPeriod": NEVER}));
    let s = &fleet.scenario;
    let (aw, first) = start_cornered(s, gpu_job("aw"));
    let_a_second_pass(&aw);
    s.set_gpu_health(&s.node(1), "EVICT");
    s.wait_for_object("Node", &s.node(1), "to be marked", |node| node.label(GPU_MARK) == "NoExecute");
    s.set_gpu_health(&s.node(1), "WARN");
    wait_unschedulable(&aw);

    fleet.restart_operator();
    s.stays(3, "the node is held", || {
        s.get("Node", &s.node(1)).label(GPU_MARK) == "Held" && aw.running_pods().is_empty()
    });
    s.set_cordoned(&s.node(2), false);
    assert_eq!(aw.wait_replacement(&first).node(), s.node(2));
    assert_eq!(charges(&aw.get()), (0, 1));
}

#[test]
fn a_flag_that_is_overwritten_while_it_settles_still_moves_the_job() {
    let fleet = with_health(json!({"holdPeriod": "2s", "circuitBreaker": {"minNodes": 2, "settlePeriod": "3s"}}));
    let s = &fleet.scenario;
    let (aw, first) = start_cornered(s, gpu_job("aw"));
    let_a_second_pass(&aw);
    s.set_gpu_health(&s.node(1), "EVICT");
    s.set_gpu_health(&s.node(1), "WARN");
    // The hold ends by itself.
    assert_eq!(aw.wait_replacement(&first).node(), s.node(1));
    assert_eq!(recorded(&aw.get(), "disruption"), ["NodeFlagged"]);
}

#[test]
fn an_eks_condition_moves_a_gpu_job_for_good_and_leaves_a_cpu_job() {
    let fleet = with_health(json!({"presets": ["eks-node-monitoring-agent"]}));
    let s = &fleet.scenario;
    let (cpu, _) = start_cornered(s, appwrapper("cpu", [job("cpu", runs_forever())]));
    let (gpu, first) = start_cornered(s, gpu_job("gpu"));
    let report = |status| s.kubelet().set_node_condition(&s.node(1), "AcceleratedHardwareReady", status, "Xid");
    report("False").unwrap();
    wait_unschedulable(&gpu);
    s.set_cordoned(&s.node(2), false);
    assert_eq!(gpu.wait_replacement(&first).node(), s.node(2));
    assert_eq!(recorded(&gpu.get(), "message"), ["the node is flagged AcceleratedHardwareReady=False"]);
    assert_eq!(cpu.phases(), ["Resuming", "Running"]);

    report("True").unwrap();
    s.wait_for_object("Node", &s.node(1), "to lose its mark", |node| node.label(GPU_MARK).is_empty());
}

#[test]
fn a_taint_rule_for_the_whole_node_moves_a_job_that_tolerates_the_taint() {
    let fleet = with_health(json!({"rules": [{"taint": {"key": "repair", "value": "now"}, "effect": "NoExecute"}]}));
    let s = &fleet.scenario;
    let tolerant = runs_forever().with("/tolerations/-", json!({"key": "repair", "operator": "Exists"}));
    let (aw, _) = start_cornered(s, appwrapper("aw", [job("job", tolerant)]));
    let taint = |value| {
        let taints = json!([{"key": "repair", "value": value, "effect": "NoSchedule"}]);
        s.patch("Node", &s.node(1), json!({"spec": {"taints": taints}}))
    };
    taint("later");
    aw.stays_in("Running", 2);
    taint("now");
    assert_eq!(recorded(&wait_unschedulable(&aw), "message"), ["the node is flagged repair=now"]);
}

#[test]
fn a_vanished_gpu_excuses_a_failure_and_moves_no_healthy_pod() {
    let fleet = with_health(json!({"presets": ["device-plugin"]}));
    let s = &fleet.scenario;
    let start = |name: &str| {
        let aw = appwrapper(name, [job(name, runs_forever().gpus(1))]).setting("failureGracePeriodDuration", NEVER);
        start_cornered(s, aw.setting("nodeFlagGracePeriodDuration", NEVER))
    };
    let ((healthy, _), (hit, pod)) = (start("healthy"), start("hit"));
    s.kubelet().exit(&pod, 1);
    hit.wait("to be unhealthy", |aw| aw.is("Unhealthy"));
    s.patch_status("Node", &s.node(1), json!({"allocatable": {names::GPU: "7"}}));
    hit.wait_replacement(&pod);
    let excused = hit.get();
    assert_eq!(charges(&excused), (0, 1));
    assert_eq!(recorded(&excused, "message"), ["Error (the node lost a nvidia.com/gpu)"]);
    assert_eq!(healthy.phases(), ["Resuming", "Running"]);
}

#[test]
fn a_flood_of_flags_moves_nothing_until_one_is_left() {
    // Long enough that a busy machine cannot turn the flood into thirty lone flags.
    let fleet = with_health(json!({"circuitBreaker": {"settlePeriod": "1500ms"}}));
    let s = &fleet.scenario;
    (3..=40).for_each(|number| drop(s.add_node(node(&s.node(number), 8))));
    let start = |name: &str, number| {
        let aw = s.submit(appwrapper(name, [job(name, on_node(runs_forever().gpus(8), &s.node(number)))]));
        aw.wait_running_pod();
        aw
    };
    let (bad, cleared_last) = (start("bad", 5), start("cleared-last", 30));
    let held = |value| format!("appwrapper_migrations_held{{resource=\"{}\"}} {value}", names::GPU);

    (1..=30).for_each(|number| s.set_gpu_health(&s.node(number), "EVICT"));
    fleet.wait_metric(&held(1));
    fleet.wait_node_event("MigrationsHeld");
    // Past the settling, only the breaker holds them.
    s.stays(17, "nothing moves", || failures(&bad.get()).is_empty());

    (1..=30).filter(|number| *number != 5).for_each(|number| s.set_gpu_health(&s.node(number), "PASS"));
    fleet.wait_metric(&held(0));
    bad.wait("to be moved", |aw| recorded(aw, "reason") == ["AutopilotNoExecute"]);
    assert_eq!(cleared_last.phases(), ["Resuming", "Running"]);
}

#[test]
fn a_replacement_keeps_off_a_node_with_a_bad_condition_and_is_counted() {
    let fleet = OwnFleet::new(
        json!({"nodeHealth": {"rules": [{"condition": {"type": "Broken", "status": "True"}, "effect": "NoExecute"}]}}),
    );
    let s = &fleet.scenario;
    let aw = s.submit(appwrapper("aw", [sweep("trials", 1, 2, runs_forever())]));
    let first = aw.wait_running_pod();
    let other = [s.node(1), s.node(2)].into_iter().find(|node| node != first.node()).unwrap();
    s.set_cordoned(&other, true);
    s.kubelet().set_node_condition(first.node(), "Broken", "True", "Test").unwrap();
    wait_unschedulable(&aw);
    s.set_cordoned(&other, false);
    assert_eq!(aw.wait_replacement(&first).node(), other);
    assert_eq!(aw.phases(), ["Resuming", "Running"]);
    fleet.wait_metric("appwrapper_pod_replacements_total{cause=\"Disruption\"} 1");
}
