//! The modelled scheduler and kubelet, and what can befall a pod.

use std::rc::Rc;

use serde_json::{Value, json};

use super::cluster::{Cluster, HEALTH_LABEL};
use super::server::Stored;
use crate::model::request::Collection;
use crate::util::json::items;

const TERMINATED: i32 = 143;

impl Cluster {
    /// Makes the pod's next change. Returns false if none is owed.
    pub fn run_pod(&mut self, pod: &Stored) -> bool {
        match (pod.is_deleting(), pod.is_live()) {
            (true, _) if pod["metadata"]["deletionGracePeriodSeconds"] == 0 && !pod.is_live() => return false,
            (true, true) if self.stubborn.contains(pod.uid()) => return false,
            (true, true) => self.stop_pod(pod),
            (true, false) => self.server.delete(pod, true),
            (false, _) if pod["spec"]["nodeName"].is_null() => return self.schedule(pod),
            (false, _) if pod.phase() == "Pending" => {
                let running = json!({"name": "main", "state": {"running": {"startedAt": self.server.stamp()}}});
                self.server.merge(pod, json!({"status": {"phase": "Running", "containerStatuses": [running]}}));
            }
            (false, _) => return false,
        }
        true
    }

    fn schedule(&mut self, pod: &Stored) -> bool {
        let tolerates =
            |taint: &Value| items(&pod["spec"]["tolerations"]).iter().any(|held| held["value"] == taint["value"]);
        let mut nodes = self.server.list(&Collection::Nodes);
        nodes.retain(|node| {
            node["metadata"]["labels"][HEALTH_LABEL] != "EVICT" && items(&node["spec"]["taints"]).iter().all(tolerates)
        });
        let Some(node) = nodes.get(self.server.version() as usize % nodes.len().max(1)) else { return false };
        let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": self.server.stamp()});
        let status = json!({"phase": "Pending", "conditions": [scheduled]});
        self.server.merge(pod, json!({"spec": {"nodeName": node.key.name()}, "status": status}));
        true
    }

    /// As on SIGTERM.
    pub fn stop_pod(&mut self, pod: &Stored) {
        self.end_pod(pod, if self.saves_on_sigterm && pod.phase() == "Running" { 0 } else { TERMINATED }, "Error");
    }

    pub fn end_pod(&mut self, pod: &Stored, code: i32, reason: &str) {
        let (phase, reason) = if code == 0 { ("Succeeded", "Completed") } else { ("Failed", reason) };
        let end = json!({"exitCode": code, "reason": reason, "finishedAt": self.server.stamp()});
        let status = json!({"phase": phase, "containerStatuses": [{"name": "main", "state": {"terminated": end}}]});
        self.server.merge(pod, json!({"status": status}));
    }

    pub fn finish_pod(&mut self, pod: &Stored) {
        let is_untracked =
            pod["metadata"]["ownerReferences"][0]["kind"] == "Job" && items(&pod["metadata"]["finalizers"]).is_empty();
        self.facts_about(pod).finished += usize::from(!is_untracked);
        self.end_pod(pod, 0, "");
    }

    pub fn target_for_disruption(&mut self, pod: &Stored, reason: &str) {
        let target = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": self.server.stamp()});
        let conditions = [items(&pod["status"]["conditions"]), &[target]].concat();
        self.server.merge(pod, json!({"status": {"conditions": conditions}}));
    }

    pub fn running_pods(&self) -> Vec<Rc<Stored>> {
        self.pods().into_iter().filter(|pod| pod.phase() == "Running" && !pod.is_deleting()).collect()
    }

    /// The running pods that will end by themselves.
    pub fn working_pods(&self) -> Vec<Rc<Stored>> {
        let works = |pod: &Rc<Stored>| pod.key.name().contains("work") && self.hung_since(pod).is_none();
        self.running_pods().into_iter().filter(works).collect()
    }
}
