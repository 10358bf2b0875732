//! Ending an attempt early: the record, the budgets, and the pause before the next.

use chrono::{SubsecRound, TimeDelta};

use super::decide::Decision;
use super::observation::Gate;
use super::plan::Event;
use crate::api::Time;
use crate::api::status::{
    Cause, Disruption, FAILURES_KEPT, Failure, MESSAGE_LIMIT, PODS_READY, Phase, QUOTA_RESERVED, RESOURCES_DEPLOYED,
    UNHEALTHY,
};
use crate::text::one_line;

/// A mark that cannot be written must not hold the job for ever.
const LONGEST_WAIT_FOR_MARK: TimeDelta = TimeDelta::seconds(30);

pub(super) struct Verdict {
    pub failure: Failure,
    /// No retry is allowed.
    pub terminal: bool,
}

impl Verdict {
    pub fn fault(reason: &str, message: String) -> Self {
        Failure { reason: reason.into(), message, ..Failure::default() }.into()
    }

    pub fn fatal(reason: &str, message: String) -> Self {
        Self { terminal: true, ..Self::fault(reason, message) }
    }

    /// Adds the bigger picture where all that is known of the pod is that it was deleted.
    pub fn explained_by(mut self, words: String) -> Self {
        if self.failure.node.is_none() && self.failure.container.is_none() {
            self.failure.message = format!("{}; {words}", self.failure.message);
        }
        self
    }
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        Self { failure, terminal: false }
    }
}

impl Decision<'_> {
    pub(super) fn has_budget_for(&self, failure: &Failure) -> bool {
        let policy = self.seen.policy;
        match failure.disruption {
            None => self.status.resetting_count < policy.retry_limit,
            Some(Disruption::Drained) => policy.disruption_limit > 0,
            Some(_) => self.status.disruption_count < policy.disruption_limit,
        }
    }

    /// The charge and the change of phase are one write, so no retry is counted twice.
    pub(super) fn end_attempt(&mut self, Verdict { failure, terminal }: Verdict) {
        if self.status.phase == Phase::Running {
            self.confirm();
        }
        let retries = !terminal && self.has_budget_for(&failure);
        let failure = self.record(failure);
        let sentence = failure.to_string();
        self.set(UNHEALTHY, true, &failure.reason, &sentence);
        self.emit(Event::normal("Unhealthy", format!("{}: {sentence}", failure.reason)));
        self.emit(Event::warning("AttemptFailed", sentence));

        self.status.phase = if retries { Phase::Resetting } else { Phase::Failed };
        self.set(PODS_READY, false, self.status.phase.name(), "");
        if !retries {
            return self.enter_failed(&failure, terminal);
        }
        match failure.disruption {
            None => self.status.resetting_count += 1,
            Some(Disruption::Drained) => {}
            Some(_) => self.status.disruption_count += 1,
        }
        self.begin_teardown();
    }

    fn enter_failed(&mut self, failure: &Failure, terminal: bool) {
        let policy = self.seen.policy;
        let why = match failure.cause {
            _ if terminal => "The failure is one that is not retried".to_owned(),
            Cause::Disruption => format!("The disruption limit of {} is used up", policy.disruption_limit),
            _ => format!("The retry limit of {} is used up", policy.retry_limit),
        };
        self.set(PODS_READY, false, Phase::Failed.name(), &why);
        if !self.status.is_deployed() {
            self.set(RESOURCES_DEPLOYED, false, Phase::Failed.name(), "No resources deployed");
            self.set(QUOTA_RESERVED, false, Phase::Failed.name(), "No resources deployed");
        } else if !self.holds_for_debugging() {
            self.begin_teardown();
        }
    }

    pub(super) fn record(&mut self, mut failure: Failure) -> Failure {
        failure.attempt = self.status.attempt_number();
        failure.message = one_line(&failure.message, MESSAGE_LIMIT);
        if failure.time == Time::default() {
            failure.time = self.seen.now.trunc_subsecs(0);
        }
        self.status.attempt.first_failure = None;
        self.status.last_failure_reason.clone_from(&failure.reason);
        self.status.failures.push(failure.clone());
        self.status.failures.drain(..self.status.failures.len().saturating_sub(FAILURES_KEPT));
        failure
    }

    pub(super) fn resetting(&mut self) {
        if self.must_suspend() {
            return self.begin_suspending();
        }
        self.clear(PODS_READY, Phase::Resetting.name(), "");
        if self.status.is_deployed() && !self.tear_down(Phase::Resetting, "Resources deleted for resetting AppWrapper")
        {
            return;
        }
        if self.seen.gate == Gate::AwaitingRoom {
            return;
        }
        let (seen, last) = (self.seen, self.seen.appwrapper.status.failures.last());
        let disrupted = match last {
            Some(last) => last.cause == Cause::Disruption,
            None => self.status.conditions.reason(UNHEALTHY) == "AutopilotNoExecute",
        };
        let pause =
            if disrupted { seen.policy.disruption_pause } else { seen.policy.retry_pause(self.status.resetting_count) };
        let unmarked = last.and_then(Failure::suspect_node).is_some_and(|node| seen.fleet.awaits_mark(node, seen.now));
        if !self.has_lasted(UNHEALTHY, pause) {
            return;
        }
        if unmarked && !self.has_lasted(UNHEALTHY, LONGEST_WAIT_FOR_MARK) {
            // The job has no pod left on that node, so no watch will tell it of the mark.
            self.reached(seen.now + TimeDelta::milliseconds(200));
        } else if self.sweep() {
            self.begin_attempt("Reset complete; resuming");
        }
    }
}
