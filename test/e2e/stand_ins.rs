//! A gang on simulated nodes whose agents run the real protocol code. The benchmark uses this file too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use appwrapper::StandIn;
use sandbox::agent::{self, AUDIENCE};
use sandbox::prelude::*;

#[derive(Default)]
struct Ranks {
    /// The attempt of each program that runs, by the UID of its pod.
    running: BTreeMap<String, i64>,
    last_start: Option<Instant>,
    overlaps: usize,
}

#[derive(Default)]
pub struct Gang {
    agents: BTreeMap<String, StandIn>,
    ranks: Arc<Mutex<Ranks>>,
}

impl Gang {
    /// Starts an agent in each of these pods that should have one, and ends those of all other pods.
    pub fn attend(&mut self, cluster: &Cluster, pods: &[Value], time_to_stop: Duration) -> Result<()> {
        let present = BTreeSet::from_iter(pods.iter().map(Object::uid));
        self.agents.retain(|uid, _| present.contains(uid.as_str()));
        self.ranks.lock().unwrap().running.retain(|uid, _| present.contains(uid.as_str()));
        for pod in pods.iter().filter(|pod| pod.phase() == "Running") {
            let (Ok(setup), false) = (agent::setup_of(pod), self.agents.contains_key(pod.uid())) else { continue };
            let own = text(&pod["metadata"]["annotations"][format!("{}attempt", names::SETTING_PREFIX)]).parse()?;
            let (ranks, uid) = (self.ranks.clone(), pod.uid().to_owned());
            let tell = move |runs: bool, attempt: Option<i64>| {
                let (mut ranks, attempt) = (ranks.lock().unwrap(), attempt.unwrap_or(own));
                ranks.running.remove(&uid);
                if runs {
                    ranks.overlaps += usize::from(ranks.running.values().any(|other| *other != attempt));
                    ranks.running.insert(uid.clone(), attempt);
                    ranks.last_start = Some(Instant::now());
                }
            };
            let token = agent::token(cluster, pod, AUDIENCE)?;
            self.agents.insert(pod.uid().to_owned(), StandIn::start(&setup.to_string(), token, time_to_stop, tell)?);
        }
        Ok(())
    }

    /// Returns false, and does nothing, until every agent is under orders to hold a crash.
    pub fn crash(&self, pod: &Value) -> bool {
        self.agents.values().all(StandIn::is_armed).then(|| self.agents[pod.uid()].crash(1)).is_some()
    }

    /// When the last of so many ranks of this attempt started, if they all run. Panics if two attempts have ever run at
    /// once.
    pub fn started(&self, attempt: i64, count: usize) -> Option<Instant> {
        let ranks = self.ranks.lock().unwrap();
        assert_eq!(ranks.overlaps, 0, "a rank has started beside one of another attempt");
        ranks.last_start.filter(|_| ranks.running.values().filter(|it| **it == attempt).count() == count)
    }
}
