//! Where a new attempt should not run, beyond what the health rules say.

use super::fleet::Fleet;
use super::mark_labels::{EVICTING, label_key};
use super::offenders::Witnesses;
use crate::api::appwrapper::AppWrapper;
use crate::api::{Time, names};
use crate::model::components::affinity::Exclusion;

const MOST_OWN_NODES: usize = 8;
const WEIGHT: i32 = 100;

/// A pod that tolerates every taint would come back to the node that an admin's flag has just moved it off.
pub(crate) fn of_any_flag() -> Exclusion {
    Exclusion { resource: None, key: label_key(None), values: vec![EVICTING.into()], weight: None }
}

/// Only while a node has such a flag, so that pods otherwise stay as they were written.
pub(crate) fn of_flags(fleet: &Fleet) -> Option<Exclusion> {
    let mut signals =
        fleet.evicting_nodes().filter_map(|name| fleet.get(name)).flat_map(|node| node.evicting_signals());
    signals.any(|signal| signal.by_hand).then(of_any_flag)
}

/// The nodes on which its earlier attempts first failed, and the repeat offenders. It is a preference, so it can never
/// make a job unschedulable.
pub(crate) fn exclusions(
    appwrapper: &AppWrapper,
    witnesses: &Witnesses,
    fleet: &Fleet,
    now: Time,
) -> Option<Exclusion> {
    let mut nodes: Vec<String> = Vec::new();
    for node in appwrapper.status.failures.iter().rev().filter_map(|failure| failure.suspect_node()) {
        if nodes.len() < MOST_OWN_NODES && !nodes.iter().any(|known| known == node) {
            nodes.push(node.to_owned());
        }
    }
    nodes.extend(
        witnesses.offenders_for(&appwrapper.metadata.namespace, fleet, now).into_iter().map(|offender| offender.node),
    );
    let hostnames = nodes.iter().map(|node| fleet.get(node).map_or(node.as_str(), |node| node.hostname()));
    // A name that no label can hold would make the pod invalid.
    let values: std::collections::BTreeSet<&str> =
        hostnames.filter(|name| crate::util::text::label_value(name) == *name).collect();
    (!values.is_empty()).then(|| Exclusion {
        resource: None,
        key: names::HOSTNAME_LABEL.into(),
        values: values.into_iter().map(str::to_owned).collect(),
        weight: Some(WEIGHT),
    })
}
