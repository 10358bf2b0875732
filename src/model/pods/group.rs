//! One AppWrapper's pods, summarised as they change, so that a decision costs the same for 2,000 pods as for 2.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pod::{Pod, State};
use crate::api::Time;
use crate::model::store::Identity;

/// Enough to find the first failure and the exit codes around it.
const DEPARTED_KEPT: usize = 16;

#[derive(Clone, Debug, Default)]
pub(crate) struct PodGroup {
    pods: BTreeMap<String, Arc<Pod>>,
    counts: BTreeMap<Option<usize>, Counts>,
    /// Pairs of node and pod name.
    placements: BTreeSet<(String, String)>,
    troubled: BTreeSet<String>,
    restarted: BTreeSet<String>,
    evicted: BTreeSet<String>,
    partly_done: BTreeSet<String>,
    /// Pending pods that have a node, by whether a container has run, when they were placed, and name.
    starting: BTreeSet<(bool, Time, String)>,
    obstacles: BTreeMap<String, i64>,
    /// For each component, when one of its pods last got further on its way to running.
    progress: BTreeMap<Option<usize>, Time>,
    /// The names of those whose stamp is not that of the first.
    odd: BTreeSet<String>,
    stamp: Option<Identity>,
    /// Troubled pods that are gone, and when they went. An evicted pod can come and go between two decisions.
    departed: Vec<(Arc<Pod>, Time)>,
    /// For each component, the last pod seen to succeed by itself. It may have been collected since.
    last_successes: BTreeMap<Option<usize>, Arc<Pod>>,
    /// By name, the UIDs of untroubled pods that a reply found gone. Only the watch can say how they ended.
    vanished: BTreeMap<String, String>,
    /// After a live read: some pod has ended and been deleted, and the watch has yet to say in which order.
    pub awaits_last_state: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    /// Includes the unschedulable.
    pub pending: i64,
    pub unschedulable: i64,
    /// Includes the ready.
    pub running: i64,
    pub ready: i64,
    pub failing_probes: i64,
    pub succeeded: i64,
    pub failed: i64,
    pub live: i64,
    pub all: i64,
}

impl Counts {
    fn of(pod: &Pod) -> Self {
        let is = |state| i64::from(pod.state == state);
        Self {
            pending: is(State::Pending) + is(State::Unschedulable),
            unschedulable: is(State::Unschedulable),
            running: is(State::Running),
            ready: pod.ready.into(),
            failing_probes: pod.fails_probe.into(),
            succeeded: is(State::Succeeded),
            failed: is(State::Failed),
            live: pod.live.into(),
            all: 1,
        }
    }

    fn plus(self, other: Self, times: i64) -> Self {
        Self {
            pending: self.pending + other.pending * times,
            unschedulable: self.unschedulable + other.unschedulable * times,
            running: self.running + other.running * times,
            ready: self.ready + other.ready * times,
            failing_probes: self.failing_probes + other.failing_probes * times,
            succeeded: self.succeeded + other.succeeded * times,
            failed: self.failed + other.failed * times,
            live: self.live + other.live * times,
            all: self.all + other.all * times,
        }
    }
}

impl PodGroup {
    pub fn insert(&mut self, pod: Arc<Pod>) {
        let earlier = self.take(&pod.name);
        self.vanished.remove(&pod.name);
        self.add(pod.following(earlier.as_deref()).sighted(earlier.as_deref(), true));
    }

    fn add(&mut self, pod: Arc<Pod>) {
        let progressed = self.progress.entry(pod.component).or_default();
        *progressed = pod.progressed_at().max(*progressed);
        if self.pods.is_empty() {
            self.stamp = pod.stamp;
        }
        self.odd.extend((pod.stamp != self.stamp).then(|| pod.name.clone()));
        self.tally(&pod, 1);
        self.placements.extend(pod.node.clone().map(|node| (node, pod.name.clone())));
        self.troubled.extend(pod.trouble.is_some().then(|| pod.name.clone()));
        self.restarted.extend(pod.restart.is_some().then(|| pod.name.clone()));
        self.evicted.extend((pod.evicted && pod.live).then(|| pod.name.clone()));
        self.partly_done.extend(pod.partly_done.is_some().then(|| pod.name.clone()));
        self.starting.extend(place_among_starters(&pod));
        self.last_successes.extend((pod.state == State::Succeeded).then(|| (pod.component, pod.clone())));
        self.pods.insert(pod.name.clone(), pod);
    }

    pub fn remove(&mut self, name: &str, by_reply: bool, now: Time) {
        if let Some(pod) = self.take(name) {
            self.vanished.extend((by_reply && seems_well(&pod)).then(|| (pod.name.clone(), pod.uid.clone())));
            self.remember(pod, now);
        }
    }

    fn remember(&mut self, pod: Arc<Pod>, went: Time) {
        if pod.trouble.is_some() {
            // Of a crowd that goes together, the first ones matter; later, the latest do. An interrupted pod may be
            // all that speaks against a success, so the first of each component always stays.
            let mut components = BTreeSet::new();
            let mut is_witness = |pod: &Pod| pod.is_interrupted() && components.insert(pod.component);
            self.departed.retain(|(pod, earlier)| is_witness(pod) || went - *earlier < chrono::TimeDelta::minutes(1));
            if is_witness(&pod) || self.departed.len() < DEPARTED_KEPT {
                self.departed.push((pod, went));
            }
        }
    }

    fn take(&mut self, name: &str) -> Option<Arc<Pod>> {
        let pod = self.pods.remove(name)?;
        self.tally(&pod, -1);
        if let Some(node) = &pod.node {
            self.placements.remove(&(node.clone(), pod.name.clone()));
        }
        self.troubled.remove(name);
        self.odd.remove(name);
        self.restarted.remove(name);
        self.evicted.remove(name);
        self.partly_done.remove(name);
        place_among_starters(&pod).map(|place| self.starting.remove(&place));
        Some(pod)
    }

    fn tally(&mut self, pod: &Pod, times: i64) {
        let counts = self.counts.entry(pod.component).or_default();
        *counts = counts.plus(Counts::of(pod), times);
        if let Some(obstacle) = pod.obstacle.as_ref().filter(|_| pod.trouble.is_none()) {
            let count = self.obstacles.entry(obstacle.clone()).or_default();
            *count += times;
            if *count == 0 {
                self.obstacles.remove(obstacle);
            }
        }
    }

    /// The group as a live read found it, with what this one knows of pods that are gone.
    pub fn refreshed(&self, listed: impl IntoIterator<Item = Arc<Pod>>, now: Time) -> Self {
        let (departed, last_successes) = (self.departed.clone(), self.last_successes.clone());
        let mut group = Self { departed, last_successes, ..Self::default() };
        for pod in listed {
            let earlier = self.get(&pod.name);
            group.add(pod.following(earlier).sighted(earlier, false));
        }
        for pod in self.troubled() {
            if group.get(&pod.name).is_none_or(|listed| listed.uid != pod.uid) {
                group.remember(Arc::new(pod.clone()), now);
            }
        }
        let has_gone = |cached: &Pod| {
            group.get(&cached.name).is_none_or(|now| now.uid != cached.uid || (!now.live && now.is_forced_out()))
        };
        group.awaits_last_state = !self.vanished.is_empty() || self.iter().filter(|cached| cached.live).any(has_gone);
        group
    }

    /// The group less the pods that lack this stamp and that `is_own` refuses too. None if there are none.
    pub fn only_own(&self, stamp: Identity, is_own: impl Fn(&Pod) -> bool) -> Option<Self> {
        let is_foreign = |pod: &&Pod| pod.stamp != Some(stamp) && !is_own(pod);
        let foreign: Vec<&Pod> = match self.stamp == Some(stamp) {
            true => self.odd.iter().filter_map(|name| self.get(name)).filter(is_foreign).collect(),
            false => self.iter().filter(is_foreign).collect(),
        };
        let has_foreign_past = self.departed().chain(self.last_successes()).any(|pod| is_foreign(&pod));
        (!foreign.is_empty() || has_foreign_past).then(|| {
            let mut own = self.clone();
            foreign.iter().for_each(|pod| drop(own.take(&pod.name)));
            own.departed.retain(|(pod, _)| !is_foreign(&pod.as_ref()));
            own.last_successes.retain(|_, pod| !is_foreign(&pod.as_ref()));
            own
        })
    }

    pub fn forget_departed(&mut self, last_attempt: i64) {
        let is_later = |pod: &Pod| pod.attempt.is_some_and(|number| number > last_attempt);
        self.departed.retain(|(pod, _)| is_later(pod));
        self.departed.shrink_to_fit();
        self.last_successes.retain(|_, pod| is_later(pod));
        self.forget_vanished();
    }

    pub fn forget_vanished(&mut self) {
        self.vanished.clear();
    }

    /// The UIDs of the pods that were live and untroubled when the watch last told of them.
    pub fn thought_well(&self) -> impl Iterator<Item = &String> {
        self.iter().filter(|pod| seems_well(pod)).map(|pod| &pod.uid).chain(self.vanished.values())
    }

    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    pub fn is_forgettable(&self) -> bool {
        self.pods.is_empty() && self.departed.is_empty() && self.last_successes.is_empty() && self.vanished.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&Pod> {
        self.pods.get(name).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().map(Arc::as_ref)
    }

    pub fn on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        let from_there = self.placements.range((node.to_owned(), String::new())..);
        from_there.take_while(move |(placed_on, _)| placed_on == node).filter_map(|(_, name)| self.get(name))
    }

    pub fn troubled(&self) -> impl Iterator<Item = &Pod> {
        self.troubled.iter().filter_map(|name| self.get(name))
    }

    pub fn restarted(&self) -> impl Iterator<Item = &Pod> {
        self.restarted.iter().filter_map(|name| self.get(name))
    }

    /// The live pods that the operator has begun to evict.
    pub fn evicted(&self) -> impl Iterator<Item = &Pod> {
        self.evicted.iter().filter_map(|name| self.get(name))
    }

    pub fn partly_done(&self) -> impl Iterator<Item = &Pod> {
        self.partly_done.iter().filter_map(|name| self.get(name))
    }

    /// The pending pods that have a node, from the one that has had it the longest. Those whose init container runs
    /// come last, as they may only be waiting for the others.
    pub fn starters(&self) -> impl Iterator<Item = &Pod> {
        self.starting.iter().filter_map(|(.., name)| self.get(name))
    }

    /// When a pod of the components that `include` accepts was last made, given a node or started.
    pub fn progressed_at(&self, include: impl Fn(Option<usize>) -> bool) -> Option<Time> {
        self.progress.iter().filter(|(component, _)| include(**component)).map(|(_, time)| *time).max()
    }

    pub fn last_successes(&self) -> impl Iterator<Item = &Pod> {
        self.last_successes.values().map(Arc::as_ref)
    }

    pub fn departed(&self) -> impl Iterator<Item = &Pod> {
        self.departed_since(Time::MIN_UTC)
    }

    pub fn departed_since(&self, time: Time) -> impl Iterator<Item = &Pod> {
        self.departed.iter().filter(move |(_, went)| *went >= time).map(|(pod, _)| pod.as_ref())
    }

    pub fn obstacles(&self) -> impl Iterator<Item = &str> {
        self.obstacles.keys().map(String::as_str)
    }

    /// The counts over the components that `include` accepts.
    pub fn count(&self, include: impl Fn(Option<usize>) -> bool) -> Counts {
        let included = self.counts.iter().filter(|(component, _)| include(**component));
        included.fold(Counts::default(), |sum, (_, counts)| sum.plus(*counts, 1))
    }

    /// Some pod does not say which component it belongs to.
    pub fn has_unattributed(&self) -> bool {
        self.count(|component| component.is_none()).all > 0
    }
}

fn seems_well(pod: &Pod) -> bool {
    pod.live && pod.trouble.is_none()
}

fn place_among_starters(pod: &Pod) -> Option<(bool, Time, String)> {
    (pod.state == State::Pending && pod.node.is_some()).then(|| (pod.started, pod.placed, pod.name.clone()))
}
