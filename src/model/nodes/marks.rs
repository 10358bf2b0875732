//! Labels of ours on nodes. They show affinity the signals that it cannot see, and outlast a signal for the hold period.

use chrono::SubsecRound;
use serde_json::{Map, Value, json};

use super::fleet::Fleet;
use super::mark_labels::{EVICTING, HELD, HELD_UNTIL, label_key};
use super::node::Node;
use crate::api::{Strings, Time};

/// The merge patch that brings the node's marks up to date, if they are not.
pub(crate) fn patch(node: &Node, fleet: &Fleet, now: Time) -> Option<Value> {
    let (wanted, held_until) = wanted(node, fleet, now);
    changes(node, &wanted, held_until)
}

/// The merge patch that takes all marks off, if there are any.
pub(crate) fn removal(node: &Node) -> Option<Value> {
    changes(node, &Strings::new(), None)
}

impl Fleet {
    /// Until the mark is on, a new pod could still land on a node that a signal rules out.
    pub fn awaits_mark(&self, name: &str, now: Time) -> bool {
        self.get(name).is_some_and(|node| patch(node, self, now).is_some())
    }
}

fn wanted(node: &Node, fleet: &Fleet, now: Time) -> (Strings, Option<Time>) {
    let hold = fleet.hold_period(&node.name);
    let mut wanted = Strings::new();
    let mut held_until = None;
    let still_flagged = |key: &str| node.evicting_signals().any(|signal| label_key(signal.resource.as_deref()) == key);
    let mut hold_until = |key: String, end: Time| {
        if end > now && !still_flagged(&key) {
            wanted.insert(key, HELD.into());
            held_until = held_until.max(Some(end));
        }
    };
    let cleared = fleet.cleared_signals(&node.name);
    for (key, value) in node
        .marks()
        .filter(|(key, _)| !cleared.iter().any(|(signal, _)| label_key(signal.resource.as_deref()) == **key))
    {
        match (value.as_str(), node.held_until) {
            (HELD, Some(end)) => hold_until(key.clone(), end),
            // The signal cleared while nobody was watching.
            (EVICTING, _) if !fleet.is_pardoned(&node.name) => hold_until(key.clone(), (now + hold).trunc_subsecs(0)),
            _ => {}
        }
    }
    // An admin who clears a flag means it.
    for (signal, at) in cleared.iter().filter(|(signal, _)| !signal.by_hand) {
        hold_until(label_key(signal.resource.as_deref()), (*at + hold).trunc_subsecs(0));
    }
    let mut signals: Vec<_> = node.signals.iter().filter(|signal| signal.needs_mark).collect();
    signals.sort_by_key(|signal| signal.effect);
    for signal in signals {
        let key = label_key(signal.resource.as_deref());
        if wanted.get(&key).is_none_or(|value| value != HELD) {
            wanted.insert(key, <&str>::from(signal.effect).into());
        }
    }
    (wanted, held_until)
}

fn changes(node: &Node, wanted: &Strings, held_until: Option<Time>) -> Option<Value> {
    let stale = node.marks().filter(|(key, _)| !wanted.contains_key(*key)).map(|(key, _)| (key.clone(), Value::Null));
    let missing = wanted.iter().filter(|(key, value)| node.labels.get(*key) != Some(value));
    let labels: Map<_, _> = stale.chain(missing.map(|(key, value)| (key.clone(), json!(value)))).collect();
    (!labels.is_empty() || held_until != node.held_until)
        .then(|| json!({"metadata": {"labels": labels, "annotations": {HELD_UNTIL: held_until}}}))
}
