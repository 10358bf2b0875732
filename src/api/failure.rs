//! The record of why an attempt ended.

use std::fmt;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// The time spent recovering from it, up to timeSpent.until.
    #[serde(skip_serializing_if = "is_default")]
    pub lost_seconds: i64,
    /// Present while a node may yet turn out to have been at fault.
    #[serde(skip_serializing_if = "is_default")]
    pub provisional: Option<Provisional>,
}

/// What it takes to judge a failure again once its pod has gone.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Provisional {
    /// When the wait for word of a node began.
    pub since: Time,
    /// Those that the pod asked for. If absent, any flag on its node counts.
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
}

impl Failure {
    /// What a reset for it costs.
    pub(super) fn charge(&self) -> Option<Charge> {
        let is_free = self.cause == Cause::Preemption || self.disruption == Some(Disruption::Drained);
        (!is_free).then_some(Charge { time: self.time, cause: self.cause })
    }

    /// Whether its attempt was ready for so long before the trouble began.
    pub fn ran_for(&self, period: TimeDelta) -> bool {
        self.ready_at.is_some_and(|ready| self.time - ready >= period)
    }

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

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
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
