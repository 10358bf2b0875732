//! From when a silent agent is sure to have frozen its program. The lifecycle forces a pod out on this, and the same
//! answer refuses the agent a renewal from then on.

use chrono::TimeDelta;

use crate::api::Time;
use crate::api::status::Supervision;
use crate::model::agents::protocol::LONG_LEASE;
use crate::model::agents::table::{Heard, JobAgents, MARGIN, SILENCE, span};
use crate::model::pods::inside::Writers;
use crate::model::pods::pod::Pod;
use crate::model::pods::trouble::CLOCK_SKEW;

/// The API server accepts a pod's token for a minute after its grace has ended, and remembers a yes for 10 s.
pub(crate) const TOKEN_OUTLASTS_POD: TimeDelta = TimeDelta::seconds(70);

#[derive(Clone, Copy)]
pub(crate) struct Fence<'a> {
    /// As it is stored.
    pub supervision: &'a Supervision,
    pub agents: &'a JobAgents,
    /// An earlier leader may have renewed any lease until this time.
    pub steady_since: Time,
}

/// The pod is offered the witnesses, and not the API server.
pub(crate) fn has_witnesses(supervision: &Supervision, pod: &Pod) -> bool {
    !supervision.witnesses.is_empty() && pod.component.is_some_and(|index| supervision.gang.contains(&index))
}

impl Fence<'_> {
    /// None while somebody could still renew its lease without end, or if it may hold none.
    pub fn stops(self, pod: &Pod) -> Option<Time> {
        let (supervision, heard) = (self.supervision, pod.agent().map(|_| self.agents.get(&pod.uid))?);
        // A container that ended before its pod was deleted may have been started again.
        let ended_for_good =
            |it: &&Heard| it.report.ended && pod.deletion.as_ref().is_some_and(|deletion| it.at >= deletion.began);
        if heard.is_some_and(|heard| heard.report.cannot_freeze) {
            return None;
        } else if let Some(heard) = heard.filter(ended_for_good) {
            return Some(heard.at);
        }
        let renewed = heard.and_then(|heard| heard.renewed_at).unwrap_or_default().max(self.steady_since);
        let by_short_lease = || Some(supervision.closed_at?.max(renewed) + SILENCE);
        let by_long_lease = || {
            let holds_it = heard?.report.reaches_api && pod.writers == Writers::Supervised;
            let token_dies = pod.deletion.as_ref().filter(|_| holds_it)?.due + TOKEN_OUTLASTS_POD + CLOCK_SKEW;
            Some(token_dies.max(renewed) + span(LONG_LEASE) + MARGIN)
        };
        let has_accepted = supervision.accepted_up_to >= Some(pod.created)
            || heard.is_some_and(|heard| heard.report.epoch == Some(supervision.epoch));
        match has_witnesses(supervision, pod) {
            true if has_accepted => by_short_lease(),
            true => Some(by_long_lease()?.max(by_short_lease()?)),
            false => by_long_lease(),
        }
    }
}
