//! What users, programs and nodes do to a running cluster.

use std::rc::Rc;

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::json;

use super::cluster::{Cluster, appwrapper_of, is_service};
use super::kueue::uses_quota;
use super::server::Stored;
use crate::api::names::{ATTEMPT, POD_FINALIZER};
use crate::model::request::Collection;
use crate::util::json::{items, text};

impl Cluster {
    pub fn disturb(&mut self, random: &mut Rng) {
        let pod = random.choice(self.running_pods());
        let appwrapper = random.choice(self.server.list(&Collection::AppWrappers));
        let node = random.choice(self.server.list(&Collection::Nodes)).unwrap();
        let node = pod.as_ref().map_or(node.key.name(), |pod| text(&pod["spec"]["nodeName"])).to_owned();
        match (random.u8(..37), pod, appwrapper) {
            (0..3, ..) => random.choice(self.working_pods()).into_iter().for_each(|pod| self.finish_pod(&pod)),
            (3..9, Some(pod), _) if !self.has_sound_jobs => self.break_code(&pod, random),
            (3..16, Some(pod), _) => self.harm(&pod, random),
            (16..18, Some(pod), _) => _ = self.stubborn.insert(pod.uid().to_owned()),
            (18..20, ..) => self.flag(&node, "EVICT"),
            (20, ..) => self.clear_flags(),
            (21..25, _, Some(appwrapper)) => match self.workload_of(&appwrapper).filter(|own| uses_quota(own)) {
                Some(workload) if random.u8(..4) > 0 => self.evict(&workload, "Preempted"),
                _ => {
                    self.server.merge(&appwrapper, json!({"spec": {"suspend": appwrapper["spec"]["suspend"] != true}}))
                }
            },
            (25, _, Some(appwrapper)) => self.server.delete(&appwrapper, false),
            (26..28, ..) if !self.has_sound_jobs => {
                if let Some(object) = random.choice(self.objects()).filter(|it| !appwrapper_of(it).name().is_empty()) {
                    self.facts_about(&object).suffer();
                    self.facts_about(&object).component_removed = true;
                    self.server.delete(&object, false);
                }
            }
            (28, ..) => random
                .choice(self.server.list(&Collection::Placeholders))
                .iter()
                .for_each(|pod| self.server.delete(pod, true)),
            (29..31, ..) => {
                self.flag(&node, "EVICT");
                self.clear_flags();
                self.reach("flapping flag");
            }
            (31, ..) => self.cut_power(&node),
            (32, ..) => _ = self.ailments.refusals.insert(node, random.u8(1..6)),
            (33, ..) => self.ailments.is_registry_slow = true,
            (34..36, ..) => self.ailments.is_full = true,
            (36, ..) => self.heal(),
            _ => {}
        }
    }

    fn break_code(&mut self, pod: &Stored, random: &mut Rng) {
        let attempt = text(&pod["metadata"]["annotations"][ATTEMPT]).parse().unwrap();
        self.own_faults.insert((appwrapper_of(pod), attempt));
        self.facts_about(pod).suffer();
        match random.u8(..3) {
            0 => self.hang(pod),
            _ => self.crash(pod, [1, 42][random.usize(..2)], "Error"),
        }
    }

    fn harm(&mut self, pod: &Stored, random: &mut Rng) {
        let is_bare = pod["metadata"]["ownerReferences"][0]["kind"] == "AppWrapper";
        // Deleting a bare Pod is deleting a component.
        let kind = random.u8(u8::from(is_bare && self.has_sound_jobs)..7);
        let facts = self.facts_about(pod);
        facts.suffer();
        facts.unheld_pod_deleted |= kind < 4 && !pod.has_finalizer(POD_FINALIZER);
        facts.component_removed |= is_bare && kind < 4;
        match kind {
            0 => self.server.delete(pod, false),
            1..4 => {
                self.target_for_disruption(pod, "EvictionByEvictionAPI");
                self.server.delete(pod, false);
            }
            4..6 => {
                self.target_for_disruption(pod, "TerminationByKubelet");
                self.stop_pod(pod);
            }
            _ => self.crash(pod, 255, "Unknown"),
        }
    }

    /// What happens while no operator runs: pods finish or are told to stop, and those that have succeeded are collected.
    pub fn go_on_unwatched(&mut self, random: &mut Rng) {
        match (random.u8(..4), random.choice(self.working_pods())) {
            (0, Some(pod)) => self.finish_pod(&pod),
            (1, Some(pod)) => self.harm(&pod, random),
            _ => {}
        }
        for _ in 0..8 {
            self.control(random.usize(..16));
        }
        let held = self.pods().into_iter().filter(|pod| pod.phase() == "Succeeded" && pod.has_finalizer(POD_FINALIZER));
        if let Some(pod) = random.choice(Vec::from_iter(held)) {
            self.reach(if pod.is_deleting() { "stopped unwatched" } else { "collected unwatched" });
            self.server.delete(&pod, false);
        }
    }

    /// A rank's node loses power, and a peer on another node gives up on it. Returns whether there was such a gang.
    pub fn strand_a_rank(&mut self) -> bool {
        // With no failure grace, a job on its last retry has declined to wait for word of a node.
        let waits = |owner: Rc<Stored>| !owner["metadata"]["annotations"].to_string().contains("failureGrace");
        let is_rank = |pod: &Stored| {
            let owner = self.server.get(&Collection::AppWrappers, &appwrapper_of(pod));
            pod["metadata"]["labels"]["role"] == "rank"
                && pod["spec"]["restartPolicy"] == "Never"
                && owner.is_some_and(waits)
        };
        let pods =
            Vec::from_iter(self.running_pods().into_iter().filter(|pod| is_rank(pod) && self.ailments.dead.is_empty()));
        let are_peers = |one: &Stored, other: &Stored| {
            one.owner_uid() == other.owner_uid() && one["spec"]["nodeName"] != other["spec"]["nodeName"]
        };
        let pair = pods.iter().find_map(|lost| Some((lost, pods.iter().find(|victim| are_peers(lost, victim))?)));
        let Some((lost, victim)) = pair else { return false };
        self.cut_power(text(&lost["spec"]["nodeName"]));
        self.facts_about(victim).has_victim = true;
        self.end_pod(victim, 1, "Error");
        self.reach("victim");
        true
    }

    /// Its peers wait for it. Without a timeout that would last for ever, and rightly.
    fn hang(&mut self, pod: &Stored) {
        let appwrapper = self.server.get(&Collection::AppWrappers, &appwrapper_of(pod));
        if appwrapper.is_some_and(|stored| stored["metadata"]["annotations"].to_string().contains("progressTimeout")) {
            self.facts_about(pod).hung = Some(self.server.now);
        }
    }

    /// An attempt whose pods are late may end, although never at the job's expense.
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
            if (well as u64) < expected || (running == 0 && !is_service(&appwrapper)) {
                facts.suffer();
            }
        }
        self.server.now += time;
    }

    /// A service never ends, so its owner deletes it once it runs. Returns whether there was one.
    pub fn retire_services(&mut self) -> bool {
        let all = self.server.list(&Collection::AppWrappers);
        let serving = all.iter().find(|it| is_service(it) && it.is("PodsReady") && !it.is_deleting());
        serving.inspect(|appwrapper| self.server.delete(appwrapper, false)).is_some()
    }

    /// The only word of a deletion may have been in what the operator has just lost.
    pub fn lose_evidence(&mut self) {
        for facts in self.facts.values_mut() {
            facts.deletion_may_be_unseen |= facts.unheld_pod_deleted;
        }
    }
}
