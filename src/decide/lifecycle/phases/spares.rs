//! Spares hold nodes only while the gang has no use for them.

use super::decision::Decision;
use crate::api::status::UNHEALTHY;
use crate::model::pods::intervention::{release, ungate};
use crate::model::pods::pod::{Pod, State};

impl<'a> Decision<'a> {
    fn spares(&self) -> Vec<&'a Pod> {
        let view = self.view();
        let pods = self.seen.pods.iter().take_while(|_| view.parts.iter().any(|part| part.is_spares));
        pods.filter(|pod| pod.live && pod.deletion.is_none() && view.part_of(pod).is_some_and(|it| it.is_spares))
            .collect()
    }

    pub(super) fn tend_spares(&mut self) {
        let lacks_room = self.seen.pods.count(|component| self.view().matters(component)).unschedulable > 0;
        let is_whole = self.status.is_ready() && !self.status.conditions.is_true(UNHEALTHY) && !lacks_room;
        for pod in self.spares() {
            let is_spent = pod.node.as_ref().is_some_and(|node| self.status.attempt.spare_nodes.contains(node));
            if pod.is_gated {
                self.plan.writes.extend(is_whole.then(|| ungate(pod)));
            } else if is_spent || lacks_room || (pod.node.is_none() && self.status.is_restarting_in_place()) {
                // Its Job would take the deletion for a failure, and put off the next spare.
                self.plan.writes.push(release(pod, false, true));
                self.delete(&pod.into(), false);
            }
        }
    }

    /// Chooses the spares whose nodes are to take so many new ranks. The webhook steers those there.
    pub(super) fn spend_spares(&mut self, ranks: usize) {
        let view = self.view();
        let sound =
            self.spares().into_iter().filter(|pod| pod.state == State::Running && !view.is_on_flagged_node(pod));
        let mut nodes = Vec::from_iter(sound.filter_map(|pod| pod.node.clone()));
        let (fleet, spent) = (self.seen.fleet, &mut self.status.attempt.spare_nodes);
        nodes.retain(|node| {
            !spent.contains(node) && !fleet.is_dead(node) && fleet.get(node).is_none_or(|it| it.closure().is_none())
        });
        nodes.truncate(ranks.saturating_sub(spent.len()));
        spent.extend(nodes);
    }
}
