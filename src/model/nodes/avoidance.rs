//! Where a new attempt should not run, beyond what the health rules say.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::fleet::Fleet;
use super::mark_labels::{EVICTING, HELD, label_key};
use super::offenders::Witnesses;
use crate::api::appwrapper::AppWrapper;
use crate::api::status::{Cause, Disruption, Failure, Status};
use crate::api::{Time, names};
use crate::config::node_rules::Effect;
use crate::model::components::affinity::{Exclusion, NODE_NAME};
use crate::util::text::label_value;

const FIRST_EXCLUSION: TimeDelta = TimeDelta::minutes(10);
/// By then Kubernetes has noticed a dead node too, and has tainted it.
const UNNOTICED_DEATH: TimeDelta = TimeDelta::minutes(2);
const MOST_OWN_NODES: usize = 8;
const WEIGHT: i32 = 100;

/// A pod that tolerates every taint would come back to the node that an admin's flag has just moved it off.
pub(crate) fn of_any_flag() -> Exclusion {
    Exclusion { resource: None, key: label_key(None), values: vec![EVICTING.into()], weight: None }
}

/// Only while a node has such a flag or is held, so that pods otherwise stay as they were written.
pub(crate) fn of_flags(fleet: &Fleet) -> Vec<Exclusion> {
    let mut signals =
        fleet.evicting_nodes().filter_map(|name| fleet.get(name)).flat_map(|node| node.evicting_signals());
    // A node that has relapsed will be held as soon as its flag clears, when the pods may already be waiting.
    let is_held =
        fleet.nodes().any(|node| node.held_until.is_some() || fleet.hold_period(&node.name) > TimeDelta::zero());
    let evicting = fleet.rules().rules.iter().filter(|rule| is_held && rule.effect == Effect::NoExecute);
    let of_holds = BTreeSet::from_iter(evicting.map(|rule| &rule.resource)).into_iter().map(|resource| Exclusion {
        resource: resource.clone(),
        key: label_key(resource.as_deref()),
        values: vec![HELD.into()],
        weight: None,
    });
    signals.any(|signal| signal.by_hand).then(of_any_flag).into_iter().chain(of_holds).collect()
}

/// Prefers to avoid the nodes on which its earlier attempts first failed, and the repeat offenders. Only a node that has
/// itself failed the job twice is ruled out, and only for a time.
pub(crate) fn exclusions(appwrapper: &AppWrapper, witnesses: &Witnesses, fleet: &Fleet, now: Time) -> Vec<Exclusion> {
    let mut nodes: Vec<String> = Vec::new();
    for node in appwrapper.status.failures.iter().rev().filter_map(|failure| failure.suspect_node()) {
        if nodes.len() < MOST_OWN_NODES && !nodes.iter().any(|known| known == node) {
            nodes.push(node.to_owned());
        }
    }
    let ruled_out =
        Vec::from_iter(nodes.iter().filter(|node| is_ruled_out(node, &appwrapper.status, fleet, now)).cloned());
    nodes.extend(
        witnesses.offenders_for(&appwrapper.metadata.namespace, fleet, now).into_iter().map(|offender| offender.node),
    );
    [of_hosts(&nodes, fleet, Some(WEIGHT)), of_hosts(&ruled_out, fleet, None)].into_iter().flatten().collect()
}

/// A node that has just died is still Ready, and has room. Any other is better, but ruling it out would leave a job that
/// needs every node waiting after the node is back.
pub(crate) fn of_lost_nodes(status: &Status, now: Time) -> Option<Exclusion> {
    let is_fresh = |it: &&Failure| it.disruption == Some(Disruption::NodeLost) && now < it.time + UNNOTICED_DEATH;
    let values = Vec::from_iter(status.failures.iter().filter(is_fresh).filter_map(|it| it.node.clone()));
    (!values.is_empty()).then_some(Exclusion { resource: None, key: NODE_NAME.into(), values, weight: Some(WEIGHT) })
}

/// The time doubles with each further fault, and an admin's clearing ends it.
fn is_ruled_out(node: &str, status: &Status, fleet: &Fleet, now: Time) -> bool {
    let cleared_at = fleet.get(node).and_then(|node| node.cleared_at);
    let is_its = |it: &&Failure| it.cause == Cause::Disruption && it.suspect_node() == Some(node);
    let times =
        Vec::from_iter(status.failures.iter().filter(is_its).map(|it| it.time).filter(|at| Some(*at) > cleared_at));
    times.len() >= 2 && now < times[times.len() - 1] + FIRST_EXCLUSION * (1 << (times.len() - 2).min(8))
}

pub(super) fn of_hosts(nodes: &[String], fleet: &Fleet, weight: Option<i32>) -> Option<Exclusion> {
    let hostnames = nodes.iter().map(|node| fleet.get(node).map_or(node.as_str(), |node| node.hostname()));
    // A name that no label can hold would make the pod invalid.
    let values = BTreeSet::from_iter(hostnames.filter(|name| label_value(name) == *name).map(str::to_owned));
    let (key, values) = (names::HOSTNAME_LABEL.into(), Vec::from_iter(values));
    (!values.is_empty()).then_some(Exclusion { resource: None, key, values, weight })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::api::status::Disruption::*;
    use crate::model::nodes::rules::HealthRules;
    use crate::model::pods::fixtures::at;

    #[test]
    fn a_lost_node_comes_last_until_kubernetes_has_noticed() {
        for (fault, second, is_last) in [(NodeLost, 119, true), (NodeLost, 120, false), (NodeFlagged, 0, false)] {
            let (mut status, mut record) =
                (Status::default(), Failure { time: at(0), node: Some("a".into()), ..Failure::default() });
            record.excuse(fault);
            status.add_record(record);
            let found = of_lost_nodes(&status, at(second)).map(|it| (it.values, it.weight));
            assert_eq!(found, is_last.then(|| (vec!["a".to_owned()], Some(WEIGHT))), "{fault:?} {second}");
        }
    }

    #[test]
    fn a_node_that_failed_a_job_twice_is_ruled_out_for_a_growing_time() {
        let fleet = Fleet::new(Arc::new(HealthRules::new(&Default::default())), false);
        // How it ended the attempts, the second, and whether the node is avoided and ruled out.
        let cases: [(&[Option<Disruption>], i64, _); 7] = [
            (&[Some(NodeFault)], 0, (true, false)),
            (&[Some(NodeFault), Some(NodeFlagged)], 599, (true, true)),
            (&[Some(NodeFault); 2], 600, (true, false)),
            (&[Some(NodeFault); 3], 1199, (true, true)),
            (&[None; 3], 0, (true, false)),
            (&[Some(Evicted); 3], 0, (false, false)),
            (&[Some(Stalled); 3], 0, (false, false)),
        ];
        for (faults, second, expected) in cases {
            let mut appwrapper = AppWrapper::default();
            for fault in faults {
                let mut record = Failure { time: at(0), node: Some("a".into()), ..Failure::default() };
                fault.inspect(|fault| record.excuse(*fault));
                appwrapper.status.add_record(record);
            }
            let found = exclusions(&appwrapper, &Witnesses::default(), &fleet, at(second));
            let has = |weight| found.iter().any(|it| it.weight == weight && it.values == ["a"]);
            assert_eq!((has(Some(WEIGHT)), has(None)), expected, "{faults:?} {second}");
        }
    }
}
