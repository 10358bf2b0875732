//! A decision in the making.

use chrono::{SubsecRound, TimeDelta};

use crate::api::meta::Key;
use crate::api::status::{NODE_LEAVING, OBSTRUCTED, Phase, SILENT, Status};
use crate::api::{Time, names};
use crate::decide::lifecycle::component::{Component, components};
use crate::decide::lifecycle::observation::Observation;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::view::View;
use crate::decide::lifecycle::writers::Writes;
use crate::decide::plan::{Event, Gate, Plan, Read};
use crate::model::components::object::Object;
use crate::model::node_leases::Silence;
use crate::model::patch::{Patch, add};
use crate::model::pods::pod::Pod;
use crate::model::request::{Collection, Write};
use crate::model::wakeups::Priority;

pub(in crate::decide::lifecycle) struct Decision<'a> {
    pub(super) seen: &'a Observation<'a>,
    pub(super) status: Status,
    pub(super) plan: Plan,
    parts: Vec<Component<'a>>,
}

impl<'a> Decision<'a> {
    pub fn new(seen: &'a Observation<'a>) -> Self {
        Self { seen, status: seen.appwrapper.status.clone(), plan: Plan::default(), parts: components(seen) }
    }

    pub fn into_plan(mut self) -> Plan {
        if self.status.is_finished() && self.status.finished_at.is_none() {
            self.status.finished_at = self.stamp();
        }
        let mut status = Some(self.status).filter(|status| *status != self.seen.appwrapper.status);
        status.iter_mut().for_each(|status| status.settle_accounts(self.seen.appwrapper, self.seen.now));
        let mut plan = Plan { status, ..self.plan };
        // Only a status write is refused when the AppWrapper has changed, so without one it must be asked for.
        let is_unconditional = plan.create.is_some() || plan.writes.iter().any(|write| write.deletes().is_some());
        plan.reads.extend((is_unconditional && plan.status.is_none()).then_some(Read::AppWrapper));
        plan
    }

    pub fn view(&self) -> View<'a, '_> {
        View { seen: self.seen, status: &self.status, parts: &self.parts }
    }

    /// The one place where the phase changes.
    pub fn enter(&mut self, phase: Phase) {
        self.status.phase = phase;
        // What was said of an attempt's nodes and obstacles ends with the attempt.
        self.clear(NODE_LEAVING, phase, "");
        self.clear(OBSTRUCTED, phase, "");
        self.clear(SILENT, phase, "");
        self.status.attempt.silent_since = None;
    }

    pub fn must_suspend(&self) -> bool {
        self.seen.appwrapper.spec.suspend || self.seen.gate == Gate::Paused
    }

    /// Marks the plan as a verdict, which needs a live read behind it.
    pub fn confirm(&mut self) {
        if !self.seen.live && !self.plan.reads.contains(&Read::ComponentsAndPods) {
            self.plan.reads.push(Read::ComponentsAndPods);
        }
    }

    /// The present, as it is stored. Other writers keep whole seconds, and a finer time would look changed.
    pub fn stamp(&self) -> Option<Time> {
        Some(self.seen.now.trunc_subsecs(0))
    }

    /// When a period ends that began then. That is now if it has not begun.
    pub fn deadline(&self, since: Option<Time>, period: TimeDelta) -> Time {
        since.map_or(self.seen.now, |since| since + period)
    }

    pub fn has_passed(&self, deadline: Time) -> bool {
        self.seen.now >= deadline
    }

    /// Asks for another decision then, unless that time has passed.
    pub fn wake_at(&mut self, time: Time) {
        if !self.has_passed(time) {
            // A deadline can end an attempt or a wait for the next, while a TTL or a failed create keeps no GPU idle.
            let priority = match self.status.phase {
                Phase::Running | Phase::Resetting | Phase::Suspending => Priority::Fault,
                _ => Priority::by_quota(self.status.is_active()),
            };
            self.plan.timers.set(priority, time);
        }
    }

    /// Has the Leases read as soon as they could show that the node of one of these pods is silent.
    pub fn listen_for<'p>(&mut self, pods: impl IntoIterator<Item = &'p Pod>) {
        let due = pods.into_iter().filter_map(|pod| match self.view().silence_of(pod)? {
            Silence::UnknownUntil(time) => Some(time),
            Silence::Since(_) => None,
        });
        match due.min() {
            Some(due) if self.has_passed(due) => self.plan.reads.push(Read::NodeLeases),
            due => due.into_iter().for_each(|due| self.wake_at(due)),
        }
    }

    pub fn set(&mut self, condition: &str, status: bool, reason: impl Into<Reason>, message: &str) {
        self.status.conditions.set(condition, status, reason.into().name(), message, self.seen.now);
    }

    pub fn clear(&mut self, condition: &str, reason: impl Into<Reason>, message: &str) {
        self.status.conditions.clear(condition, reason.into().name(), message, self.seen.now);
    }

    pub fn emit(&mut self, event: Event) {
        self.plan.events.push(event);
    }

    pub fn set_finalizer(&mut self, present: bool) {
        let metadata = &self.seen.appwrapper.metadata;
        if metadata.has_finalizer(names::FINALIZER) != present {
            let finalizers = add("/metadata/finalizers", metadata.finalizers_with(names::FINALIZER, present).into());
            self.plan.writes.push(Write::patch(Collection::AppWrappers, metadata, Patch::Json(vec![finalizers])));
        }
    }

    /// Returns whether nothing may take the pod's place yet, and asks for a decision when that ends.
    pub fn may_still_write(&mut self, pod: &Pod) -> bool {
        let writes = self.view().writes(pod);
        if let Writes::Until(time) = writes {
            self.wake_at(time);
        }
        writes != Writes::NoMore
    }

    /// A pod that may still write is never forced out.
    pub fn delete(&mut self, object: &Object, force: bool) {
        let pod = self.seen.pods.get(&object.name).filter(|pod| force && pod.uid == object.uid);
        let force = force && !pod.is_some_and(|pod| self.may_still_write(pod));
        if object.deletion.as_ref().is_none_or(|deletion| force && !deletion.forced) {
            self.send_delete(object, force);
        }
    }

    /// A finalizer that holds a component also keeps its children, and a ReplicaSet would go on replacing pods.
    pub fn delete_children(&mut self, component: &Object) {
        let is_held = component.kind != "Pod" && component.deletion.as_ref().is_some_and(|it| !it.is_cascading());
        if is_held && !self.plan.writes.iter().any(|write| write.deletes() == Some(&component.uid)) {
            self.send_delete(component, true);
        }
    }

    fn send_delete(&mut self, object: &Object, force: bool) {
        let key = Key::new(&self.seen.appwrapper.metadata.namespace, &object.name);
        let collection = Collection::of_kind(&object.api_version, &object.kind);
        self.plan.writes.push(Write::delete(collection, key, &object.uid, force));
    }
}
