//! Too few pods run, and none has failed. That ends an attempt only once nothing has moved for a whole grace, and is
//! charged only where the cause is the job's.

use super::agents::refusal;
use super::blame::{Suspect, why_not_started};
use crate::api::Time;
use crate::api::status::{Cause, Disruption, Failure, PODS_READY, Remedy};
use crate::decide::lifecycle::component::Component;
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::roles::Role;
use crate::decide::lifecycle::view::View;
use crate::model::components::obstacle::{Obstacle, ObstacleKind};
use crate::model::pods::holdup::Holdup;
use crate::model::pods::pod::Pod;

/// A webhook may refuse an object because it has yet to see the one that was created just before.
const SECOND_OPINION: chrono::TimeDelta = chrono::TimeDelta::seconds(10);

pub(super) fn shortage(view: View, suspect: Option<&Suspect>) -> Option<Finding> {
    let (attempt, policy, headcount) = (&view.status.attempt, view.seen.policy, view.headcount());
    let short = || view.mattering().filter(|part| part.size > 0 && view.is_short(part));
    if view.status.is_ready() || (short().next().is_some() && short().all(Component::works_in_part)) {
        return None;
    }
    let counted = |why: &str| format!("{} of {} pods are running or done: {why}", headcount.well, headcount.expected);
    let finding = |remedy| {
        Finding::fault(Reason::InsufficientPodsReady, &counted(view.status.conditions.message(PODS_READY)), remedy)
    };
    let after = |grace| view.end_of_grace(view.progressed_at(), grace);
    let ceiling = view.end_of_grace(attempt.readiness_changed_at.max(attempt.started_at), policy.ceiling);
    let pods = view.seen.pods.count(|component| view.matters(component));

    if !headcount.all_exist() {
        if let Some(obstacle) = view.seen.inquiry.and_then(|inquiry| inquiry.obstacle.as_ref()) {
            let of_agent = refusal(view, &obstacle.words).filter(|_| obstacle.kind == ObstacleKind::Refused);
            return of_agent.or_else(|| Some(obstructed(view, Reason::InsufficientPodsReady, obstacle)));
        }
        let has_lost_pods = attempt.was_ready && attempt.progressed_at < attempt.readiness_changed_at;
        let replaces = short().all(|part| part.role == Role::Independent || part.shape.is_restarting);
        let grace = if has_lost_pods && !replaces { policy.failure_grace } else { policy.warmup_grace };
        let stopped = last_stop(view).map(|stop| stop.min(ceiling));
        let fell_short = view.end_of_grace(attempt.readiness_changed_at.max(attempt.progressed_at).max(stopped), grace);
        return Some(match suspect {
            Some(suspect) => suspect
                .finding(Reason::InsufficientPodsReady)
                .explained_by(&counted("some do not exist"))
                .due_at(fell_short),
            None if has_lost_pods => {
                finding(Remedy::Reset).excused(Disruption::Deleted).due_at(after(grace).max(fell_short))
            }
            // A controller that has a backlog gets to every component in the end.
            None if pods.all == 0 && short().all(|part| part.shape.is_unreached) => {
                finding(Remedy::Requeue).excused(Disruption::Stalled).due_at(ceiling)
            }
            None => finding(Remedy::Requeue).excused(Disruption::Stalled).due_at(after(grace)),
        });
    }
    // While some pod has no node, those that have one may only be waiting for it.
    let is_placed = view.seen.pods.starters().filter(|pod| view.matters(pod.component)).count() as i64 >= pods.pending;
    let Some(pod) = view.slowest_starter().filter(|_| is_placed) else {
        let kind = if pods.unschedulable > 0 { Disruption::Unschedulable } else { Disruption::Stalled };
        let ordered = view.seen.inquiry.and_then(|inquiry| inquiry.pod.node_on_order);
        let due = view.end_of_grace(view.progressed_at().max(ordered), policy.warmup_grace);
        return Some(finding(Remedy::Requeue).excused(kind).due_at(due.min(ceiling)));
    };
    let (holdup, failure) = why_not_started(view, pod);
    let is_waited_for = failure.disruption == Some(Disruption::Stalled);
    let due = if is_waited_for && holdup == Some(Holdup::UnderWay) {
        ceiling
    } else {
        after(policy.warmup_grace).min(ceiling)
    };
    let remedy = if is_waited_for { Remedy::Requeue } else { Remedy::Reset };
    let failure = Failure { message: counted(&failure.message), ..failure };
    let resources = (failure.cause == Cause::Workload).then(|| pod.resources.clone());
    Some(Finding { resources, ..Finding::new(Reason::InsufficientPodsReady, failure, remedy).due_at(due) })
}

/// When the last of a sweep's deleted pods has stopped, or will be made to. Its Job replaces it only then, and no
/// reset would hasten that.
fn last_stop(view: View) -> Option<Time> {
    let is_of_sweep = |pod: &&Pod| {
        view.is_of_this_attempt(pod) && view.part_of(pod).is_some_and(|it| it.finite && it.role == Role::Independent)
    };
    let pods = view.seen.pods.troubled().chain(view.seen.pods.departed()).filter(is_of_sweep);
    let stops = pods.filter_map(|pod| pod.deletion.as_ref()).map(|deletion| match deletion.forced {
        true => deletion.began,
        false => deletion.killed_by().max(deletion.began + view.seen.policy.forceful_deletion_grace),
    });
    stops.max()
}

/// What comes of an obstacle to the creation of components or pods, if it lasts.
pub(in crate::decide::lifecycle) fn obstructed(view: View, reason: Reason, obstacle: &Obstacle) -> Finding {
    let (policy, attempt) = (view.seen.policy, &view.status.attempt);
    let finding = |remedy, grace| {
        Finding::fault(reason, &obstacle.words, remedy).due_at(view.end_of_grace(view.progressed_at(), grace))
    };
    let holds_quota = view.seen.appwrapper.spec.components.iter().any(|it| !it.pod_set_infos.is_empty());
    // No wait keeps what it cannot use: its pods' room and their share of a ResourceQuota, or Kueue's quota.
    let patience = match view.seen.pods.count(|_| true).live {
        0 if holds_quota => policy.warmup_grace,
        0 => policy.ceiling,
        _ => policy.admission_grace,
    };
    match obstacle.kind {
        ObstacleKind::Refused if !attempt.was_ready => {
            finding(Remedy::Fail, SECOND_OPINION.min(policy.admission_grace))
        }
        ObstacleKind::Missing => finding(Remedy::Reset, policy.admission_grace),
        _ => finding(Remedy::Requeue, patience).excused(Disruption::Obstructed),
    }
}

#[cfg(test)]
mod tests;
