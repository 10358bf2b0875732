//! The `paused` annotation. Kueue overrules `spec.suspend`, and teams may not edit Workloads.

use serde_json::json;

use crate::decide::plan::Plan;
use crate::model::kueue::names::{FINISHED, PAUSED_BY_US};
use crate::model::kueue::workload::Workload;

/// Reactivates only what it deactivated: a Workload that an admin or Kueue stopped stays stopped.
pub(super) fn follow(workload: &Workload, paused: bool) -> Option<Plan> {
    let by_us = workload.metadata.annotations.contains_key(PAUSED_BY_US);
    let due = if paused { workload.active } else { by_us };
    if !due || workload.is(FINISHED) {
        return None;
    }
    let patch =
        json!({"metadata": {"annotations": {PAUSED_BY_US: paused.then_some("true")}}, "spec": {"active": !paused}});
    let (reason, done) = if paused { ("Paused", "Deactivated") } else { ("Unpaused", "Reactivated") };
    Some(Plan::from(workload.patch(patch)).announced(reason, format!("{done} Workload: {}", workload.metadata.key())))
}
