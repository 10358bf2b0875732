//! Leaving the queue for a while, or for its back. Kueue overrules `spec.suspend`, and teams may not edit Workloads.

use chrono::TimeDelta;
use serde_json::json;

use super::defaults::prebuilt_name;
use super::gates;
use super::observation::JobSide;
use crate::api::Time;
use crate::api::status::{Phase, RESOURCES_DEPLOYED, WAITING_FOR_LEFTOVERS};
use crate::decide::plan::{Gate, Plan, Read};
use crate::model::kueue::names::{AFTER_GATE, EVICTED, FINISHED, GATES_ANNOTATION, PAUSED_BY_US, QUOTA_RESERVED};
use crate::model::kueue::workload::Workload;
use crate::model::patch::Patch;
use crate::model::pipeline;
use crate::model::request::{Collection, Write};

/// Kueue looks again at those that wait only a second after quota is freed, and a new Workload would slip in first.
const TIME_TO_GIVE_WAY: TimeDelta = TimeDelta::seconds(3);

impl JobSide<'_> {
    /// Until then, an AppWrapper that goes to the back of its queue stays out of it.
    pub(super) fn gives_way_until(&self) -> Option<Time> {
        let outdated = self.own_workloads().filter(|own| self.is_outdated(own));
        let releases = outdated.filter_map(|own| own.status.conditions.since(QUOTA_RESERVED));
        Some(releases.fold(self.appwrapper.status.queued_at?, Time::max) + TIME_TO_GIVE_WAY)
            .filter(|end| self.now < *end)
    }

    /// The AppWrapper has no use for quota just now.
    pub(super) fn stands_aside(&self) -> bool {
        let is_held_up = self.appwrapper.status.conditions.reason(RESOURCES_DEPLOYED) == WAITING_FOR_LEFTOVERS;
        let is_waiting = self.requeued_until.is_some() || is_held_up || !pipeline::awaited(self.appwrapper).is_empty();
        self.policy.paused
            || is_waiting
            || (self.gives_way_until().is_some() && !self.appwrapper.status.is_active())
            || self.must_leave_worker()
            || self.own_workloads().any(|it| self.is_outdated(it) || self.is_spent(it))
    }

    /// Each start from `Suspended` gets a whole time limit, so it must not be on the quota of the last one.
    fn is_spent(&self, workload: &Workload) -> bool {
        let status = &self.appwrapper.status;
        let has_left = status.phase == Phase::Suspended && status.time_limit.ends_at.is_some();
        let is_kept = workload.holds_quota() && !(workload.active && workload.is(EVICTED));
        let is_same = workload.status.conditions.since(QUOTA_RESERVED) <= status.attempt.started_at;
        has_left && is_kept && is_same && !self.appwrapper.is_dispatched()
    }

    /// Kueue orders a queue by the age of its Workloads, so only a new one goes to the back.
    fn is_outdated(&self, workload: &Workload) -> bool {
        let metadata = &self.appwrapper.metadata;
        let can_be_replaced = prebuilt_name(metadata).is_none() || metadata.is_workers_copy();
        let is_older = workload
            .metadata
            .creation_timestamp
            .zip(self.appwrapper.status.queued_at)
            .is_some_and(|(made, place)| made < place);
        (is_older && can_be_replaced) || workload.has_lost_its_worker()
    }

    /// Under Kueue's own integration, this gate has kept the Workload from ever being considered.
    pub(super) fn lift_own_gate(&self) -> Option<Plan> {
        let (metadata, gates) = (&self.appwrapper.metadata, gates::of(&self.appwrapper.metadata));
        gates.contains(&AFTER_GATE).then_some(()).filter(|()| pipeline::awaited(self.appwrapper).is_empty())?;
        let others = Vec::from_iter(gates.into_iter().filter(|gate| *gate != AFTER_GATE)).join(",");
        let patch = json!({"metadata": {"annotations": {GATES_ANNOTATION: Some(others).filter(|it| !it.is_empty())}}});
        Some(Write::patch(Collection::AppWrappers, metadata, Patch::Merge(patch)).into())
    }

    /// Reactivates only what it deactivated: a Workload that an admin or Kueue stopped stays stopped.
    pub(super) fn follow_pause(&self, workload: &Workload) -> Option<Plan> {
        let paused = self.stands_aside();
        let by_us = workload.metadata.annotations.contains_key(PAUSED_BY_US);
        let is_let_go = by_us && !workload.active && !workload.holds_quota() && self.appwrapper.spec.suspend;
        // The manager replaces a copy's Workload, with the copy.
        let is_replaced = is_let_go
            && self.gives_way_until().is_none()
            && self.is_outdated(workload)
            && prebuilt_name(&self.appwrapper.metadata).is_none();
        if is_replaced && !workload.metadata.is_deleting() && !workload.is(FINISHED) {
            let delete = Write::delete(Collection::Workloads, workload.metadata.key(), &workload.metadata.uid, false);
            return Some(
                self.confirmed(Plan::from(delete).announced("DeletedWorkload", "It goes to the back of its queue")),
            );
        }
        let due = if paused { workload.active } else { by_us };
        if !due || workload.is(FINISHED) {
            return None;
        }
        if paused && self.appwrapper.is_dispatched() && self.appwrapper.status.is_active() {
            return Some(self.recall(workload).unwrap_or(Gate::Paused.into()));
        }
        // Kueue stops counting an inactive Workload at once, so the pods must have gone first.
        if paused && self.appwrapper.status.is_active() {
            return Some(Gate::Paused.into());
        }
        // MultiKueue would delete a copy whose Workload's spec differs from the manager's, with its record unread.
        if paused && self.appwrapper.metadata.is_workers_copy() {
            return self.recall(workload);
        }
        let patch =
            json!({"metadata": {"annotations": {PAUSED_BY_US: paused.then_some("true")}}, "spec": {"active": !paused}});
        let (reason, done) = if paused { ("Paused", "Deactivated") } else { ("Unpaused", "Reactivated") };
        let plan = Plan::from(workload.patch(patch)).after_reading(Read::AppWrapper);
        Some(plan.announced(reason, format!("{done} Workload: {}", workload.metadata.key())))
    }
}
