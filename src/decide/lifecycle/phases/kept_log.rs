//! Keeping the ends of the pods' logs before a tear-down takes them away.

use super::decision::Decision;
use crate::api::status::Phase;
use crate::decide::plan::Create;
use crate::model::pods::pod::{Pod, State};

const MOST_PODS: usize = 16;

impl Decision<'_> {
    /// Returns whether that comes first.
    pub(in crate::decide::lifecycle) fn keep_log(&mut self) -> bool {
        let (view, seen, attempt) = (self.view(), self.seen, self.status.attempt.number);
        let is_ending = matches!(self.status.phase, Phase::Resetting | Phase::Failed | Phase::Suspending);
        let is_due = is_ending && seen.policy.keep_logs && seen.copies.log_of_attempt != Some(attempt);
        let Some(record) = self.status.failures.last().filter(|record| is_due && record.attempt == attempt) else {
            return false;
        };
        let has_log = |pod: &&Pod| {
            let is_in_reach = pod.node.as_ref().is_some_and(|node| !seen.fleet.is_dead(node)) && !pod.is_forced_out();
            pod.has_run() && is_in_reach && !view.has_lost_agent(pod) && view.is_of_this_attempt(pod)
        };
        let mut pods = Vec::from_iter(seen.pods.iter().filter(has_log));
        pods.sort_by_key(|pod| {
            let (is_blamed, has_failed) = (record.pod.as_ref() == Some(&pod.name), pod.state == State::Failed);
            (!is_blamed, !view.matters(pod.component), !has_failed, pod.state == State::Succeeded, pod.slot)
        });
        // The other pods of a restart in place stay, and so do their logs.
        let most = if self.status.is_restarting_in_place() { 1 } else { MOST_PODS };
        let names = Vec::from_iter(pods.into_iter().take(most).map(|pod| pod.name.clone()));
        self.plan.create = (!names.is_empty()).then_some(Create::KeptLog(names));
        self.plan.create.is_some()
    }
}
