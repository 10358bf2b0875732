//! The ways out of an attempt that give the quota back: suspension, success, failure and deletion.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::duration::GoDuration;
use crate::api::path;
use crate::api::status::{CAPACITY_REJECTED, DELETING_RESOURCES, PODS_READY, Phase, QUOTA_RESERVED, UNHEALTHY};
use crate::config::profile::Lifetime;
use crate::decide::lifecycle::upkeep::disownings;
use crate::decide::plan::Event;
use crate::model::components::object::Object;

impl Decision<'_> {
    pub(in crate::decide::lifecycle) fn suspending(&mut self) {
        if self.release(Phase::Suspended, "Suspend is true") {
            // A rejection is why it is suspended, and is recorded nowhere else.
            if self.status.conditions.reason(PODS_READY) != CAPACITY_REJECTED {
                self.set(PODS_READY, false, Phase::Suspended, "");
            }
            self.set(UNHEALTHY, false, Phase::Suspended, "");
            self.enter(Phase::Suspended);
        }
    }

    /// Tears down and then gives up the quota. Returns whether that is done.
    fn release(&mut self, phase: Phase, why: &str) -> bool {
        let done = !self.status.is_deployed() || self.tear_down(phase, why);
        if done {
            self.clear(QUOTA_RESERVED, phase, why);
        }
        done
    }

    pub(in crate::decide::lifecycle) fn succeeded(&mut self) {
        let ttl = if self.status.is_deployed() { self.success_ttl() } else { return };
        let expiry = self.deadline(self.status.finished_at, ttl);
        if !self.status.conditions.is_true(DELETING_RESOURCES) && !self.has_passed(expiry) {
            return self.wake_at(expiry);
        }
        self.release(Phase::Succeeded, &format!("Time to live after success of {} expired", GoDuration(ttl)));
    }

    /// The components go together, so the longest of their own TTLs is the one that takes nothing away early.
    fn success_ttl(&self) -> TimeDelta {
        let own_ttls = self.view().components().filter_map(|index| {
            let at = self.view().profile_of(index)?.ttl_path.as_ref()?;
            TimeDelta::try_seconds(path::find(&self.view().template_of(index), at)?.as_i64()?)
        });
        own_ttls.max().unwrap_or(TimeDelta::MAX).clamp(TimeDelta::zero(), self.seen.policy.success_ttl)
    }

    pub(in crate::decide::lifecycle) fn failed(&mut self) {
        if !self.status.is_deployed() {
            self.sweep();
        } else if self.hold_for_debugging() {
            return;
        }
        self.release(Phase::Failed, "Resources deleted for failed AppWrapper");
    }

    pub(in crate::decide::lifecycle) fn unreadable(&mut self, problem: &str) {
        if self.seen.appwrapper.metadata.is_deleting() {
            self.terminating();
        } else if self.status.is_active() && self.must_suspend() && self.seen.appwrapper.is_ours() {
            self.enter(Phase::Suspending);
            self.suspending();
        } else {
            let words = format!("This AppWrapper cannot be read, so it can only be stopped or deleted. {problem}");
            self.emit(Event::warning("Unreadable", words));
        }
    }

    pub(in crate::decide::lifecycle) fn terminating(&mut self) {
        // `kubectl delete --cascade=orphan` asks for the components to stay. The garbage collector disowns them.
        if self.seen.appwrapper.metadata.has_finalizer("orphan") {
            return;
        }
        // The garbage collector would take a retained component that is still the AppWrapper's own.
        if self.view().parts.iter().any(|part| part.lifetime == Lifetime::Retained) {
            self.confirm();
            self.plan.writes.extend(disownings(self.view()));
            if !self.plan.writes.is_empty() {
                return;
            }
        }
        let of_attempt = self.view().components().filter(|index| !self.view().is_lasting(*index));
        let is_component = |object: &Object| of_attempt.clone().any(|it| object.is(&self.status.component_status[it]));
        let disowned = self.seen.objects.iter().any(|object| {
            object.controller.is_none()
                && object.appwrapper == self.seen.appwrapper.metadata.key()
                && is_component(object)
        });
        let holds_nothing = !self.status.is_deployed() && !self.status.is_active();
        let is_orphaning = disowned && self.view().own_objects().next().is_none();
        if holds_nothing || (is_orphaning && !self.status.is_active()) {
            return self.set_finalizer(false);
        }
        self.enter(Phase::Terminating);
        if is_orphaning {
            // The record waits for this.
            self.clear(QUOTA_RESERVED, Phase::Terminating, "Its components are orphaned");
        } else if !self.release(Phase::Terminating, "Resources successfully deleted") && self.only_finalizers_remain() {
            self.confirm();
            self.clear(QUOTA_RESERVED, Phase::Terminating, "No pod is live");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::pods::fixtures::at;

    #[test]
    fn only_a_rejection_outlasts_the_suspension_that_follows_it() {
        for (reason, left) in [(CAPACITY_REJECTED, "why"), ("WaitingForCapacity", "")] {
            let mut scene = Scene::new(job(1), &[]);
            scene.appwrapper.spec.suspend = true;
            scene.appwrapper.status.conditions.set(PODS_READY, false, reason, "why", at(0));
            let status = scene.decides(1).decides(9).appwrapper.status;
            assert_eq!((status.phase, status.conditions.message(PODS_READY)), (Phase::Suspended, left));
        }
    }
}
