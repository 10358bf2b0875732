//! A pause, by the `paused` annotation or for a requeue. Kueue overrules `spec.suspend`, and teams may not edit Workloads.

use serde_json::json;

use super::observation::JobSide;
use crate::decide::plan::Plan;
use crate::model::kueue::names::{FINISHED, PAUSED_BY_US};
use crate::model::kueue::workload::Workload;

impl JobSide<'_> {
    /// Reactivates only what it deactivated: a Workload that an admin or Kueue stopped stays stopped.
    pub(super) fn follow_pause(&self, workload: &Workload) -> Option<Plan> {
        let paused = self.paused || self.requeued_until.is_some();
        let by_us = workload.metadata.annotations.contains_key(PAUSED_BY_US);
        let due = if paused { workload.active } else { by_us };
        if !due || workload.is(FINISHED) {
            return None;
        }
        let patch =
            json!({"metadata": {"annotations": {PAUSED_BY_US: paused.then_some("true")}}, "spec": {"active": !paused}});
        let (reason, done) = if paused { ("Paused", "Deactivated") } else { ("Unpaused", "Reactivated") };
        Some(
            Plan::from(workload.patch(patch))
                .announced(reason, format!("{done} Workload: {}", workload.metadata.key())),
        )
    }
}
