//! Restarting the programs and keeping the sound pods. A full reset is the answer to any doubt.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::Time;
use crate::api::names::{ATTEMPT_VARIABLE, LAST_CAUSE_VARIABLE};
use crate::api::status::{
    Attempt, Cause, Disruption, Failure, Phase, RESOURCES_DEPLOYED, Remedy, Supervision, UNHEALTHY,
};
use crate::decide::lifecycle::diagnosis::nodes::longest_grace;
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::roles::Role;
use crate::decide::lifecycle::roster::Roster;
use crate::decide::plan::Event;
use crate::model::pods::intervention::release;
use crate::model::pods::pod::Pod;

/// Beyond their grace, the agents get this long to hear of a halt, to kill what is left and to say so.
const TIME_TO_HALT: TimeDelta = TimeDelta::seconds(30);
/// The kubelet puts these into a command when it makes the container, so no later attempt would change them.
const FIXED_AT_CREATION: [&str; 2] = [ATTEMPT_VARIABLE, LAST_CAUSE_VARIABLE];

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
                && !FIXED_AT_CREATION.iter().any(|it| template.contains(&format!("$({it})")))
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
        // Only new pods would run what has been edited.
        let is_edited = self.seen.policy.is_edited(&self.status);
        let Some(roster) = self.obedient_roster(failure).filter(|_| !is_edited) else { return Remedy::Reset };
        let is_of_programs = failure.reason == Reason::NoProgress.name()
            || (failure.reason == Reason::FoundFailedPods.name() && roster.staying.iter().any(|pod| pod.holds_exit()));
        // A second crash on one node may be that node's doing, and only new pods can leave it.
        let last = self.status.failures.last().filter(|_| self.status.attempt.deployed_by.is_some());
        let repeats = failure.suspect_node().is_some_and(|node| last.and_then(Failure::suspect_node) == Some(node));
        // Until then the peers of a lost rank would take their containers with them.
        let holds_exits = self.status.attempt.restartable_from.is_some_and(|from| self.has_passed(from));
        match (failure.cause, roster.replaces_none()) {
            (Cause::Workload, true) if is_of_programs && !repeats => Remedy::RestartInPlace,
            (Cause::Preemption, true) => Remedy::RestartInPlace,
            (Cause::Disruption, false) if holds_exits => Remedy::ReplacePod,
            _ => Remedy::Reset,
        }
    }

    /// None unless every program that must be halted can be. One whose agent is lost is frozen instead.
    fn obedient_roster(&self, failure: &Failure) -> Option<Roster<'a>> {
        let obeys = |pod: &&Pod| {
            self.seen.agents.get(&pod.uid).is_some_and(|it| it.is_alive(self.seen.now) && !it.report.cannot_freeze)
        };
        let roster = self.status.attempt.restartable_from.and_then(|_| self.view().roster(failure))?;
        let must_obey = |pod: &&&Pod| pod.live && pod.deletion.is_none() && !self.view().has_lost_agent(pod);
        roster.staying.iter().chain(&roster.leaving).filter(must_obey).all(obeys).then_some(roster)
    }

    /// Returns whether the restart in place goes on, or has ended. Otherwise it has turned into a reset.
    pub(super) fn await_halt(&mut self) -> bool {
        let roster = self.status.failures.last().and_then(|record| self.view().roster(record));
        let doubt = match roster {
            _ if self.must_suspend() => "it is suspended".to_owned(),
            None => "a pod or its node is not sound".to_owned(),
            Some(roster) => match self.awaited(&roster) {
                Some((deadline, doubt)) if self.has_passed(deadline) => doubt,
                Some((deadline, _)) => {
                    self.wake_at(deadline);
                    self.replace(&roster);
                    return true;
                }
                None => {
                    let end = self.seen.policy.end_of_pause(&self.status, &self.seen.appwrapper.metadata.uid);
                    match end.filter(|end| !self.has_passed(*end)) {
                        Some(end) => self.wake_at(end),
                        None => self.begin_attempt_in_place(),
                    }
                    return true;
                }
            },
        };
        self.revise_remedy(Remedy::Reset);
        self.emit(Event::warning("RestartAbandoned", format!("The pods are not kept, since {doubt}")));
        self.begin_teardown();
        false
    }

    fn revise_remedy(&mut self, remedy: Remedy) {
        self.status.failures.last_mut().into_iter().for_each(|record| record.remedy = Some(remedy));
    }

    /// Until when the next attempt waits, and what it lacks if that time passes.
    fn awaited(&self, roster: &Roster) -> Option<(Time, String)> {
        let (view, policy, attempt) = (self.view(), self.seen.policy, &self.status.attempt);
        let busy = roster.leaving.iter().chain(roster.staying.iter().filter(|pod| !self.is_idle(pod))).next();
        let moved = view.progressed_at().max(attempt.troubled_at);
        let (since, grace, doubt) = if let Some(pod) = busy {
            let grace = if self.status.halts_as_planned() { longest_grace(view) } else { policy.restart_grace };
            let since = attempt.troubled_at.max(Some(pod.progressed_at()));
            (since, grace.min(policy.ceiling) + TIME_TO_HALT, format!("the program in pod {} did not stop", pod.name))
        } else if roster.is_short {
            (moved, policy.failure_grace, "a pod was not replaced".to_owned())
        } else {
            (moved, policy.warmup_grace, format!("the new pod {} did not start", roster.starting.first()?.name))
        };
        Some((view.end_of_grace(since, grace), format!("{doubt} in time")))
    }

    fn is_idle(&self, pod: &Pod) -> bool {
        let heard = self.seen.agents.get(&pod.uid).filter(|heard| heard.is_alive(self.seen.now));
        heard.is_some_and(|it| it.report.idle && it.report.attempt_of(pod) == Some(self.status.attempt.number))
    }

    /// A pod goes once its program is idle or frozen: with no finalizer and no grace, so that no controller sees it fail.
    fn replace(&mut self, roster: &Roster) {
        if !roster.replaces_none() {
            self.revise_remedy(Remedy::ReplacePod);
        }
        if roster.leaving.iter().any(|pod| self.view().has_lost_agent(pod)) {
            self.note_end_of_vouching();
        }
        // A spare keeps its node for as long as the ranks save.
        let mut is_imminent = roster.leaving.is_empty();
        for pod in &roster.leaving {
            let frozen = self.view().frozen_at(pod).filter(|_| self.view().has_lost_agent(pod));
            frozen.into_iter().for_each(|time| self.wake_at(time));
            let has_stopped = self.is_idle(pod) || frozen.is_some_and(|time| self.has_passed(time));
            is_imminent |= has_stopped || pod.deletion.is_some();
            // The replacement could land on a node that is not marked yet. The mark brings another decision.
            let is_unmarked = pod.node.iter().any(|node| self.seen.fleet.awaits_mark(node, self.seen.now));
            if pod.live && (is_unmarked || !has_stopped) {
                let is_counted = pod.deletion.as_ref().is_some_and(|deletion| deletion.awaits_job());
                self.plan.writes.extend(is_counted.then(|| release(pod, false, true)));
            } else if pod.held || !pod.is_forced_out() {
                self.confirm();
                self.status.attempt.progressed_at = self.stamp();
                match pod.held {
                    true => self.plan.writes.push(release(pod, true, true)),
                    false => self.delete(&(*pod).into(), true),
                }
            }
        }
        if is_imminent {
            self.spend_spares(roster.leaving.len().max(roster.is_short.into()));
        }
        self.tend_spares();
    }

    /// The stored number is the agents' order to start.
    fn begin_attempt_in_place(&mut self) {
        self.confirm();
        let last = std::mem::take(&mut self.status.attempt);
        self.status.attempt = Attempt {
            number: last.number.saturating_add(1),
            revision: last.revision,
            deployed_by: last.deployed_by.or(Some(last.number)),
            started_at: self.stamp(),
            pods_are_stamped: last.pods_are_stamped,
            pods_are_held: last.pods_are_held,
            // The witnesses vouch again, but only for the ranks of the new attempt.
            supervision: last.supervision.map(|terms| Supervision { closed_at: None, ..terms }),
            ..Attempt::default()
        };
        self.enter(Phase::Running);
        let words = format!("Attempt {} starts in place", self.status.attempt.number);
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

#[cfg(test)]
mod tests;
