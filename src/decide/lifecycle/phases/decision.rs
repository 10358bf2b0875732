//! A decision in the making.

use chrono::TimeDelta;

use crate::api::status::{NODE_LEAVING, Phase, Status};
use crate::api::{Time, names};
use crate::decide::lifecycle::observation::{Gate, Observation};
use crate::decide::lifecycle::plan::{Action, Event, Plan};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::view::View;
use crate::model::components::object::Object;

pub(in crate::decide::lifecycle) struct Decision<'a> {
    pub(super) seen: &'a Observation<'a>,
    pub(super) status: Status,
    pub(super) plan: Plan,
}

impl<'a> Decision<'a> {
    pub fn new(seen: &'a Observation<'a>) -> Self {
        Self { seen, status: seen.appwrapper.status.clone(), plan: Plan::default() }
    }

    pub fn into_plan(self) -> Plan {
        Plan { status: self.status, ..self.plan }
    }

    pub fn view(&self) -> View<'a, '_> {
        View { seen: self.seen, status: &self.status }
    }

    /// The one place where the phase changes.
    pub fn enter(&mut self, phase: Phase) {
        self.status.phase = phase;
        // What was said of an attempt's nodes ends with the attempt.
        self.clear(NODE_LEAVING, phase, "");
    }

    pub fn must_suspend(&self) -> bool {
        self.seen.appwrapper.spec.suspend || self.seen.gate == Gate::Paused
    }

    /// Marks the plan as a verdict, which needs a live read behind it.
    pub fn confirm(&mut self) {
        self.plan.needs_live_read |= !self.seen.live;
    }

    /// When the condition will have had its status for `period`. That is now if it is absent.
    pub fn deadline(&self, condition: &str, period: TimeDelta) -> Time {
        self.status.conditions.since(condition).map_or(self.seen.now, |since| since + period)
    }

    pub fn has_passed(&self, deadline: Time) -> bool {
        self.seen.now >= deadline
    }

    /// Asks for another decision then, unless that time has passed.
    pub fn wake_at(&mut self, time: Time) {
        if !self.has_passed(time) {
            self.plan.wake = Some(self.plan.wake.map_or(time, |wake| wake.min(time)));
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
        if self.seen.appwrapper.metadata.has_finalizer(names::FINALIZER) != present {
            self.plan.actions.push(Action::SetFinalizer(present));
        }
    }

    pub fn delete(&mut self, object: &Object, force: bool) {
        if object.deletion.as_ref().is_none_or(|deletion| force && !deletion.forced) {
            self.plan.actions.push(Action::Delete { target: object.into(), force });
        }
    }
}
