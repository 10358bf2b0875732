use serde_json::{Value, json};

use super::*;
use crate::config::node_rules::GPU;
use crate::model::nodes::marks;

const MARK: &str = "health.workload.codeflare.dev/nvidia.com_gpu";

struct Clocked {
    fleet: Fleet,
    now: Time,
}

impl Clocked {
    fn new(nodes: usize, health: Value) -> Self {
        let settings = serde_json::from_value(json!({"nodeHealth": health})).unwrap();
        let fleet = Fleet::new(Arc::new(HealthRules::new(&settings)), true);
        let mut clocked = Self { fleet, now: Time::UNIX_EPOCH + TimeDelta::hours(1) };
        (0..nodes).for_each(|index| clocked.set(index, "PASS", json!({})));
        clocked
    }

    /// Changes a node, 20 ms after whatever came last.
    fn set(&mut self, index: usize, health: &str, extra: Value) {
        let resources = json!({"cpu": 8, GPU: 4, "pods": 110});
        let mut node = json!({
            "metadata": {"name": index.to_string(), "labels": {"autopilot.ibm.com/gpuhealth": health}},
            "status": {"capacity": resources, "allocatable": resources},
        });
        json_patch::merge(&mut node, &extra);
        let node = Node::read(&node.to_string(), self.fleet.rules()).unwrap();
        self.now += TimeDelta::milliseconds(20);
        self.fleet.update(&index.to_string(), Some(Arc::new(node)), self.now);
    }

    fn moves(&self, index: usize) -> bool {
        matches!(self.fleet.migration(&index.to_string(), &[GPU.into()], Time::UNIX_EPOCH, self.now), Migration::Now(_))
    }

    fn unavailable(&self) -> Value {
        json!(self.fleet.unavailable(self.fleet.get("0").unwrap()))
    }

    fn marks(&self) -> Option<Value> {
        marks::patch(self.fleet.get("0").unwrap(), &self.fleet, self.now)
    }
}

#[test]
fn an_overwritten_flag_moves_the_pods_that_were_there_and_no_later_ones() {
    let mut cluster = Clocked::new(2, json!({}));
    cluster.set(0, "EVICT", json!({}));
    cluster.set(0, "WARN", json!({}));
    assert!(cluster.moves(0));
    assert_eq!(cluster.fleet.migration("0", &[GPU.into()], cluster.now, cluster.now), Migration::No);
    assert_eq!(cluster.fleet.migration("0", &["cpu".into()], Time::UNIX_EPOCH, cluster.now), Migration::No);
}

#[test]
fn a_flood_moves_nothing_on_its_way_in_or_out() {
    let mut cluster = Clocked::new(40, json!({}));
    for (index, health) in (0..30).map(|index| (index, "EVICT")).chain((1..30).map(|index| (index, "PASS"))) {
        cluster.set(index, health, json!({}));
        assert!((0..40).all(|index| !cluster.moves(index)));
        if (index, health) == (29, "EVICT") {
            cluster.now += TimeDelta::hours(1);
            assert_eq!(cluster.fleet.held_resources().len(), 1);
        }
    }
    cluster.now += TimeDelta::seconds(2);
    assert_eq!((0..40).filter(|index| cluster.moves(*index)).collect::<Vec<_>>(), [0]);
}

#[test]
fn what_is_unavailable_follows_the_signal() {
    let mut cluster = Clocked::new(1, json!({"presets": ["device-plugin"]}));
    let cases = [
        ("WARN", json!({}), json!({})),
        ("TESTING", json!({}), json!({GPU: "4"})),
        ("PASS", json!({"spec": {"unschedulable": true}}), json!({"cpu": "8", GPU: "4"})),
        ("PASS", json!({"status": {"capacity": {GPU: 3}, "allocatable": {GPU: 3}}}), json!({GPU: "1"})),
    ];
    for (health, extra, unavailable) in cases {
        cluster.set(0, health, extra);
        assert_eq!(cluster.unavailable(), unavailable);
    }
    assert!(!cluster.moves(0));
    assert_eq!(cluster.fleet.device_lost_around("0", None, cluster.now), Some(GPU));
    assert_eq!(cluster.fleet.device_lost_around("0", None, cluster.now + TimeDelta::minutes(5)), None);
}

#[test]
fn a_hold_survives_a_restart_and_then_ends() {
    let mut cluster = Clocked::new(1, json!({"holdPeriod": "1h"}));
    cluster.set(0, "EVICT", json!({}));
    let evicting = cluster.marks().unwrap();
    assert_eq!(evicting["metadata"]["labels"][MARK], "NoExecute");
    cluster.set(0, "WARN", evicting);
    let held = cluster.marks().unwrap();
    assert_eq!(held["metadata"]["labels"][MARK], "Held");

    let mut restarted = Clocked::new(0, json!({"holdPeriod": "1h"}));
    restarted.set(0, "WARN", held);
    assert_eq!((restarted.marks(), restarted.unavailable()), (None, json!({GPU: "4"})));
    restarted.now += TimeDelta::minutes(61);
    assert_eq!(restarted.marks().unwrap()["metadata"]["labels"], json!({MARK: null}));
}

fn condition(kind: &str, status: &str) -> Value {
    json!({"status": {"conditions": [{"type": kind, "status": status}]}})
}

#[test]
fn each_preset_reads_its_conditions_the_right_way_round() {
    let cases = [
        ("nvsentinel", "SysLogsXIDError", "True", "False"),
        ("eks-node-monitoring-agent", "KernelReady", "False", "True"),
        ("node-problem-detector", "ReadonlyFilesystem", "True", "False"),
    ];
    for (preset, kind, bad, good) in cases {
        let mut cluster = Clocked::new(2, json!({"presets": [preset]}));
        cluster.set(0, "PASS", condition(kind, bad));
        cluster.set(1, "PASS", condition(kind, good));
        assert_eq!([cluster.moves(0), cluster.moves(1)], [true, false], "{preset}");
    }
}

#[test]
fn condemning_every_gpu_node_is_a_flood_however_many_other_nodes_there_are() {
    let mut cluster = Clocked::new(12, json!({"presets": ["node-problem-detector"]}));
    (12..50).for_each(|index| cluster.set(index, "PASS", json!({"status": {"capacity": {GPU: 0}}})));
    (0..12).for_each(|index| cluster.set(index, "PASS", condition("KernelDeadlock", "True")));
    cluster.now += TimeDelta::minutes(1);
    assert!(!cluster.moves(0));
}

#[test]
fn gpus_by_claim_count_as_capacity() {
    let (mut cluster, none) =
        (Clocked::new(0, json!({})), || json!({"status": {"capacity": {GPU: null}, "allocatable": {GPU: null}}}));
    let slice = |node: usize, driver: &str| {
        Slice::read(&json!({"spec": {"nodeName": node.to_string(), "driver": driver, "devices": [{}, {}]}}).to_string())
            .unwrap()
    };
    for node in 0..12 {
        cluster.set(node, "EVICT", none());
        cluster.fleet.slice_changed(None, Some(&slice(node, "gpu.nvidia.com")));
    }
    cluster.now += TimeDelta::minutes(1);
    assert!(!cluster.moves(0));
    cluster.fleet.slice_changed(None, Some(&slice(0, "nic.example.com")));
    assert_eq!(cluster.unavailable(), json!({GPU: "2"}));
    cluster.fleet.slice_changed(Some(&slice(0, "gpu.nvidia.com")), None);
    assert_eq!(cluster.unavailable(), json!({}));
}

#[test]
fn a_flood_of_one_signal_does_not_hold_another() {
    let mut cluster =
        Clocked::new(12, json!({"rules": [{"label": {"key": "nic"}, "resource": "rdma/ib", "effect": "NoExecute"}]}));
    (1..12).for_each(|index| cluster.set(index, "EVICT", json!({})));
    cluster.set(0, "EVICT", json!({"metadata": {"labels": {"nic": "down"}}}));
    cluster.now += TimeDelta::minutes(1);
    let migration = cluster.fleet.migration("0", &[GPU.into(), "rdma/ib".into()], Time::UNIX_EPOCH, cluster.now);
    assert!(matches!(migration, Migration::Now(signal) if signal.source == "nic=down"));
}

#[test]
fn no_hold_follows_a_flood() {
    let mut cluster = Clocked::new(12, json!({"holdPeriod": "1h"}));
    (0..12).for_each(|index| cluster.set(index, "EVICT", json!({})));
    let marked = cluster.marks().unwrap();
    cluster.set(0, "PASS", marked);
    cluster.now += TimeDelta::minutes(1);
    assert_eq!(cluster.marks().unwrap()["metadata"]["labels"], json!({MARK: null}));
}

#[test]
fn a_node_that_flaps_holds_up_no_other() {
    let mut cluster = Clocked::new(12, json!({}));
    for flip in 0..600 {
        cluster.set(1, ["EVICT", "PASS"][flip % 2], json!({}));
        if flip == 100 {
            cluster.set(0, "EVICT", json!({}));
        }
        assert_eq!(cluster.moves(0), flip >= 110, "after {flip} flips");
    }
}

#[test]
fn a_flag_that_was_cleared_while_the_watch_lagged_moves_no_later_pod() {
    let mut cluster = Clocked::new(2, json!({}));
    cluster.set(0, "EVICT", json!({}));
    let cleared = cluster.now + TimeDelta::seconds(5);
    cluster.now += TimeDelta::seconds(30);
    cluster.set(0, "PASS", json!({"metadata": {"managedFields": [{"time": cleared}]}}));
    let placed_later = cluster.fleet.migration("0", &[GPU.into()], cleared + TimeDelta::seconds(1), cluster.now);
    assert_eq!((cluster.moves(0), placed_later), (true, Migration::No));
}

#[test]
fn a_node_that_relapses_is_held_for_a_growing_time_unless_an_admin_clears_it() {
    let mut cluster = Clocked::new(2, json!({}));
    let mut relapse = |after_minutes| {
        cluster.now += TimeDelta::minutes(after_minutes);
        ["EVICT", "PASS"].into_iter().for_each(|health| cluster.set(0, health, json!({})));
        cluster.fleet.hold_period("0").num_minutes()
    };
    assert_eq!([1, 1, 6, 11, 200, 1].map(&mut relapse), [0, 5, 10, 20, 0, 5]);
    let cleared = json!({"metadata": {"annotations": {"workload.codeflare.dev/cleared": cluster.now}}});
    cluster.set(0, "PASS", cleared);
    assert_eq!(cluster.fleet.hold_period("0"), TimeDelta::zero());
}

#[test]
fn after_a_flood_a_node_that_flaps_holds_no_migration_for_long() {
    let mut cluster = Clocked::new(12, json!({}));
    for health in ["EVICT", "PASS"] {
        (0..12).for_each(|index| cluster.set(index, health, json!({})));
    }
    cluster.set(0, "EVICT", json!({}));
    (0..250).for_each(|flip| cluster.set(1, ["EVICT", "PASS"][flip % 2], json!({})));
    assert!(cluster.moves(0));
}

#[test]
fn a_small_cluster_has_a_flood_when_every_node_is_flagged() {
    for (nodes, flagged, is_held) in [(4, 3, false), (4, 4, true), (2, 2, false)] {
        let mut cluster = Clocked::new(nodes, json!({}));
        (0..flagged).for_each(|index| cluster.set(index, "EVICT", json!({})));
        cluster.now += TimeDelta::minutes(1);
        assert_eq!(
            (!cluster.moves(0), !cluster.fleet.held_resources().is_empty()),
            (is_held, is_held),
            "{nodes} {flagged}"
        );
    }
}
