//! Which nodes have fallen silent while the others are heard. Kubernetes takes nearly a minute to say so.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use serde_json::Value;

use crate::api::Time;
use crate::util::json::{items, text};

pub(crate) const NAMESPACE: &str = "kube-node-lease";
/// How often a kubelet renews its Lease.
const RENEWAL: TimeDelta = TimeDelta::seconds(10);
/// With time for the request, and for times that are cut to the second.
const LATE: TimeDelta = TimeDelta::seconds(12);
/// How long a reading can be acted on.
const CURRENT: TimeDelta = TimeDelta::seconds(5);

/// The last reading of all Leases, which every AppWrapper shares.
#[derive(Debug, Default)]
pub(crate) struct NodeLeases {
    read_at: Time,
    renewed: HashMap<String, Time>,
    /// Since which reading each has been missing renewals that the other nodes made.
    overdue: BTreeMap<String, Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Silence {
    Since(Time),
    /// Only a reading at that time or later could show it.
    UnknownUntil(Time),
}

/// The node, and when its Lease was last written. The API server's clock says that, as a node's own may be wrong.
pub(crate) fn renewal(json: &str) -> serde_json::Result<Option<(String, Time)>> {
    let metadata = &serde_json::from_str::<Value>(json)?["metadata"];
    let writes = items(&metadata["managedFields"]).iter().filter_map(|write| text(&write["time"]).parse().ok());
    Ok(writes.max().map(|time| (text(&metadata["name"]).to_owned(), time)))
}

impl NodeLeases {
    pub fn update(&mut self, renewed: HashMap<String, Time>, now: Time) {
        let mut times = Vec::from_iter(renewed.values().copied());
        times.sort();
        let renewed_after = |time: Time| times.len() - times.partition_point(|other| *other <= time);
        // Nodes that died earlier have no say. In an outage nobody is heard, and nobody is overdue.
        let is_overdue = |last: Time| {
            let (heard, others) = (renewed_after((last + LATE).max(now - LATE)), renewed_after(last - LATE) - 1);
            heard > 0 && heard * 2 >= others
        };
        let overdue = renewed.iter().filter(|(_, last)| is_overdue(**last)).map(|(node, last)| {
            let earlier = self.overdue.get(node).filter(|_| self.renewed.get(node) == Some(last));
            (node.clone(), earlier.copied().unwrap_or(now))
        });
        *self = Self { read_at: now, overdue: overdue.collect(), renewed };
    }

    pub fn overdue(&self) -> impl Iterator<Item = &String> {
        self.overdue.keys()
    }

    /// Nothing reads the Leases again when a node comes back, so an old reading says nothing.
    pub fn lately_overdue(&self, now: Time) -> impl Iterator<Item = &String> {
        self.overdue().take_while(move |_| now < self.read_at + RENEWAL * 3)
    }

    /// A verdict takes two readings, since after an outage the nodes come back one by one.
    pub fn silence(&self, node: &str, grace: TimeDelta, steady_since: Time, now: Time) -> Silence {
        let Some(&last) = self.renewed.get(node) else { return Silence::UnknownUntil(self.read_at + RENEWAL) };
        let (first_missed, end_of_grace) = (self.overdue.get(node), last.max(steady_since) + grace);
        let due = match first_missed {
            Some(first) => end_of_grace.max(*first + RENEWAL),
            None => (end_of_grace - RENEWAL).max(last + LATE + RENEWAL / 2),
        };
        match first_missed {
            _ if self.read_at < due => Silence::UnknownUntil(due),
            Some(_) if now < self.read_at + CURRENT => Silence::Since(last),
            _ => Silence::UnknownUntil(self.read_at + CURRENT),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::pods::fixtures::at;

    /// Each node renews every 10 s from its own offset, but not in its gap. Returns when node 0 is found silent.
    fn found_silent(gaps: &[std::ops::Range<i64>], offsets: &[i64]) -> Option<i64> {
        let (mut leases, grace) = (NodeLeases::default(), TimeDelta::seconds(30));
        (100..400).find(|&second| {
            let silence = |leases: &NodeLeases| leases.silence("0", grace, at(0), at(second));
            if matches!(silence(&leases), Silence::UnknownUntil(due) if due <= at(second)) {
                let renewals = gaps.iter().zip(offsets).enumerate().map(|(node, (gap, offset))| {
                    let renews = |time: &i64| (time % 10 == *offset && !gap.contains(time)) || *time == gap.end;
                    (node.to_string(), at((0..=second).rfind(renews).unwrap()))
                });
                leases.update(renewals.collect(), at(second));
            }
            matches!(silence(&leases), Silence::Since(_))
        })
    }

    #[test]
    fn a_node_is_silent_only_while_most_others_are_heard() {
        let (well, dead, long_dead) = (|| 0..0, || 101..999, || 20..999);
        let cases = [
            ("all are well", vec![well(), well(), well()], None),
            ("a power cut", vec![dead(), well(), well()], Some(130)),
            ("a short break", vec![101..128, well(), well()], None),
            ("two of three", vec![dead(), dead(), well()], Some(130)),
            ("beside nodes that died earlier", vec![dead(), long_dead(), long_dead(), long_dead(), well()], Some(130)),
            ("an outage", vec![dead(), dead(), dead()], None),
            ("most are cut off", vec![dead(), dead(), dead(), well()], None),
            ("the only node", vec![dead()], None),
        ];
        for (case, gaps, expected) in cases {
            assert_eq!(found_silent(&gaps, &[0, 3, 5, 7, 9]), expected, "{case}");
        }
    }

    #[test]
    fn no_outage_makes_a_node_silent_and_every_lone_death_is_found_in_time() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let offsets = Vec::from_iter((0..random.usize(2..8)).map(|_| random.i64(0..10)));
            let (start, length) = (random.i64(100..130), random.i64(1..120));
            // A kubelet backs off for up to 7 s.
            let gaps = Vec::from_iter(offsets.iter().map(|_| start..start + length + random.i64(0..=7)));
            assert_eq!(found_silent(&gaps, &offsets), None, "{seed}: {gaps:?} {offsets:?}");

            let gaps = Vec::from_iter((0..offsets.len()).map(|node| if node == 0 { start..999 } else { 0..0 }));
            let found = found_silent(&gaps, &offsets).unwrap_or(999) - start;
            assert!((20..=35).contains(&found), "{seed}: {found} {offsets:?}");
        }
    }

    #[test]
    fn a_node_with_a_wrong_clock_is_judged_by_the_api_servers() {
        let lease = serde_json::json!({
            "metadata": {"name": "a", "managedFields": [{"time": at(50)}, {"time": at(9)}]}, "spec": {"renewTime": at(0)},
        });
        assert_eq!(renewal(&lease.to_string()).unwrap(), Some(("a".into(), at(50))));
    }
}
