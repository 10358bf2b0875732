//! Keeps an AppWrapper and its Workload in step, as Kueue's own integration would.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::{Value, json};

use super::desired::workload_name;
use super::observation::{JobSide, blocked};
use super::{conditions, defaults, gates, projection};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names::SUBMITTED;
use crate::api::status::{DELETING_RESOURCES, Phase};
use crate::config::settings::Mode;
use crate::decide::gang::backoff::final_eviction;
use crate::decide::plan::{Event, Gate, Plan, Read};
use crate::model::components::pod_sets::{self, Parsed};
use crate::model::components::prerequisites;
use crate::model::error::Unusable;
use crate::model::kueue::assignments;
use crate::model::kueue::names::{self, ADMITTED, EVICTED, FAILED_TO_START, FINISHED, QUOTA_RESERVED};
use crate::model::kueue::parents::Coverage;
use crate::model::kueue::workload::{CheckState, Workload};
use crate::model::patch::add;
use crate::model::pipeline;
use crate::model::request::{Collection, Verb, Write};

/// Kueue's own integration makes a Workload in well under this.
const PATIENCE: chrono::TimeDelta = chrono::TimeDelta::seconds(10);
/// Kueue says nothing of a Workload that is behind the head of a strict queue.
const FIRST_ANSWER: chrono::TimeDelta = chrono::TimeDelta::seconds(5);

/// The next step for Workloads whose AppWrapper is gone. Kueue frees only those that have no owner reference.
pub(crate) fn release_orphans<'a>(mut orphans: impl Iterator<Item = &'a Arc<Workload>>) -> Option<Plan> {
    orphans.find_map(|orphan| orphan.drop_finalizer()).map(|write| Plan::from(write).after_reading(Read::AppWrapper))
}

fn refusal_of_claims(workload: &Workload) -> Option<Event> {
    let words = workload.status.conditions.message(QUOTA_RESERVED);
    let remedy = "An admin can map the class in Kueue's deviceClassMappings, or turn appwrapper.kueue.countClaims off";
    (words.contains("resourceClaims") || words.contains("resource claims"))
        .then(|| Event::warning("ClaimsRefused", format!("Kueue cannot count its claims: {words}. {remedy}")))
}

impl<'a> JobSide<'a> {
    /// Whatever else is amiss, an eviction is carried out.
    pub fn decide(&self) -> Plan {
        self.carry_record().unwrap_or_else(|| self.await_copy(self.follow_workload()))
    }

    fn follow_workload(&self) -> Plan {
        let plan = self.relocate().unwrap_or_else(|| self.follow_rules());
        let mut plan = plan.waking(self.requeued_until).waking(self.gives_way_until());
        if self.is_relocating() {
            plan.gate = plan.gate.max(Gate::AwaitingRoom);
        }
        let status = &self.appwrapper.status;
        let runs_on = !self.appwrapper.spec.suspend && !status.is_finished() && !self.appwrapper.metadata.is_deleting();
        match self.evicted_workload() {
            Some(evicted) if runs_on || (plan.changes_nothing() && !status.is_active()) => self.give_way(evicted),
            _ => plan,
        }
    }

    /// For when the AppWrapper cannot be read, or a step of the job side has just failed.
    pub fn obey_eviction(&self) -> Plan {
        match self.evicted_workload() {
            None if self.appwrapper.metadata.is_deleting() && self.mode == Some(Mode::External) => self.let_go(),
            None => Gate::Closed.into(),
            Some(_) if self.appwrapper.status.is_active() => self.on_live_workloads(Gate::Paused.into()),
            Some(evicted) => self.release(evicted),
        }
    }

    /// Unless a duplicate of it still admits the AppWrapper.
    fn evicted_workload(&self) -> Option<&'a Workload> {
        let is_admitted = self.own_workloads().any(|own| own.is(ADMITTED) && !own.is(EVICTED) && !own.is(FINISHED));
        self.own_workloads().find(|own| own.owes_quota()).filter(|_| self.mode == Some(Mode::External) && !is_admitted)
    }

    fn follow_rules(&self) -> Plan {
        let metadata = &self.appwrapper.metadata;
        if let Some(plan) = self.supply_missed_defaults().or_else(|| self.lift_own_gate()) {
            return plan;
        }
        if self.mode == Some(Mode::External) {
            let of_predecessors = self.workloads.iter().filter(|workload| {
                workload.owner().is_some_and(|owner| owner.name == metadata.name && owner.uid != metadata.uid)
            });
            if let Some(plan) = release_orphans(of_predecessors) {
                return plan;
            }
            if metadata.is_deleting() {
                return self.let_go();
            }
        }
        let queued = defaults::is_queued(metadata, self.settings, self.catalog);
        let unfinished =
            self.own_workloads().find(|own| !own.is(FINISHED) || own.metadata.has_finalizer(names::FINALIZER));
        match (self.mode, self.parent, unfinished) {
            _ if metadata.is_deleting() => Gate::Open.into(),
            (Some(Mode::External), Some(coverage), _) if self.own_workloads().next().is_none() => {
                self.follow_parent(coverage)
            }
            (Some(Mode::External), ..) if queued => self.keep_in_step(),
            // The job has left its queue. What runs stays accountable, and what waits must get no quota for nothing.
            (Some(Mode::External), _, Some(_)) if self.appwrapper.status.is_active() => self.keep_in_step(),
            (Some(Mode::External), _, Some(stranded)) => {
                self.discard(stranded).unwrap_or_else(|| self.stand_by(queued))
            }
            _ => self.stand_by(queued),
        }
    }

    /// The queue that the webhook would have given it, had it seen it.
    fn supply_missed_defaults(&self) -> Option<Plan> {
        let AppWrapper { metadata, status, .. } = self.appwrapper;
        let is_unseen = status.phase == Phase::New && !metadata.annotations.contains_key(SUBMITTED);
        if !is_unseen || metadata.is_deleting() || self.parent.is_some() {
            return None;
        }
        let mut defaulted = self.appwrapper.clone();
        defaults::apply(&mut defaulted, self.mode, self.settings, self.catalog);
        let labels = || vec![add("/metadata/labels", json!(defaulted.metadata.labels))];
        (defaulted.metadata.label(names::QUEUE_LABEL) != metadata.label(names::QUEUE_LABEL))
            .then(|| self.set_suspend(defaulted.spec.suspend, labels()))
    }

    /// Kueue would suspend it for good. Holding it back instead cannot strand it over an admission that is seen late.
    fn follow_parent(&self, coverage: Coverage) -> Plan {
        let gate = if coverage == Coverage::Covered && !self.policy.paused { Gate::Open } else { Gate::Paused };
        let words = "The job that controls this AppWrapper has no quota for its pods. Remove the owner reference";
        let events =
            Vec::from_iter((coverage == Coverage::Exceeded).then(|| Event::warning("NotCoveredByOwner", words)));
        Plan { parks: true, events, ..gate.into() }
    }

    /// Somebody else is the job side, or nobody is.
    fn stand_by(&self, queued: bool) -> Plan {
        if let Some(workload) = self.own_workloads().next().filter(|_| self.mode == Some(Mode::Builtin)) {
            return self.follow_pause(workload).unwrap_or(Plan::from(if self.stands_aside() {
                Gate::Closed
            } else {
                Gate::Open
            }));
        }
        let mut plan = Plan::from(match self.mode {
            None if queued => Gate::Closed,
            _ if self.policy.paused => Gate::Paused,
            _ => Gate::Open,
        });
        let waits = (self.appwrapper.spec.suspend || self.mode.is_none())
            && !self.appwrapper.status.is_active()
            && !self.appwrapper.status.is_finished();
        if waits
            && self.appwrapper.metadata.label(names::QUEUE_LABEL).is_some()
            && self.own_workloads().next().is_none()
        {
            let overdue = self.appwrapper.metadata.creation_timestamp.unwrap_or_default() + PATIENCE;
            if self.now < overdue {
                plan = plan.waking(overdue);
            } else {
                plan.events.push(Event::warning(
                    "NoJobSide",
                    format!("Nothing is making a Workload for this AppWrapper: {}", self.why_nobody()),
                ));
            }
        }
        plan
    }

    fn why_nobody(&self) -> &'static str {
        match self.mode {
            None => "the operator cannot tell yet how Kueue is set up. Check that Kueue is running",
            Some(Mode::Builtin) => {
                "appwrapper.kueue.mode is builtin. Check that Kueue is running and lists workload.codeflare.dev/appwrapper under integrations.frameworks"
            }
            Some(Mode::External) => {
                "its namespace is not one that appwrapper.kueue.managedJobsNamespaceSelector selects"
            }
            Some(Mode::Off) => {
                "Kueue is not installed, or the operator is set to leave it alone. To run without quota, set spec.suspend to false"
            }
        }
    }

    /// The quota is held until the tear-down is over, even if the Workload itself is being deleted.
    fn let_go(&self) -> Plan {
        let releasable = !self.appwrapper.status.is_active() || !self.appwrapper.is_ours();
        let write = self.own_workloads().filter(|_| releasable).find_map(|workload| {
            match workload.holds_quota() && !workload.is(FINISHED) {
                true => Some(conditions::finish(workload, "OwnerNotFound", "The AppWrapper was deleted", self.now)),
                false => workload.drop_finalizer(),
            }
        });
        write.map_or(Plan::from(Gate::Closed), |write| Plan::from(write).after_reading(Read::AppWrapper))
    }

    fn keep_in_step(&self) -> Plan {
        let projected = pod_sets::parse_all(self.appwrapper, self.kinds)
            .and_then(|components| Ok((projection::pod_sets(self, &components)?, components)));
        let (pod_sets, components) = match projected {
            Ok(projected) => projected,
            Err(problem) => return blocked(&problem),
        };
        let workload = match self.settle(&pod_sets) {
            ControlFlow::Break(plan) => return plan,
            ControlFlow::Continue(None) => return self.without_workload(&pod_sets, &components),
            ControlFlow::Continue(Some(workload)) => workload,
        };
        // Edits come last, so that one which Kueue refuses cannot hold up an eviction or the end of the job.
        let plan = self.with_workload(workload, &components);
        if !plan.changes_nothing() || workload.is(FINISHED) {
            return plan;
        }
        let metadata = &self.appwrapper.metadata;
        let lifted = gates::follow(workload, metadata).filter(|_| defaults::prebuilt_name(metadata).is_none());
        let edit = lifted.or_else(|| self.reclaim(workload, &components).map(Plan::from));
        match edit.map(Ok).or_else(|| self.reprioritize(workload, &pod_sets)) {
            Some(Ok(edit)) => edit,
            Some(Err(problem)) => Plan { gate: plan.gate, timers: plan.timers, ..blocked(&problem) },
            None => plan,
        }
    }

    fn without_workload(&self, pod_sets: &[Value], components: &[Parsed]) -> Plan {
        let status = &self.appwrapper.status;
        let has_ended = status.is_finished() || self.appwrapper.restored_phase().is_some();
        if !has_ended && !self.appwrapper.spec.suspend {
            return self.stop("Missing Workload");
        }
        let is_early =
            !pipeline::awaited(self.appwrapper).is_empty() || self.gives_way_until().is_some() || self.policy.cancelled;
        if has_ended
            || is_early
            || status.is_active()
            || !prerequisites::lacking(self.appwrapper, self.kinds).is_empty()
        {
            return Plan::from(Gate::Closed);
        }
        let key = Key::new(&self.appwrapper.metadata.namespace, &workload_name(self.appwrapper));
        match projection::require_runtime_classes(components, self.catalog).and_then(|()| self.new_workload(pod_sets)) {
            Ok(workload) => {
                Plan::from(Write { collection: Collection::Workloads, key: key.clone(), verb: Verb::Create(workload) })
                    .announced("CreatedWorkload", format!("Created Workload: {key}"))
            }
            Err(problem) => blocked(&problem),
        }
    }

    fn with_workload(&self, workload: &Workload, components: &[Parsed]) -> Plan {
        let (status, suspended) = (&self.appwrapper.status, self.appwrapper.spec.suspend);
        let dropping_finalizer = || workload.drop_finalizer().map_or(Plan::from(Gate::Closed), Plan::from);
        if workload.is(FINISHED) {
            let plan = dropping_finalizer();
            let words = format!("Workload '{}' is declared finished", workload.metadata.key());
            return if plan.changes_nothing() { plan } else { plan.announced("FinishedWorkload", words) };
        }
        if workload.metadata.is_deleting() {
            return if suspended || status.is_finished() {
                dropping_finalizer()
            } else {
                self.stop("Workload is deleted")
            };
        }
        if status.is_finished() {
            let message =
                if status.phase == Phase::Succeeded { "AppWrapper finished successfully" } else { "AppWrapper failed" };
            return Plan::from(conditions::finish(workload, status.phase.name(), message, self.now));
        }
        if let Some(plan) = self.follow_pause(workload) {
            return plan;
        }
        // No pod is awaited during a debugging hold, and Kueue's timeout would end it.
        let is_held = status.phase == Phase::Failed && !status.conditions.is_true(DELETING_RESOURCES);
        if let Some(write) = conditions::report_readiness(workload, status.is_ready() || is_held, self.now) {
            return write.into();
        }
        if workload.is(EVICTED) && (!suspended || workload.holds_quota()) {
            return self.give_way(workload);
        }
        let started = self.appwrapper.spec.components.iter().any(|component| !component.pod_set_infos.is_empty());
        match (suspended, workload.is(ADMITTED)) {
            // Kueue is about to evict it.
            (_, true) if !workload.active => Plan::from(Gate::Closed),
            // A new leader's cache may still show an admission that the last one released.
            (true, true) => self.on_live_workloads(self.start(workload, components)),
            (true, false) => self.queued(workload),
            (false, true) if started || status.is_active() => Plan::from(Gate::Open),
            // Unsuspended by hand just as it was admitted: it must not run without its flavor.
            (false, true) => self.stop("Unsuspended without its admission's pod set infos"),
            (false, false) => self.stop("Not admitted by cluster queue"),
        }
    }

    fn give_way(&self, workload: &Workload) -> Plan {
        if !self.appwrapper.spec.suspend {
            self.stop(workload.status.conditions.message(EVICTED))
        } else if self.appwrapper.status.is_active() {
            Plan::from(Gate::Closed)
        } else {
            self.release(workload)
        }
    }

    fn release(&self, workload: &Workload) -> Plan {
        Plan::from(conditions::release(workload, self.version, self.now)).after_reading(Read::AppWrapper)
    }

    fn start(&self, workload: &Workload, components: &[Parsed]) -> Plan {
        match assignments::pod_set_infos(workload, self.catalog) {
            Ok(infos) => {
                let mut infos = infos.into_iter();
                let by_component =
                    components.iter().map(|component| infos.by_ref().take(component.pod_sets.len()).collect());
                let queue = workload.status.admission.as_ref().map_or("", |admission| &admission.cluster_queue);
                self.unsuspend(by_component).announced("Started", format!("Admitted by clusterQueue {queue}"))
            }
            Err(Unusable::ForNow(problem)) => blocked(&problem),
            Err(Unusable::ForGood(problem)) => {
                Plan::from(conditions::finish(workload, FAILED_TO_START, &problem, self.now))
                    .with_event(Event::warning(FAILED_TO_START, &problem))
            }
        }
    }

    fn queued(&self, workload: &Workload) -> Plan {
        let mut plan = Plan::from(Gate::Closed);
        let answer_due = workload.metadata.creation_timestamp.unwrap_or_default() + FIRST_ANSWER;
        let is_new =
            self.appwrapper.status.phase == Phase::New && workload.status.conditions.get(QUOTA_RESERVED).is_none();
        if is_new && self.now < answer_due {
            plan = Plan::from(Gate::Submitted).waking(answer_due);
        }
        let queue = self.appwrapper.metadata.label(names::QUEUE_LABEL);
        if let Some((evicted, retention)) = final_eviction(workload).zip(self.settings.kueue.after_deactivated_by_kueue)
        {
            let end = evicted.last_transition_time + retention.0;
            if self.now >= end {
                let metadata = &self.appwrapper.metadata;
                return self.confirmed(
                    Plan::from(Write::delete(Collection::AppWrappers, metadata.key(), &metadata.uid, false))
                        .announced("Deleted", "Deleted: Kueue deactivated its Workload"),
                );
            }
            plan = plan.waking(end);
        }
        if workload.holds_quota() {
            let pending = workload
                .status
                .admission_checks
                .iter()
                .filter(|check| check.state == CheckState::Pending && !check.message.is_empty());
            let words: Vec<String> = pending.map(|check| format!("{}: {}", check.name, check.message)).collect();
            plan.events.extend((!words.is_empty()).then(|| Event::normal("UpdatedAdmissionCheck", words.join("; "))));
        } else if queue.unwrap_or_default() != workload.queue_name {
            plan.writes.push(workload.patch(json!({"spec": {"queueName": queue}})));
        } else {
            plan.events.extend(refusal_of_claims(workload));
        }
        plan
    }
}
