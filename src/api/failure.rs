//! The record of why an attempt ended.

use std::fmt;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::Time;
use crate::util::json::is_default;
use crate::util::text::last_lines;

/// Leaves room for the names of the pod and its node in an event, which is cut at its end.
const QUOTED_LOG_LIMIT: usize = 400;

/// Why an attempt ended.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Failure {
    /// The attempt's number.
    #[schemars(with = "i32")]
    pub attempt: i64,
    /// When the attempt started.
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    /// When its pods were first ready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_at: Option<Time>,
    /// When the trouble began.
    pub time: Time,
    /// The party at fault: Workload, Disruption or Preemption.
    #[schemars(with = "String")]
    pub cause: Cause,
    /// What was done about it: RestartInPlace, ReplacePod, Reset, Requeue or Fail. Absent for a preemption, and in
    /// records of earlier releases.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub remedy: Option<Remedy>,
    /// The reason that the Unhealthy condition gave.
    pub reason: String,
    /// What happened, in at most 1 KiB. The end of a log keeps its lines.
    pub message: String,
    /// For a Disruption, its kind: NodeFlagged, NodeLost, NodeFault, Evicted, Drained, Deleted, Unschedulable,
    /// Obstructed, Stalled, Interrupted, AgentWithdrawn or UnstableRestart.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub disruption: Option<Disruption>,
    /// The first pod to fail.
    #[serde(skip_serializing_if = "is_default")]
    pub pod: Option<String>,
    /// The rank that failed first or that hangs, as the pod's agent saw it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<i64>")]
    pub rank: Option<u32>,
    /// This container of the pod failed first.
    #[serde(skip_serializing_if = "is_default")]
    pub container: Option<String>,
    /// The node that the pod was on.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// The failure says nothing against that node: the pod's own spec or memory use caused it, or the evidence is a tie.
    #[serde(skip_serializing_if = "is_default")]
    pub node_is_blameless: bool,
    /// The container's exit code.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// The exit-code rules pass over this code, as the kubelet or the node caused it, or it is a sidecar's.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code_exempt: bool,
    /// The crash came after about the same running time as the one before it, so its retry never lapses.
    #[serde(skip_serializing_if = "is_default")]
    pub recurs: bool,
    /// The time spent recovering from it, up to timeSpent.until.
    #[serde(skip_serializing_if = "is_default")]
    pub lost_seconds: i64,
    /// Present while the blame may yet shift to a node, or to a pod that failed earlier.
    #[serde(skip_serializing_if = "is_default")]
    pub provisional: Option<Provisional>,
}

/// What it takes to judge a failure again once its pod has gone.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Provisional {
    /// When the wait for word of a node began.
    pub since: Time,
    /// The resources that the pod asked for. If absent, any flag on its node counts.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<Vec<String>>,
}

/// A retry or a restart that was counted against a limit.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Charge {
    /// When the trouble began.
    pub time: Time,
    /// Workload or Disruption.
    #[schemars(with = "String")]
    pub cause: Cause,
    /// The charge never lapses.
    #[serde(skip_serializing_if = "is_default")]
    pub recurs: bool,
}

impl Failure {
    /// What it has cost. The cluster's faults count only where they interrupt real work, and drains never do.
    pub fn charge(&self) -> Option<Charge> {
        let is_counted = match self.cause {
            Cause::Workload => true,
            Cause::Disruption => self.ready_at.is_some() && !self.disruption.is_some_and(Disruption::is_free),
            Cause::Preemption => false,
        };
        let charge =
            Charge { time: self.time, cause: self.cause, recurs: self.recurs && self.cause == Cause::Workload };
        (is_counted && self.remedy != Some(Remedy::Fail)).then_some(charge)
    }

    /// How long its attempt had been ready when the trouble began.
    pub fn running_time(&self) -> Option<TimeDelta> {
        self.ready_at.map(|ready| self.time - ready)
    }

    /// The record says no more than that somebody deleted the pod.
    pub fn is_plain_deletion(&self) -> bool {
        self.cause == Cause::Workload && self.pod.is_some() && self.node.is_none() && self.container.is_none()
    }

    /// The attempt was ready for so long before the trouble began.
    pub fn ran_for(&self, period: TimeDelta) -> bool {
        self.running_time() >= Some(period)
    }

    pub fn excuse(&mut self, disruption: Disruption) {
        self.cause = Cause::Disruption;
        self.disruption = Some(disruption);
    }

    /// The node that this failure speaks against. Somebody's choice to move a pod says nothing about its node.
    pub fn suspect_node(&self) -> Option<&str> {
        let suspicious = match self.disruption {
            Some(disruption) => {
                matches!(disruption, Disruption::NodeFlagged | Disruption::NodeLost | Disruption::NodeFault)
            }
            None => self.cause == Cause::Workload,
        };
        self.node.as_deref().filter(|_| suspicious && !self.node_is_blameless)
    }
}

/// The sentence that conditions and events carry, on one line. Of a log it has the end.
impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(pod) = &self.pod {
            if let Some(rank) = self.rank {
                write!(formatter, "rank {rank} in ")?;
            }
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

/// What can be done about a fault, from the least to the most. The last four always end an attempt.
#[derive(Clone, Copy, Debug, Deserialize, Eq, IntoStaticStr, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) enum Remedy {
    /// The workload runs on.
    Ignore,
    /// The component's own controller gets the failure grace to mend it, and a reset follows if it does not.
    Await,
    /// The one pod is removed and made again. In a gang, the others restart in place.
    ReplacePod,
    /// The programs are stopped and started again, in the same pods.
    RestartInPlace,
    /// Everything is deleted and made again, under the same quota.
    Reset,
    /// Everything is deleted, and the quota is given up for a while.
    Requeue,
    Fail,
}

impl Remedy {
    /// An attempt that ends so leaves its sound pods to the next.
    pub fn keeps_pods(self) -> bool {
        matches!(self, Self::RestartInPlace | Self::ReplacePod)
    }
}

/// The names of the variants reach users as `APPWRAPPER_LAST_CAUSE` and as a label of metrics.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, IntoStaticStr, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) enum Cause {
    #[default]
    Workload,
    Disruption,
    Preemption,
}

#[derive(Clone, Copy, Debug, Deserialize, IntoStaticStr, PartialEq, Serialize)]
pub(crate) enum Disruption {
    /// A health signal says NoExecute, or a device vanished.
    NodeFlagged,
    /// The node is gone or unreachable.
    NodeLost,
    /// The node rebooted, shut down or lacked a device, or its kubelet refused, evicted or lost the pod.
    NodeFault,
    /// The eviction API or the scheduler removed the pod.
    Evicted,
    /// The pod was evicted or deleted from a cordoned node, or moved for its maintenance.
    Drained,
    /// Somebody deleted the pod, or it went without a trace.
    Deleted,
    /// No node had room.
    Unschedulable,
    /// The wait for a ResourceQuota, a webhook, a right, a kind or a name did not end.
    Obstructed,
    /// The start came to a halt, and nothing shows that to be the job's doing.
    Stalled,
    /// A sweep has run to its end, but for indexes whose pods exited 0 when they were told to stop.
    Interrupted,
    /// The agent kept a pod from starting, and the job goes on without it.
    AgentWithdrawn,
    /// A restart in place failed before it was stable, which what the last attempt left in the pods may have caused.
    UnstableRestart,
}

impl Disruption {
    /// The disruption is routine, so it counts against no limit and makes no job back off.
    pub fn is_free(self) -> bool {
        matches!(self, Self::Drained | Self::Interrupted | Self::AgentWithdrawn | Self::UnstableRestart)
    }
}
