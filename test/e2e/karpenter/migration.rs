//! When a node must go, the whole gang moves.

use super::*;

const DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";

#[test]
fn a_deadline_leaves_every_pod_its_grace() {
    let lifetime = |spec: Value| json!({"template": {"spec": spec}});
    let s = pool(&[lifetime(json!({"expireAfter": "45s", "terminationGracePeriod": "55s"}))]);
    let aw = s.submit(gang_of("train", runs_forever().gpus(8).with("/terminationGracePeriodSeconds", 10)));
    let pods = aw.wait_running_pods(GANG);
    pods.iter().for_each(|pod| s.kubelet().refuse_to_die(pod));
    let deadline_of = |pod: &Value| {
        let stamp = || s.claim_of(pod.node())["metadata"]["annotations"][DEADLINE].as_str().map(str::to_owned);
        s.wait_for("the node to expire", stamp)
    };
    let deadline = pods.iter().map(deadline_of).min().unwrap();
    s.patch("NodePool", s.namespace(), json!({"spec": lifetime(json!({"expireAfter": "Never"}))}));

    for pod in &pods {
        let stopping = s.wait_for_object("Pod", pod.name(), "to be told to stop", Object::is_being_deleted);
        assert_eq!(stopping["metadata"]["deletionGracePeriodSeconds"], 10);
        assert!(text(&stopping["metadata"]["deletionTimestamp"]) <= deadline.as_str());
        s.kubelet().let_die(pod);
    }
    assert!(nodes_of(&aw.wait_new_pods(&pods, GANG)).is_disjoint(&nodes_of(&pods)));
    assert_eq!(only_disruption(&aw)["reason"], "NodeExpired");
    let mut reported: Vec<_> = aw.history().iter().map(|version| version.reason("NodeLeaving").to_owned()).collect();
    reported.dedup();
    assert!(reported.windows(2).any(|pair| pair == ["NodeExpiring", "NodeExpired"]), "{reported:?}");
}

#[test]
fn an_interruption_moves_the_gang() {
    let s = pool(&[json!({"disruption": {"consolidateAfter": "5m"}})]);
    let aw = s.submit(gang("train"));
    let pods = aw.wait_running_pods(GANG);
    let lost = pods[0].node();
    s.delete("NodeClaim", s.claim_of(lost).name());
    let new_pods = aw.wait_new_pods(&pods, GANG);
    s.wait_gone("Node", lost);
    assert_eq!(nodes_of(&new_pods).intersection(&nodes_of(&pods)).count(), GANG - 1);
    let failure = only_disruption(&aw);
    assert_eq!([&failure["reason"], &failure["node"]], ["NodeInterrupted", lost]);
}

#[test]
fn a_repair_resets_the_gang_once() {
    let s = pool(&[]);
    let aw = s.submit(gang("train").setting("deadNodeDeletionGracePeriodDuration", "5s"));
    let pods = aw.wait_running_pods(GANG);
    let sick = pods[0].node();
    s.wait_for_object("NodeClaim", s.claim_of(sick).name(), "to be ready", |claim| claim.is("Ready"));
    let long_unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    s.patch_status("Node", sick, json!({"conditions": [long_unready]}));
    assert!(!nodes_of(&aw.wait_new_pods(&pods, GANG)).contains(sick));
    assert_eq!(only_disruption(&aw)["node"], sick);
}

#[test]
fn autopilot_moves_the_gang_to_a_new_node() {
    let s = gang_pool(&[], 32);
    let _scheduler = s.cluster().start_scheduler(SCHEDULER).unwrap();
    let aw = s.submit(gang_of("train", runs_forever().gpus(8).with("/schedulerName", SCHEDULER)).queued());
    let pods = aw.wait_running_pods(GANG);
    let flagged = pods[0].node();
    let invented = s.get("Node", flagged).label(names::GPU_HEALTH_LABEL).to_owned();
    assert!(invented.parse::<i64>().is_ok(), "Karpenter gave the label the value {invented:?}");
    aw.stays_in("Running", 3);

    s.set_gpu_health(flagged, "EVICT");
    assert!(!nodes_of(&aw.wait_new_pods(&pods, GANG)).contains(flagged));
    assert_eq!(only_disruption(&aw)["reason"], "AutopilotNoExecute");
}

/// Needs no Karpenter.
pub(super) fn follows_cluster_autoscaler(s: &Scenario) {
    let aw = s.submit(gang_of("train", runs_forever().gpus(1)));
    let pods = aw.wait_running_pods(GANG);
    let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"});
    s.patch("Node", pods[0].node(), json!({"spec": {"taints": [taint]}}));
    assert_eq!(aw.wait("to report the drain", |found| found.is("NodeLeaving")).phase(), "Running");

    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pods[0].name()}});
    let api = s.cluster().api();
    api.request(
        "POST",
        &format!("{}/eviction", api.path("Pod", s.namespace(), pods[0].name()).unwrap()),
        Some(&eviction),
    )
    .unwrap();
    aw.wait_new_pods(&pods, GANG);
    assert_eq!(only_disruption(&aw)["reason"], "NodeScaledDown");
}
