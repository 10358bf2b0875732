//! Whether a failure that was put down to the workload has since turned out to be a node's.

use chrono::TimeDelta;

use super::blame::{NODE_IS_DEAD, excused, flag_against};
use super::nodes::NODE_IS_SILENT;
use crate::api::Time;
use crate::api::status::{Disruption, Failure, Provisional};
use crate::decide::lifecycle::finding::disrupted;
use crate::decide::lifecycle::view::View;
use crate::model::pods::pod::Pod;

/// Kubernetes calls a node unreachable 50 to 55 s after it last heard from it.
pub(super) const DEATH_NOTICE: TimeDelta = TimeDelta::seconds(60);

pub(in crate::decide::lifecycle) enum Hindsight {
    /// The record as it should have been.
    Excused(Box<Failure>),
    OpenUntil(Time),
    Stands,
}

pub(in crate::decide::lifecycle) fn reconsider(view: View, record: &Failure, provisional: &Provisional) -> Hindsight {
    let (fleet, now, flag_grace) = (view.seen.fleet, view.seen.now, view.seen.policy.node_flag_grace);
    // What came while no operator could look is still in time.
    let since = provisional.since.max(view.seen.steady_since);
    let end = since + flag_grace.max(DEATH_NOTICE);
    if now >= end {
        return Hindsight::Stands;
    }
    let flag = flag_against(fleet, record, provisional.resources.as_deref(), record.time);
    // An autoscaler removes a node because the reset has emptied it.
    let own_node = record.node.as_deref().and_then(|node| fleet.get(node));
    let has_died = own_node.is_some_and(|node| node.unreachable && !node.deleting && !node.draining);
    let corrected = match flag.filter(|_| now < since + flag_grace) {
        Some(words) => excused(record.clone(), Disruption::NodeFlagged, &words),
        None if has_died => excused(record.clone(), Disruption::NodeLost, NODE_IS_DEAD),
        None => return of_stranded_peer(view, record).unwrap_or(Hindsight::OpenUntil(end)),
    };
    Hindsight::Excused(Box::new(corrected))
}

/// The ranks that miss a peer fail long before its node is known to be dead.
fn of_stranded_peer(view: View, record: &Failure) -> Option<Hindsight> {
    let was_at_work = |pod: &Pod| pod.live && pod.deletion.as_ref().is_none_or(|it| it.began >= record.time);
    let was_missed = |pod: &Pod| pod.attempt == Some(record.attempt) && was_at_work(pod) && !view.is_replaceable(pod);
    let dead = view.pods_on_dead_nodes().map(|pod| (pod, NODE_IS_DEAD));
    let silent = view.pods_on_silent_nodes().map(|pod| (pod, NODE_IS_SILENT));
    let (pod, words) = dead.chain(silent).find(|(pod, _)| was_missed(pod))?;
    let Failure { attempt, started_at, ready_at, lost_seconds, .. } = *record;
    let lost = disrupted(Disruption::NodeLost, pod, record.time, words);
    let corrected = Failure { attempt, started_at, ready_at, lost_seconds, reason: record.reason.clone(), ..lost };
    Some(Hindsight::Excused(Box::new(corrected)))
}
