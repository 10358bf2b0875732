//! Settling on the one Workload that stands for an AppWrapper.

use std::ops::ControlFlow::{self, Break, Continue};

use serde_json::{Value, json};

use super::conditions;
use super::desired::{time_limit, workload_name};
use super::observation::{JobSide, blocked};
use crate::decide::plan::{Gate, Plan, Read};
use crate::model::kueue::names;
use crate::model::kueue::version::PrioritySource;
use crate::model::kueue::workload::Workload;
use crate::model::request::{Collection, Write};

impl<'a> JobSide<'a> {
    /// Breaks with what must be done first.
    pub(super) fn settle(&self, pod_sets: &[Value]) -> ControlFlow<Plan, Option<&'a Workload>> {
        if let Some(name) = super::defaults::prebuilt_name(&self.appwrapper.metadata) {
            let is_idle = self.appwrapper.spec.suspend && !self.appwrapper.status.is_active();
            let mut stranded = self.own_workloads().filter(|own| own.metadata.name != name && is_idle);
            return stranded.find_map(|own| self.discard(own)).map_or_else(|| self.adopt(name, pod_sets), Break);
        }
        let (limit, usual_name) = (time_limit(&self.appwrapper.metadata), workload_name(self.appwrapper));
        // Of two alike, the one that holds quota is the one whose loss would stop the job.
        let equivalent = self.own_workloads().filter(|workload| workload.is_equivalent(pod_sets, limit));
        let chosen = equivalent.min_by_key(|workload| {
            (!workload.holds_quota(), workload.metadata.creation_timestamp, workload.metadata.name != usual_name)
        });
        let mut others =
            self.own_workloads().filter(|other| chosen.is_none_or(|chosen| chosen.metadata.uid != other.metadata.uid));
        let Some(other) = others.next() else { return Continue(chosen) };

        let (status, key) = (&self.appwrapper.status, other.metadata.key());
        if chosen.is_none() && !status.is_finished() {
            if !self.appwrapper.spec.suspend {
                return Break(self.stop("No matching Workload"));
            }
            if status.is_active() && other.holds_quota() {
                // A worker's copy does not see the suspension.
                let recall = self.recall(other).filter(|_| self.appwrapper.is_dispatched());
                return Break(recall.unwrap_or(Gate::Closed.into()));
            }
            if !other.holds_quota() && !other.metadata.is_deleting() {
                return Break(match self.spec(pod_sets) {
                    Ok(spec) => Plan::from(other.patch(json!({"spec": spec}))).announced(
                        "UpdatedWorkload",
                        format!("Updated not matching Workload for suspended job: {key}"),
                    ),
                    Err(problem) => blocked(&problem),
                });
            }
        }
        self.discard(other).map_or(Continue(chosen), Break)
    }

    /// The next step in removing a Workload that does not stand for the AppWrapper.
    pub(super) fn discard(&self, workload: &Workload) -> Option<Plan> {
        let metadata = &workload.metadata;
        if metadata.is_deleting() {
            return workload.drop_finalizer().map(|write| Plan::from(write).after_reading(Read::AppWrapper));
        }
        let delete = Plan::from(Write::delete(Collection::Workloads, metadata.key(), &metadata.uid, false));
        Some(self.confirmed(
            delete.announced("DeletedWorkload", format!("Deleted not matching Workload: {}", metadata.key())),
        ))
    }

    fn adopt(&self, name: &str, pod_sets: &[Value]) -> ControlFlow<Plan, Option<&'a Workload>> {
        let uid = &self.appwrapper.metadata.uid;
        let named = self.workloads.iter().find(|workload| workload.metadata.name == name);
        let Some(workload) =
            named.filter(|workload| workload.metadata.controller().is_none_or(|owner| owner.uid == *uid))
        else {
            return Break(match self.appwrapper.status.is_finished() {
                true => Plan::from(Gate::Closed),
                false => {
                    self.do_without(&format!("the prebuilt Workload {name:?} is missing or belongs to something else"))
                }
            });
        };
        if workload.metadata.controller().is_none() {
            let others = workload.metadata.owner_references.iter().filter(|owner| owner.uid != *uid);
            let others = others.map(|owner| json!({"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}));
            let owners: Vec<Value> = others.chain([self.appwrapper.controller_reference()]).collect();
            let patch = json!({"metadata": {"ownerReferences": owners, "labels": {names::JOB_UID_LABEL: uid}}});
            return Break(Plan::from(workload.patch(patch)));
        }
        if workload.is_equivalent(pod_sets, time_limit(&self.appwrapper.metadata)) {
            return Continue(Some(workload));
        }
        let problem = format!("the prebuilt Workload {name:?} does not match the AppWrapper's pod sets");
        Break(match workload.is(names::FINISHED) {
            true => self.do_without(&problem),
            false => Plan::from(conditions::finish(workload, "OutOfSync", &problem, self.now)),
        })
    }

    fn do_without(&self, problem: &str) -> Plan {
        if self.appwrapper.spec.suspend { self.confirmed(blocked(problem)) } else { self.stop(problem) }
    }

    /// Follows a changed priority label. A changed value of the same class is Kueue's to follow.
    pub(super) fn reprioritize(&self, workload: &Workload, pod_sets: &[Value]) -> Option<Result<Plan, String>> {
        let label = self.appwrapper.metadata.label(names::PRIORITY_LABEL).filter(|name| !name.is_empty());
        let of_kueue = workload.priority_class.as_ref().filter(|(source, _)| *source == PrioritySource::Workload);
        // While it holds quota, Kueue allows only a change from one class of its own to another.
        let frozen = workload.holds_quota() && (of_kueue.is_none() || label.is_none());
        if frozen || label == of_kueue.map(|(_, name)| name.as_str()) {
            return None;
        }
        let patch = |priority| workload.patch(json!({"spec": self.version.priority_fields(&priority)}));
        let words = format!("Updated workload priority class: {}", workload.metadata.key());
        Some(self.priority(pod_sets).map(|priority| Plan::from(patch(priority)).announced("UpdatedWorkload", words)))
    }
}
