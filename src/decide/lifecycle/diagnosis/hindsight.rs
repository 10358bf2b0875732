//! A failure that was put down to the workload may since have turned out to be a node's, or another pod's.

use chrono::TimeDelta;

use super::blame::{NODE_IS_DEAD, excused, failure_of, flag_against};
use super::nodes::{AGENT_IS_SILENT, NODE_IS_SILENT};
use crate::api::Time;
use crate::api::status::{Disruption, Failure, Provisional, Remedy};
use crate::decide::lifecycle::finding::disrupted;
use crate::decide::lifecycle::roles::Role;
use crate::decide::lifecycle::view::View;
use crate::model::pods::pod::Pod;
use crate::model::pods::trouble::Trouble;

/// Kubernetes calls a node unreachable 50 to 55 s after it last heard from it.
pub(super) const DEATH_NOTICE: TimeDelta = TimeDelta::seconds(60);

/// Returns the record as it should have been, if it was wrong, and until when it is open.
pub(in crate::decide::lifecycle) fn reconsider(
    view: View,
    record: &Failure,
    provisional: &Provisional,
) -> (Option<Failure>, Time) {
    let (fleet, now, flag_grace) = (view.seen.fleet, view.seen.now, view.seen.policy.node_flag_grace);
    // What came while no operator could look is still in time.
    let since = provisional.since.max(view.seen.steady_since);
    let end = since + flag_grace.max(DEATH_NOTICE);
    let flag = flag_against(fleet, record, provisional.resources.as_deref(), record.time);
    // An autoscaler removes a node because the reset has emptied it.
    let own_node = record.node.as_deref().and_then(|node| fleet.get(node));
    let has_died = own_node.is_some_and(|node| node.unreachable && !node.deleting && !node.draining);
    // A node whose pod went on to the next attempt has died later, and that death has a record of its own.
    let went_on = record.remedy == Some(Remedy::RestartInPlace) && record.attempt < view.status.attempt.number;
    let corrected = match flag.filter(|_| now < since + flag_grace) {
        _ if now >= end => None,
        Some(words) => Some(excused(record.clone(), Disruption::NodeFlagged, &words)),
        None if has_died && !went_on => Some(excused(record.clone(), Disruption::NodeLost, NODE_IS_DEAD)),
        None => of_stranded_peer(view, record).or_else(|| of_earlier_rank(view, record, provisional)),
    };
    // The facts of the attempt stay, whichever pod the record names.
    let Failure { attempt, started_at, ready_at, lost_seconds, remedy, recurs, .. } = *record;
    let reason = record.reason.clone();
    (corrected.map(|it| Failure { attempt, started_at, ready_at, lost_seconds, remedy, recurs, reason, ..it }), end)
}

/// A kubelet can report the first failure after its victims', and always does so after a reboot.
fn of_earlier_rank(view: View, record: &Failure, provisional: &Provisional) -> Option<Failure> {
    let ranks =
        view.seen.pods.troubled().filter(|pod| view.was_in(pod, record.attempt) && view.role_of(pod) == Role::Gang);
    let troubles = ranks.filter_map(|pod| {
        let trouble = pod.trouble.as_deref()?;
        Some((pod, if trouble.deleted { trouble.earlier_exit.as_deref()? } else { trouble }))
    });
    let is_earlier = |it: &Trouble| {
        // An agent's word on the order outweighs a kubelet's.
        record.exit_code.is_some()
            && (record.rank.is_none() || it.disruption.is_some())
            && (it.time < record.time || (it.noticed_late && it.disruption.is_some()))
            && record.time - it.time < DEATH_NOTICE
    };
    let (pod, trouble) = troubles.filter(|(_, it)| is_earlier(it)).min_by_key(|(_, it)| it.time)?;
    let provisional = Some(Provisional { since: provisional.since, resources: Some(pod.resources.clone()) });
    Some(Failure { provisional, time: trouble.time.min(record.time), ..failure_of(view, pod, trouble) })
}

/// The ranks that miss a peer fail long before its node is known to be dead, and may fail before it is flagged.
fn of_stranded_peer(view: View, record: &Failure) -> Option<Failure> {
    let was_at_work = |pod: &Pod| pod.live && pod.deletion.as_ref().is_none_or(|it| it.began >= record.time);
    let was_missed = |pod: &Pod| view.was_in(pod, record.attempt) && was_at_work(pod) && !view.is_replaceable(pod);
    let dead = view.pods_on_dead_nodes().map(|pod| (pod, Disruption::NodeLost, NODE_IS_DEAD));
    let silent = view.pods_on_silent_nodes().map(|pod| (pod, Disruption::NodeLost, NODE_IS_SILENT));
    let silent = silent.chain(view.pods_with_lost_agents().map(|pod| (pod, Disruption::NodeLost, AGENT_IS_SILENT)));
    let on_flagged = view.seen.fleet.evicting_nodes().flat_map(|node| view.seen.pods.on(node));
    let flagged = on_flagged.filter(|pod| view.is_on_flagged_node(pod) && pod.node != record.node);
    let flagged = flagged.map(|pod| (pod, Disruption::NodeFlagged, "the node is flagged"));
    let (pod, kind, words) = dead.chain(silent).chain(flagged).find(|(pod, ..)| was_missed(pod))?;
    Some(disrupted(kind, pod, record.time, words))
}
