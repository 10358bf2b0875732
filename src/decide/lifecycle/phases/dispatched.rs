//! An AppWrapper that MultiKueue runs on another cluster: the manager's part, and the start of the worker's copy.

use super::decision::Decision;
use crate::api::status::{
    AWAITING_FENCE, Cause, DELETING_RESOURCES, Disruption, PODS_READY, Phase, QUOTA_RESERVED, RESOURCES_DEPLOYED,
    Remedy, Status, UNHEALTHY,
};
use crate::decide::lifecycle::budgets::{Ruling, rule};
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::{Event, Gate};
use crate::model::kueue::carried::Carried;

impl Decision<'_> {
    /// Nothing is deployed here, and the status is written only while no copy's word could replace it.
    pub(in crate::decide::lifecycle) fn dispatched(&mut self) {
        let is_deleting = self.seen.appwrapper.metadata.is_deleting();
        self.set_finalizer(!is_deleting);
        if is_deleting || !self.plan.writes.is_empty() {
            return;
        }
        let phase = self.status.phase;
        match phase {
            _ if self.status.is_finished() => _ = self.expire(),
            _ if self.seen.gate != Gate::Recalled => {}
            _ if self.status.is_active() => self.recall(),
            _ if self.cut_short() || self.await_predecessors() => {}
            Phase::New => self.enter(Phase::Suspended),
            _ => {}
        }
    }

    /// The copy's last word was that it ran.
    fn recall(&mut self) {
        let (phase, is_lost) = (self.status.phase, self.seen.has_lost_worker);
        let (reason, words) = match is_lost {
            true => (Reason::ClusterLost, "MultiKueue has lost the cluster that ran it"),
            false => (Phase::Suspending.into(), "MultiKueue has withdrawn it from its cluster"),
        };
        for condition in [QUOTA_RESERVED, RESOURCES_DEPLOYED, PODS_READY, UNHEALTHY, DELETING_RESOURCES, AWAITING_FENCE]
        {
            self.clear(condition, reason, words);
        }
        if phase == Phase::Failed {
            return;
        }
        self.enter(Phase::Suspended);
        // Kueue would prefer the old copy if that came back, so the next gets a Workload of its own.
        self.status.queued_at = self.stamp();
        let mut finding = Finding::fault(reason, words, Remedy::Reset);
        finding.failure.cause = Cause::Preemption;
        if is_lost {
            finding = finding.excused(Disruption::NodeLost);
            self.date(&mut finding.failure);
            if let Ruling::UsedUp(cause) = rule(&finding, self.seen.policy, &self.status, true, self.seen.now) {
                return self.fail(finding, Some(cause));
            }
            self.emit(Event::warning(reason.name(), words));
        }
        if self.status.failures.last().is_none_or(|last| last.attempt != self.status.attempt.number) {
            self.record(finding.failure);
        }
    }

    /// Returns whether this is a new copy, which goes on from where the last one stopped.
    pub(in crate::decide::lifecycle) fn take_over_record(&mut self) -> bool {
        let metadata = &self.seen.appwrapper.metadata;
        let is_new_copy = metadata.is_workers_copy() && self.status == Status::default();
        let Some(carried) = is_new_copy.then(|| Carried::of(metadata)).flatten() else { return false };
        self.status = carried.status(metadata.creation_timestamp.unwrap_or(self.seen.now));
        true
    }
}

#[test]
fn a_lost_cluster_costs_a_disruption_and_a_withdrawal_nothing() {
    use crate::decide::lifecycle::scene::{Scene, job};

    let cases = [
        (Gate::Closed, true, "3", "Running  0"),
        (Gate::Recalled, true, "3", "Suspended ClusterLost 1"),
        (Gate::Recalled, false, "3", "Suspended Suspending 0"),
        (Gate::Recalled, true, "0", "Failed ClusterLost 0"),
    ];
    for (gate, is_lost, retry_limit, expected) in cases {
        let mut scene = Scene::new(job(2), &["a", "b"]).setting("retryLimit", retry_limit);
        scene.appwrapper.spec.managed_by = Some(crate::api::names::MULTIKUEUE.into());
        (scene.gate, scene.has_lost_worker) = (gate, is_lost);
        let status = scene.decides(100).appwrapper.status;
        assert_eq!(
            format!("{} {} {}", status.phase.name(), status.last_failure_reason, status.disruption_count),
            expected
        );
        assert_eq!(status.is_active(), gate == Gate::Closed);
    }
}
