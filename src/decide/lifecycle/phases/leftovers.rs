//! The pods that outlast the success of their component, or of the workload.

use super::decision::Decision;
use crate::api::duration::GoDuration;
use crate::config::profile::LeftoverPods;
use crate::decide::lifecycle::view::View;
use crate::decide::plan::Event;
use crate::model::pods::pod::{Pod, State};
use crate::util::text::counted;

impl Decision<'_> {
    pub(super) fn remove_leftovers(&mut self, is_left_over: fn(View, &Pod) -> bool) {
        let (seen, Some(succeeded_at)) = (self.seen, self.status.attempt.concluded_at) else { return };
        let leftovers = Vec::from_iter(seen.pods.iter().filter(|pod| is_left_over(self.view(), pod)));
        // A preemptor must not wait for stragglers, and the job must not be run again for their sake.
        let must_end = self.must_suspend() || seen.policy.cancelled || self.is_out_of_time();
        let deadline = if must_end { seen.now } else { succeeded_at + seen.policy.completion_grace };
        if leftovers.iter().any(|pod| pod.live || self.view().is_unfinished(pod.component)) {
            self.wake_at(deadline);
        }
        let overdue = self.has_passed(deadline);
        let mut cut_off = Vec::new();
        for pod in leftovers {
            if let Some(deletion) = &pod.deletion {
                self.force_when_due(pod, deletion);
                continue;
            }
            let component = self.view().component_of(pod);
            let profile = component.and_then(|index| self.view().profile_of(index));
            let treatment = profile.map(|profile| profile.leftover_pods).unwrap_or_default();
            let may_finish = treatment == LeftoverPods::Wait && pod.state != State::Succeeded;
            // The deletion of an auxiliary component takes its pods, unless a finalizer holds it.
            let owner = component.and_then(|index| self.view().object_of(index));
            if component.is_some_and(|index| self.view().is_auxiliary(index)) {
                if overdue {
                    self.delete(&pod.into(), false);
                    owner.inspect(|owner| self.delete_children(owner));
                }
                continue;
            }
            if !pod.live || (may_finish && !overdue) {
                continue;
            }
            let is_replacement = pod.created > succeeded_at;
            match owner.filter(|_| is_replacement || treatment == LeftoverPods::RemoveComponent) {
                Some(owner) if self.plan.writes.iter().any(|write| write.deletes() == Some(&owner.uid)) => {}
                Some(owner) => self.delete(owner, false),
                None => self.delete(&pod.into(), false),
            }
            cut_off.extend((may_finish && !is_replacement).then_some(pod));
        }
        self.report_cut_off(&cut_off, must_end);
    }

    fn report_cut_off(&mut self, pods: &[&Pod], must_end: bool) {
        let Some(Pod { name: first, .. }) = pods.first() else { return };
        let count = counted(pods.len() as i64, "pod");
        let when = match must_end {
            true if self.must_suspend() => "at its suspension".into(),
            true => "when its time was up".into(),
            false => format!("after {}", GoDuration(self.seen.policy.completion_grace)),
        };
        let words = format!("The work has succeeded; cut off {count} still running {when}, such as {first}");
        self.emit(Event::warning("PodsCutOff", words));
    }
}
