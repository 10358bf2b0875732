//! Removing every pod, and every component that does not outlive the attempt.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::Time;
use crate::api::duration::GoDuration;
use crate::api::names::ANNOTATION_PREFIX;
use crate::api::status::{DELETING_RESOURCES, Phase, RESOURCES_DEPLOYED, STAGED};
use crate::decide::lifecycle::reason::Reason;
use crate::model::components::object::Object;
use crate::model::pods::deletion::Deletion;
use crate::model::pods::inside::Writers;
use crate::model::pods::pod::Pod;

/// A controller that has not yet heard of the deletion may still be making its first pods. Stored times are cut to
/// the second, so this is at least one.
pub(super) const LAST_PODS_WAIT: TimeDelta = TimeDelta::seconds(2);
/// Most pods have gone by then, so that no Lease is read for them.
const HELD_UP: TimeDelta = TimeDelta::seconds(5);

impl<'a> Decision<'a> {
    pub(super) fn begin_teardown(&mut self) {
        if !self.status.conditions.is_true(DELETING_RESOURCES) {
            self.status.attempt.removal_began_at = self.stamp();
            self.set(DELETING_RESOURCES, true, Reason::DeletionInitiated, "");
        }
    }

    fn after_removal_began(&self, period: TimeDelta) -> Time {
        self.deadline(self.status.attempt.removal_began_at, period)
    }

    /// Keeps a failed workload's resources, and its quota, for its owner to look at. Returns whether it still does.
    pub(super) fn hold_for_debugging(&mut self) -> bool {
        let hold = self.seen.policy.deletion_on_failure_grace;
        let is_over =
            self.must_suspend() || self.seen.policy.cancelled || self.status.conditions.is_true(DELETING_RESOURCES);
        if hold.is_zero() || is_over || self.is_out_of_time() {
            return false;
        }
        let why = format!("{ANNOTATION_PREFIX}deletionOnFailureGracePeriodDuration has value {}", GoDuration(hold));
        self.set(DELETING_RESOURCES, false, Reason::DeletionPaused, &why);
        let end = self.deadline(self.status.attempt.concluded_at, hold);
        self.wake_at(end);
        !self.has_passed(end)
    }

    /// Returns true, with `ResourcesDeployed` false, once a live read has found nothing left.
    pub(super) fn tear_down(&mut self, phase: Phase, done: &str) -> bool {
        self.begin_teardown();
        self.note_end_of_vouching();
        let (pods, force_all) = (self.seen.pods, self.end_of_patience());
        // A pod may finish by itself just before it is told to stop.
        let is_stored = !matches!(phase, Phase::Resetting | Phase::Suspended) || self.note_work();
        let need_not_wait = matches!(phase, Phase::Suspended | Phase::Failed) && is_stored;
        if (pods.is_empty() && self.view().objects_of_attempt().next().is_none())
            || (need_not_wait && self.only_finalizers_remain())
        {
            let settled = self.after_removal_began(LAST_PODS_WAIT);
            if self.may_still_make_pods() && !self.has_passed(settled) {
                self.wake_at(settled);
                return false;
            }
            self.confirm();
            for index in self.view().components() {
                let (is_kept, status) = (self.view().is_lasting(index), &mut self.status.component_status[index]);
                status.conditions.remove(STAGED);
                if !is_kept && status.conditions.get(RESOURCES_DEPLOYED).is_some() {
                    status.conditions.set(
                        RESOURCES_DEPLOYED,
                        false,
                        Reason::ComponentDeleted.name(),
                        "",
                        self.seen.now,
                    );
                }
            }
            self.set(DELETING_RESOURCES, false, Reason::DeletionComplete, "");
            self.set(RESOURCES_DEPLOYED, false, phase, done);
            self.status.attempt.removed_at = self.stamp();
            return true;
        }

        if self.has_passed(force_all) {
            self.listen_for(pods.iter().filter(|pod| pod.live && pod.writers != Writers::None && !pod.is_forced_out()));
            let not_components = pods
                .iter()
                .map(Object::from)
                .filter(|pod| !self.view().objects_of_attempt().any(|own| own.uid == pod.uid));
            let remaining: Vec<Object> = not_components.chain(self.view().objects_of_attempt().cloned()).collect();
            remaining.iter().for_each(|object| self.delete(object, true));
            if pods.iter().any(|pod| pod.deletion.is_none()) {
                Vec::from_iter(self.view().objects_of_attempt()).into_iter().for_each(|it| self.delete_children(it));
            }
            self.name_what_holds(&remaining);
            return false;
        }
        self.stop_pods();
        self.wake_at(force_all);
        self.force_out_stranded_pods();
        false
    }

    /// When whatever is left is deleted by force. Before that, each of the attempt's pods has its whole time to save.
    fn end_of_patience(&self) -> Time {
        let policy = self.seen.policy;
        let configured = self.after_removal_began(policy.forceful_deletion_grace);
        if !self.has_passed(configured) {
            return configured;
        }
        let told_soon = self.seen.now + LAST_PODS_WAIT;
        let stopped = self.pods_at_work().map(|pod| pod.deletion.as_ref().map_or(told_soon, Deletion::killed_by));
        stopped.fold(configured, Time::max).min(self.after_removal_began(policy.ceiling))
    }

    /// The live pods that the tear-down found. A controller that a finalizer holds may make more without end.
    fn pods_at_work(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let began = self.after_removal_began(TimeDelta::zero());
        self.seen.pods.iter().filter(move |pod| pod.live && pod.created <= began)
    }

    /// Deletes what makes pods, and only once those have ended the Services and the like that they use as they save.
    fn stop_pods(&mut self) {
        let (view, has_pods) = (self.view(), self.seen.pods.count(|_| true).live > 0);
        let components = &self.seen.appwrapper.status.component_status;
        let is_used = |object: &Object| {
            has_pods && components.iter().any(|it| object.is(it) && it.pod_sets.is_empty() && !it.is_pod())
        };
        let unused = Vec::from_iter(view.objects_of_attempt().filter(|object| !is_used(object)));
        unused.into_iter().for_each(|object| self.delete(object, false));

        // The garbage collector takes some twenty pods a second, and ranks that save together must be told together.
        // The collector goes first, also after a change of leader, as a controller that it has not reached makes more.
        let overdue = self.after_removal_began(LAST_PODS_WAIT).max(self.seen.steady_since + LAST_PODS_WAIT);
        let is_component = |pod: &Pod| self.view().own_objects().any(|object| object.uid == pod.uid);
        // A finalizer on a service keeps the collector from its pods, so those are told too in the end.
        let is_late = self.has_passed(self.after_removal_began(self.seen.policy.forceful_deletion_grace));
        let is_rank =
            |pod: &Pod| !is_component(pod) && (is_late || self.view().part_of(pod).is_none_or(|it| it.finite));
        let ranks = Vec::from_iter(self.seen.pods.iter().filter(|pod| is_rank(pod)));
        if !self.has_passed(overdue) {
            return self.wake_at(if ranks.is_empty() { self.seen.now } else { overdue });
        }
        let began = self.after_removal_began(TimeDelta::zero());
        let untold = ranks.into_iter().filter(|pod| pod.deletion.is_none() && pod.created <= began);
        untold.for_each(|pod| self.delete(&pod.into(), false));
    }

    fn force_out_stranded_pods(&mut self) {
        let mut lost = BTreeMap::from_iter(self.view().pods_on_silent_nodes().map(|pod| (&pod.name, pod)));
        let end_of_grace = self.after_removal_began(self.seen.policy.dead_node_deletion_grace);
        for pod in Vec::from_iter(self.view().pods_with_lost_agents()) {
            let Some(frozen) = self.view().frozen_at(pod) else { continue };
            self.wake_at(frozen);
            lost.extend(self.has_passed(frozen).then_some((&pod.name, pod)));
        }
        for pod in Vec::from_iter(self.view().pods_on_dead_nodes()) {
            self.wake_at(end_of_grace);
            lost.extend(self.has_passed(end_of_grace).then_some((&pod.name, pod)));
        }
        lost.into_values().for_each(|pod| self.delete(&pod.into(), true));
        let on_bad_nodes = self.seen.fleet.evicting_nodes().flat_map(|node| self.seen.pods.on(node));
        for (pod, deletion) in on_bad_nodes.filter_map(|pod| Some((pod, pod.deletion.as_ref()?))) {
            self.force_when_due(pod, deletion);
        }

        let held_up = self.after_removal_began(HELD_UP);
        match self.has_passed(held_up) {
            true => self.listen_for(self.seen.pods.iter().filter(|pod| !pod.is_forced_out())),
            false if self.seen.policy.silent_node_grace.is_some() => self.wake_at(held_up),
            false => {}
        }
    }

    pub(super) fn force_when_due(&mut self, pod: &Pod, deletion: &Deletion) {
        let policy = self.seen.policy;
        let mut grace = policy.forceful_deletion_grace;
        if pod.live {
            grace = grace.max(deletion.killed_by() - deletion.began).min(policy.ceiling);
        }
        if self.view().is_on_flagged_node(pod) {
            grace = grace.min(deletion.killed_by() - deletion.began);
        }
        if pod.node.as_ref().is_some_and(|node| self.seen.fleet.is_dead(node)) && !self.view().answers(pod) {
            grace = grace.min(policy.dead_node_deletion_grace);
        }
        self.wake_at(deletion.began + grace);
        if self.has_passed(deletion.began + grace) {
            self.delete(&pod.into(), true);
        }
    }

    /// What a tenant's finalizer holds uses nothing, and so must not keep the quota. It does hold up a new start.
    pub(super) fn only_finalizers_remain(&self) -> bool {
        self.has_passed(self.end_of_patience())
            && self.seen.pods.iter().all(|pod| !pod.live && !pod.held && pod.deletion.is_some())
            && self
                .view()
                .objects_of_attempt()
                .all(|object| object.deletion.as_ref().is_some_and(|it| !it.is_cascading()))
    }

    fn may_still_make_pods(&self) -> bool {
        let makes_pods = |status: &crate::api::status::ComponentStatus| !status.pod_sets.is_empty() && !status.is_pod();
        !self.status.attempt.was_ready && self.status.component_status.iter().any(makes_pods)
    }

    fn name_what_holds(&mut self, remaining: &[Object]) {
        let holds = remaining.iter().filter_map(|object| {
            let deletion =
                object.deletion.as_ref().filter(|deletion| deletion.forced && !deletion.finalizers.is_empty())?;
            Some(format!("{} {} is held by the finalizer {}", object.kind, object.name, deletion.finalizers.join(", ")))
        });
        let holds: Vec<String> = holds.collect();
        let shown = self.status.conditions.message(DELETING_RESOURCES);
        if let Some(hold) = holds.first().filter(|_| !holds.iter().any(|hold| hold == shown)) {
            self.set(DELETING_RESOURCES, true, Reason::DeletionInitiated, hold);
        }
    }

    /// Between attempts: deletes a component whose create was answered too late for the tear-down to see it. Returns
    /// whether nothing at all is left.
    pub(super) fn sweep(&mut self) -> bool {
        Vec::from_iter(self.view().objects_of_attempt()).into_iter().for_each(|object| self.delete(object, false));
        self.view().objects_of_attempt().next().is_none() && self.seen.pods.is_empty()
    }
}

#[cfg(test)]
mod tests;
