//! What the job side wants done next.

use serde_json::{Value, json};

use crate::api::Time;
use crate::api::appwrapper::PodSetInfo;
use crate::decide::lifecycle::observation::Gate;
use crate::decide::lifecycle::plan::Event;
use crate::model::kueue::names::FINALIZER;
use crate::model::kueue::workload::Workload;

#[derive(Clone, Debug)]
pub(crate) struct JobPlan {
    /// At most one write; after it, the job side decides again.
    pub step: Option<Step>,
    /// Emitted once the step is done. Without a step it describes a wait, and is emitted once.
    pub event: Option<Event>,
    /// What the lifecycle may do meanwhile.
    pub gate: Gate,
    /// The plan rests on a Workload's absence, or stops a job. Drop it, read the Workloads live, and decide again.
    pub needs_live_read: bool,
    /// The step would do harm if the AppWrapper had changed unseen, so that must be ruled out first.
    pub needs_current_appwrapper: bool,
    /// Look again when a queue, flavor or class changes, or another job's Workload.
    pub waits_for_catalog: bool,
    pub wake: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Workload(Write),
    /// Unsuspend, with these for each component.
    Start(Vec<Vec<PodSetInfo>>),
    /// Suspend, and remove all `podSetInfos`.
    Stop,
    DeleteAppWrapper,
}

/// A patch is a merge patch that carries the resource version it was decided on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Write {
    Create(Value),
    Patch { name: String, patch: Value },
    PatchStatus { name: String, patch: Value },
    Delete { name: String, uid: String },
}

impl JobPlan {
    pub fn idle(gate: Gate) -> Self {
        Self {
            step: None,
            event: None,
            gate,
            needs_live_read: false,
            needs_current_appwrapper: false,
            waits_for_catalog: false,
            wake: None,
        }
    }

    pub(super) fn take(step: Step) -> Self {
        Self { step: Some(step), ..Self::idle(Gate::Closed) }
    }

    /// Nothing can be done until somebody mends `problem`.
    pub(super) fn blocked(problem: &str) -> Self {
        let event = Event::warning("WorkloadBlocked", format!("Kueue cannot run this AppWrapper yet: {problem}"));
        Self { event: Some(event), waits_for_catalog: true, ..Self::idle(Gate::Closed) }
    }

    pub(super) fn announced(self, reason: &'static str, message: impl Into<String>) -> Self {
        Self { event: Some(Event::normal(reason, message)), ..self }
    }

    pub(super) fn checked(self) -> Self {
        Self { needs_current_appwrapper: true, ..self }
    }
}

impl Step {
    pub(super) fn patch(workload: &Workload, mut patch: Value) -> Self {
        patch["metadata"]["resourceVersion"] = json!(workload.metadata.resource_version);
        Self::Workload(Write::Patch { name: workload.metadata.name.clone(), patch })
    }

    pub(super) fn patch_status(workload: &Workload, status: Value) -> Self {
        let patch = json!({"metadata": {"resourceVersion": workload.metadata.resource_version}, "status": status});
        Self::Workload(Write::PatchStatus { name: workload.metadata.name.clone(), patch })
    }

    pub(crate) fn drop_finalizer(workload: &Workload) -> Option<Self> {
        let others = workload.metadata.finalizers_with(FINALIZER, false);
        workload
            .metadata
            .has_finalizer(FINALIZER)
            .then(|| Self::patch(workload, json!({"metadata": {"finalizers": others}})))
    }
}
