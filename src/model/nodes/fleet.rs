//! All nodes, with the little history that health decisions need.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use chrono::{SubsecRound, TimeDelta};

use super::breaker::Breaker;
use super::departures::{Departures, Sign};
use super::node::{Node, Signal};
use super::rules::{HealthRules, is_device};
use super::slices::{Slice, Slices};
use crate::api::Time;
use crate::api::quantity::{Quantity, Resources};
use crate::config::node_rules::Effect;

/// How long a cleared signal or a departed node is remembered: enough for every job on it to be looked at.
const MEMORY: TimeDelta = TimeDelta::minutes(10);
/// A device that vanishes this close to a pod's failure explains it.
const DEVICE_WINDOW: TimeDelta = TimeDelta::seconds(60);
/// A flag that comes this soon after the end of a node's hold is a relapse.
const RELAPSE_WINDOW: TimeDelta = TimeDelta::hours(1);
const FIRST_RELAPSE_HOLD: TimeDelta = TimeDelta::minutes(5);
/// Among fewer nodes, flags on all of them are as likely as a broken checker.
const SMALLEST_FLOOD: usize = 3;

#[derive(Debug)]
pub(crate) struct Fleet {
    rules: Arc<HealthRules>,
    monitored: bool,
    nodes: HashMap<String, Arc<Node>>,
    /// Nodes with a NoExecute signal now.
    flagged: BTreeSet<String>,
    unreachable: BTreeSet<String>,
    departed: BTreeMap<String, Time>,
    /// NoExecute signals that went away, and when. Autopilot overwrites its own verdict, which mends nothing.
    cleared: BTreeMap<String, Vec<(Signal, Time)>>,
    /// Nodes whose signals went away with a flood, and when. They were false alarms, so no hold follows.
    pardoned: BTreeMap<String, Time>,
    /// How often in a row each node has been flagged again soon after a clearing, and when it was last cleared.
    relapses: BTreeMap<String, (u32, Time)>,
    /// The most devices that each node has had, for those that have fewer now, and when each count last fell.
    lost_devices: HashMap<String, BTreeMap<String, (Quantity, Time)>>,
    slices: Slices,
    breaker: Breaker,
    pub departures: Departures,
}

/// A node's signals say this about a pod that runs there.
#[derive(Debug, PartialEq)]
pub(crate) enum Migration<'a> {
    Now(&'a Signal),
    /// Ask again then.
    Undecided(Time),
    No,
}

impl Fleet {
    /// A fleet that is not `monitored` is never told of any node.
    pub fn new(rules: Arc<HealthRules>, monitored: bool) -> Self {
        Self {
            rules,
            monitored,
            nodes: HashMap::new(),
            flagged: BTreeSet::new(),
            unreachable: BTreeSet::new(),
            departed: BTreeMap::new(),
            cleared: BTreeMap::new(),
            pardoned: BTreeMap::new(),
            relapses: BTreeMap::new(),
            lost_devices: HashMap::new(),
            slices: Slices::default(),
            breaker: Breaker::default(),
            departures: Departures::default(),
        }
    }

    /// Records a node's new state, or with None its deletion. Returns the nodes whose pods need another look.
    pub fn update(&mut self, name: &str, node: Option<Arc<Node>>, now: Time) -> Vec<String> {
        let old = match &node {
            Some(node) => self.nodes.insert(name.to_owned(), node.clone()),
            None => self.nodes.remove(name),
        };
        let evicting =
            |node: &Option<Arc<Node>>| node.iter().flat_map(|node| node.evicting_signals()).cloned().collect();
        let (before, after): (Vec<Signal>, Vec<Signal>) = (evicting(&old), evicting(&node));
        set_member(&mut self.flagged, name, !after.is_empty());
        let reach_changed = set_member(&mut self.unreachable, name, node.as_ref().is_some_and(|node| node.unreachable));
        self.forget_the_distant_past(now);
        match &node {
            Some(_) => self.departed.remove(name),
            None => self.departed.insert(name.to_owned(), now),
        };
        let device_fell = self.track_devices(name, old.as_deref(), node.as_deref(), now);

        let was_open = self.breaker.open.clone();
        if before != after {
            self.track_relapses(name, !before.is_empty(), !after.is_empty(), now);
            self.signals_changed(name, before.iter().filter(|signal| !after.contains(signal)), &after, now);
        } else if !self.flagged.is_empty()
            && old.as_ref().map(|old| &old.capacity) != node.as_ref().map(|new| &new.capacity)
        {
            self.breaker.open = self.past_the_limit();
        }
        let marks_changed = !old.iter().flat_map(|old| old.marks()).eq(node.iter().flat_map(|new| new.marks()));
        let sign_changed = self.departures.node_changed(name, node.as_deref().and_then(Sign::on));
        let went_down = old.as_ref().and_then(|old| old.down_at) != node.as_ref().and_then(|new| new.down_at);
        let changed = went_down
            || sign_changed
            || before != after
            || reach_changed
            || device_fell
            || marks_changed
            || node.is_none();
        let released = self.flagged.iter().filter(|_| !was_open.is_subset(&self.breaker.open)).cloned();
        released.chain(changed.then(|| name.to_owned())).collect()
    }

    pub fn slice_changed(&mut self, old: Option<&Slice>, new: Option<&Slice>) {
        self.slices.update(old, new);
        if !self.flagged.is_empty() {
            self.breaker.open = self.past_the_limit();
        }
    }

    fn claimable(&self, node: &Node) -> Resources {
        self.slices.on(&node.name, &self.rules.device_classes)
    }

    fn signals_changed<'a>(
        &mut self,
        name: &str,
        gone: impl Iterator<Item = &'a Signal>,
        present: &[Signal],
        now: Time,
    ) {
        let open = self.past_the_limit();
        let raised = !present.is_empty() && self.nodes.len() >= self.rules.breaker.min_nodes.min(SMALLEST_FLOOD);
        if raised || !open.is_empty() || self.breaker.in_flood(now) {
            self.breaker.flags_changed(name, open, &self.rules.breaker, now);
        }
        self.pardoned.remove(name);
        if self.breaker.in_flood(now) {
            self.cleared.clear();
            self.pardoned.extend(present.is_empty().then(|| (name.to_owned(), now)));
            return;
        }
        // The watch may lag, and a pod that was placed after the clearing has no reason to move.
        let cleared_at = self.get(name).and_then(|node| node.written.0).map_or(now, |written| written.min(now));
        for signal in gone {
            let cleared = self.cleared.entry(name.to_owned()).or_default();
            cleared.retain(|(earlier, _)| earlier != signal);
            cleared.push((signal.clone(), cleared_at));
        }
    }

    fn track_relapses(&mut self, name: &str, was_flagged: bool, is_flagged: bool, now: Time) {
        let (mut count, mut cleared) = self.relapses.get(name).copied().unwrap_or_default();
        match (was_flagged, is_flagged) {
            (false, true) if now - cleared < self.hold_period(name) + RELAPSE_WINDOW => count += 1,
            (false, true) => count = 0,
            // The false alarms of a flood say nothing of the node.
            (true, false) if self.breaker.in_flood(now) => (count, cleared) = Default::default(),
            (true, false) => cleared = now,
            _ => {}
        }
        self.relapses.retain(|node, _| self.nodes.contains_key(node));
        self.relapses.insert(name.to_owned(), (count, cleared));
    }

    /// How long new attempts keep off the node once its flag has cleared. It doubles with each relapse.
    pub fn hold_period(&self, name: &str) -> TimeDelta {
        let is_forgiven =
            |cleared: &Time| self.get(name).and_then(|node| node.cleared_at) >= Some(cleared.trunc_subsecs(0));
        let relapses = self.relapses.get(name).filter(|(count, cleared)| *count > 0 && !is_forgiven(cleared));
        let grown = relapses.map(|(count, _)| FIRST_RELAPSE_HOLD * (1 << (count - 1).min(8)));
        grown.unwrap_or_default().max(self.rules.hold_period)
    }

    /// Only the nodes that the cluster has now count, each as if it were empty.
    pub fn could_fit(&self, requests: &Resources) -> bool {
        let fits = |node: &Arc<Node>| {
            requests.iter().all(|(name, amount)| node.allocatable.get(name).copied().unwrap_or_default() >= *amount)
        };
        !self.monitored || self.nodes.values().any(fits)
    }

    fn past_the_limit(&self) -> BTreeSet<Option<String>> {
        let limits = &self.rules.breaker;
        if self.flagged.len() < limits.min_nodes.min(SMALLEST_FLOOD) {
            return BTreeSet::new();
        }
        let flagged = || self.flagged.iter().filter_map(|name| self.nodes.get(name));
        let named = flagged().flat_map(|node| node.evicting_signals()).map(|signal| signal.resource.clone());
        // A checker that condemns whole nodes may run only on those with some device.
        let offered = flagged().flat_map(|node| node.capacity.keys().cloned().chain(self.claimable(node).into_keys()));
        let resources: BTreeSet<_> = named.chain(offered.filter(|name| is_device(name)).map(Some)).collect();
        let past = |resource: &Option<String>| {
            let offers = |node: &&Arc<Node>| {
                node.offers(resource.as_deref()) || resource.iter().any(|it| self.claimable(node).contains_key(it))
            };
            let hit = |node: &&Arc<Node>| node.evicting_signals().any(|signal| signal.concerns(resource.as_slice()));
            let (count, total) =
                (flagged().filter(offers).filter(hit).count(), self.nodes.values().filter(offers).count());
            // In a smaller cluster it takes every node, and then a job has nowhere to move to anyway.
            count >= limits.min_nodes.min(total.max(SMALLEST_FLOOD))
                && count as f64 > total as f64 * limits.max_fraction
        };
        resources.into_iter().filter(past).collect()
    }

    fn forget_the_distant_past(&mut self, now: Time) {
        self.departed.retain(|_, at| now - *at < MEMORY);
        self.pardoned.retain(|_, at| now - *at < MEMORY);
        self.cleared.retain(|_, signals| signals.iter().any(|(_, at)| now - *at < MEMORY));
    }

    /// Returns whether a device count fell.
    fn track_devices(&mut self, name: &str, old: Option<&Node>, new: Option<&Node>, now: Time) -> bool {
        let mut lost = self.lost_devices.remove(name).unwrap_or_default();
        let (Some(old), Some(new), true) = (old, new, self.rules.watches_devices) else { return false };
        let left = |device: &str| new.allocatable.get(device).copied().unwrap_or_default();
        let mut fell = false;
        for (device, had) in old.allocatable.iter().filter(|(device, had)| is_device(device) && left(device) < **had) {
            let most = lost.get(device).map_or(*had, |(most, _)| *most);
            lost.insert(device.clone(), (most, now));
            fell = true;
        }
        lost.retain(|device, (most, _)| left(device) < *most);
        if !lost.is_empty() {
            self.lost_devices.insert(name.to_owned(), lost);
        }
        fell
    }

    pub fn set_rules(&mut self, rules: Arc<HealthRules>) {
        self.rules = rules;
        self.breaker.open = self.past_the_limit();
    }

    pub fn rules(&self) -> &HealthRules {
        &self.rules
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name).map(Arc::as_ref)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Arc<Node>> {
        self.nodes.values()
    }

    /// The resources whose migrations are held; None is the whole node.
    pub fn held_resources(&self) -> &BTreeSet<Option<String>> {
        &self.breaker.open
    }

    pub fn could_excuse(&self, resources: &[String]) -> bool {
        self.monitored && self.rules.monitors(resources)
    }

    /// Nodes from which some pod may have to move.
    pub fn evicting_nodes(&self) -> impl Iterator<Item = &String> {
        self.flagged.iter().chain(self.cleared.keys())
    }

    /// Nodes that have just been deleted or do not answer.
    pub fn dead_nodes(&self) -> impl Iterator<Item = &String> {
        self.unreachable.iter().chain(self.departed.keys())
    }

    pub(crate) fn is_gone(&self, name: &str) -> bool {
        self.monitored && !self.nodes.contains_key(name)
    }

    pub fn is_dead(&self, name: &str) -> bool {
        self.is_gone(name) || self.unreachable.contains(name)
    }

    /// Nothing can be left of a pod that was placed there at that time.
    pub fn is_known_down(&self, name: &str, placed: Time) -> bool {
        self.is_gone(name) || self.get(name).is_some_and(|node| node.down_at >= Some(placed))
    }

    pub(crate) fn cleared_signals(&self, name: &str) -> &[(Signal, Time)] {
        self.cleared.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn is_pardoned(&self, name: &str) -> bool {
        self.pardoned.contains_key(name)
    }

    /// The NoExecute signals that the node has had since a pod was `placed` on it.
    fn flags_since(&self, name: &str, placed: Time) -> impl Iterator<Item = &Signal> + use<'_> {
        let cleared = self.cleared_signals(name).iter().filter(move |(_, at)| placed < at.trunc_subsecs(0));
        self.get(name).into_iter().flat_map(Node::evicting_signals).chain(cleared.map(|(signal, _)| signal))
    }

    /// One of those signals that concerns the pod. None for `resources` means any.
    pub fn flag(&self, name: &str, resources: Option<&[String]>, placed: Time) -> Option<&Signal> {
        self.flags_since(name, placed).find(|signal| resources.is_none_or(|resources| signal.concerns(resources)))
    }

    pub fn migration(&self, name: &str, resources: &[String], placed: Time, now: Time) -> Migration<'_> {
        let moves = |signal: &&Signal| signal.concerns(resources) && !self.breaker.holds(signal, resources);
        match self.flags_since(name, placed).find(moves) {
            Some(signal) => self.breaker.settles(now).map_or(Migration::Now(signal), Migration::Undecided),
            None => Migration::No,
        }
    }

    /// A device of a pod's that the node lost around the time of its failure.
    pub fn device_lost_around(&self, name: &str, resources: Option<&[String]>, time: Time) -> Option<&str> {
        let mut lost = self.lost_devices.get(name)?.iter();
        let used = |device: &String| resources.is_none_or(|resources| resources.contains(device));
        lost.find(|(device, (_, fell))| used(device) && (*fell - time).abs() <= DEVICE_WINDOW)
            .map(|(device, _)| device.as_str())
    }

    /// What the node would offer if it were well, and does not.
    pub fn unavailable(&self, node: &Node) -> Resources {
        if node.deleting {
            return Resources::new();
        }
        let lost = self.lost_devices.get(&node.name);
        let closed = |resource: Option<&str>| {
            let rules_out =
                |signal: &Signal| signal.effect >= Effect::NoSchedule && signal.resource.as_deref() == resource;
            node.signals.iter().any(rules_out) || node.is_held(resource)
        };
        let whole_node = node.cordoned || node.not_ready || node.unreachable || closed(None);
        // A device plugin that a driver has replaced leaves its resource behind, at 0.
        let claimable = self.claimable(node);
        let of_node =
            node.capacity.iter().filter(|(resource, _)| *resource != "pods" && !claimable.contains_key(*resource));
        let amounts = of_node.chain(&claimable).map(|(resource, capacity)| {
            let left = claimable.get(resource).or(node.allocatable.get(resource)).copied().unwrap_or(*capacity);
            let most = lost.and_then(|lost| lost.get(resource)).map_or(*capacity, |(most, _)| (*most).max(*capacity));
            let amount = match (whole_node || closed(Some(resource)), is_device(resource)) {
                (true, true) => most,
                // The rest of its capacity is the system's, and was never on offer.
                (true, false) => left,
                (false, true) if self.rules.watches_devices => most - left,
                (false, _) => Quantity::ZERO,
            };
            (resource.clone(), amount)
        });
        amounts.filter(|(_, amount)| *amount > Quantity::ZERO).collect()
    }
}

/// Returns whether that changed anything.
fn set_member(set: &mut BTreeSet<String>, name: &str, member: bool) -> bool {
    if member { set.insert(name.to_owned()) } else { set.remove(name) }
}

#[cfg(test)]
mod tests;
