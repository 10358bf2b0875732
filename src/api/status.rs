//! The AppWrapper's status, which is all the memory that the operator has.
//!
//! The Go operator's CRD prunes `attempt`, `disruptionCount` and `failures`. So they may be absent at any time, and are
//! only ever written beside some other change, or the operator would write them again for ever.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use super::condition::Conditions;
use super::pod_set::PodSet;
use crate::util::json::{is_default, null_as_default};
use crate::util::text::last_lines;

pub(crate) const QUOTA_RESERVED: &str = "QuotaReserved";
pub(crate) const RESOURCES_DEPLOYED: &str = "ResourcesDeployed";
pub(crate) const PODS_READY: &str = "PodsReady";
pub(crate) const UNHEALTHY: &str = "Unhealthy";
pub(crate) const DELETING_RESOURCES: &str = "DeletingResources";
/// Absent until an autoscaler has plans for one of its nodes.
pub(crate) const NODE_LEAVING: &str = "NodeLeaving";
/// Absent until something that is not the job's fault keeps its components or pods from being created.
pub(crate) const OBSTRUCTED: &str = "Obstructed";
/// On a component that starts in stages: true while some pods' turn has not come. Its time is the stage's start.
pub(crate) const STAGED: &str = "Staged";
/// On a component.
pub(crate) const SUCCEEDED: &str = "Succeeded";

/// Reasons of `PodsReady` that gang capacity gives.
pub(crate) const WAITING_FOR_CAPACITY: &str = "WaitingForCapacity";
pub(crate) const CAPACITY_REJECTED: &str = "CapacityRejected";
pub(crate) const CAPACITY_FOUND: &str = "CapacityFound";

pub(crate) const FAILURES_KEPT: usize = 10;
pub(crate) const MESSAGE_LIMIT: usize = 1024;
/// Leaves room for the names of the pod and its node in an event, which is cut at its end.
const QUOTED_LOG_LIMIT: usize = 400;

/// What the operator has observed and done.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Status {
    /// Suspended, Resuming, Running, Resetting, Suspending, Succeeded, Failed or Terminating.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub phase: Phase,
    /// Retries charged so far.
    #[schemars(with = "i32")]
    pub resetting_count: i64,
    /// Restarts counted against the disruption limit so far.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "i32")]
    pub disruption_count: i64,
    /// QuotaReserved, ResourcesDeployed, PodsReady, Unhealthy, DeletingResources, NodeLeaving and Obstructed.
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
}

impl Status {
    /// Whether pods may exist. This is the condition that Kueue reads before it frees quota.
    pub fn is_active(&self) -> bool {
        self.conditions.is_true(QUOTA_RESERVED)
    }

    pub fn is_deployed(&self) -> bool {
        self.conditions.is_true(RESOURCES_DEPLOYED)
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.is_true(PODS_READY)
    }

    /// Whether it will never need quota again.
    pub fn is_finished(&self) -> bool {
        self.phase == Phase::Succeeded || (self.phase == Phase::Failed && !self.is_deployed())
    }

    /// Without its prose and its older records, for an AppWrapper that leaves no room for them in etcd.
    pub fn abridged(&self) -> Self {
        let mut status = self.clone();
        status.failures.drain(..status.failures.len().saturating_sub(1));
        let records = status.failures.iter_mut().chain(status.attempt.first_failure.as_deref_mut());
        records.for_each(|failure| failure.message.clear());
        status.conditions.clear_messages();
        status
    }

    /// The attempt's number, also where the field has been pruned.
    pub fn attempt_number(&self) -> i64 {
        match self.attempt.number {
            // The count already includes the attempt that is ending.
            0 if self.phase == Phase::Resetting => self.resetting_count.max(1),
            0 if self.conditions.get(QUOTA_RESERVED).is_some() => self.resetting_count.saturating_add(1),
            number => number,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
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
        match self {
            Self::New => "New",
            Self::Suspended => "Suspended",
            Self::Resuming => "Resuming",
            Self::Running => "Running",
            Self::Resetting => "Resetting",
            Self::Suspending => "Suspending",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
            Self::Terminating => "Terminating",
        }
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
}

impl ComponentStatus {
    pub fn expected_pods(&self) -> i64 {
        self.pod_sets.iter().map(PodSet::count).fold(0, i64::saturating_add)
    }

    pub fn has_succeeded(&self) -> bool {
        self.conditions.is_true(SUCCEEDED)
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

/// One deployment of the components.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Attempt {
    /// Counts from 1, across retries, disruptions and preemptions.
    #[schemars(with = "i32")]
    pub number: i64,
    /// Whether enough pods have run at some time in this attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub was_ready: bool,
    /// Whether its pods carry the AppWrapper's UID, so that those without it are somebody else's.
    #[serde(skip_serializing_if = "is_default")]
    pub pods_are_stamped: bool,
    /// The first sign of trouble, kept while a grace period runs because its pod may not last.
    #[serde(skip_serializing_if = "is_default")]
    pub first_failure: Option<Box<Failure>>,
}

/// Why an attempt ended.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Failure {
    /// The attempt's number.
    #[schemars(with = "i32")]
    pub attempt: i64,
    /// When the trouble began.
    pub time: Time,
    /// Whose fault it was: Workload, Disruption or Preemption.
    #[schemars(with = "String")]
    pub cause: Cause,
    /// The reason that the Unhealthy condition gave.
    pub reason: String,
    /// What happened, in at most 1 KiB. The end of a log keeps its lines.
    pub message: String,
    /// For a Disruption, its kind: NodeFlagged, NodeLost, NodeFault, Evicted, Drained, Unschedulable or Obstructed.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub disruption: Option<Disruption>,
    /// The first pod to fail.
    #[serde(skip_serializing_if = "is_default")]
    pub pod: Option<String>,
    /// Its first container to fail.
    #[serde(skip_serializing_if = "is_default")]
    pub container: Option<String>,
    /// The node that the pod was on.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// The container's exit code.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// The exit-code rules pass over this code, as the kubelet or the node caused it, or it is a sidecar's.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code_exempt: bool,
}

impl Failure {
    pub fn excuse(&mut self, disruption: Disruption) {
        self.cause = Cause::Disruption;
        self.disruption = Some(disruption);
    }

    /// The node that this failure speaks against. Somebody's choice to move a pod says nothing about its node.
    pub fn suspect_node(&self) -> Option<&str> {
        let suspicious = match self.disruption {
            Some(disruption) => !matches!(disruption, Disruption::Evicted | Disruption::Drained),
            None => self.cause == Cause::Workload,
        };
        self.node.as_deref().filter(|_| suspicious)
    }
}

/// The sentence that conditions and events carry, on one line. Of a log it has the end.
impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(pod) = &self.pod {
            write!(formatter, "pod {pod}")?;
            if let Some(node) = &self.node {
                write!(formatter, " on node {node}")?;
            }
            if let (Some(container), Some(code)) = (&self.container, self.exit_code) {
                write!(formatter, ", container {container}, exited {code}")?;
            }
            formatter.write_str(if self.message.is_empty() { "" } else { ": " })?;
        }
        if self.message.contains('\n') || self.message.starts_with("...") {
            return formatter.write_str(&last_lines(&self.message.replace('\n', " | "), QUOTED_LOG_LIMIT));
        }
        formatter.write_str(&self.message)
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) enum Cause {
    #[default]
    Workload,
    Disruption,
    Preemption,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Disruption {
    /// A health signal says NoExecute, or a device vanished.
    NodeFlagged,
    /// The node is gone or unreachable.
    NodeLost,
    /// The node rebooted, shut down or lacked a device, or its kubelet refused, evicted or lost the pod.
    NodeFault,
    /// The eviction API or the scheduler removed the pod.
    Evicted,
    /// Evicted from a cordoned node.
    Drained,
    /// No room was found after an earlier disruption.
    Unschedulable,
    /// The wait for a ResourceQuota, a webhook, a right or a name did not end.
    Obstructed,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_of_the_go_operator_is_numbered_by_its_retries() {
        let number = |phase| {
            let mut status = Status { phase, resetting_count: 1, ..Status::default() };
            status.conditions.set(QUOTA_RESERVED, true, "Resuming", "", Time::UNIX_EPOCH);
            status.attempt_number()
        };
        assert_eq!([number(Phase::Resetting), number(Phase::Running)], [1, 2]);
    }
}
