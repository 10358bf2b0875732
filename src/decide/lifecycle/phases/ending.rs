//! Ending an attempt early: carrying out a remedy, or a suspension, and recording why.

use std::cell::LazyCell;

use super::decision::Decision;
use crate::api::Time;
use crate::api::duration::GoDuration;
use crate::api::status::{
    Cause, Disruption, FAILED, Failure, MESSAGE_LIMIT, PODS_READY, Phase, Provisional, QUOTA_RESERVED,
    RESOURCES_DEPLOYED, Remedy, UNHEALTHY,
};
use crate::decide::lifecycle::budgets::{Ruling, rule};
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::Event;
use crate::model::pods::pod::Pod;
use crate::util::text::one_line;

/// Two running times are about the same if they differ by no more than this part of either.
const SAME_RUNNING_TIME: i32 = 10;

impl Decision<'_> {
    /// Applies the remedy for each finding in turn, until one ends the attempt.
    pub(super) fn treat(&mut self, findings: impl IntoIterator<Item = Finding>) {
        let (pods, mut evictions) = (self.seen.pods, Vec::new());
        let was_ready = self.status.attempt.was_ready;
        let has_run = LazyCell::new(|| was_ready || pods.iter().chain(pods.departed()).any(Pod::has_run));
        for mut finding in findings {
            self.date(&mut finding.failure);
            if finding.failure.is_plain_deletion() && finding.remedy != Remedy::Fail {
                finding.failure.excuse(Disruption::Deleted);
            }
            self.excuse_unstable_restart(&mut finding);
            let ruling = rule(&finding, self.seen.policy, &self.status, *has_run, self.seen.now);
            if finding.failure.disruption == Some(Disruption::AgentWithdrawn) && !matches!(ruling, Ruling::Wait(_)) {
                self.withdraw_agent(&finding.failure);
            }
            match ruling {
                Ruling::Wait(until) => self.wake_at(until),
                Ruling::Apply(Remedy::Ignore | Remedy::Await) => {}
                Ruling::Apply(Remedy::ReplacePod) => evictions.push(finding.failure),
                Ruling::Apply(Remedy::Fail) => return self.fail(finding, None),
                Ruling::UsedUp(cause) => return self.fail(finding, Some(cause)),
                Ruling::Apply(remedy) => {
                    let remedy = if remedy == Remedy::Reset { self.least_reset(&finding.failure) } else { remedy };
                    self.end_attempt(finding, remedy);
                    return self.begin_resetting();
                }
            }
        }
        self.begin_evictions(evictions);
    }

    pub(super) fn begin_resetting(&mut self) {
        self.enter(Phase::Resetting);
        self.set(PODS_READY, false, Phase::Resetting, "");
        if !self.status.is_restarting_in_place() {
            self.begin_teardown();
        }
    }

    pub(super) fn fail(&mut self, finding: Finding, used_up: Option<Cause>) {
        let is_fault = finding.failure.cause != Cause::Preemption;
        self.end_attempt(finding, Remedy::Fail);
        self.enter(Phase::Failed);
        self.status.attempt.concluded_at = self.stamp();
        let conditions = &mut self.status.conditions;
        let words = conditions.message(UNHEALTHY).to_owned();
        conditions.set(FAILED, true, &self.status.last_failure_reason, &words, self.seen.now);
        let policy = self.seen.policy;
        let within = policy.retry_window.map(|window| format!(" within {}", GoDuration(window))).unwrap_or_default();
        let limit =
            |name, limit| format!("The {name} limit of {limit}{} is used up", if limit > 0 { &within } else { "" });
        let why = match used_up {
            None if !is_fault => String::new(),
            None => "The failure is one that is not retried".to_owned(),
            Some(Cause::Workload) => limit("retry", policy.retry_limit),
            Some(_) => limit("disruption", policy.disruption_limit),
        };
        self.set(PODS_READY, false, Phase::Failed, &why);
        if !self.status.is_deployed() {
            self.set(RESOURCES_DEPLOYED, false, Phase::Failed, "No resources deployed");
            self.set(QUOTA_RESERVED, false, Phase::Failed, "No resources deployed");
        } else if !self.hold_for_debugging() {
            self.begin_teardown();
        }
    }

    /// The record, its charge and the change of phase are one write, so no retry is counted twice.
    fn end_attempt(&mut self, Finding { mut failure, resources, excusable_for, .. }: Finding, remedy: Remedy) {
        self.report_unhealthy(&failure);
        if self.status.phase == Phase::Running {
            self.confirm();
            // A reset stays open to word of a node. So does a failure that did not wait for an excuse which may yet come.
            let since = self.status.attempt.troubled_at.unwrap_or(self.seen.now);
            let is_open =
                remedy != Remedy::Fail || excusable_for.is_some_and(|within| !self.has_passed(since + within));
            failure.provisional =
                (is_open && failure.cause == Cause::Workload).then_some(Provisional { since, resources });
        }
        let last_crash = self.status.failures.iter().rfind(|record| record.cause == Cause::Workload);
        let runs = last_crash.and_then(Failure::running_time).zip(failure.running_time());
        let is_alike = runs.is_some_and(|(last, this)| (last - this).abs() <= last.max(this) / SAME_RUNNING_TIME);
        failure.recurs = is_alike && failure.cause == Cause::Workload && self.seen.policy.was_stable(&failure);
        failure.remedy = Some(remedy);
        self.emit(Event::normal("Unhealthy", format!("{}: {failure}", failure.reason)));
        self.emit(Event::warning(
            if remedy == Remedy::Requeue { "Requeued" } else { "AttemptFailed" },
            failure.to_string(),
        ));
        self.record(failure);
    }

    pub(super) fn report_unhealthy(&mut self, failure: &Failure) {
        self.status.attempt.troubled_at = self.status.attempt.troubled_at.or(self.stamp());
        self.status.conditions.set(UNHEALTHY, true, &failure.reason, &failure.to_string(), self.seen.now);
    }

    pub(super) fn begin_suspending(&mut self) {
        let words = format!("Externally suspended while in the {} phase", self.status.phase.name());
        // A pause is carried out as an eviction too.
        let eviction = self.seen.eviction.filter(|_| !self.seen.policy.paused);
        let message = eviction.map_or(words.clone(), |why| one_line(&format!("Evicted: {why}"), MESSAGE_LIMIT));
        self.suspend_because(Phase::Suspending.into(), message, words);
    }

    /// The `message` is for the record, and the `words` for the event.
    pub(super) fn suspend_because(&mut self, reason: Reason, message: String, words: String) {
        // A reset has already recorded the end of its attempt.
        if self.status.phase != Phase::Resetting {
            self.record(Failure {
                cause: Cause::Preemption,
                reason: reason.name().into(),
                message,
                ..Failure::default()
            });
        }
        self.emit(Event::normal("Suspending", words));
        self.enter(Phase::Suspending);
        if self.status.is_deployed() {
            self.begin_teardown();
        }
    }

    /// Gives a failure the facts of its attempt.
    pub(super) fn date(&self, failure: &mut Failure) {
        let attempt = &self.status.attempt;
        (failure.attempt, failure.started_at, failure.ready_at) =
            (attempt.number, attempt.started_at, attempt.ready_at);
        if failure.time == Time::default() {
            failure.time = self.stamp().unwrap_or_default();
        }
    }

    pub(super) fn record(&mut self, mut failure: Failure) {
        self.date(&mut failure);
        self.status.attempt.first_failure = None;
        self.status.count(&failure, 1);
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
