//! The operator's own pods, and the faults of real nodes.

use std::fs;

use sandbox::prelude::*;
use sandbox::real_nodes::SHARED_FOLDER;

use crate::cluster::real;

#[test]
#[ignore = "needs root"]
fn the_chart_runs_two_replicas_of_the_image() {
    let s = real(1);
    let (api, namespace) = (s.cluster().api(), s.cluster().operator().namespace());
    assert_eq!(api.list("Secret", namespace, "owner%3Dhelm").unwrap().len(), 1);
    let replicas = api.list("Pod", namespace, "").unwrap();
    let images: Vec<_> = replicas.iter().map(|pod| text(&pod["status"]["containerStatuses"][0]["image"])).collect();
    assert_eq!(images, [concat!("registry.example.com/appwrapper-operator:", env!("CARGO_PKG_VERSION")); 2]);

    let aw = s.submit(appwrapper("aw", [job("job", runs("echo $((6 * 7)) items").gpus(8))]));
    aw.wait_phase("Succeeded");
    assert_eq!(api.log(s.namespace(), aw.pods()[0].name()).unwrap(), "42 items\n");
}

#[test]
#[ignore = "needs root"]
fn a_partitioned_node_runs_on_and_comes_back() {
    let s = real(1);
    let (node, file) = (s.node(1), s.unique("ticks"));
    let ticking = runs(&format!("while true; do echo tick >> /shared/{file}; sleep 1; done"))
        .with("/volumes/-", json!({"name": "shared", "hostPath": {"path": SHARED_FOLDER}}))
        .with("/containers/0/volumeMounts/-", json!({"name": "shared", "mountPath": "/shared"}));
    let aw = s.submit(appwrapper("aw", [job("job", ticking)]));
    let pod = aw.wait_running_pod();

    s.real_nodes().partition(&node).unwrap();
    s.wait_for_object("Node", &node, "to be unreachable", |node| node.condition("Ready")["status"] == "Unknown");
    let ticks = || fs::read(s.real_nodes().shared_folder().join(&file)).unwrap().len();
    let so_far = ticks();
    s.wait_until("another tick", || ticks() > so_far);

    s.real_nodes().reconnect(&node).unwrap();
    s.wait_for_object("Node", &node, "to be ready", |node| node.is("Ready"));
    assert_eq!(aw.wait_running_pod().uid(), pod.uid());
}
