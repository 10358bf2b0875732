//! Success: of each component, and then of the workload.

use super::decision::Decision;
use super::teardown::LAST_PODS_WAIT;
use crate::api::status::{OBSTRUCTED, Phase, QUOTA_RESERVED, RESOURCES_DEPLOYED, SUCCEEDED, UNHEALTHY};
use crate::decide::lifecycle::diagnosis::success::{claims_success, is_interrupted};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::Event;
use crate::model::components::object::Object;

pub(super) enum Completion {
    Succeeded,
    /// A component claims success, and only the watch can still tell whether a pod of it was told to stop.
    Unverified,
    Unfinished,
}

impl Decision<'_> {
    /// Records each component's success for good.
    pub(super) fn note_successes(&mut self) -> Completion {
        let essential = self.view().essential_components();
        for &index in &essential {
            if !self.view().is_unfinished(Some(index)) || !claims_success(self.view(), index) {
                continue;
            }
            self.confirm();
            if self.seen.pods.awaits_last_state {
                return Completion::Unverified;
            }
            if !is_interrupted(self.view(), index) {
                self.status.component_status[index].conditions.set(SUCCEEDED, true, SUCCEEDED, "", self.seen.now);
                self.status.attempt.concluded_at = self.stamp();
                self.warn_of_oom_kill(index);
            }
        }
        let succeeded = !essential.is_empty() && !essential.iter().any(|index| self.view().is_unfinished(Some(*index)));
        if succeeded { Completion::Succeeded } else { Completion::Unfinished }
    }

    /// A shell or launcher can outlive the worker that was killed, and exit 0.
    fn warn_of_oom_kill(&mut self, index: usize) {
        let mut pods = self.seen.pods.iter().chain(self.seen.pods.last_successes());
        if let Some(pod) = pods.find(|pod| pod.hides_oom_kill && self.view().component_of(pod) == Some(index)) {
            let words = format!("pod {} exited 0, but a process in it ran out of memory; check its results", pod.name);
            self.emit(Event::warning("OOMKilled", words));
        }
    }

    /// The workload has succeeded. The quota is held until no pod can use it.
    pub(super) fn complete(&mut self) {
        self.report_ready(Reason::SufficientPodsReady, "The workload has succeeded");
        self.clear(UNHEALTHY, Reason::FoundNoFailedPods, "");
        self.clear(OBSTRUCTED, Reason::PodsCreated, "");
        (self.status.attempt.first_failure, self.status.attempt.troubled_at) = (None, None);
        let succeeded_at = self.status.attempt.concluded_at.unwrap_or(self.seen.now);

        let auxiliaries = self.view().components().filter(|index| self.view().is_auxiliary(*index));
        let auxiliaries = auxiliaries.filter(|index| !self.view().is_lasting(*index));
        let auxiliaries: Vec<&Object> = auxiliaries.filter_map(|index| self.view().object_of(index)).collect();
        auxiliaries.iter().for_each(|object| self.delete(object, false));
        let is_auxiliary = |component: Option<usize>| component.is_some_and(|index| self.view().is_auxiliary(index));
        let pods = self.seen.pods;
        let lingers = || pods.iter().any(|pod| is_auxiliary(pod.component) && !pod.is_forced_out());
        if pods.count(|_| true).live > 0 || (pods.count(is_auxiliary).all > 0 && lingers()) {
            return self.remove_leftovers(succeeded_at);
        }
        // An auxiliary component with no pod at this moment may be about to make one.
        let has_auxiliary = self.view().components().any(|index| self.view().is_auxiliary(index));
        if auxiliaries.iter().any(|object| object.deletion.as_ref().is_none_or(|deletion| deletion.is_cascading())) {
            return;
        }
        if has_auxiliary && !self.has_passed(succeeded_at + LAST_PODS_WAIT) {
            return self.wake_at(succeeded_at + LAST_PODS_WAIT);
        }

        self.confirm();
        let late_failures = pods.troubled().filter_map(|pod| Some((pod, pod.trouble.as_ref()?)));
        if let Some((pod, trouble)) =
            late_failures.into_iter().find(|(_, trouble)| !trouble.lost && trouble.time >= succeeded_at)
        {
            let words = format!("pod {} failed after the workload had succeeded: {}", pod.name, trouble.message);
            self.emit(Event::warning("PodFailedAfterSuccess", words));
        }
        self.enter(Phase::Succeeded);
        self.set(SUCCEEDED, true, Phase::Succeeded, "The workload has succeeded");
        self.set(QUOTA_RESERVED, false, Phase::Succeeded, "The workload has succeeded and no pod is live");
        self.set(RESOURCES_DEPLOYED, true, Phase::Succeeded, "Resources are kept for the success TTL");
    }
}
