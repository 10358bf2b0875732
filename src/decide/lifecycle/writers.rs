//! Whether a pod that cannot be reached may still write, in which case nothing may take its place.

use super::view::View;
use crate::api::Time;
use crate::api::status::Phase;
use crate::decide::agents::fence::Fence;
use crate::model::agents::table::SILENCE;
use crate::model::pods::inside::Writers;
use crate::model::pods::pod::{Pod, Startup};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Writes {
    NoMore,
    Until(Time),
    /// Only word that its node is down can end the doubt.
    Unfenced,
}

impl View<'_, '_> {
    /// When the pod's agent is sure to have frozen it.
    pub fn frozen_at(self, pod: &Pod) -> Option<Time> {
        let supervision = self.seen.appwrapper.status.attempt.supervision.as_ref()?;
        Fence { supervision, agents: self.seen.agents, steady_since: self.seen.steady_since }.stops(pod)
    }

    pub fn writes(self, pod: &Pod) -> Writes {
        let (seen, Some(node)) = (self.seen, pod.node.as_deref()) else { return Writes::NoMore };
        let has_successor = matches!(self.status.phase, Phase::Running | Phase::Resetting | Phase::Suspending);
        // A kubelet that has said nothing of a pod has not fetched its volumes, which takes the API server too.
        let is_at_work = pod.live && pod.startup != Startup::Unreported && self.matters(pod.component);
        let is_out_of_reach = || {
            let is_silent =
                seen.fleet.is_dead(node) || seen.leases.lately_overdue(seen.now).any(|overdue| overdue == node);
            (self.has_lost_agent(pod) || is_silent) && !seen.fleet.is_known_down(node, pod.placed)
        };
        match pod.writers {
            _ if !has_successor || !is_at_work || seen.policy.fenced => Writes::NoMore,
            Writers::None => Writes::NoMore,
            _ if !is_out_of_reach() => Writes::NoMore,
            Writers::Unsupervised => Writes::Unfenced,
            Writers::Supervised if self.answers(pod) => Writes::Until(seen.now + SILENCE),
            Writers::Supervised => match self.frozen_at(pod) {
                Some(time) if time <= seen.now => Writes::NoMore,
                time => time.map_or(Writes::Unfenced, Writes::Until),
            },
        }
    }
}

#[cfg(test)]
mod partitions;
#[cfg(test)]
mod tests;
