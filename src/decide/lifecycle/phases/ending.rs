//! Ending an attempt early: carrying out a remedy, or a suspension, and recording why.

use chrono::SubsecRound;

use super::decision::Decision;
use crate::api::Time;
use crate::api::duration::GoDuration;
use crate::api::status::{
    Cause, FAILED, Failure, MESSAGE_LIMIT, PODS_READY, Phase, Provisional, QUOTA_RESERVED, RESOURCES_DEPLOYED,
    UNHEALTHY,
};
use crate::decide::lifecycle::finding::{Finding, Prognosis};
use crate::decide::lifecycle::remedy::{Budget, Remedy, remedy};
use crate::decide::plan::Event;
use crate::util::text::one_line;

impl Decision<'_> {
    /// Applies the remedy for each finding in turn, until one ends the attempt.
    pub(super) fn treat(&mut self, findings: impl IntoIterator<Item = Finding>) {
        let mut evictions = Vec::new();
        for mut finding in findings {
            finding.prognosis = finding.prognosis.after_outage(self.seen.steady_since);
            match remedy(&finding, self.seen.policy, &self.status, self.seen.now) {
                Remedy::Tolerate => {}
                Remedy::Wait(until) => self.wake_at(until),
                Remedy::ReplacePod => evictions.push(finding.failure),
                Remedy::ResetAll(budget) => return self.reset_all(self.open_to_excuse(finding, true), budget),
                Remedy::Fail(used_up) => return self.fail(self.open_to_excuse(finding, false), used_up),
            }
        }
        self.begin_evictions(evictions);
    }

    /// A reset stays open to word of a node. So does a failure that did not wait for an excuse which may yet come.
    fn open_to_excuse(&self, finding: Finding, resets: bool) -> Failure {
        let Finding { failure, prognosis, resources, .. } = finding;
        let since = match prognosis {
            _ if failure.cause != Cause::Workload || self.status.phase != Phase::Running => None,
            Prognosis::Excusable { since, within } if resets || !self.has_passed(since + within) => Some(since),
            Prognosis::Mendable { since } => resets.then_some(since),
            _ => resets.then_some(self.seen.now),
        };
        Failure { provisional: since.map(|since| Provisional { since: since.trunc_subsecs(0), resources }), ..failure }
    }

    /// The charge and the change of phase are one write, so no retry is counted twice.
    fn reset_all(&mut self, failure: Failure, budget: Budget) {
        self.end_attempt(failure);
        self.enter(Phase::Resetting);
        self.set(PODS_READY, false, Phase::Resetting, "");
        match budget {
            Budget::Retries => self.status.resetting_count += 1,
            Budget::Disruptions => self.status.disruption_count += 1,
            Budget::Drains => {}
        }
        self.begin_teardown();
    }

    fn fail(&mut self, failure: Failure, used_up: Option<Budget>) {
        self.end_attempt(failure);
        self.enter(Phase::Failed);
        let conditions = &mut self.status.conditions;
        let words = conditions.message(UNHEALTHY).to_owned();
        conditions.set(FAILED, true, &self.status.last_failure_reason, &words, self.seen.now);
        let policy = self.seen.policy;
        let within = policy.retry_window.map(|window| format!(" within {}", GoDuration(window))).unwrap_or_default();
        let why = match used_up {
            None => "The failure is one that is not retried".to_owned(),
            Some(Budget::Retries) => format!("The retry limit of {}{within} is used up", policy.retry_limit),
            Some(_) => format!("The disruption limit of {}{within} is used up", policy.disruption_limit),
        };
        self.set(PODS_READY, false, Phase::Failed, &why);
        if !self.status.is_deployed() {
            self.set(RESOURCES_DEPLOYED, false, Phase::Failed, "No resources deployed");
            self.set(QUOTA_RESERVED, false, Phase::Failed, "No resources deployed");
        } else if !self.hold_for_debugging() {
            self.begin_teardown();
        }
    }

    fn end_attempt(&mut self, failure: Failure) {
        if self.status.phase == Phase::Running {
            self.confirm();
        }
        self.report_unhealthy(&failure);
        self.emit(Event::normal("Unhealthy", format!("{}: {failure}", failure.reason)));
        self.emit(Event::warning("AttemptFailed", failure.to_string()));
        self.record(failure);
    }

    pub(super) fn report_unhealthy(&mut self, failure: &Failure) {
        self.status.conditions.set(UNHEALTHY, true, &failure.reason, &failure.to_string(), self.seen.now);
    }

    pub(super) fn begin_suspending(&mut self) {
        let words = format!("Externally suspended while in the {} phase", self.status.phase.name());
        // A reset has already recorded the end of its attempt.
        if self.status.phase != Phase::Resetting {
            let reason = Phase::Suspending.name().into();
            // A pause is carried out as an eviction too.
            let eviction = self.seen.eviction.filter(|_| !self.seen.policy.paused);
            let message = eviction.map_or(words.clone(), |why| one_line(&format!("Evicted: {why}"), MESSAGE_LIMIT));
            self.record(Failure { cause: Cause::Preemption, reason, message, ..Failure::default() });
        }
        self.emit(Event::normal("Suspending", words));
        self.enter(Phase::Suspending);
        if self.status.is_deployed() {
            self.begin_teardown();
        }
    }

    pub(super) fn record(&mut self, mut failure: Failure) {
        failure.attempt = self.status.attempt_number();
        if failure.time == Time::default() {
            failure.time = self.seen.now.trunc_subsecs(0);
        }
        failure.started_at = self.status.conditions.holding(RESOURCES_DEPLOYED).map(|it| it.last_transition_time);
        failure.ready_at = self.status.ready_at();
        self.status.attempt.first_failure = None;
        self.status.add_record(failure);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::pods::fixtures::pod;

    #[test]
    fn a_reset_is_charged_to_one_budget_and_a_failure_says_which_is_used_up() {
        let (crashed, evicted) = (|| pod("a").exited(1, 5), || pod("a").evicted(5));
        let cases = [
            (crashed(), false, ("retryLimit", "1"), (1, 0, "")),
            (evicted(), false, ("retryLimit", "1"), (0, 1, "")),
            (evicted(), true, ("retryLimit", "1"), (0, 0, "")),
            (crashed(), false, ("retryLimit", "0"), (0, 0, "The retry limit of 0 is used up")),
            (evicted(), true, ("disruptionLimit", "0"), (0, 0, "The disruption limit of 0 is used up")),
            (crashed(), false, ("terminalExitCodes", "1"), (0, 0, "The failure is one that is not retried")),
        ];
        for (pod, cordoned, (name, value), expected) in cases {
            let scene = Scene::new(job(1), &["a"]).setting(name, value).sees(pod).reports("Failed", 5);
            let status = scene.node("a", json!({"spec": {"unschedulable": cordoned}})).decides(6).appwrapper.status;
            let found = (status.resetting_count, status.disruption_count, status.conditions.message("PodsReady"));
            assert_eq!(found, expected);
        }
    }
}
