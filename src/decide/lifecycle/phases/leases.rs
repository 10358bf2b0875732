//! Choosing a gang's witnesses, noting when they no longer vouch, and telling of a wait for a pod that may still write.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{SubsecRound, TimeDelta};

use super::decision::Decision;
use crate::api::status::{AWAITING_FENCE, Supervision, UNHEALTHY};
use crate::decide::agents::fence::has_witnesses;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::roles::Role;
use crate::decide::lifecycle::writers::Writes;
use crate::decide::plan::Event;
use crate::model::agents::protocol::Report;
use crate::model::agents::table::SILENCE;
use crate::model::pods::pod::Pod;

/// A cut-off rank can be fenced unless all of them are cut off with it.
const MOST_WITNESSES: usize = 5;

impl<'a> Decision<'a> {
    /// Terms change only while all is well, so that a fault is judged under those that its ranks hold.
    pub(super) fn keep_witnesses(&mut self) {
        let is_well = self.status.is_ready() && !self.status.conditions.is_true(UNHEALTHY);
        let Some(old) = self.status.attempt.supervision.as_ref().filter(|_| is_well) else { return };
        let view = self.view();
        let gang = Vec::from_iter(view.components().filter(|index| view.parts[*index].role == Role::Gang));
        // A sidecar may keep a pod live after its rank has finished.
        let has_finished = |pod: &Pod| {
            pod.partly_done
                .as_ref()
                .zip(pod.agent())
                .is_some_and(|(it, agent)| !it.unfinished.contains(&agent.container))
        };
        let is_rank = |pod: &&Pod| {
            pod.live
                && pod.agent().is_some()
                && !has_finished(pod)
                && pod.component.is_some_and(|it| gang.contains(&it))
        };
        let ranks = Vec::from_iter(self.seen.pods.iter().filter(is_rank));
        let (youngest, all_answer) =
            (ranks.iter().map(|pod| pod.created).max(), ranks.iter().all(|pod| view.answers(pod)));
        let has_accepted =
            |pod: &&Pod| self.seen.agents.get(&pod.uid).is_some_and(|heard| heard.report.epoch == Some(old.epoch));
        let all_remain = old.witnesses.iter().all(|uid| ranks.iter().any(|pod| pod.uid == *uid));
        let new = match old.witnesses.is_empty() {
            // Once ranks begin to finish, those that remain must not depend on each other.
            false if !all_remain => Supervision { epoch: old.epoch + 1, witnesses: Vec::new(), ..old.clone() },
            false if ranks.iter().all(has_accepted) => {
                Supervision { accepted_up_to: youngest.max(old.accepted_up_to), ..old.clone() }
            }
            true if youngest > old.accepted_up_to
                && all_answer
                && let Some(witnesses) = witnesses_among(&ranks) =>
            {
                Supervision { epoch: old.epoch + 1, gang, witnesses, ..Supervision::default() }
            }
            _ => return,
        };
        self.status.attempt.supervision = Some(new);
    }

    /// A witness that has ended is let go once this is stored, and a new leader would not know how it went.
    pub(super) fn note_end_of_vouching(&mut self) {
        let (seen, attempt) = (self.seen, &mut self.status.attempt);
        let number = attempt.number;
        let Some(supervision) = attempt.supervision.as_mut().filter(|it| it.closed_at.is_none()) else { return };
        // A witness that closed in an earlier attempt may have begun this one since.
        let has_closed =
            |pod: &Pod, report: &Report| report.closed && report.attempt_of(pod).is_none_or(|own| own == number);
        let end_of = |pod: &Pod| match seen.agents.get(&pod.uid).filter(|heard| has_closed(pod, &heard.report)) {
            Some(heard) => heard.vouched_at().or(attempt.started_at),
            None => (!pod.live).then_some(seen.now),
        };
        let end = seen.pods.iter().filter(|pod| supervision.witnesses.contains(&pod.uid)).filter_map(end_of).min();
        if seen.pods.iter().any(|pod| pod.live && has_witnesses(supervision, pod)) {
            supervision.closed_at = end.map(|end| end.trunc_subsecs(0) + TimeDelta::seconds(1));
        }
    }

    pub(in crate::decide::lifecycle) fn report_writers(&mut self) {
        let (view, seen) = (self.view(), self.seen);
        let silent =
            seen.fleet.dead_nodes().chain(seen.leases.lately_overdue(seen.now)).flat_map(|node| seen.pods.on(node));
        let mut waits = silent.filter(|pod| pod.deletion.is_some()).filter_map(|pod| {
            let (name, node) = (&pod.name, pod.node.as_deref()?);
            let (reason, outlook) = match view.writes(pod) {
                Writes::Unfenced => (Reason::MayStillWrite, "that node is back, or is known to be down".to_owned()),
                Writes::Until(time) if time > seen.now + SILENCE * 2 => {
                    (Reason::LeaseRunning, format!("its lease has run out, at {}", time.trunc_subsecs(0)))
                }
                _ => return None,
            };
            let words = format!(
                "Pod {name} on the silent node {node} may still write to its volumes, so nothing takes its place until \
                 {outlook}. If the node is switched off: kubectl appwrapper nodes flag {node} --dead --reason TEXT"
            );
            Some((reason, words))
        });
        match waits.next() {
            None => self.clear(AWAITING_FENCE, Reason::NoWriterLeft, ""),
            Some((_, words)) if self.status.conditions.message(AWAITING_FENCE) == words => {}
            Some((reason, words)) => {
                self.set(AWAITING_FENCE, true, reason, &words);
                self.emit(Event::warning(AWAITING_FENCE, words));
            }
        }
    }
}

/// Pods on different nodes, spread over the gang. They are of its widest pod set, since a launcher may end before the
/// workers that would need its word.
fn witnesses_among(ranks: &[&Pod]) -> Option<Vec<String>> {
    let one_per_node = |pods: &mut dyn Iterator<Item = &&Pod>| {
        let mut nodes = BTreeSet::new();
        Vec::from_iter(pods.filter(|pod| nodes.insert(pod.node.clone())).map(|pod| pod.uid.clone()))
    };
    let mut pod_sets = BTreeMap::<_, Vec<&Pod>>::new();
    for pod in ranks {
        pod.agent()?.address?;
        pod_sets.entry((pod.component, pod.slot.pod_set)).or_default().push(pod);
    }
    let widest = pod_sets.values().map(|pods| one_per_node(&mut pods.iter())).max_by_key(Vec::len);
    let spread = [widest?, one_per_node(&mut ranks.iter())].into_iter().find(|pods| pods.len() > 1)?;
    let step = spread.len().div_ceil(MOST_WITNESSES);
    Some(spread.into_iter().step_by(step).collect())
}
