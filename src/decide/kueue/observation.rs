//! What the job side reads, and the plans that all its parts share.

use std::sync::Arc;

use serde_json::json;

use crate::api::Time;
use crate::api::appwrapper::{AppWrapper, PodSetInfo};
use crate::config::policy::Policy;
use crate::config::settings::{Mode, Settings};
use crate::decide::plan::{Event, Gate, Plan, Read};
use crate::model::components::affinity::Exclusion;
use crate::model::components::kinds::Kinds;
use crate::model::kueue::catalog::Catalog;
use crate::model::kueue::parents::Coverage;
use crate::model::kueue::version::Version;
use crate::model::kueue::workload::Workload;
use crate::model::nodes::node::Node;
use crate::model::patch::{Patch, add};
use crate::model::request::{Collection, Write};

/// Everything that the job side's decision reads.
pub(crate) struct JobSide<'a> {
    pub appwrapper: &'a AppWrapper,
    /// These name the AppWrapper as an owner. A live read adds the prebuilt one.
    pub workloads: &'a [Arc<Workload>],
    /// The `workloads` were read from the API server just now.
    pub live: bool,
    /// None while that is not known.
    pub mode: Option<Mode>,
    pub version: Version,
    pub catalog: &'a Catalog,
    pub settings: &'a Settings,
    pub kinds: &'a Kinds,
    /// What every pod is given as it is created, whatever the state of the nodes.
    pub exclusions: &'a [Exclusion],
    /// The nodes to which its admission pins pods that have yet to be placed.
    pub pinned_to: &'a [Arc<Node>],
    /// None unless a queued job controls it.
    pub parent: Option<Coverage>,
    pub policy: &'a Policy,
    /// The end of a requeue that is under way. The quota is left to others until then.
    pub requeued_until: Option<Time>,
    pub now: Time,
}

/// Nothing can be done until somebody mends `problem`.
pub(super) fn blocked(problem: &str) -> Plan {
    let event = Event::warning("WorkloadBlocked", format!("Kueue cannot run this AppWrapper yet: {problem}"));
    Plan { parks: true, ..Plan::from(Gate::Closed).with_event(event) }
}

impl<'a> JobSide<'a> {
    pub(super) fn own_workloads(&self) -> impl Iterator<Item = &'a Workload> + use<'a> {
        let uid = &self.appwrapper.metadata.uid;
        self.workloads
            .iter()
            .map(Arc::as_ref)
            .filter(move |workload| workload.owner().is_some_and(|owner| owner.uid == *uid))
    }

    /// For a plan that rests on a Workload's absence, or that stops a job.
    pub(super) fn confirmed(&self, plan: Plan) -> Plan {
        self.on_live_workloads(plan).after_reading(Read::AppWrapper)
    }

    pub(super) fn on_live_workloads(&self, plan: Plan) -> Plan {
        if self.live { plan } else { plan.after_reading(Read::Workloads) }
    }

    /// Suspends it, and removes all `podSetInfos`.
    pub(super) fn stop(&self, why: &str) -> Plan {
        let components = self.appwrapper.spec.components.iter().enumerate();
        let with_infos = components.filter(|(_, component)| !component.pod_set_infos.is_empty());
        let removals = with_infos.map(|(index, _)| json!({"op": "remove", "path": infos_path(index)}));
        self.confirmed(self.set_suspend(true, removals.collect()).announced("Stopped", why))
    }

    /// `infos` has a list for each component.
    pub(super) fn unsuspend(&self, infos: impl Iterator<Item = Vec<PodSetInfo>>) -> Plan {
        let infos = infos.enumerate().filter(|(_, infos)| !infos.is_empty());
        self.set_suspend(false, infos.map(|(index, infos)| add(&infos_path(index), json!(infos))).collect())
    }

    pub(super) fn set_suspend(&self, suspend: bool, mut operations: Vec<serde_json::Value>) -> Plan {
        operations.push(add("/spec/suspend", json!(suspend)));
        Write::patch(Collection::AppWrappers, &self.appwrapper.metadata, Patch::Json(operations)).into()
    }
}

fn infos_path(component: usize) -> String {
    format!("/spec/components/{component}/podSetInfos")
}
