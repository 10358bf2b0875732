//! The modelled nodes: their flags, their deaths and Leases, and what the node controller makes of those.

use std::rc::Rc;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::cluster::{Ailments, Cluster, HEALTH_LABEL, is_flagged, is_unreachable};
use super::server::Stored;
use crate::api::meta::Key;
use crate::model::request::Collection;
use crate::util::json::text;

/// kube-controller-manager's defaults: until a silent node is unreachable, and until its pods are then evicted.
const MONITOR_GRACE: TimeDelta = TimeDelta::seconds(50);
const TOLERATION: TimeDelta = TimeDelta::seconds(300);

impl Cluster {
    pub fn pods_on(&self, node: &str) -> Vec<Rc<Stored>> {
        self.pods().into_iter().filter(|pod| pod["spec"]["nodeName"] == node && pod.is_live()).collect()
    }

    fn write_node(&mut self, name: &str, mut patch: Value) {
        patch["metadata"]["managedFields"] = json!([{"time": self.server.stamp()}]);
        let node = self.server.get(&Collection::Nodes, &Key::cluster_wide(name)).unwrap();
        self.server.merge(&node, patch);
    }

    pub fn flag(&mut self, node: &str, health: &str) {
        for pod in self.pods().iter().filter(|pod| pod["spec"]["nodeName"] == node && health == "EVICT") {
            self.facts_about(pod).harmed = true;
        }
        self.write_node(node, json!({"metadata": {"labels": {HEALTH_LABEL: health}}}));
    }

    pub fn clear_flags(&mut self) {
        self.refunds_owed.clear();
        for node in self.server.list(&Collection::Nodes).iter().filter(|node| is_flagged(node)) {
            self.flag(node.key.name(), "PASS");
            // Stored times are whole seconds, and a pod that was placed in the flag's last second may rightly be moved.
            self.server.now += TimeDelta::seconds(1);
        }
    }

    /// One node at most is dead at a time, so that the others' Leases show it.
    pub fn cut_power(&mut self, node: &str) {
        if self.ailments.dead.is_empty() {
            self.ailments.dead.insert(node.into(), self.server.now);
            self.ailments.ever_dead.insert(node.into());
            self.pods_on(node).iter().for_each(|pod| self.facts_about(pod).suffer());
            self.reach("dead node");
        }
    }

    pub fn is_on_dead_node(&self, pod: &Stored) -> bool {
        self.ailments.dead.contains_key(text(&pod["spec"]["nodeName"]))
    }

    /// Dead nodes reboot, and all else that is amiss with the cluster ends.
    pub fn heal(&mut self) {
        for node in std::mem::take(&mut self.ailments.dead).into_keys() {
            self.write_node(&node, json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
            for pod in self.pods_on(&node).iter().filter(|pod| pod.phase() == "Running") {
                self.crash(pod, 255, "Unknown");
            }
        }
        self.ailments = Ailments { ever_dead: std::mem::take(&mut self.ailments.ever_dead), ..Ailments::default() };
    }

    /// Makes the node controller's next change. Returns false if none is owed.
    pub fn run_node(&mut self, node: &Stored) -> bool {
        let Some(silence) = self.ailments.dead.get(node.key.name()).map(|since| self.server.now - *since) else {
            return false;
        };
        let stranded = self.pods_on(node.key.name()).into_iter().find(|pod| !pod.is_deleting());
        match stranded {
            _ if silence < MONITOR_GRACE => return false,
            _ if !is_unreachable(node) => {
                self.write_node(
                    node.key.name(),
                    json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
                );
            }
            Some(pod) if silence >= MONITOR_GRACE + TOLERATION => {
                self.target_for_disruption(&pod, "DeletionByTaintManager");
                self.server.delete(&pod, false);
            }
            _ => return false,
        }
        true
    }

    pub fn leases(&mut self) -> Vec<String> {
        if !self.ailments.dead.is_empty() {
            self.reach("Lease of a dead node read");
        }
        let lease = |node: Rc<Stored>| {
            let renewed = self.ailments.dead.get(node.key.name()).unwrap_or(&self.server.now);
            json!({"metadata": {"name": node.key.name(), "managedFields": [{"time": renewed}]}}).to_string()
        };
        self.server.list(&Collection::Nodes).into_iter().map(lease).collect()
    }
}
