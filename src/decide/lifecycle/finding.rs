//! What a diagnosis hands on: an incident, the least that mends it, and when that is due.

use chrono::{SubsecRound, TimeDelta};

use super::reason::Reason;
use crate::api::Time;
use crate::api::status::{Cause, Disruption, Failure, MESSAGE_LIMIT, Remedy};
use crate::model::pods::pod::Pod;
use crate::util::text::one_line;

#[derive(Clone, Debug)]
pub(super) struct Finding {
    /// The failure becomes the record, if the remedy ends the attempt.
    pub failure: Failure,
    pub remedy: Remedy,
    /// Until then the trouble may pass by itself.
    pub due: Time,
    /// For how long after the trouble was noticed a node's flag or death may yet shift the blame.
    pub excusable_for: Option<TimeDelta>,
    /// The component's controller may mend it too, so a job that cannot afford the remedy lets it try.
    pub is_optional: bool,
    /// The resources that the pod asked for, if it is still known.
    pub resources: Option<Vec<String>>,
}

impl Finding {
    /// The remedy is due at once.
    pub fn new(reason: Reason, failure: Failure, remedy: Remedy) -> Self {
        let failure = Failure { reason: reason.name().into(), ..failure };
        Self { failure, remedy, due: Time::default(), excusable_for: None, is_optional: false, resources: None }
    }

    /// The workload's own fault, with no pod to name.
    pub fn fault(reason: Reason, message: &str, remedy: Remedy) -> Self {
        Self::new(reason, Failure { message: one_line(message, MESSAGE_LIMIT), ..Failure::default() }, remedy)
    }

    /// An end that nobody is charged for, and that no retry follows.
    pub fn stop(reason: Reason, message: &str) -> Self {
        let mut finding = Self::fault(reason, message, Remedy::Fail);
        finding.failure.cause = Cause::Preemption;
        finding
    }

    pub fn due_at(self, due: Time) -> Self {
        Self { due, ..self }
    }

    pub fn excused(mut self, disruption: Disruption) -> Self {
        self.failure.excuse(disruption);
        self
    }

    /// Adds the bigger picture where all that is known of the pod is that it was deleted.
    pub fn explained_by(mut self, words: &str) -> Self {
        if self.failure.is_plain_deletion() {
            self.failure.message = one_line(&format!("{}; {words}", self.failure.message), MESSAGE_LIMIT);
        }
        self
    }
}

pub(super) fn excused_as(disruption: Disruption, time: Time, message: &str) -> Failure {
    let (time, message) = (time.trunc_subsecs(0), one_line(message, MESSAGE_LIMIT));
    Failure { time, message, cause: Cause::Disruption, disruption: Some(disruption), ..Failure::default() }
}

/// A disruption of a pod that shows no trouble of its own.
pub(super) fn disrupted(disruption: Disruption, pod: &Pod, time: Time, message: &str) -> Failure {
    Failure { pod: Some(pod.name.clone()), node: pod.node.clone(), ..excused_as(disruption, time, message) }
}
