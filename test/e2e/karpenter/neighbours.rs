//! Room that one gang holds, or that a tenant pretends to hold, is no lasting loss to the others.

use super::*;
use crate::tenants::Tenant;

/// No autoscaler is needed where the nodes are there.
fn with_nodes(count: usize) -> Scenario {
    let s = Scenario::with_nodes(cluster(), count);
    s.create_gang_queue(64);
    s
}

#[test]
fn a_pod_that_poses_as_a_placeholder_holds_up_no_gang() {
    let (s, other) = (with_nodes(GANG), Scenario::with_nodes(cluster(), 0));
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "AppWrapper", "name": "x", "uid": "x", "controller": true});
    let poser = pod("poser", runs_forever()).labelled(names::PLACEHOLDER_LABEL, "x");
    let poser =
        poser.annotated("workload.codeflare.dev/flavors", s.namespace()).with("/metadata/ownerReferences/-", owner);
    Tenant::of(&other).create([poser.with("/metadata/finalizers/-", "example.com/hold")]);
    s.submit(gang("train").queued()).wait_running_pods(GANG);
    other.patch("Pod", "poser", json!({"metadata": {"finalizers": null}}));
}

#[test]
fn a_placeholder_on_a_dead_node_is_forced_out_and_replaced() {
    let s = with_nodes(GANG + 1);
    let (aw, placeholders) = submit_and_hold(&s, gang("train"));
    let dead = placeholders[0].node();
    s.kubelet().take_node_down(dead).unwrap();
    s.kubelet().release_pending(s.namespace());
    assert!(!nodes_of(&aw.wait_running_pods(GANG)).contains(dead));
    assert_eq!(aw.get()["status"]["failures"], Value::Null);
}

#[test]
fn a_long_pause_holds_no_nodes() {
    let s = with_nodes(GANG);
    let aw = Tenant::of(&s).submit(gang("train").queued().impatient().setting("retryPausePeriodDuration", "24h"));
    s.kubelet().exit(&aw.wait_running_pods(GANG)[0], 1);
    aw.wait("to pause", |found| found.phase() == "Resetting" && !found.is("ResourcesDeployed"));
    let is_free =
        || s.placeholders().is_empty() && !(1..=GANG).any(|number| is_fenced(&s.get("Node", &s.node(number))));
    s.wait_until("the nodes to be free", is_free);
    s.stays(3, "the nodes are free", is_free);
}

#[test]
fn volumes_that_multiply_the_selector_terms_are_refused() {
    let s = with_nodes(1);
    let (tenant, size, modes) = (Tenant::of(&s), json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
    let mut spec = runs_forever().gpus(1);
    for name in (0..30).map(|number| s.unique(&format!("v{number}"))) {
        let terms =
            ["a", "b"].map(|value| json!({"matchExpressions": [{"key": name, "operator": "In", "values": [value]}]}));
        let volume = json!({"capacity": size, "accessModes": modes, "local": {"path": "/data"}});
        s.create(object(
            "v1",
            "PersistentVolume",
            &name,
            volume.with("/nodeAffinity/required/nodeSelectorTerms", json!(terms)),
        ));
        let claim = json!({"volumeName": name, "accessModes": modes, "resources": {"requests": size}});
        s.create(object("v1", "PersistentVolumeClaim", &name, claim));
        spec = spec.with("/volumes/-", json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    }
    let aw = tenant.submit(gang_of("train", spec).queued());
    let says_why = |workload: &Value| {
        workload["status"]["admissionChecks"].to_string().contains("more than 64 node selector terms")
    };
    aw.wait_workload("to say why it waits", says_why);
}
