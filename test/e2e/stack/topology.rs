//! Gangs that Kueue has pinned to hosts.

use std::collections::BTreeSet;

use sandbox::prelude::*;

use super::support::{assert_moved, with_spec};
use crate::clusters::{built_in_kueue, external_kueue, options};
use crate::kueue::admission_checks::{answer, create_check};
use crate::kueue::support::{wait_pending, workload_of};
use crate::kueue::topology::{RACK, create_racks, create_racks_from, placed};
use crate::plugin::shell::{Shell, assert_says};

fn racks(s: &Scenario) -> String {
    s.unique("racks")
}

fn add_to_rack(s: &Scenario, number: usize, rack: &str) {
    s.add_node(node(&s.node(number), 8).labelled(RACK, rack).labelled("example.com/site", &racks(s)));
}

fn gang(s: &Scenario, name: &str) -> Value {
    let job = job(name, runs_forever().gpus(8)).ranks(2);
    appwrapper(name, [placed(job, "required-topology", RACK)]).labelled(names::QUEUE_LABEL, &racks(s))
}

/// Its pods get their hosts, and then wait for [`lift_gates`].
fn gated(s: &Scenario) -> Value {
    with_spec(gang(s, "gang"), "/template/spec/schedulingGates", json!([{"name": "example.com/hold"}]))
}

fn lift_gates(s: &Scenario, pods: &[Value]) {
    pods.iter().for_each(|pod| drop(s.patch("Pod", pod.name(), json!({"spec": {"schedulingGates": null}}))));
}

fn host(pod: &Value) -> &str {
    text(&pod["spec"]["nodeSelector"]["kubernetes.io/hostname"])
}

fn wait_pinned(s: &Scenario, aw: &AppWrapper) -> Vec<Value> {
    let are_pinned = |pods: &Vec<Value>| pods.len() == 2 && pods.iter().all(|pod| !host(pod).is_empty());
    s.wait_for("both pods to be pinned", || Some(aw.pods()).filter(are_pinned))
}

#[track_caller]
fn assert_in_rack(s: &Scenario, pods: &[Value], rack: &str) {
    pods.iter().for_each(|pod| assert_eq!(s.get("Node", pod.node()).label(RACK), rack));
}

/// Sends it to new racks, one of which has a host for each of four pods of the template at `pointer`.
pub fn in_one_rack(s: &Scenario, appwrapper: Value, pointer: &str) -> Value {
    create_racks_from(s, &racks(s), 5);
    (8..=9).for_each(|number| add_to_rack(s, number, "large"));
    s.patch("ClusterQueue", &racks(s), cluster_queue(&racks(s), &[(&racks(s), 32)]));
    let annotation = format!("{pointer}/metadata/annotations/kueue.x-k8s.io~1podset-required-topology");
    let gpus = format!("{pointer}/spec/containers/0/resources/limits/nvidia.com~1gpu");
    with_spec(with_spec(appwrapper, &annotation, RACK), &gpus, 8).labelled(names::QUEUE_LABEL, &racks(s))
}

/// Kueue can rank pods only if their indexes, less the offset, count from 0. Otherwise it takes them in any order.
#[track_caller]
pub fn assert_ranks_follow_hosts(pods: &[Value], index_label: &str) {
    let mut pods = pods.to_vec();
    pods.sort_by_key(|pod| pod.node().to_owned());
    assert_eq!(Vec::from_iter(pods.iter().map(|pod| pod.label(index_label))), ["1", "2", "3", "4"]);
    assert!(pods.iter().all(|pod| pod["metadata"]["annotations"]["kueue.x-k8s.io/pod-index-offset"] == "1"));
}

#[test]
fn a_gang_leaves_a_flagged_host_waits_for_room_and_lands_in_one_rack() {
    for scenario in [external_kueue, built_in_kueue] {
        let s = scenario();
        create_racks(&s, &racks(&s));
        let aw = s.submit(gang(&s, "gang"));
        let (first, workload) = (aw.wait_running_pods(2), workload_of(&aw));
        assert_in_rack(&s, &first, "large");

        s.set_gpu_health(first[0].node(), "EVICT");
        assert!(text(&aw.wait_event("Relocating")["message"]).contains(first[0].node()));
        aw.wait_workload("to find no room", |found| found.message("QuotaReserved").contains("affinity: 1"));
        wait_pending(&aw);
        assert_says(&Shell::admin(&s).ok("kubectl appwrapper status gang"), &["allows to fit only 1 out of 2"]);

        add_to_rack(&s, 6, "small");
        let second = aw.wait_new_pods(&first, 2);
        assert_in_rack(&s, &second, "small");
        assert_moved(&aw, &second, first[0].node());
        assert_eq!(workload_of(&aw).uid(), workload.uid());
    }
}

const FLAG: &str = "kubectl appwrapper nodes flag $node --effect NoExecute --reason fan";

fn under_each_job_side<T: Copy>(cases: [T; 2]) -> impl Iterator<Item = (fn() -> Scenario, T)> {
    [external_kueue as fn() -> _, built_in_kueue].into_iter().flat_map(move |mode| cases.map(|case| (mode, case)))
}

#[test]
fn a_gang_leaves_a_host_that_an_admin_drains_or_flags_with_a_taint_that_it_tolerates() {
    for (scenario, (command, tolerates)) in under_each_job_side([("kubectl drain $node", false), (FLAG, true)]) {
        let s = scenario();
        create_racks(&s, &racks(&s));
        add_to_rack(&s, 6, "small");
        let tolerations = Value::from_iter(tolerates.then(|| json!({"operator": "Exists"})));
        let aw = s.submit(with_spec(gang(&s, "gang"), "/template/spec/tolerations", tolerations));
        let first = aw.wait_running_pods(2);
        Shell::admin(&s).ok(&format!("node={}; {command}", first[0].node()));
        assert!(aw.wait_new_pods(&first, 2).iter().all(|pod| pod.node() != first[0].node()));
        assert_eq!(aw.get().retries(), 0);
        assert_eq!(eviction_reasons(&s).contains("OutdatedAffinity"), tolerates);
    }
}

fn eviction_reasons(s: &Scenario) -> BTreeSet<String> {
    let evicted = s.history("Workload").into_iter().filter(|version| version.is("Evicted"));
    evicted.map(|version| text(&version.condition("Evicted")["reason"]).to_owned()).collect()
}

#[test]
fn a_gang_that_is_moved_keeps_its_place_before_a_later_one() {
    let label = "kubectl label --overwrite node $node autopilot.ibm.com/gpuhealth=EVICT";
    for (scenario, command) in under_each_job_side([label, FLAG]) {
        let s = scenario();
        create_racks(&s, &racks(&s));
        add_to_rack(&s, 6, "small");
        add_to_rack(&s, 7, "spare");
        let aw = s.submit(gang(&s, "gang"));
        let first = aw.wait_running_pods(2);
        // Creation times are in whole seconds.
        aw.stays_in("Running", 1);
        let later = s.submit(gang(&s, "later"));
        wait_pending(&later);
        // A flag elsewhere is no reason to take the gang out of the queue.
        Shell::admin(&s).ok(&format!("node={}; {FLAG}; node={}; {command}", s.node(7), first[0].node()));
        assert_moved(&aw, &aw.wait_new_pods(&first, 2), first[0].node());
        assert_eq!(eviction_reasons(&s), ["NodeFailures".to_owned()].into());
        assert_eq!(later.phases(), ["Suspended"]);
    }
}

#[test]
fn a_host_that_is_flagged_before_its_pod_is_placed_is_given_up_and_the_checks_start_afresh() {
    for scenario in [external_kueue, built_in_kueue] {
        let s = scenario();
        create_racks(&s, &racks(&s));
        add_to_rack(&s, 6, "large");
        create_check(&s);
        let checks = json!({}).with("/spec/admissionChecksStrategy/admissionChecks/-", json!({"name": s.namespace()}));
        s.patch("ClusterQueue", &racks(&s), checks);
        s.wait_for_object("ClusterQueue", &racks(&s), "to follow", |queue| {
            queue.condition("Active")["observedGeneration"] == 2
        });
        let aw = s.submit(gated(&s));
        answer(&s, &aw, "Pending", json!({"state": "Ready"}));
        let first = wait_pinned(&s, &aw);
        s.set_gpu_health(host(&first[0]), "TESTING");
        lift_gates(&s, &first);

        aw.wait_event("Relocating");
        answer(&s, &aw, "Pending", json!({"state": "Ready"}));
        lift_gates(&s, &wait_pinned(&s, &aw));
        assert!(aw.wait_new_pods(&first, 2).iter().all(|pod| pod.node() != host(&first[0])));
        assert_eq!(aw.get().retries(), 0);
    }
}

/// Under a rule that only our own mark turns into a label.
#[test]
fn a_marked_host_gets_no_gang_even_if_the_workload_knew_nothing_of_marks() {
    let rule = json!({"condition": {"type": "GpuBroken", "status": "True"}, "effect": "NoExecute"});
    let config = json!({"appwrapper": {"nodeHealth": {"rules": [rule]}}});
    let cluster = Cluster::private(options().without_leader_election().config(config).kueue(KueueOptions::built_in()));
    let s = Scenario::new(&cluster);
    create_racks(&s, &racks(&s));
    // Kueue would choose either of these before the last.
    for node in [s.node(3), s.node(4)] {
        s.kubelet().set_node_condition(&node, "GpuBroken", "True", "Xid").unwrap();
        s.wait_for_object("Node", &node, "to be marked", |it| it["metadata"]["labels"].to_string().contains("health."));
    }
    let single = |name, job: Value| appwrapper(name, [job]).labelled(names::QUEUE_LABEL, &racks(&s));
    let cases = [
        (single("asks", placed(job("asks", runs_forever().gpus(8)), "required-topology", RACK)), false),
        (single("implied", job("implied", runs_forever().gpus(8))), true),
    ];
    for (appwrapper, is_placed_twice) in cases {
        let aw = s.submit(appwrapper);
        assert_eq!(aw.wait_running_pod().node(), s.node(5));
        assert_eq!(s.history("Workload").iter().any(|it| it.is("Evicted")), is_placed_twice);
        assert_eq!(aw.get().retries(), 0);
        aw.delete();
        aw.wait_gone();
    }
}

#[test]
fn a_pod_that_kueue_fails_for_its_hosts_taint_costs_no_retry() {
    let s = external_kueue();
    create_racks(&s, &racks(&s));
    add_to_rack(&s, 6, "large");
    let aw = s.submit(gated(&s));
    let pinned = wait_pinned(&s, &aw);
    s.patch(
        "Node",
        host(&pinned[0]),
        json!({"spec": {"taints": [{"key": "example.com/repair", "effect": "NoSchedule"}]}}),
    );
    let ended = aw.wait("to end its attempt", |found| found["status"]["failures"][0].is_object());
    let failure = &ended["status"]["failures"][0];
    assert!(failure["cause"] == "Disruption" && text(&failure["message"]).contains("Kueue"), "{failure}");
}
