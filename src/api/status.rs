//! The AppWrapper's status, which is all the memory that the operator has.
//!
//! Conditions are for readers. Decisions take their times from `attempt`, and never from a condition.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::Time;
pub(crate) use super::attempt::{Attempt, Supervision};
use super::condition::Conditions;
pub(crate) use super::failure::{Cause, Charge, Disruption, Failure, Provisional, Remedy};
use super::indexes::Indexes;
use super::pod_set::PodSet;
use super::time_limit::TimeLimit;
use crate::util::json::{is_default, null_as_default};

pub(crate) const QUOTA_RESERVED: &str = "QuotaReserved";
pub(crate) const RESOURCES_DEPLOYED: &str = "ResourcesDeployed";
pub(crate) const PODS_READY: &str = "PodsReady";
pub(crate) const UNHEALTHY: &str = "Unhealthy";
pub(crate) const DELETING_RESOURCES: &str = "DeletingResources";
/// Absent until an autoscaler has plans for one of its nodes.
pub(crate) const NODE_LEAVING: &str = "NodeLeaving";
/// Absent until something that is not the job's fault keeps its components or pods from being created.
pub(crate) const OBSTRUCTED: &str = "Obstructed";
/// Whether agents watch the pods from inside, and if not, why.
pub(crate) const SUPERVISED: &str = "Supervised";
/// Absent until a pod on a silent node holds up its successor, because it may still be writing.
pub(crate) const AWAITING_FENCE: &str = "AwaitingFence";
/// Absent until the job has been silent for far longer than ever before.
pub(crate) const SILENT: &str = "Silent";
/// Absent unless it has had to wait for the AppWrappers that `after` names.
pub(crate) const AWAITING_PREDECESSORS: &str = "AwaitingPredecessors";
/// On a component that starts in stages: true while some pods' turn has not come.
pub(crate) const STAGED: &str = "Staged";
/// On a component too. Absent until it is true, as `Failed` is.
pub(crate) const SUCCEEDED: &str = "Succeeded";
pub(crate) const FAILED: &str = "Failed";

/// The reason of a true `PodsReady` while a pod that runs does not pass its readiness probe.
pub(crate) const READINESS_PROBE_FAILS: &str = "ReadinessProbeFails";
/// The reason of a true `PodsReady` once all that can finish has, while a service keeps the AppWrapper running.
pub(crate) const ONLY_SERVICES_REMAIN: &str = "OnlyServicesRemain";
/// The reason of a false `ResourcesDeployed` while earlier pods or resources hold up a start.
pub(crate) const WAITING_FOR_LEFTOVERS: &str = "WaitingForLeftovers";
/// Reasons of `PodsReady` that gang capacity gives.
pub(crate) const WAITING_FOR_CAPACITY: &str = "WaitingForCapacity";
pub(crate) const CAPACITY_REJECTED: &str = "CapacityRejected";
pub(crate) const CAPACITY_FOUND: &str = "CapacityFound";

const FAILURES_KEPT: usize = 10;
const EARLIER_CHARGES_KEPT: usize = 100;
pub(crate) const MESSAGE_LIMIT: usize = 1024;

/// What the operator has observed and done.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Status {
    /// Suspended, Resuming, Running, Resetting, Suspending, Succeeded, Failed or Terminating.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub phase: Phase,
    /// Retries charged so far, less those refunded.
    #[schemars(with = "i32")]
    pub resetting_count: i64,
    /// Restarts counted against the disruption limit so far.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "i32")]
    pub disruption_count: i64,
    /// QuotaReserved, ResourcesDeployed, PodsReady, Unhealthy, DeletingResources, Supervised, Silent, AwaitingFence,
    /// AwaitingPredecessors, NodeLeaving and Obstructed; at the end, Succeeded or Failed.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// One entry for each component, in the same order.
    #[serde(skip_serializing_if = "is_default")]
    pub component_status: Vec<ComponentStatus>,
    /// The current or last attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: Attempt,
    /// The last 10 attempts that ended without success, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: Vec<Failure>,
    /// The reason of the last entry of failures.
    #[serde(skip_serializing_if = "is_default")]
    pub last_failure_reason: String,
    /// What the records that have left failures were charged, for the retry window. The last 100, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_charges: Vec<Charge>,
    /// The agent has kept one of its pods from starting, so its pods get none from now on.
    #[serde(skip_serializing_if = "is_default")]
    pub agent_withdrawn: bool,
    /// Its place in the queue counts from this time, at which its predecessors had succeeded or its time was up.
    #[serde(skip_serializing_if = "is_default")]
    pub queued_at: Option<Time>,
    /// When its first attempt began.
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    /// The time limit of its present or last admission.
    #[serde(skip_serializing_if = "is_default")]
    pub time_limit: TimeLimit,
    /// When it had ended and given up its quota.
    #[serde(skip_serializing_if = "is_default")]
    pub finished_at: Option<Time>,
    /// Where its time has gone.
    #[serde(skip_serializing_if = "is_default")]
    pub time_spent: TimeSpent,
    /// What of its record a MultiKueue worker took over from earlier copies.
    #[serde(skip_serializing_if = "is_default")]
    pub inherited: Option<Box<Inherited>>,
}

impl Status {
    /// Pods may exist. This is the condition that Kueue reads before it frees quota.
    pub fn is_active(&self) -> bool {
        self.conditions.is_true(QUOTA_RESERVED)
    }

    /// When the present admission is over, if it has a time limit.
    pub fn ends_at(&self) -> Option<Time> {
        self.time_limit.ends_at.filter(|_| self.is_active())
    }

    /// Earlier releases kept this time only with each attempt.
    pub fn first_start(&self) -> Option<Time> {
        self.started_at.or(self.failures.iter().find_map(|record| record.started_at)).or(self.attempt.started_at)
    }

    pub fn is_deployed(&self) -> bool {
        self.conditions.is_true(RESOURCES_DEPLOYED)
    }

    /// Enough pods run, and each passes its readiness probe.
    pub fn is_serving(&self) -> bool {
        self.is_ready() && self.conditions.reason(PODS_READY) != READINESS_PROBE_FAILS
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.is_true(PODS_READY)
    }

    /// The phase alone does not say so once a deletion has begun, and earlier releases set no condition.
    pub fn has_failed(&self) -> bool {
        self.phase == Phase::Failed
            || self.conditions.is_true(FAILED)
            || self.failures.last().is_some_and(|record| record.remedy == Some(Remedy::Fail))
    }

    /// The AppWrapper will never need quota again.
    pub fn is_finished(&self) -> bool {
        self.phase == Phase::Succeeded || (self.phase == Phase::Failed && !self.is_deployed())
    }

    /// Without its prose and its older records, for an AppWrapper that leaves no room for them in etcd.
    pub fn abridged(&self) -> Self {
        let mut status = self.clone();
        status.failures.drain(..status.failures.len().saturating_sub(1));
        status.earlier_charges.clear();
        let records = status.failures.iter_mut().chain(status.attempt.first_failure.as_deref_mut());
        records.for_each(|failure| failure.message.clear());
        status.conditions.clear_messages();
        status
    }

    pub fn add_record(&mut self, failure: Failure) {
        self.last_failure_reason.clone_from(&failure.reason);
        self.failures.push(failure);
        let dropped = self.failures.drain(..self.failures.len().saturating_sub(FAILURES_KEPT));
        self.earlier_charges.extend(dropped.filter_map(|failure| failure.charge()));
        self.earlier_charges.drain(..self.earlier_charges.len().saturating_sub(EARLIER_CHARGES_KEPT));
    }

    /// The charges for a cause from `start` on, and those that never lapse. Charges that are on no record count, unless
    /// a later one is too old.
    pub fn charges_since(&self, cause: Cause, start: Time) -> i64 {
        let all = self.earlier_charges.iter().copied().chain(self.failures.iter().filter_map(Failure::charge));
        let total = if cause == Cause::Workload { self.resetting_count } else { self.disruption_count };
        let times = self.earlier_charges.iter().map(|it| it.time).chain(self.failures.iter().map(|it| it.time));
        let standing = all.filter(|charge| charge.cause == cause && (charge.time >= start || charge.recurs));
        if times.min().is_some_and(|oldest| oldest < start) { total.min(standing.count() as i64) } else { total }
    }

    /// Adds what a record costs to the counts, or with -1 takes it off them.
    pub fn count(&mut self, record: &Failure, times: i64) {
        match record.charge().map(|charge| charge.cause) {
            Some(Cause::Workload) => self.resetting_count += times,
            Some(_) => self.disruption_count += times,
            None => {}
        }
    }

    /// How many of the last records in a row are like this.
    pub fn streak(&self, is_alike: impl Fn(&Failure) -> bool) -> usize {
        self.failures.iter().rev().take_while(|record| is_alike(record)).count()
    }

    /// The last attempt has ended in a requeue, and the next has not begun.
    pub fn is_requeued(&self) -> bool {
        self.pending_remedy() == Some(Remedy::Requeue)
    }

    /// The agents are stopping the programs, and the sound pods stay for the next attempt.
    pub fn is_restarting_in_place(&self) -> bool {
        self.phase == Phase::Resetting && self.pending_remedy().is_some_and(Remedy::keeps_pods)
    }

    /// No crash or hang has ended the attempt, so its programs can still save, and get their whole grace for that.
    pub fn halts_as_planned(&self) -> bool {
        self.failures.last().is_some_and(|record| record.cause != Cause::Workload)
    }

    fn pending_remedy(&self) -> Option<Remedy> {
        self.failures.last().filter(|last| last.attempt == self.attempt.number)?.remedy
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, IntoStaticStr, PartialEq, Serialize)]
pub(crate) enum Phase {
    #[default]
    #[serde(rename = "")]
    New,
    Suspended,
    Resuming,
    Running,
    Resetting,
    Suspending,
    Succeeded,
    Failed,
    Terminating,
}

impl Phase {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The state of one wrapped resource.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ComponentStatus {
    /// The resource's name. Empty before the first attempt.
    pub name: String,
    /// The resource's kind. Empty before the first attempt.
    pub kind: String,
    /// The resource's API version. Empty before the first attempt.
    pub api_version: String,
    /// The declared pod sets, or else the inferred ones.
    #[serde(deserialize_with = "null_as_default")]
    pub pod_sets: Vec<PodSet>,
    /// ResourcesDeployed, Staged if it starts in stages, and Succeeded once that has been seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// How often its own controller has restarted all its pods in this attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "i32")]
    pub restarts: i64,
    /// The work that its pods have finished, in this attempt and earlier ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished: Vec<FinishedWork>,
    /// The component has succeeded, and no later attempt makes it again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub done: bool,
}

/// The finished completions of one pod set.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct FinishedWork {
    /// The pod set's path.
    pub path: String,
    /// The completions, as in "0-3,7". Those of a pod set's second Job are numbered on from those of its first.
    #[schemars(with = "String")]
    pub indexes: Indexes,
}

impl ComponentStatus {
    pub fn expected_pods(&self) -> i64 {
        self.pod_sets.iter().map(PodSet::count).fold(0, i64::saturating_add)
    }

    pub fn has_succeeded(&self) -> bool {
        self.conditions.is_true(SUCCEEDED)
    }

    pub fn finished_in(&self, pod_set_path: &str) -> Option<&Indexes> {
        self.finished.iter().find(|work| work.path == pod_set_path).map(|work| &work.indexes)
    }

    pub fn is_pod(&self) -> bool {
        self.api_version == "v1" && self.kind == "Pod"
    }
}

impl fmt::Display for ComponentStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, self.name)
    }
}

/// The part of a record that is from before the AppWrapper came to this cluster.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Inherited {
    /// The attempts up to this number ran elsewhere, or in another copy.
    pub attempt: i64,
    /// Their time.
    pub time_spent: TimeSpent,
}

/// Seconds in each state, over the AppWrapper's life.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct TimeSpent {
    /// Without quota, and not finished.
    pub queued: i64,
    /// With quota, waiting for the pods of its first attempt or of a later stage.
    pub starting: i64,
    /// With its pods ready and well.
    pub running: i64,
    /// With quota, from a fault or a preemption until its pods are ready again.
    pub recovering: i64,
    /// The sums reach to this time. What has passed since belongs to the present state.
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<Time>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_counts_the_charges_in_it_however_many_records_have_been_dropped() {
        let hour = |number| Time::UNIX_EPOCH + chrono::TimeDelta::hours(number);
        // Crashes that no record tells of, then crashes and preemptions an hour apart, the window's start, the count.
        let cases =
            [(0, 3, 0, 0, 3), (0, 3, 0, 2, 1), (0, 3, 12, 1, 2), (0, 3, 12, 3, 0), (2, 3, 0, 0, 5), (2, 3, 0, 1, 2)];
        for (unrecorded, crashes, preemptions, start, expected) in cases {
            let mut status = Status { resetting_count: unrecorded + crashes, ..Status::default() };
            for number in 0..crashes + preemptions {
                let cause = if number < crashes { Cause::Workload } else { Cause::Preemption };
                status.add_record(Failure { time: hour(number), cause, ..Failure::default() });
            }
            let counts = [Cause::Workload, Cause::Disruption].map(|cause| status.charges_since(cause, hour(start)));
            assert_eq!(counts, [expected, 0], "{unrecorded} {crashes} {preemptions} {start}");
        }
    }

    #[test]
    fn a_crash_that_recurs_never_lapses() {
        let mut status = Status { resetting_count: 12, ..Status::default() };
        (0..12).for_each(|number| status.add_record(Failure { recurs: number % 4 == 0, ..Failure::default() }));
        assert_eq!(status.charges_since(Cause::Workload, Time::MAX_UTC), 3);
    }
}
