//! A pause, by the `paused` annotation or for a requeue. Kueue overrules `spec.suspend`, and teams may not edit Workloads.

use serde_json::json;

use super::observation::JobSide;
use crate::api::status::{RESOURCES_DEPLOYED, WAITING_FOR_LEFTOVERS};
use crate::decide::plan::{Gate, Plan, Read};
use crate::model::kueue::names::{FINISHED, PAUSED_BY_US};
use crate::model::kueue::workload::Workload;

impl JobSide<'_> {
    /// The AppWrapper has no use for quota just now.
    pub(super) fn stands_aside(&self) -> bool {
        let is_held_up = self.appwrapper.status.conditions.reason(RESOURCES_DEPLOYED) == WAITING_FOR_LEFTOVERS;
        self.paused || self.requeued_until.is_some() || is_held_up
    }

    /// Reactivates only what it deactivated: a Workload that an admin or Kueue stopped stays stopped.
    pub(super) fn follow_pause(&self, workload: &Workload) -> Option<Plan> {
        let paused = self.stands_aside();
        let by_us = workload.metadata.annotations.contains_key(PAUSED_BY_US);
        let due = if paused { workload.active } else { by_us };
        if !due || workload.is(FINISHED) {
            return None;
        }
        // Kueue stops counting an inactive Workload at once, so the pods must have gone first.
        if paused && self.appwrapper.status.is_active() {
            return Some(Gate::Paused.into());
        }
        let patch =
            json!({"metadata": {"annotations": {PAUSED_BY_US: paused.then_some("true")}}, "spec": {"active": !paused}});
        let (reason, done) = if paused { ("Paused", "Deactivated") } else { ("Unpaused", "Reactivated") };
        let plan = Plan::from(workload.patch(patch)).after_reading(Read::AppWrapper);
        Some(plan.announced(reason, format!("{done} Workload: {}", workload.metadata.key())))
    }
}
