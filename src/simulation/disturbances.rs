//! What users, programs and nodes do to a running cluster.

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::json;

use super::cluster::{Cluster, HEALTH_LABEL, appwrapper_of};
use super::kueue::uses_quota;
use super::server::Stored;
use crate::api::meta::Key;
use crate::model::request::Collection;
use crate::util::json::{items, text};

impl Cluster {
    pub fn disturb(&mut self, random: &mut Rng) {
        let pod = random.choice(self.running_pods());
        let appwrapper = random.choice(self.server.list(&Collection::AppWrappers));
        match (random.u8(..28), pod, appwrapper) {
            (0..3, ..) => random.choice(self.working_pods()).into_iter().for_each(|pod| self.finish_pod(&pod)),
            (kind @ 3..16, Some(pod), _) => self.harm(&pod, kind - 3, random),
            (16..18, Some(pod), _) => _ = self.stubborn.insert(pod.uid().to_owned()),
            (18..20, Some(pod), _) => self.flag(text(&pod["spec"]["nodeName"]), "EVICT"),
            (20, ..) => self.clear_flags(),
            (21..25, _, Some(appwrapper)) => match self.workload_of(&appwrapper).filter(|own| uses_quota(own)) {
                Some(workload) if random.u8(..4) > 0 => self.evict(&workload, "Preempted"),
                _ => {
                    self.server.merge(&appwrapper, json!({"spec": {"suspend": appwrapper["spec"]["suspend"] != true}}))
                }
            },
            (25, _, Some(appwrapper)) => self.server.delete(&appwrapper, false),
            (26, ..) => {
                if let Some(object) = random.choice(self.objects()).filter(|object| object.owner_uid().is_some()) {
                    let facts = self.facts_about(&object);
                    (facts.harmed, facts.to_blame, facts.component_removed) = (true, true, true);
                    facts.harmed_beyond_flags = true;
                    self.server.delete(&object, false);
                }
            }
            (27, ..) => random
                .choice(self.server.list(&Collection::Placeholders))
                .iter()
                .for_each(|pod| self.server.delete(pod, true)),
            _ => {}
        }
    }

    fn harm(&mut self, pod: &Stored, kind: u8, random: &mut Rng) {
        let is_bare = pod["metadata"]["ownerReferences"][0]["kind"] == "AppWrapper";
        let facts = self.facts_about(pod);
        (facts.harmed, facts.harmed_beyond_flags) = (true, true);
        facts.to_blame |= kind < 7;
        facts.pod_deleted |= (6..10).contains(&kind);
        facts.component_removed |= is_bare && (6..10).contains(&kind);
        match kind {
            0..4 => self.end_pod(pod, [1, 42][random.usize(..2)], "Error"),
            4..6 => self.hang(pod),
            6 => self.server.delete(pod, false),
            7..10 => {
                self.target_for_disruption(pod, "EvictionByEvictionAPI");
                self.server.delete(pod, false);
            }
            10..12 => {
                self.target_for_disruption(pod, "TerminationByKubelet");
                self.stop_pod(pod);
            }
            _ => self.end_pod(pod, 255, "Unknown"),
        }
    }

    /// Its peers wait for it. Without a timeout that would last for ever, and rightly.
    fn hang(&mut self, pod: &Stored) {
        let appwrapper = self.server.get(&Collection::AppWrappers, &appwrapper_of(pod));
        if appwrapper.is_some_and(|stored| stored["metadata"]["annotations"].to_string().contains("progressTimeout")) {
            self.facts_about(pod).hung = Some(self.server.now);
        }
    }

    pub fn flag(&mut self, node: &str, health: &str) {
        for pod in self.pods().iter().filter(|pod| pod["spec"]["nodeName"] == node && health == "EVICT") {
            self.facts_about(pod).harmed = true;
        }
        let node = self.server.get(&Collection::Nodes, &Key::cluster_wide(node)).unwrap();
        self.server.merge(&node, json!({"metadata": {"labels": {HEALTH_LABEL: health}}}));
    }

    pub fn clear_flags(&mut self) {
        self.refunds_owed.clear();
        let flagged = self
            .server
            .list(&Collection::Nodes)
            .into_iter()
            .filter(|node| node["metadata"]["labels"][HEALTH_LABEL] == "EVICT");
        flagged.for_each(|node| self.flag(node.key.name(), "PASS"));
    }

    /// Pods that are late may miss a deadline, and word of an eviction may grow too old to count.
    pub fn let_time_pass(&mut self, time: TimeDelta) {
        for appwrapper in self.server.list(&Collection::AppWrappers) {
            let pod_sets =
                items(&appwrapper["status"]["componentStatus"]).iter().flat_map(|status| items(&status["podSets"]));
            let expected: u64 = pod_sets.map(|set| set["replicas"].as_u64().unwrap_or(1)).sum();
            let pods = self.pods_of(&appwrapper.key);
            let well =
                pods.iter().filter(|pod| matches!(pod.phase(), "Running" | "Succeeded") && !pod.is_deleting()).count();
            let running = pods.iter().filter(|pod| pod.key.name().contains("work") && pod.phase() == "Running").count();
            let facts = self.facts.entry(appwrapper.key.clone()).or_default();
            if (well as u64) < expected || facts.harmed {
                (facts.harmed, facts.to_blame) = (true, true);
                // A replacement that finds no node is late too.
                facts.harmed_beyond_flags |= (well as u64) < expected || running == 0;
            }
        }
        self.server.now += time;
    }

    /// The only word of an eviction may have been in what the operator has just lost.
    pub fn lose_evidence(&mut self) {
        for facts in self.facts.values_mut() {
            facts.to_blame |= facts.harmed;
            facts.deletion_may_be_unseen |= facts.pod_deleted;
        }
    }
}
