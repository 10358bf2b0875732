//! All that differs, in what we write, between Kueue's API versions. What we read accepts both spellings.

use serde_json::{Value, json};

use super::names::GROUP;
use crate::model::resource::Resource;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Version {
    V1beta1,
    V1beta2,
}

pub(crate) struct Priority {
    pub value: i64,
    pub class: Option<(PrioritySource, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PrioritySource {
    Workload,
    Pod,
}

impl Version {
    pub const NEWEST_FIRST: [Self; 2] = [Self::V1beta2, Self::V1beta1];

    pub fn api_version(self) -> &'static str {
        match self {
            Self::V1beta1 => "kueue.x-k8s.io/v1beta1",
            Self::V1beta2 => "kueue.x-k8s.io/v1beta2",
        }
    }

    pub fn workloads(self) -> Resource {
        Resource::new(self.api_version(), "workloads")
    }

    pub(crate) fn past_execution_field(self) -> &'static str {
        match self {
            Self::V1beta1 => "accumulatedPastExexcutionTimeSeconds",
            Self::V1beta2 => "accumulatedPastExecutionTimeSeconds",
        }
    }

    /// Members of a Workload's spec; null where a merge patch must remove one.
    pub(crate) fn priority_fields(self, priority: &Priority) -> Value {
        let class = priority.class.as_ref().map(|(source, name)| match source {
            PrioritySource::Workload => (GROUP, "WorkloadPriorityClass", name),
            PrioritySource::Pod => ("scheduling.k8s.io", "PriorityClass", name),
        });
        match self {
            Self::V1beta1 => json!({
                "priority": priority.value,
                "priorityClassName": class.map(|(_, _, name)| name),
                "priorityClassSource": class.map(|(group, kind, _)| format!("{group}/{}", kind.to_lowercase())),
            }),
            Self::V1beta2 => json!({
                "priority": priority.value,
                "priorityClassRef": class.map(|(group, kind, name)| json!({"group": group, "kind": kind, "name": name})),
            }),
        }
    }
}
