//! Simulated nodes.

use anyhow::{Context, Result};
use chrono::Utc;
use serde_json::{Value, json};

use super::Kubelet;
use super::container::{Cause, Time, timestamp};
use super::pod::Pod;
use super::worker::NodeFault;
use crate::json::items;
use crate::manifests::Edit;
use crate::names;
use crate::object::Object;

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// A node with 64 CPUs and so many GPUs, for [`Kubelet::add_node`].
pub fn node(name: &str, gpus: u32) -> Value {
    let capacity = json!({"cpu": "64", "memory": "512Gi", "pods": "110", names::GPU: gpus.to_string()});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"capacity": capacity}})
        .labelled("kubernetes.io/hostname", name)
        .labelled("kubernetes.io/os", "linux")
}

impl Kubelet {
    /// Registers a ready node, with all of its capacity allocatable.
    pub fn add_node(&self, node: Value) -> Result<Value> {
        let node = node
            .with("/status/conditions/-", condition("Ready", "True", "KubeletReady"))
            .with("/status/addresses", json!([{"type": "InternalIP", "address": "127.0.0.1"}]))
            .with("/status/daemonEndpoints/kubeletEndpoint/Port", self.log_port);
        self.set_node_fault(node.name(), None);
        Ok(self.api.create(&node)?)
    }

    /// Deletes the Node, and reports no more on its pods.
    pub fn remove_node(&self, node: &str) -> Result<()> {
        self.set_node_fault(node, Some(NodeFault::Down));
        self.api.delete("Node", "", node)?;
        Ok(())
    }

    /// Reports no more on the node's pods, and marks it unreachable as the control plane would.
    pub fn take_node_down(&self, node: &str) -> Result<()> {
        self.set_node_fault(node, Some(NodeFault::Down));
        self.set_node_condition(node, "Ready", "Unknown", "NodeStatusUnknown")?;
        let taint = |effect| json!({"key": UNREACHABLE, "effect": effect, "timeAdded": timestamp(Utc::now())});
        self.set_unreachable_taints(node, vec![taint("NoSchedule"), taint("NoExecute")])
    }

    /// Undoes [`Self::take_node_down`], [`Self::fail_pods_on`] and [`Self::refuse_pods_on`].
    pub fn repair_node(&self, node: &str) -> Result<()> {
        self.set_node_fault(node, None);
        self.set_node_condition(node, "Ready", "True", "KubeletReady")?;
        self.set_unreachable_taints(node, Vec::new())
    }

    /// Makes every pod on the node exit with this code, while the node looks healthy.
    pub fn fail_pods_on(&self, node: &str, code: i32) {
        self.set_node_fault(node, Some(NodeFault::FailsPods(code)));
    }

    /// Makes the node's kubelet refuse new pods, for a reason such as `TopologyAffinityError`.
    pub fn refuse_pods_on(&self, node: &str, reason: &str, message: &str) {
        let cause = Cause { reason: reason.into(), message: message.into() };
        self.set_node_fault(node, Some(NodeFault::RefusesPods(cause)));
    }

    /// Reboots the node so quickly that it stays Ready. Its containers end with code 255 and the reason `Unknown`.
    pub fn reboot(&self, node: &str) -> Result<()> {
        self.change_live_pods_on(node, |pod, now| {
            pod.containers.iter_mut().for_each(|container| container.exit_because(now, 255, "Unknown", ""));
        });
        self.api.patch_status("Node", "", node, &json!({"nodeInfo": {"bootID": Utc::now().to_rfc3339()}}))?;
        Ok(())
    }

    /// Stops the node's pods with SIGTERM and deletes none, as a graceful shutdown does. The node is back at once.
    pub fn shut_down_pods_on(&self, node: &str) {
        self.change_live_pods_on(node, Pod::shut_down);
    }

    fn change_live_pods_on(&self, node: &str, change: impl Fn(&mut Pod, Time)) {
        let mut state = self.state.lock();
        for (pod, wake) in state.pods.values_mut().filter(|(pod, _)| pod.node == node && !pod.has_ended()) {
            change(pod, Utc::now());
            wake.notify_one();
        }
    }

    pub fn set_node_condition(&self, node: &str, kind: &str, status: &str, reason: &str) -> Result<()> {
        let stored = self.api.get("Node", "", node)?.context("no such node")?;
        let others = items(&stored["status"]["conditions"]).iter().filter(|other| other["type"] != kind).cloned();
        let conditions: Vec<_> = others.chain([condition(kind, status, reason)]).collect();
        self.api.patch_status("Node", "", node, &json!({"conditions": conditions}))?;
        Ok(())
    }

    fn set_unreachable_taints(&self, node: &str, mut taints: Vec<Value>) -> Result<()> {
        let stored = self.api.get("Node", "", node)?.context("no such node")?;
        taints.extend(items(&stored["spec"]["taints"]).iter().filter(|other| other["key"] != UNREACHABLE).cloned());
        self.api.patch("Node", "", node, &json!({"spec": {"taints": taints}}))?;
        Ok(())
    }

    fn set_node_fault(&self, node: &str, fault: Option<NodeFault>) {
        let mut state = self.state.lock();
        match fault {
            Some(fault) => state.node_faults.insert(node.to_owned(), fault),
            None => state.node_faults.remove(node),
        };
        state.pods.values().filter(|(pod, _)| pod.node == node).for_each(|(_, wake)| wake.notify_one());
    }
}

pub(super) fn condition(kind: &str, status: &str, reason: &str) -> Value {
    let now = timestamp(Utc::now());
    json!({"type": kind, "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now})
}
