//! What Karpenter chooses to do leaves a gang alone.

use super::*;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Runs a gang that fills half a node, and then adds a node that could take it.
fn on_an_underused_node(s: &Scenario, gang: Value) -> (AppWrapper<'_>, Vec<Value>) {
    let aw = s.submit(gang);
    let pods = aw.wait_running_pods(GANG);
    s.add_node(node(&s.node(1), 8));
    (aw, pods)
}

#[test]
fn consolidation_waits_for_the_gang() {
    let s = pool(&[]);
    let (aw, pods) = on_an_underused_node(&s, gang_of("small", runs_forever().gpus(1)));
    assert_eq!(pods[0]["metadata"]["annotations"][SAFE_TO_EVICT], "false");
    s.wait_for_object("NodeClaim", s.claim_of(pods[0].node()).name(), "to be fair game", |it| it.is("Consolidatable"));
    let uids = |pods: &[Value]| pods.iter().map(|pod| pod.uid().to_owned()).collect::<Vec<_>>();
    s.stays(30, "the same pods run", || uids(&aw.running_pods()) == uids(&pods));
    finish(&s, &aw);
    wait_for_no_nodes(&s);
}

#[test]
fn an_unshielded_gang_is_consolidated_in_one_reset() {
    let s = pool(&[]);
    let metadata = json!({"annotations": {DO_NOT_DISRUPT: "false"}});
    let gang =
        gang_of("small", runs_forever().gpus(1)).with("/spec/components/0/template/spec/template/metadata", metadata);
    let (aw, pods) = on_an_underused_node(&s, gang);
    aw.wait_event("AttemptFailed");
    assert_eq!(nodes_of(&aw.wait_new_pods(&pods, GANG)), BTreeSet::from([s.node(1).as_str()]));
    assert_eq!(only_disruption(&aw)["reason"], "NodeConsolidated");
}

#[test]
fn a_service_is_not_shielded() {
    let s = Scenario::new(cluster());
    let pod = s.submit(appwrapper("serve", [deployment("serve", 1, runs_forever())])).wait_running_pod();
    let annotations = &pod["metadata"]["annotations"];
    assert!(annotations[DO_NOT_DISRUPT].is_null() && annotations[SAFE_TO_EVICT].is_null(), "{annotations}");
}

#[test]
fn drift_is_reported_and_restarts_nothing() {
    let s = pool(&[]);
    let aw = s.submit(gang("train"));
    let pods = aw.wait_running_pods(GANG);
    s.patch("NodePool", s.namespace(), json!({"spec": {"template": json!({}).labelled("image", "newer")}}));
    let found = aw.wait("to report drift", |found| found.is("NodeLeaving"));
    assert_eq!(found.reason("NodeLeaving"), "NodeDrifted");
    assert!(nodes_of(&pods).iter().any(|node| found.message("NodeLeaving").contains(node)));
    aw.stays_in("Running", 30);
    assert!(aw.get()["status"]["failures"].is_null());
    assert_eq!(s.claims_created(), GANG);
    finish(&s, &aw);
    assert!(!aw.get().is("NodeLeaving"));
}
