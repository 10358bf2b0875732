//! `Running`: the first of these checks that applies decides.

use super::blame::Suspect;
use super::decide::Decision;
use super::fault::Verdict;
use super::plan::Action;
use super::readiness::INSUFFICIENT_PODS;
use crate::api::status::{Cause, Disruption, Failure, PODS_READY, UNHEALTHY};
use crate::nodes::fleet::Migration;
use crate::workload::kinds::Outcome;

const FOUND_FAILED_PODS: &str = "FoundFailedPods";

impl Decision<'_> {
    pub(super) fn running(&mut self) {
        let interruption = self.interruption();
        if interruption.is_none() && self.note_successes() {
            return self.complete();
        }
        if self.must_suspend() {
            return self.begin_suspending();
        }
        let suspect = self.suspect();
        let ready = self.report_readiness();
        let verdict = (self.missing_component(suspect.as_ref()))
            .or_else(|| self.migration())
            .or_else(|| self.departure())
            .or(interruption)
            .or_else(|| self.failure(suspect, ready));
        if let Some(verdict) = verdict {
            self.end_attempt(verdict);
        }
    }

    /// A program that saves its state and exits 0 when it is evicted makes its controller report a success. That is
    /// believed only if some pod of the component has succeeded unprompted.
    fn interruption(&self) -> Option<Verdict> {
        let suspect = self.suspect().filter(|suspect| suspect.lost && self.breaks_the_gang(suspect))?;
        let claims_success =
            self.object_of(suspect.component.filter(|index| self.components().contains(index))?)?.outcome
                == Outcome::Succeeded;
        let succeeded_pods = self.seen.pods.count(|component| component == suspect.component).succeeded;
        (claims_success && succeeded_pods == 0).then(|| suspect.verdict(INSUFFICIENT_PODS))
    }

    fn missing_component(&self, suspect: Option<&Suspect>) -> Option<Verdict> {
        let is_gone = |index: &usize| self.object_of(*index).is_none_or(|object| object.deletion.is_some());
        let missing = self.components().filter(|index| self.is_unfinished(Some(*index))).filter(is_gone);
        // A bare Pod has no controller to replace it after a drain, so it is the operator that must.
        let component =
            missing.map(|index| &self.status.component_status[index]).min_by_key(|status| status.is_pod())?;
        Some(match suspect.filter(|suspect| component.is_pod() && suspect.is_disruption()) {
            Some(suspect) => suspect.verdict(INSUFFICIENT_PODS),
            None => Verdict::fatal("MissingComponent", format!("{component} was deleted")),
        })
    }

    fn migration(&mut self) -> Option<Verdict> {
        let seen = self.seen;
        for (node, pod) in seen.fleet.evicting_nodes().flat_map(|node| seen.pods.on(node).map(move |pod| (node, pod))) {
            if !pod.live || !self.is_unfinished(pod.component) {
                continue;
            }
            match seen.fleet.migration(node, &pod.resources, pod.placed, seen.now) {
                Migration::Now(signal) => {
                    return Some(Verdict::from(Failure {
                        reason: "AutopilotNoExecute".into(),
                        message: format!("the node is flagged {}", signal.source),
                        ..Failure::disrupted(Disruption::NodeFlagged, pod, seen.now)
                    }));
                }
                Migration::Undecided(until) => drop(self.reached(until)),
                Migration::No => {}
            }
        }
        None
    }

    fn failure(&mut self, suspect: Option<Suspect>, ready: bool) -> Option<Verdict> {
        let policy = self.seen.policy;
        let failed_pods = self.seen.pods.count(|component| self.is_unfinished(component)).failed > 0;
        // A pod that failed for good may already have been removed by its controller.
        let terminal = suspect.as_ref().is_some_and(|suspect| suspect.terminal && (failed_pods || !ready));
        let (verdict, is_final) = match (self.failed_component(), &suspect) {
            (Some(words), Some(suspect)) => (suspect.verdict("FailedComponent").explained_by(words), true),
            (Some(words), None) => return Some(Verdict::fault("FailedComponent", words)),
            (None, Some(suspect)) if failed_pods || terminal => (suspect.verdict(FOUND_FAILED_PODS), terminal),
            (None, _) => {
                self.clear(UNHEALTHY, "FoundNoFailedPods", "");
                return self.without_failed_pods(suspect, ready);
            }
        };
        let suspect = suspect?;
        self.set(UNHEALTHY, true, &verdict.failure.reason, &verdict.failure.to_string());
        self.status.attempt.first_failure = Some(Box::new(suspect.failure.clone()));
        let grace = match is_final {
            _ if suspect.hopeless || self.breaks_the_gang(&suspect) => return Some(verdict),
            true if suspect.is_disruption() || !suspect.could_be_excused => return Some(verdict),
            true => policy.node_flag_grace,
            false => policy.failure_grace,
        };
        self.has_lasted(UNHEALTHY, grace).then_some(verdict)
    }

    fn without_failed_pods(&mut self, suspect: Option<Suspect>, ready: bool) -> Option<Verdict> {
        self.status.attempt.first_failure = None;
        match suspect {
            _ if ready => self.hang(),
            Some(suspect) if self.breaks_the_gang(&suspect) => Some(suspect.verdict(INSUFFICIENT_PODS)),
            suspect => self.shortage(suspect),
        }
    }

    fn failed_component(&self) -> Option<String> {
        self.components().filter(|index| self.is_unfinished(Some(*index))).find_map(|index| {
            let Outcome::Failed(words) = &self.object_of(index)?.outcome else { return None };
            let failed = format!("{} failed: {words}", self.status.component_status[index]);
            Some(failed.trim_end_matches([':', ' ']).to_owned())
        })
    }

    /// The ranks of a job cannot go on without one of them, so waiting out the grace would only idle their GPUs.
    /// A service replaces its pods, and so may a job that has no budget to be reset with.
    fn breaks_the_gang(&self, suspect: &Suspect) -> bool {
        let ends = |index: &usize| self.profile_of(*index).is_none_or(|profile| !profile.never_ends);
        suspect.failure.cause == Cause::Disruption
            && self.has_budget_for(&suspect.failure)
            && self.essential_components().iter().all(ends)
            && !suspect.component.is_some_and(|index| self.is_auxiliary(index))
    }

    fn hang(&mut self) -> Option<Verdict> {
        let (timeout, logs) = (self.seen.policy.progress_timeout?, self.seen.logs);
        let quiet_since = self.status.conditions.since(PODS_READY).max(logs.last_activity)?;
        if !self.reached(quiet_since + timeout) {
            return None;
        }
        if !logs.all_silent {
            self.plan.actions.push(Action::ReadLogs(self.seen.now - timeout));
            return None;
        }
        let timeout = crate::api::duration::GoDuration(timeout);
        Some(Verdict::fault("NoProgress", format!("no pod has written a log line for {timeout}")))
    }
}
