//! The ways out of an attempt that give the quota back: suspension, success, failure and deletion.

use chrono::TimeDelta;

use super::decide::Decision;
use super::plan::Event;
use crate::api::duration::GoDuration;
use crate::api::names::ANNOTATION_PREFIX;
use crate::api::path;
use crate::api::status::{Cause, DELETING_RESOURCES, Failure, PODS_READY, Phase, QUOTA_RESERVED, UNHEALTHY};

const DELETION_PAUSED: &str = "DeletionPaused";
use crate::capacity::gang::CAPACITY_REJECTED;

impl Decision<'_> {
    pub(super) fn begin_suspending(&mut self) {
        let words = format!("Externally suspended while in the {} phase", self.status.phase.name());
        // A reset has already recorded the end of its attempt.
        if self.status.phase != Phase::Resetting {
            let reason = Phase::Suspending.name().into();
            self.record(Failure { cause: Cause::Preemption, reason, message: words.clone(), ..Failure::default() });
        }
        self.emit(Event::normal("Suspending", words));
        self.status.phase = Phase::Suspending;
        if self.status.is_deployed() {
            self.begin_teardown();
        }
    }

    pub(super) fn suspending(&mut self) {
        if self.release(Phase::Suspended, "Suspend is true") {
            // A rejection is why it is suspended, and is recorded nowhere else.
            if self.status.conditions.reason(PODS_READY) != CAPACITY_REJECTED {
                self.set(PODS_READY, false, Phase::Suspended.name(), "");
            }
            self.set(UNHEALTHY, false, Phase::Suspended.name(), "");
            self.status.phase = Phase::Suspended;
        }
    }

    /// Tears down and then gives up the quota. Returns whether that is done.
    fn release(&mut self, phase: Phase, why: &str) -> bool {
        let done = !self.status.is_deployed() || self.tear_down(phase, why);
        if done {
            self.clear(QUOTA_RESERVED, phase.name(), why);
        }
        done
    }

    pub(super) fn succeeded(&mut self) {
        let ttl = if self.status.is_deployed() { self.success_ttl() } else { return };
        if self.status.conditions.is_true(DELETING_RESOURCES) || self.has_lasted(QUOTA_RESERVED, ttl) {
            self.release(Phase::Succeeded, &format!("Time to live after success of {} expired", GoDuration(ttl)));
        }
    }

    /// The components go together, so the longest of their own TTLs is the one that takes nothing away early.
    fn success_ttl(&self) -> TimeDelta {
        let own_ttls = self.components().filter_map(|index| {
            let at = self.profile_of(index)?.ttl_path.as_ref()?;
            let resource = self.seen.appwrapper.spec.components.get(index)?.template.parse().ok()?;
            TimeDelta::try_seconds(path::find(&resource, at)?.as_i64()?)
        });
        own_ttls.max().unwrap_or(TimeDelta::MAX).clamp(TimeDelta::zero(), self.seen.policy.success_ttl)
    }

    pub(super) fn failed(&mut self) {
        if !self.status.is_deployed() {
            self.sweep();
        } else if self.holds_for_debugging() {
            return;
        }
        self.release(Phase::Failed, "Resources deleted for failed AppWrapper");
    }

    /// Keeps a failed workload's resources, and its quota, for its owner to look at.
    pub(super) fn holds_for_debugging(&mut self) -> bool {
        let hold = self.seen.policy.deletion_on_failure_grace;
        if hold.is_zero() || self.must_suspend() || self.status.conditions.is_true(DELETING_RESOURCES) {
            return false;
        }
        let why = format!("{ANNOTATION_PREFIX}deletionOnFailureGracePeriodDuration has value {}", GoDuration(hold));
        if self.status.conditions.reason(DELETING_RESOURCES) == DELETION_PAUSED {
            self.set(DELETING_RESOURCES, false, DELETION_PAUSED, &why);
        } else {
            self.status.conditions.restart(DELETING_RESOURCES, false, DELETION_PAUSED, &why, self.seen.now);
        }
        !self.has_lasted(DELETING_RESOURCES, hold)
    }

    pub(super) fn terminating(&mut self) {
        // `kubectl delete --cascade=orphan` asks for the components to stay. The garbage collector disowns them.
        if self.seen.appwrapper.metadata.has_finalizer("orphan") {
            return;
        }
        let is_component =
            |object| self.status.component_status.iter().any(|status| super::observation::Object::is(object, status));
        let disowned = self.seen.objects.iter().any(|object| {
            object.controller.is_none()
                && object.appwrapper == self.seen.appwrapper.metadata.key()
                && is_component(object)
        });
        let holds_nothing = !self.status.is_deployed() && !self.status.is_active();
        if holds_nothing || (disowned && self.own_objects().next().is_none()) {
            return self.set_finalizer(false);
        }
        self.status.phase = Phase::Terminating;
        self.release(Phase::Terminating, "Resources successfully deleted");
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::api::appwrapper::AppWrapper;
    use crate::api::policy::Policy;
    use crate::api::settings::Settings;
    use crate::lifecycle::decide;
    use crate::lifecycle::observation::{Gate, Observation};
    use crate::nodes::fleet::Fleet;
    use crate::nodes::rules::HealthRules;
    use crate::workload::kinds::Kinds;

    #[test]
    fn only_a_rejection_outlasts_the_suspension_that_follows_it() {
        let (settings, now) = (Settings::default(), Default::default());
        let suspending = json!({"spec": {"suspend": true, "components": []}, "status": {"phase": "Suspending"}});
        for (reason, left) in [(CAPACITY_REJECTED, "why"), ("WaitingForCapacity", "")] {
            let mut appwrapper: AppWrapper = serde_json::from_value(suspending.clone()).unwrap();
            appwrapper.metadata.finalizers.push(crate::api::names::FINALIZER.into());
            appwrapper.status.conditions.set(PODS_READY, false, reason, "why", now);
            let plan = decide(&Observation {
                appwrapper: &appwrapper,
                policy: &Policy::new(&settings.fault_tolerance, &Default::default()),
                kinds: &Kinds::new(&[]),
                fleet: &Fleet::new(Arc::new(HealthRules::new(&settings)), false),
                pods: &Default::default(),
                objects: &[],
                live: true,
                gate: Gate::Closed,
                creation: None,
                logs: Default::default(),
                seed: 0,
                now,
            });
            assert_eq!((plan.status.phase, plan.status.conditions.message(PODS_READY)), (Phase::Suspended, left));
        }
    }
}
