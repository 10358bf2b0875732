//! `Supervised`: whether the pods have agents that answer, and if not, why.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::condition::Truth;
use crate::api::status::{Failure, SUPERVISED, Supervision};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::Event;
use crate::model::agents::injection::Unfit;
use crate::model::pods::inside::Injection;
use crate::model::pods::pod::{Pod, State};

/// Time for an agent to find the leader, when thousands do so at once.
const TIME_TO_CALL: TimeDelta = TimeDelta::seconds(45);

impl Decision<'_> {
    /// For an attempt that has just begun.
    pub(super) fn begin_supervision(&mut self) {
        let (view, seen) = (self.view(), self.seen);
        if self.status.agent_withdrawn || !view.components().any(|index| view.is_supervisable(index)) {
            return;
        }
        if !seen.policy.agent {
            self.set(SUPERVISED, false, Reason::AgentTurnedOff, "The setting `agent` is off");
        } else if !seen.offers_agents {
            let words = "The operator does not know the agent's image or its own address; its log says why";
            self.set(SUPERVISED, false, Reason::NoAgentImage, words);
        } else {
            self.status.attempt.supervision = Some(Supervision::default());
            self.status.conditions.set(SUPERVISED, Truth::Unknown, Reason::AgentsStarting.name(), "", seen.now);
        }
    }

    pub(super) fn withdraw_agent(&mut self, failure: &Failure) {
        let words = format!("The job goes on without agents: {}", failure.message);
        if !std::mem::replace(&mut self.status.agent_withdrawn, true) {
            self.status.attempt.progressed_at = self.stamp();
            self.set(SUPERVISED, false, Reason::AgentWithdrawn, &words);
            self.emit(Event::warning(Reason::AgentWithdrawn.name(), words));
        }
    }

    pub(super) fn report_supervision(&mut self) {
        let (view, seen) = (self.view(), self.seen);
        let is_due = |pod: &&Pod| {
            let runs = pod.state == State::Running && view.is_of_this_attempt(pod);
            runs && pod.component.is_some_and(|index| view.is_supervisable(index))
        };
        let running =
            Vec::from_iter(seen.pods.iter().take_while(|_| view.injects() && view.status.is_ready()).filter(is_due));
        let unheard = running.iter().filter(|pod| seen.agents.get(&pod.uid).is_none());
        let Some(pod) = unheard.min_by_key(|pod| (pod.agent().is_some(), pod.progressed_at())) else {
            if !running.is_empty() {
                self.set(SUPERVISED, true, Reason::AgentsAnswer, "");
            }
            return;
        };
        let (reason, words) = match &pod.injection {
            Injection::Declined(name) if let Ok(unfit) = name.parse::<Unfit>() => {
                (Reason::Named(unfit.into()), unfit.words())
            }
            Injection::Done(_) => {
                let due = view.end_of_grace(Some(pod.progressed_at()), TIME_TO_CALL);
                if !self.has_passed(due) {
                    return self.wake_at(due);
                }
                (
                    Reason::OperatorUnreachable,
                    "its agent has not reached the operator; a NetworkPolicy may be in the way",
                )
            }
            _ => (Reason::NotInjected, "it was made while the operator's webhook did not answer"),
        };
        // The first words stay, as a sweep's pods come and go.
        if self.status.conditions.reason(SUPERVISED) != reason.name() {
            self.set(SUPERVISED, false, reason, &format!("Pod {} runs unsupervised: {words}", pod.name));
        }
    }
}
