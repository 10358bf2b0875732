//! Nodes on which job after job fails first, though no checker has flagged them.
//!
//! Derived from the AppWrappers' stored failure records alone, so it survives a restart and expires by itself.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chrono::TimeDelta;

use super::fleet::Fleet;
use crate::api::Time;
use crate::api::meta::Key;
use crate::api::status::Failure;

const WINDOW: TimeDelta = TimeDelta::hours(24);
const WITNESSES_NEEDED: usize = 3;
/// Beyond those, a node needs this many witnesses for each one that the average other node has.
const RATE_FACTOR: usize = 4;
/// A job that fails wherever it goes is broken itself.
const MOST_NODES_PER_WITNESS: usize = 2;
/// However the failures fall, at most one node in this many is avoided.
const NODES_PER_OFFENDER: usize = 10;

/// For each AppWrapper, the nodes that its records speak against, and when they last did.
#[derive(Debug, Default)]
pub(crate) struct Witnesses(HashMap<Key, BTreeMap<String, Time>>);

#[derive(Debug, PartialEq)]
pub(crate) struct Offender {
    pub node: String,
    pub witnesses: usize,
}

impl Witnesses {
    /// Records an AppWrapper's failures, which after its deletion are none. Returns whether that changed anything.
    pub fn update<'a>(&mut self, key: &Key, failures: impl Iterator<Item = &'a Failure>) -> bool {
        let accused: BTreeMap<_, _> =
            failures.filter_map(|failure| Some((failure.suspect_node()?.to_owned(), failure.time))).collect();
        if accused.is_empty() || accused.len() > MOST_NODES_PER_WITNESS {
            return self.0.remove(key).is_some();
        }
        self.0.insert(key.clone(), accused.clone()).is_none_or(|before| before != accused)
    }

    /// For any namespace, worst first.
    pub fn offenders(&self, fleet: &Fleet, now: Time) -> Vec<Offender> {
        self.among(fleet.nodes().len(), |node, time| stands(fleet, node, time), None, now)
    }

    /// A namespace's attempts avoid these nodes. Another namespace is one witness, however many of its jobs fail.
    pub fn offenders_for(&self, namespace: &str, fleet: &Fleet, now: Time) -> Vec<Offender> {
        self.among(fleet.nodes().len(), |node, time| stands(fleet, node, time), Some(namespace), now)
    }

    fn among(
        &self,
        fleet_size: usize,
        stands: impl Fn(&str, Time) -> bool,
        home: Option<&str>,
        now: Time,
    ) -> Vec<Offender> {
        let (mut counts, mut heard) = (BTreeMap::<&str, usize>::new(), BTreeSet::new());
        for (key, node, _) in self.recent(now).filter(|(_, node, time)| stands(node, **time)) {
            let is_heard = home.is_none_or(|home| home == key.namespace()) || heard.insert((key.namespace(), node));
            *counts.entry(node).or_default() += usize::from(is_heard);
        }
        let total: usize = counts.values().sum();
        let other_nodes = fleet_size.max(counts.len()).saturating_sub(1).max(1);
        let stands_out = |count: usize| count >= WITNESSES_NEEDED + RATE_FACTOR * (total - count) / other_nodes;
        let worst_first: BTreeSet<_> = counts
            .into_iter()
            .filter(|(_, count)| stands_out(*count))
            .map(|(node, count)| (std::cmp::Reverse(count), node))
            .collect();
        let offenders =
            worst_first.into_iter().map(|(count, node)| Offender { node: node.to_owned(), witnesses: count.0 });
        offenders.take(fleet_size.div_ceil(NODES_PER_OFFENDER).max(1)).collect()
    }

    /// When the next record stops counting.
    pub fn next_expiry(&self, now: Time) -> Option<Time> {
        self.recent(now).map(|(.., time)| *time + WINDOW).min()
    }

    fn recent(&self, now: Time) -> impl Iterator<Item = (&Key, &String, &Time)> {
        let all = self.0.iter().flat_map(|(key, nodes)| nodes.iter().map(move |(node, time)| (key, node, time)));
        all.filter(move |(.., time)| now - **time < WINDOW)
    }
}

/// A failure speaks against its node only until the node is cleared or gone.
fn stands(fleet: &Fleet, node: &str, time: Time) -> bool {
    !fleet.is_gone(node) && fleet.get(node).and_then(|node| node.cleared_at) < Some(time)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::status::{Cause, Disruption};

    const NOW: Time = Time::UNIX_EPOCH;

    fn witnesses(jobs: impl IntoIterator<Item = Vec<usize>>, disruption: Option<Disruption>) -> Witnesses {
        let cause = if disruption.is_some() { Cause::Disruption } else { Cause::Workload };
        let mut witnesses = Witnesses::default();
        for (index, nodes) in jobs.into_iter().enumerate() {
            let failure =
                |node: &usize| Failure { node: Some(node.to_string()), cause, disruption, ..Failure::default() };
            witnesses.update(&Key::new("team", &index.to_string()), Vec::from_iter(nodes.iter().map(failure)).iter());
        }
        witnesses
    }

    #[test]
    fn three_jobs_convict_a_node_for_a_day() {
        let witnesses = witnesses([vec![7], vec![7], vec![7, 7], vec![1]], None);
        assert_eq!(witnesses.among(40, |_, _| true, None, NOW), [Offender { node: "7".into(), witnesses: 3 }]);
        assert_eq!(witnesses.among(40, |_, _| true, None, witnesses.next_expiry(NOW).unwrap()), []);
    }

    #[test]
    fn one_namespace_steers_only_itself() {
        let mut witnesses = witnesses(vec![vec![7]; 9], None);
        let count = |witnesses: &Witnesses, home| witnesses.among(40, |_, _| true, Some(home), NOW).len();
        assert_eq!([count(&witnesses, "team"), count(&witnesses, "other")], [1, 0]);
        let failures = [Failure { node: Some("7".into()), ..Failure::default() }];
        for namespace in ["second", "third"] {
            witnesses.update(&Key::new(namespace, "job"), failures.iter());
        }
        assert_eq!(count(&witnesses, "other"), 1);
    }

    #[test]
    fn nodes_that_are_gone_do_not_crowd_out_one_that_is_there() {
        let witnesses = witnesses((0..60).map(|job| vec![job / 3]), None);
        assert_eq!(
            witnesses.among(10, |node, _| node == "7", None, NOW),
            [Offender { node: "7".into(), witnesses: 3 }]
        );
    }

    #[test]
    fn one_job_a_drain_or_a_broken_sweep_convicts_nobody() {
        assert_eq!(witnesses([vec![7, 7, 7, 7]], None).among(40, |_, _| true, None, NOW), []);
        assert_eq!(witnesses(vec![vec![7]; 5], Some(Disruption::Drained)).among(40, |_, _| true, None, NOW), []);
        assert_eq!(witnesses((0..200).map(|job| vec![job % 40]), None).among(40, |_, _| true, None, NOW), []);
        assert_eq!(witnesses(vec![vec![0, 1, 2, 3]; 5], None).among(40, |_, _| true, None, NOW), []);
    }
}
