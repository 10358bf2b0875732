//! Waiting only where it helps, and what a job can rely on when it is moved.

use chrono::DateTime;

use super::*;
use crate::clusters::{options, plain};

fn variables(pod: &Value) -> Vec<String> {
    let variables = items(&pod["spec"]["containers"][0]["env"]).iter();
    variables.map(|variable| format!("{}={}", text(&variable["name"]), text(&variable["value"]))).collect()
}

#[test]
fn a_stable_run_is_retried_with_no_pause_and_one_that_crashes_at_once_is_not() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [job("aw", runs_forever()).fails_at_once()]).setting("stableRunDuration", "2s"));
    let first = aw.wait_running_pod();
    aw.wait_ready();
    aw.stays_in("Running", 3);
    s.kubelet().exit(&first, 1);
    let second = aw.wait_replacement(&first);
    assert_eq!(variables(&first), ["APPWRAPPER_NAME=aw", "APPWRAPPER_ATTEMPT=1"]);
    assert_eq!(variables(&second), ["APPWRAPPER_NAME=aw", "APPWRAPPER_ATTEMPT=2", "APPWRAPPER_LAST_CAUSE=Workload"]);
    assert!(!aw.get()["spec"].to_string().contains("APPWRAPPER_"));

    aw.set("stableRunDuration", NEVER);
    s.kubelet().exit(&second, 1);
    let paused = aw.wait("its second retry", |aw| aw.retries() == 2);
    let time = |record: usize, field| DateTime::parse_from_rfc3339(recorded(&paused, field)[record]).unwrap();
    assert!((time(1, "startedAt") - time(0, "time")).num_seconds() < 90, "it paused: {paused}");
    aw.stays_in("Resetting", 5);
}

#[test]
fn a_service_outlasts_the_pods_that_are_saving() {
    let s = plain();
    let saves = runs_forever().with("/terminationGracePeriodSeconds", 3600);
    let aw = s.submit(appwrapper("aw", [service("peers"), job("job", saves).ranks(2)]));
    let pods = aw.wait_running_pods(2);
    pods.iter().for_each(|pod| s.kubelet().refuse_to_die(pod));
    aw.set_suspend(true);
    s.wait_until("both to be told", || aw.pods().iter().all(|pod| !pod["metadata"]["deletionTimestamp"].is_null()));
    s.stays(3, "the Service stays", || s.find("Service", "peers").is_some());
    pods.iter().for_each(|pod| s.kubelet().let_die(pod));
    aw.wait_phase("Suspended");
    assert!(s.find("Service", "peers").is_none());
}

#[test]
fn a_silent_node_is_given_up_but_not_in_an_outage() {
    let cluster = Cluster::private(options().without_leader_election());
    let s = Scenario::with_nodes(&cluster, 4);
    // As a kubelet does, if more often.
    let renew = |nodes: &[usize]| {
        for node in nodes {
            let spec = json!({"renewTime": chrono::Utc::now().format("%FT%T%.6fZ").to_string()});
            let lease = object("coordination.k8s.io/v1", "Lease", &s.node(*node), spec);
            let _ = cluster.api().apply(&lease.with("/metadata/namespace", "kube-node-lease"));
        }
    };
    renew(&[1, 2, 3, 4]);
    let [dead, well] = [1, 2].map(|node| {
        let saves = runs_forever().with("/terminationGracePeriodSeconds", 3600);
        let aw =
            s.submit(appwrapper(&format!("aw-{node}"), [pod(&format!("pod-{node}"), on_node(saves, &s.node(node)))]));
        s.kubelet().refuse_to_die(&aw.wait_running_pod());
        aw.set_suspend(true);
        aw
    });
    s.wait_until("the silent node's pod to be forced out", || {
        renew(&[2, 3, 4]);
        dead.get().phase() == "Suspended"
    });

    cluster.stop_api_server();
    s.stays(35, "the operator lives", || cluster.operator().replica().exit_status().is_none());
    cluster.start_api_server().unwrap();
    s.wait_until("the operator to answer", || s.try_create(gpu_job("later")).is_ok());
    // The pod's node is the last to be heard again.
    for (nodes, seconds) in [(&[3, 4][..], 7), (&[2, 3, 4], 15)] {
        s.stays(seconds, "the other pod stays", || {
            renew(nodes);
            well.pods().len() == 1
        });
    }
}
