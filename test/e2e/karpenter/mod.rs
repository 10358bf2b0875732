//! Gangs under the real Karpenter. Each scenario has a NodePool of its own, of nodes with 8 GPUs.

mod admission;
mod late_arrival;
mod migration;
mod neighbours;
mod protection;

use std::collections::BTreeSet;
use std::sync::Arc;

use sandbox::prelude::*;
use sandbox::stories::interruption::gang_options;

use crate::clusters::{self, Shared};

const GANG: usize = 4;
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const SCHEDULER: &str = "gang-scheduler";

fn options() -> Options {
    let check = json!({"backoff": "20s", "retryLimit": 1, "fenceBootingNodes": true});
    gang_options(crate::binaries::operator()).config(json!({}).with("/appwrapper/autoscaler/gangCapacity", check))
}

#[track_caller]
fn cluster() -> &'static Arc<Cluster> {
    static CLUSTER: Shared = Shared::new();
    CLUSTER.get_or_init(|| Cluster::start(options().karpenter())).as_ref().expect("the shared cluster starts")
}

/// A namespace with no node, and a NodePool with these changes.
#[track_caller]
fn pool(changes: &[Value]) -> Scenario {
    let s = Scenario::with_nodes(cluster(), 0);
    s.create_node_pool(changes);
    s
}

/// The same, with a queue of so many GPUs that uses the check.
#[track_caller]
fn gang_pool(changes: &[Value], gpus: u32) -> Scenario {
    let s = pool(changes);
    s.create_gang_queue(gpus);
    s
}

/// Queues a gang, and returns its placeholders once all have a node. The kubelet keeps them from starting.
#[track_caller]
fn submit_and_hold(s: &Scenario, gang: Value) -> (AppWrapper<'_>, Vec<Value>) {
    s.kubelet().hold_pending(s.namespace(), "ContainerCreating", "");
    let aw = s.submit(gang.queued());
    let is_held = |pod: &Value| pod["status"]["containerStatuses"].is_array();
    let all_held = || Some(s.placeholders()).filter(|pods| pods.len() == GANG && pods.iter().all(is_held));
    (aw, s.wait_for("every placeholder to have a node", all_held))
}

fn is_fenced(node: &Value) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == names::FENCE_TAINT)
}

#[track_caller]
fn wait_for_release(s: &Scenario) {
    let is_free = |node: &Value| !is_fenced(node) && node["metadata"]["annotations"][DO_NOT_DISRUPT].is_null();
    s.wait_until("no placeholder or fence to remain", || {
        s.placeholders().is_empty() && s.in_pool("Node").iter().all(is_free)
    });
}

/// Four pods that each fill a node, and that fail together.
fn gang(name: &str) -> Value {
    gang_of(name, runs_forever().gpus(8))
}

fn gang_of(name: &str, pod_spec: Value) -> Value {
    appwrapper(name, [job(name, pod_spec).ranks(GANG as u32)])
}

fn nodes_of(pods: &[Value]) -> BTreeSet<&str> {
    pods.iter().map(Object::node).collect()
}

#[track_caller]
fn finish(s: &Scenario, aw: &AppWrapper) {
    aw.running_pods().iter().for_each(|pod| s.kubelet().exit(pod, 0));
    aw.wait_phase("Succeeded");
}

#[track_caller]
fn wait_for_no_nodes(s: &Scenario) {
    s.wait_until("the pool to be empty", || s.in_pool("NodeClaim").is_empty());
}

/// The only attempt that has ended, which must be a disruption that cost no retry.
#[track_caller]
fn only_disruption(aw: &AppWrapper) -> Value {
    let found = aw.get();
    let [failure] = items(&found["status"]["failures"]) else { panic!("not one failure: {}", found["status"]) };
    assert_eq!((text(&failure["cause"]), found.retries()), ("Disruption", 0), "{failure}");
    failure.clone()
}
