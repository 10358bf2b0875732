//! The modelled scheduler and kubelet, and what can befall a pod.

use std::rc::Rc;

use serde_json::{Value, json};

use super::cluster::{Cluster, JOB_TRACKING, appwrapper_of, index_of, is_flagged, is_unreachable, sweep_size};
use super::server::Stored;
use crate::api::names::{HOSTNAME_LABEL, POD_FINALIZER};
use crate::model::request::Collection;
use crate::util::json::{items, text};

const TERMINATED: i32 = 143;

/// The taints, the flag and the pod's required affinity for hosts must all let it onto the node.
fn admits(node: &Stored, pod: &Stored) -> bool {
    let tolerates =
        |taint: &Value| items(&pod["spec"]["tolerations"]).iter().any(|held| held["value"] == taint["value"]);
    let terms =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let rules_it_out =
        |rule: &Value| rule["key"] == HOSTNAME_LABEL && items(&rule["values"]).contains(&node.key.name().into());
    let is_closed =
        is_flagged(node) || is_unreachable(node) || items(&terms[0]["matchExpressions"]).iter().any(rules_it_out);
    !is_closed && items(&node["spec"]["taints"]).iter().all(tolerates)
}

impl Cluster {
    /// Makes the pod's next change. Returns false if none is owed.
    pub fn run_pod(&mut self, pod: &Stored) -> bool {
        match (pod.is_deleting(), pod.is_live()) {
            _ if self.is_on_dead_node(pod) => return false,
            (true, _) if pod["metadata"]["deletionGracePeriodSeconds"] == 0 && !pod.is_live() => return false,
            (true, true) if self.stubborn.contains(pod.uid()) => return false,
            (true, true) => self.stop_pod(pod),
            (true, false) => self.server.delete(pod, true),
            (false, _) if pod["spec"]["nodeName"].is_null() => return self.schedule(pod),
            (false, _) if pod.phase() == "Pending" => return self.start_pod(pod),
            (false, _) => return false,
        }
        true
    }

    fn start_pod(&mut self, pod: &Stored) -> bool {
        let (version, main) = (self.server.version(), |state| json!([{"name": "main", "state": state}]));
        let refusals = self.ailments.refusals.get_mut(text(&pod["spec"]["nodeName"])).filter(|left| **left > 0);
        let status = match refusals {
            Some(left) if pod.collection == Collection::Pods => {
                *left -= 1;
                self.facts_about(pod).suffer();
                self.reach("pod refused");
                json!({"phase": "Failed", "reason": "OutOfnvidia.com/gpu", "message": "Pod was rejected: Node didn't have enough resource"})
            }
            _ if self.ailments.is_registry_slow => {
                self.reach("slow pull");
                json!({"containerStatuses": main(json!({"waiting": {"reason": "ContainerCreating"}}))})
            }
            _ => {
                json!({"phase": "Running", "containerStatuses": main(json!({"running": {"startedAt": self.server.stamp()}}))})
            }
        };
        self.server.merge(pod, json!({"status": status}));
        self.server.version() > version
    }

    fn schedule(&mut self, pod: &Stored) -> bool {
        let (version, mut nodes) = (self.server.version(), self.server.list(&Collection::Nodes));
        let pin = self.server.get(&Collection::AppWrappers, &appwrapper_of(pod)).and_then(|it| self.pinned_host(&it));
        let is_full = self.ailments.is_full && pod.collection == Collection::Pods;
        nodes.retain(|node| !is_full && admits(node, pod) && pin.as_ref().is_none_or(|pin| pin == node.key.name()));
        let Some(node) = nodes.get(version as usize % nodes.len().max(1)) else {
            let no_room =
                json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"});
            self.server.merge(pod, json!({"status": {"phase": "Pending", "conditions": [no_room]}}));
            return self.server.version() > version;
        };
        let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": self.server.stamp()});
        let status = json!({"phase": "Pending", "conditions": [scheduled]});
        self.server.merge(pod, json!({"spec": {"nodeName": node.key.name()}, "status": status}));
        if self.ailments.dead.contains_key(node.key.name()) {
            self.facts_about(pod).suffer();
        }
        true
    }

    /// The kubelet starts the container again, if the pod's restart policy says so.
    pub fn crash(&mut self, pod: &Stored, code: i32, reason: &str) {
        if pod["spec"]["restartPolicy"] == "Never" || pod.is_deleting() {
            return self.end_pod(pod, code, reason);
        }
        let (end, start) =
            (json!({"exitCode": code, "reason": reason, "finishedAt": self.server.stamp()}), self.server.stamp());
        let main =
            json!({"name": "main", "state": {"running": {"startedAt": start}}, "lastState": {"terminated": end}});
        self.server.merge(pod, json!({"status": {"containerStatuses": [main]}}));
        self.reach("container restart");
    }

    /// As on SIGTERM.
    pub fn stop_pod(&mut self, pod: &Stored) {
        let about = json!({"uid": pod.uid(), "fieldPath": "spec.containers{main}"});
        let event = json!({"involvedObject": about, "reason": "Killing", "message": "Stopping container main", "lastTimestamp": self.server.stamp()});
        self.stops.push(event.to_string());
        self.end_pod(pod, if self.saves_on_sigterm && pod.phase() == "Running" { 0 } else { TERMINATED }, "Error");
    }

    pub fn end_pod(&mut self, pod: &Stored, code: i32, reason: &str) {
        let (phase, reason) = if code == 0 { ("Succeeded", "Completed") } else { ("Failed", reason) };
        let end = json!({"exitCode": code, "reason": reason, "finishedAt": self.server.stamp()});
        let status = json!({"phase": phase, "containerStatuses": [{"name": "main", "state": {"terminated": end}}]});
        self.server.merge(pod, json!({"status": status}));
    }

    pub fn finish_pod(&mut self, pod: &Stored) {
        let owner = self.server.get(&Collection::AppWrappers, &appwrapper_of(pod));
        let is_of_sweep = owner.is_some_and(|owner| sweep_size(&owner).is_some());
        let is_counted = pod.has_finalizer(JOB_TRACKING) || pod["metadata"]["ownerReferences"][0]["kind"] != "Job";
        self.facts_about(pod).finished.extend((is_counted || is_of_sweep).then_some(index_of(pod)));
        if is_of_sweep && is_counted && pod.has_finalizer(POD_FINALIZER) {
            self.kept_work.entry(appwrapper_of(pod)).or_default().insert(index_of(pod));
        }
        self.end_pod(pod, 0, "");
    }

    pub fn target_for_disruption(&mut self, pod: &Stored, reason: &str) {
        let target = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": self.server.stamp()});
        let others = items(&pod["status"]["conditions"]).iter().filter(|other| other["type"] != target["type"]);
        let conditions = Vec::from_iter(others.chain([&target]));
        self.server.merge(pod, json!({"status": {"conditions": conditions}}));
    }

    pub fn running_pods(&self) -> Vec<Rc<Stored>> {
        self.pods()
            .into_iter()
            .filter(|pod| pod.phase() == "Running" && !pod.is_deleting() && !self.is_on_dead_node(pod))
            .collect()
    }

    /// The running pods that will end by themselves.
    pub fn working_pods(&self) -> Vec<Rc<Stored>> {
        let works = |pod: &Rc<Stored>| pod.key.name().contains("work") && self.hung_since(pod).is_none();
        self.running_pods().into_iter().filter(works).collect()
    }
}
