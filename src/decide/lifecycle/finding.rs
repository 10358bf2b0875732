//! What a diagnosis hands to the remedy.

use chrono::{SubsecRound, TimeDelta};

use super::reason::Reason;
use crate::api::Time;
use crate::api::condition::Condition;
use crate::api::status::{Disruption, Failure, MESSAGE_LIMIT};
use crate::model::pods::pod::Pod;
use crate::util::text::one_line;

/// Something that is wrong with the attempt, and whose fault that is.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub failure: Failure,
    /// Another attempt would end in the same way, or its owner has said not to try.
    pub terminal: bool,
    pub prognosis: Prognosis,
    /// It concerns only the pod that the failure names, and that one can be replaced.
    pub replaceable: bool,
    /// Until then, a component's own rules may still make it terminal.
    pub undecided_until: Time,
    /// Those that the pod asked for, if it is still known.
    pub resources: Option<Vec<String>>,
}

/// What could still come of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Prognosis {
    /// The attempt cannot go on.
    Final,
    /// It cannot go on, but for so long a node's flag or death may yet shift the blame.
    Excusable { since: Time, within: TimeDelta },
    /// A disruption took a rank. Its controller may replace it, but the other ranks are unlikely to go on.
    RankLost,
    /// A component's own controller may mend it.
    Mendable { since: Time },
    /// Components or pods have yet to be created.
    Creating { since: Time },
    /// All pods exist, and some have yet to run.
    Starting { since: Time },
    /// Something that is not the job's fault keeps components or pods from being created.
    Obstructed { since: Time },
    /// All is well until then, when pods must be told to stop in order to outrun their node's end.
    Doomed { at: Time },
}

impl Prognosis {
    /// A grace waits for other controllers, so it starts afresh once they can work again.
    pub fn after_outage(mut self, steady_since: Time) -> Self {
        if let Self::Excusable { since, .. }
        | Self::Mendable { since }
        | Self::Creating { since }
        | Self::Starting { since } = &mut self
        {
            *since = steady_since.max(*since);
        }
        self
    }
}

impl Finding {
    pub fn new(reason: Reason, failure: Failure, prognosis: Prognosis) -> Self {
        let failure = Failure { reason: reason.name().into(), ..failure };
        Self {
            failure,
            terminal: false,
            prognosis,
            replaceable: false,
            undecided_until: Time::default(),
            resources: None,
        }
    }

    /// The workload's own fault, with no pod to name.
    pub fn fault(reason: Reason, message: &str, prognosis: Prognosis) -> Self {
        Self::new(reason, Failure { message: one_line(message, MESSAGE_LIMIT), ..Failure::default() }, prognosis)
    }

    pub fn fatal(reason: Reason, message: &str) -> Self {
        Self { terminal: true, ..Self::fault(reason, message, Prognosis::Final) }
    }

    /// The wait that the `Obstructed` condition describes.
    pub fn obstructed(reason: Reason, condition: &Condition) -> Self {
        let prognosis = Prognosis::Obstructed { since: condition.last_transition_time };
        let mut finding = Self::fault(reason, &condition.message, prognosis);
        finding.failure.excuse(Disruption::Obstructed);
        finding
    }

    /// Adds the bigger picture where all that is known of the pod is that it was deleted.
    pub fn explained_by(mut self, words: &str) -> Self {
        if self.failure.node.is_none() && self.failure.container.is_none() {
            self.failure.message = one_line(&format!("{}; {words}", self.failure.message), MESSAGE_LIMIT);
        }
        self
    }
}

/// A disruption of a pod that shows no trouble of its own.
pub(super) fn disrupted(disruption: Disruption, pod: &Pod, time: Time, message: &str) -> Failure {
    let (time, message) = (time.trunc_subsecs(0), one_line(message, MESSAGE_LIMIT));
    let mut failure =
        Failure { time, message, pod: Some(pod.name.clone()), node: pod.node.clone(), ..Failure::default() };
    failure.excuse(disruption);
    failure
}
