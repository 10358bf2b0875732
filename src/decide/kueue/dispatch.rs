//! The manager's side of MultiKueue, which makes a worker's copy once and after that only brings its status back.
//!
//! So whatever must reach the worker evicts the Workload, and goes with the next copy.

use chrono::TimeDelta;
use serde_json::json;

use super::conditions;
use super::observation::JobSide;
use crate::api::Time;
use crate::api::names::CARRIED;
use crate::config::settings::Mode;
use crate::decide::plan::{Gate, Plan};
use crate::model::components::grace;
use crate::model::kueue::carried::Carried;
use crate::model::kueue::names::{EVICTED, QUOTA_RESERVED};
use crate::model::kueue::workload::Workload;
use crate::model::patch::Patch;
use crate::model::request::{Collection, Write};

/// MultiKueue says so when the copy has been deleted, or soon will be.
const NO_COPY: [&str; 2] = ["Admitting remote no longer exists", "out of sync with its user job"];
/// Time for an eviction to reach the worker, and for its answer to come back.
const ROUND_TRIP: TimeDelta = TimeDelta::minutes(1);

impl JobSide<'_> {
    fn reserved(&self) -> Option<&Workload> {
        self.own_workloads().find(|own| own.holds_quota())
    }

    /// The copy that runs must make way for another, or for none.
    pub(super) fn must_leave_worker(&self) -> bool {
        let (appwrapper, attempt) = (self.appwrapper, self.appwrapper.status.attempt.number);
        let carried = || Carried::of(&appwrapper.metadata);
        match appwrapper.is_dispatched() {
            true => {
                self.policy.cancelled
                    || (self.policy.restarts(&appwrapper.status) && carried().is_some_and(|it| it.has_begun(attempt)))
            }
            false => appwrapper.metadata.is_workers_copy() && carried().is_some_and(|it| it.is_last(attempt)),
        }
    }

    /// Only an eviction, on either side, has a worker stop its copy and say when that is done.
    pub(super) fn recall(&self, workload: &Workload) -> Option<Plan> {
        let (reason, words) = match self.appwrapper.is_dispatched() {
            true => ("Deactivated", "It is to leave its cluster"),
            false => ("LeavingCluster", "It goes back to its manager"),
        };
        (workload.holds_quota() && !workload.is(EVICTED))
            .then(|| conditions::evict(workload, reason, words, self.now).into())
    }

    /// Brings the annotation up to date before anything can let Kueue make another copy.
    pub(super) fn carry_record(&self) -> Option<Plan> {
        let (metadata, status, reserved) = (&self.appwrapper.metadata, &self.appwrapper.status, self.reserved());
        let is_over = status.is_finished() || metadata.is_deleting();
        let is_away = status.is_active() || reserved.is_some_and(|it| !it.owes_quota());
        if !self.appwrapper.is_dispatched() || self.mode != Some(Mode::External) || is_over || is_away {
            return None;
        }
        let ending =
            reserved.map(|it| format!("{} {}", it.metadata.uid, json!(it.status.conditions.since(QUOTA_RESERVED))));
        let (last, mut status) = (Carried::of(metadata), status.clone());
        // The first copy has been queued since the submission.
        status.time_spent.until = status.time_spent.until.or(metadata.creation_timestamp);
        let next = Some(Carried::next(last.as_ref(), &status, ending)).filter(|next| last.as_ref() != Some(next))?;
        let patch = Patch::Merge(json!({"metadata": {"annotations": {CARRIED: json!(next).to_string()}}}));
        Some(self.on_live_workloads(Write::patch(Collection::AppWrappers, metadata, patch).into()))
    }

    /// Tells the lifecycle, by the plan's gate, when no more word will come from a copy.
    pub(super) fn await_copy(&self, plan: Plan) -> Plan {
        if !self.appwrapper.is_dispatched() || !matches!(self.mode, Some(Mode::External | Mode::Builtin)) {
            return plan;
        }
        let end = self.reserved().map_or(Some(self.now), |workload| self.last_word_due(workload));
        match end.is_some_and(|end| end <= self.now) {
            true if self.appwrapper.status.is_active() => self.on_live_workloads(Plan { gate: Gate::Recalled, ..plan }),
            true => Plan { gate: Gate::Recalled, ..plan },
            false => plan.waking(end),
        }
    }

    fn last_word_due(&self, workload: &Workload) -> Option<Time> {
        let eviction = workload.status.conditions.holding(EVICTED).filter(|_| workload.owes_quota())?;
        if workload.has_lost_its_worker() || NO_COPY.iter().any(|words| eviction.message.contains(words)) {
            return Some(self.now);
        }
        // The copy of an inactive Workload is deleted at once, and nothing is heard of its tear-down.
        let patience = if workload.active { self.policy.forceful_deletion_grace } else { TimeDelta::zero() };
        let due = eviction.last_transition_time + grace::longest(self.appwrapper, self.kinds, self.policy);
        self.appwrapper.status.is_active().then_some(due + patience + ROUND_TRIP)
    }
}
