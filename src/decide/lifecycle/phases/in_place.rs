//! Restarting the programs and keeping the pods. A full reset is the answer to any doubt.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::status::{Attempt, Cause, Disruption, Failure, Phase, RESOURCES_DEPLOYED, Remedy, UNHEALTHY};
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::roles::Role;
use crate::decide::plan::Event;
use crate::model::pods::pod::{Pod, State};

/// Beyond their grace, the agents get this long to hear of a halt, to kill what is left and to say so.
const TIME_TO_HALT: TimeDelta = TimeDelta::seconds(30);
/// The kubelet puts these into a command when it makes the container, so no later attempt would change them.
const FIXED_AT_CREATION: [&str; 2] = ["$(APPWRAPPER_ATTEMPT)", "$(APPWRAPPER_LAST_CAUSE)"];

impl<'a> Decision<'a> {
    /// Until an attempt is stable its ranks may still be meeting, which is left to the kubelet and the controllers.
    pub(super) fn arm_agents(&mut self) {
        let (view, policy, attempt) = (self.view(), self.seen.policy, &self.status.attempt);
        let is_fit = |index: usize| {
            let (part, template) = (&view.parts[index], self.seen.appwrapper.spec.components[index].template.text());
            // A controller's own rules for a failure need to see the exit.
            let has_own_rules = policy.honors_do_not_retry && part.shape.has_failure_rules;
            matches!(part.role, Role::Gang | Role::Lone)
                && view.is_supervisable(index)
                && !has_own_rules
                && !FIXED_AT_CREATION.iter().any(|it| template.contains(it))
        };
        let is_armed = policy.restarts_in_place
            && view.injects()
            && view.essential_components().into_iter().filter(|index| view.is_unfinished(Some(*index))).all(is_fit);
        self.status.attempt.restartable_from =
            attempt.ready_at.filter(|_| is_armed).map(|ready| ready + policy.stable_run.unwrap_or_default());
    }

    /// What the last attempt left in the pods may be the cause, so the reset that follows is free.
    pub(super) fn excuse_unstable_restart(&self, finding: &mut Finding) {
        let (policy, failure) = (self.seen.policy, &mut finding.failure);
        let is_early =
            self.status.attempt.deployed_by.is_some() && policy.stable_run.is_some_and(|run| !failure.ran_for(run));
        if is_early
            && finding.remedy == Remedy::Reset
            && failure.cause == Cause::Workload
            && policy.disruption_limit > 0
        {
            failure.excuse(Disruption::UnstableRestart);
        }
    }

    /// The least that mends a failure for which a reset would do.
    pub(super) fn least_reset(&self, failure: &Failure) -> Remedy {
        let is_of_programs = failure.reason == Reason::NoProgress.name()
            || (failure.reason == Reason::FoundFailedPods.name() && self.working_pods().any(holds_exit));
        // A second crash on one node may be that node's doing, and only new pods can leave it.
        let last = self.status.failures.last().filter(|_| self.status.attempt.deployed_by.is_some());
        let repeats = failure.suspect_node().is_some_and(|node| last.and_then(Failure::suspect_node) == Some(node));
        let is_mendable = failure.cause == Cause::Workload && is_of_programs && !repeats;
        if is_mendable && self.can_restart_in_place() { Remedy::RestartInPlace } else { Remedy::Reset }
    }

    pub(super) fn can_restart_in_place(&self) -> bool {
        let obeys = |pod: &Pod| {
            self.seen.agents.get(&pod.uid).is_some_and(|it| it.is_alive(self.seen.now) && !it.report.cannot_freeze)
        };
        self.status.attempt.restartable_from.is_some() && self.pods_can_stay() && self.working_pods().all(obeys)
    }

    fn working_pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.seen.pods.iter().filter(|pod| pod.state != State::Succeeded && self.view().matters(pod.component))
    }

    fn pods_can_stay(&self) -> bool {
        let view = self.view();
        let is_sound = |pod: &Pod| {
            let runs =
                (pod.state == State::Running || holds_exit(pod)) && pod.deletion.is_none() && pod.partly_done.is_none();
            let has_good_node = !view.is_on_flagged_node(pod) && !pod.node.iter().any(|it| self.seen.fleet.is_dead(it));
            runs && has_good_node && pod.agent().is_some() && view.is_of_this_attempt(pod)
        };
        // An earlier stage may have finished, but a rank that has could not start again.
        let at_work = BTreeSet::from_iter(self.working_pods().map(|pod| (pod.component, pod.slot.pod_set)));
        let has_finished_rank = self
            .seen
            .pods
            .iter()
            .any(|pod| pod.state == State::Succeeded && at_work.contains(&(pod.component, pod.slot.pod_set)));
        let (headcount, holding) = (view.headcount(), self.working_pods().filter(|pod| holds_exit(pod)).count() as i64);
        !at_work.is_empty()
            && headcount.existing + holding >= headcount.expected
            && !has_finished_rank
            && self.working_pods().all(is_sound)
            && view.pods_with_lost_agents().next().is_none()
    }

    /// Returns whether the restart in place goes on, or has ended. Otherwise it has turned into a reset.
    pub(super) fn await_halt(&mut self) -> bool {
        let seen = self.seen;
        let is_planned = self.status.failures.last().is_some_and(|record| record.cause == Cause::Preemption);
        let grace = if is_planned { seen.policy.forceful_deletion_grace } else { seen.policy.restart_grace };
        let deadline = self.view().end_of_grace(self.status.attempt.troubled_at, grace + TIME_TO_HALT);
        let is_idle = |pod: &Pod| {
            let heard = seen.agents.get(&pod.uid).filter(|heard| heard.is_alive(seen.now));
            heard.is_some_and(|it| {
                it.report.idle && it.report.attempt.or(pod.attempt) == Some(self.status.attempt.number)
            })
        };
        let busy = self.working_pods().find(|pod| !is_idle(pod));
        let doubt = match busy {
            _ if self.must_suspend() => "it is suspended".to_owned(),
            _ if !self.pods_can_stay() => "a pod or its node is not sound".to_owned(),
            Some(pod) if self.has_passed(deadline) => format!("the program in pod {} did not stop in time", pod.name),
            Some(_) => {
                self.wake_at(deadline);
                return true;
            }
            None => {
                let end_of_pause = seen.policy.end_of_pause(&self.status, &seen.appwrapper.metadata.uid);
                match end_of_pause.filter(|end| !self.has_passed(*end)) {
                    Some(end) => self.wake_at(end),
                    None => self.begin_attempt_in_place(),
                }
                return true;
            }
        };
        self.status.failures.last_mut().into_iter().for_each(|record| record.remedy = Some(Remedy::Reset));
        self.emit(Event::warning("RestartAbandoned", format!("The pods are not kept, since {doubt}")));
        self.begin_teardown();
        false
    }

    /// The stored number is the agents' order to start.
    fn begin_attempt_in_place(&mut self) {
        self.confirm();
        let last = std::mem::take(&mut self.status.attempt);
        self.status.attempt = Attempt {
            number: last.number.saturating_add(1),
            deployed_by: last.deployed_by.or(Some(last.number)),
            started_at: self.stamp(),
            pods_are_stamped: last.pods_are_stamped,
            pods_are_held: last.pods_are_held,
            supervision: last.supervision,
            ..Attempt::default()
        };
        self.enter(Phase::Running);
        let words = format!("Attempt {} starts in the same pods", self.status.attempt.number);
        // A status whose attempt did not begin when this condition last changed is taken for another operator's.
        self.status.conditions.restart(
            RESOURCES_DEPLOYED,
            true,
            Reason::RestartedInPlace.name(),
            &words,
            self.seen.now,
        );
        self.set(UNHEALTHY, false, Reason::RestartedInPlace, &words);
        self.emit(Event::normal(Reason::RestartedInPlace.name(), words));
    }
}

fn holds_exit(pod: &Pod) -> bool {
    pod.trouble.as_ref().is_some_and(|trouble| trouble.held)
}

#[cfg(test)]
mod tests;
