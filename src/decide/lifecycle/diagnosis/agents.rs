//! An agent that keeps a pod from starting must never cost the job anything.

use chrono::TimeDelta;

use crate::api::status::{Disruption, Remedy};
use crate::decide::lifecycle::finding::{Finding, disrupted};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::view::View;
use crate::model::pods::pod::Pod;

/// The kubelet tries a pull again after 10 s.
const SECOND_PULL: TimeDelta = TimeDelta::seconds(15);

/// The pods whose agent cannot be pulled or started.
pub(super) fn hindrances(view: View) -> Vec<Finding> {
    let pods = view.seen.pods.starters().chain(view.seen.pods.troubled());
    let finding = |pod: &Pod| {
        let obstacle = pod.agent()?.obstacle.as_ref().filter(|_| view.is_of_this_attempt(pod) && !pod.evicted)?;
        let remedy = match view.is_replaceable(pod) {
            true if pod.live => Remedy::ReplacePod,
            true => Remedy::Ignore,
            false => Remedy::Reset,
        };
        let failure =
            disrupted(Disruption::AgentWithdrawn, pod, view.seen.now, &format!("the agent did not start: {obstacle}"));
        let due = if pod.live { pod.placed + SECOND_PULL } else { pod.placed };
        Some(Finding::new(Reason::AgentWithdrawn, failure, remedy).due_at(due))
    };
    pods.filter_map(finding).collect()
}

/// A refusal does not say what it objects to, so the pods are tried once more as their owner wrote them.
pub(in crate::decide::lifecycle) fn refusal(view: View, words: &str) -> Option<Finding> {
    let remedy = if view.status.attempt.was_ready { Remedy::Ignore } else { Remedy::Reset };
    let finding = Finding::fault(Reason::AgentWithdrawn, &format!("a pod with an agent was refused: {words}"), remedy);
    view.injects().then(|| finding.excused(Disruption::AgentWithdrawn))
}
