//! The agent in every rank.

mod blame;
mod fence;
mod harmless;
mod in_place;

use sandbox::prelude::*;

#[track_caller]
fn wait_record(aw: &AppWrapper, index: usize) -> Value {
    aw.wait("to end an attempt", |found| found["status"]["failures"][index].is_object())["status"]["failures"][index]
        .take()
}

#[track_caller]
fn wait_supervision(aw: &AppWrapper, reason: &str) -> Value {
    aw.wait(&format!("Supervised to say {reason}"), |found| found.reason("Supervised") == reason)
}

/// A new node can run pods for ten seconds before it has a Lease.
fn cut_off(s: &Scenario, node: &str) {
    s.wait_for("the node's first Lease", || {
        s.cluster().api().get("coordination.k8s.io/v1/Lease", "kube-node-lease", node).unwrap()
    });
    s.real_nodes().partition(node).unwrap();
}
