//! Success: of each component, and then of the workload.

use chrono::SubsecRound;

use super::decision::Decision;
use super::teardown::LAST_PODS_WAIT;
use crate::api::status::{OBSTRUCTED, Phase, QUOTA_RESERVED, RESOURCES_DEPLOYED, SUCCEEDED, UNHEALTHY};
use crate::decide::lifecycle::diagnosis::success::{claims_success, is_interrupted, late_failure};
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
            if !self.status.component_status[index].done && late_failure(self.view(), index).is_some() {
                self.status.component_status[index].conditions.remove(SUCCEEDED);
            }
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
            }
        }
        let succeeded = !essential.is_empty() && !essential.iter().any(|index| self.view().is_unfinished(Some(*index)));
        if succeeded {
            return Completion::Succeeded;
        }
        for index in essential {
            let is_done = self.status.component_status[index].done || self.view().is_done(index);
            self.status.component_status[index].done = is_done;
        }
        Completion::Unfinished
    }

    /// The workload has succeeded. The quota is held until no pod can use it.
    pub(super) fn complete(&mut self) {
        self.report_ready(Reason::SufficientPodsReady, "The workload has succeeded");
        self.clear(UNHEALTHY, Reason::FoundNoFailedPods, "");
        self.clear(OBSTRUCTED, Reason::PodsCreated, "");
        (self.status.attempt.first_failure, self.status.attempt.troubled_at) = (None, None);
        let succeeded_at = *self.status.attempt.concluded_at.get_or_insert(self.seen.now.trunc_subsecs(0));

        let auxiliaries = self.view().components().filter(|index| self.view().is_auxiliary(*index));
        let auxiliaries = auxiliaries.filter(|index| !self.view().is_lasting(*index));
        let auxiliaries: Vec<&Object> = auxiliaries.filter_map(|index| self.view().object_of(index)).collect();
        auxiliaries.iter().for_each(|object| self.delete(object, false));
        let is_auxiliary = |component: Option<usize>| component.is_some_and(|index| self.view().is_auxiliary(index));
        let pods = self.seen.pods;
        let lingers = || pods.iter().any(|pod| is_auxiliary(pod.component) && !pod.is_forced_out());
        if pods.count(|_| true).live > 0 || (pods.count(is_auxiliary).all > 0 && lingers()) {
            return self.remove_leftovers(|_, _| true);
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
        let mut troubled = pods.troubled().filter_map(|pod| Some((pod, pod.trouble.as_ref()?)));
        self.enter(Phase::Succeeded);
        match troubled.find(|(_, trouble)| !trouble.lost && trouble.time >= succeeded_at) {
            Some((pod, trouble)) => {
                let words = format!("pod {} failed after the workload had succeeded: {}", pod.name, trouble.message);
                self.set(SUCCEEDED, true, Reason::PodFailedAfterSuccess, &words);
                self.emit(Event::warning(Reason::PodFailedAfterSuccess.name(), words));
            }
            None => self.set(SUCCEEDED, true, Phase::Succeeded, "The workload has succeeded"),
        }
        self.set(QUOTA_RESERVED, false, Phase::Succeeded, "The workload has succeeded and no pod is live");
        self.set(RESOURCES_DEPLOYED, true, Phase::Succeeded, "Resources are kept for the success TTL");
    }
}
