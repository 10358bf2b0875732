//! Success must be earned. A pod that exits 0 because it was told to stop has not succeeded, whatever its controller
//! makes of that.

use std::cell::LazyCell;

use chrono::TimeDelta;

use super::blame::{Suspect, failure_of};
use super::evidence::Evidence;
use crate::api::status::{Cause, Disruption, Failure};
use crate::config::profile::LeftoverPods;
use crate::decide::lifecycle::finding::excused_as;
use crate::decide::lifecycle::roles::Role;
use crate::decide::lifecycle::view::View;
use crate::model::components::batches::Batch;
use crate::model::components::kinds::Outcome;
use crate::model::pods::pod::{Pod, State};
use crate::model::pods::trouble::CLOCK_SKEW;
use crate::util::text::counted;

/// The component's controller reports success, or else the count of its pods shows it.
pub(in crate::decide::lifecycle) fn claims_success(view: View, index: usize) -> bool {
    let (status, pods) = (&view.status.component_status[index], view.seen.pods);
    match view.profile_of(index) {
        Some(profile) if !profile.succeeded.is_empty() => {
            return view.object_of(index).is_some_and(|object| object.outcome == Outcome::Succeeded);
        }
        Some(profile) if profile.never_ends => return false,
        _ if status.is_pod() => {
            let collected = || own_success(view, index).filter(|pod| pod.name == status.name);
            let is_own = |pod: &Pod| pod.controller.as_ref() == Some(&view.seen.appwrapper.metadata.uid);
            return pods
                .get(&status.name)
                .or_else(collected)
                .is_some_and(|pod| pod.state == State::Succeeded && is_own(pod));
        }
        _ => {}
    }
    let (counts, expected) = if pods.has_unattributed() {
        (pods.count(|_| true), view.status.component_status.iter().map(|status| status.expected_pods()).sum())
    } else {
        (pods.count(|component| component == Some(index)), status.expected_pods())
    };
    counts.succeeded >= expected.max(1) && counts.pending + counts.running + counts.failed == 0
}

pub(in crate::decide::lifecycle) fn is_interrupted(view: View, index: usize) -> bool {
    interruption(view, &Evidence::gather(view), index).is_some()
}

pub(super) fn first_interruption<'a>(view: View, evidence: &Evidence) -> Option<Suspect<'a>> {
    let mut unfinished = view.essential_components().into_iter().filter(|index| view.is_unfinished(Some(*index)));
    unfinished.find_map(|index| {
        Some(Suspect { failure: interruption(view, evidence, index)?, pod: None, terminal: false, hopeless: false })
    })
}

/// A pod of the component that was told to stop, and whose end passes for finished work. Nothing will run that work
/// again, so the attempt cannot succeed.
fn interruption(view: View, evidence: &Evidence, index: usize) -> Option<Failure> {
    let (status, pods) = (&view.status.component_status[index], view.seen.pods);
    let object = view.object_of(index);
    let is_claimed = object.is_some_and(|object| object.outcome == Outcome::Succeeded);
    let patient = LazyCell::new(|| view.patient_batches(index));
    let is_its = |pod: &Pod| {
        let is_of_component = view.is_of_this_attempt(pod) && view.component_of(pod).is_none_or(|own| own == index);
        // The others have done an elastic job's work, so the verdict need not rest on the memory of this pod.
        let part = &view.parts[index];
        let is_surplus =
            || part.min_pods.is_some_and(|least| part.counts.succeeded >= least) && view.role_of(pod) == Role::Elastic;
        is_of_component && !is_surplus() && !patient.iter().any(|batch| view.is_in(pod, index, batch))
    };
    let reports = view.profile_of(index).is_some_and(|profile| !profile.succeeded.is_empty());
    let trusts_exit_codes = (reports || status.is_pod()) && view.parts[index].finite;
    let exited_zero = pods.troubled().chain(pods.departed()).filter(|pod| trusts_exit_codes && pod.is_interrupted());
    let seen_to_exit = exited_zero.filter_map(|pod| Some((pod, pod.trouble.as_deref()?)));

    // The exit itself may be unseen: a Ray driver's is no pod's, and an operator that was down has only its record.
    let one_finished = own_success(view, index).is_some();
    let is_unseen = |pod: &Pod| !trusts_exit_codes || pods.get(&pod.name).is_none();
    let lost = evidence
        .troubles
        .iter()
        .copied()
        .filter(|(pod, trouble)| trouble.lost && !trouble.written_off && is_unseen(pod));
    let is_short = pods.count(|own| own.is_none_or(|own| own == index)).succeeded < status.expected_pods();
    let unreplaced = lost.filter(|_| is_claimed && (!one_finished || !trusts_exit_codes || is_short));
    let is_forgotten = |name: &String| !evidence.knows(name) && pods.last_successes().all(|pod| pod.name != *name);
    let recorded = view.status.attempt.first_failure.as_deref().filter(|stored| {
        is_claimed
            && is_short
            && patient.is_empty()
            && stored.container.is_none()
            && stored.pod.as_ref().is_some_and(is_forgotten)
    });

    let of_pods = seen_to_exit.chain(unreplaced).filter(|(pod, _)| is_its(pod));
    let mut stops = of_pods.map(|(pod, trouble)| failure_of(view, pod, trouble)).chain(recorded.cloned());
    let cleans_up = LazyCell::new(|| view.cleans_up(index));
    let stop = stops.find(|stop| {
        let skew = if stop.cause == Cause::Disruption { CLOCK_SKEW } else { TimeDelta::zero() };
        let came_later = object.and_then(|object| object.succeeded_at).is_some_and(|at| stop.time > at + skew);
        let is_controllers_doing = || !trusts_exit_codes || (one_finished && *cleans_up);
        !came_later && (stop.cause == Cause::Disruption || !is_controllers_doing())
    });
    let of_sweep = || is_claimed.then(|| patient.iter().find_map(|batch| gap(view, index, batch)))?;
    stop.or_else(|| late_failure(view, index)).or_else(of_sweep)
}

/// The last of its pods that succeeded unprompted, even if it has been collected.
fn own_success<'a>(view: View<'a, '_>, index: usize) -> Option<&'a Pod> {
    let is_its = |pod: &&Pod| view.is_of_this_attempt(pod) && view.component_of(pod).is_none_or(|own| own == index);
    view.seen.pods.last_successes().find(is_its)
}

/// The sweep's controller has counted more completions than pods were seen to finish.
fn gap(view: View, index: usize, batch: &Batch) -> Option<Failure> {
    let status = &view.status.component_status[index];
    let finished = status.finished_in(&batch.path).cloned().unwrap_or_default();
    let missing = Some(batch.total() - finished.count()).filter(|missing| *missing > 0)?;
    let is_missed = |pod: &&Pod| batch.index_of(pod.slot).is_some_and(|it| !finished.contains(it));
    let stopped = view.seen.pods.troubled().filter(|pod| pod.is_interrupted() && view.is_in(pod, index, batch));
    let mut stops = stopped.filter(is_missed).filter_map(|pod| Some(failure_of(view, pod, pod.trouble.as_ref()?)));
    let own_fault = stops.find(|stop| stop.cause == Cause::Workload && !stop.is_plain_deletion());
    // A limit must end a sweep whose last indexes never finish.
    let is_repeated = view.status.failures.last().is_some_and(|last| last.disruption == Some(Disruption::Interrupted));
    let kind = if is_repeated { Disruption::Deleted } else { Disruption::Interrupted };
    let words =
        format!("{status} counts {} whose pod was stopped before it had finished", counted(missing, "completion"));
    own_fault.or(Some(excused_as(kind, view.seen.now, &words)))
}

/// A rank that has crashed since its controller reported success, as a worker can while it writes its part of a checkpoint.
pub(in crate::decide::lifecycle) fn late_failure(view: View, index: usize) -> Option<Failure> {
    let (pods, part) = (view.seen.pods, &view.parts[index]);
    let since = part.object?.succeeded_at.filter(|_| part.has_ranks() && part.role != Role::Elastic)?;
    let ranks = pods.troubled().chain(pods.restarted());
    let ranks = ranks.filter(|pod| pod.component == Some(index) && view.is_of_this_attempt(pod));
    let crashes = ranks.filter_map(|pod| {
        let trouble = pod.trouble.as_deref().or(pod.restart.as_ref().map(|restart| &restart.trouble))?;
        (!trouble.lost && trouble.time >= since).then(|| failure_of(view, pod, trouble))
    });
    let others_matter = || {
        view.profile_of(index).is_some_and(|profile| profile.leftover_pods == LeftoverPods::Wait)
            && !view.cleans_up(index)
    };
    crashes.min_by_key(|crash| crash.time).filter(|_| others_matter())
}

#[cfg(test)]
mod tests;
