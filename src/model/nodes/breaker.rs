//! Holds migrations when so many nodes are flagged that the checker is the likelier fault.
//!
//! A flood of flags arrives one node at a time, and so does its repair. So no flag is acted on until the changes have
//! settled: briefly after a lone one, for longer once a second has followed it.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::node::Signal;
use crate::api::Time;
use crate::config::node_rules::CircuitBreaker;

const FLOOD_PATIENCE: i32 = 10;
/// A checker that flaps for ever must not hold every migration for ever.
const LONGEST_SETTLING: TimeDelta = TimeDelta::seconds(30);

#[derive(Debug, Default)]
pub(crate) struct Breaker {
    /// The resources whose migrations are held; None is the whole node.
    pub open: BTreeSet<Option<String>>,
    burst: Option<Burst>,
    /// When each node's flag last changed. One node that flaps is no flood.
    recent: BTreeMap<String, Time>,
}

#[derive(Debug)]
struct Burst {
    began: Time,
    settles: Time,
    /// The breaker was open at some time during it.
    flood: bool,
}

impl Breaker {
    /// Notes a change in which nodes are flagged, and which resources are past the limit after it.
    pub fn flags_changed(&mut self, node: &str, open: BTreeSet<Option<String>>, limits: &CircuitBreaker, now: Time) {
        let ongoing = self.burst.take().filter(|burst| now < burst.settles);
        let flood = ongoing.as_ref().is_some_and(|burst| burst.flood) || !self.open.is_empty() || !open.is_empty();
        self.recent.retain(|_, at| now - *at < LONGEST_SETTLING);
        let flaps = self.recent.insert(node.to_owned(), now).is_some();
        if flaps && open == self.open {
            self.burst = ongoing;
            return;
        }
        let patience = if ongoing.is_some() || flood { FLOOD_PATIENCE } else { 1 };
        let began = ongoing.filter(|_| !flood).map_or(now, |burst| burst.began);
        let settles = (now + limits.settle_period.0 * patience).min(began + LONGEST_SETTLING);
        self.burst = Some(Burst { began, settles, flood });
        self.open = open;
    }

    /// While the breaker holds, a pod that uses `resources` stays in spite of the signal.
    pub fn holds(&self, signal: &Signal, resources: &[String]) -> bool {
        let uses_a_held_resource = || self.open.iter().flatten().any(|held| resources.contains(held));
        self.open.contains(&signal.resource) || (signal.resource.is_none() && uses_a_held_resource())
    }

    /// When flags may be acted on, if that is still to come.
    pub fn settles(&self, now: Time) -> Option<Time> {
        self.burst.as_ref().map(|burst| burst.settles).filter(|settles| now < *settles)
    }

    pub fn in_flood(&self, now: Time) -> bool {
        !self.open.is_empty() || self.burst.as_ref().is_some_and(|burst| burst.flood && now < burst.settles)
    }
}
