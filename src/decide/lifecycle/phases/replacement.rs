//! Pods that are replaced one by one, while the attempt goes on.

use std::collections::BTreeMap;

use chrono::SubsecRound;

use super::decision::Decision;
use crate::api::status::{Cause, Failure};
use crate::decide::lifecycle::diagnosis::blame::failure_of;
use crate::decide::lifecycle::roles::Role;
use crate::decide::plan::Replacement;
use crate::model::components::kinds::Outcome;
use crate::model::pods::intervention::{mark_for_eviction, release};

impl Decision<'_> {
    pub(super) fn begin_evictions(&mut self, failures: Vec<Failure>) {
        let by_pod = BTreeMap::from_iter(failures.iter().rev().map(|failure| (&failure.pod, failure)));
        for (name, failure) in by_pod {
            let pod = name.as_ref().and_then(|name| self.seen.pods.get(name));
            let Some(pod) = pod.filter(|pod| !pod.evicted && pod.deletion.is_none()) else { continue };
            self.confirm();
            self.plan.writes.push(mark_for_eviction(pod, failure.disruption, &failure.message, self.seen.now));
        }
    }

    /// The mark is on the pod, so an eviction is finished whatever has become of the operator or the node's flag.
    pub(super) fn finish_evictions(&mut self) {
        for pod in self.seen.pods.evicted() {
            match &pod.deletion {
                Some(deletion) => self.force_when_due(pod, deletion),
                None => self.delete(&pod.into(), false),
            }
        }
    }

    /// Whoever has evicted a sweep's pod, its Job counts neither its exit code nor its loss, and need not wait for a
    /// dead node to confirm its end.
    pub(super) fn write_off_evicted_pods(&mut self) {
        for pod in self.seen.pods.troubled().filter(|pod| pod.live && !pod.evicted) {
            let (view, Some((deletion, trouble))) = (self.view(), pod.deletion.as_ref().zip(pod.trouble.as_ref()))
            else {
                continue;
            };
            let is_of_sweep = view.part_of(pod).is_some_and(|part| part.finite && part.role == Role::Independent);
            if is_of_sweep && trouble.lost && failure_of(view, pod, trouble).cause == Cause::Disruption {
                if self.may_still_write(pod) {
                    continue;
                }
                self.plan.writes.extend(deletion.awaits_job().then(|| release(pod, false, true)));
                self.force_when_due(pod, deletion);
            }
        }
    }

    pub(super) fn announce_replacements(&mut self) {
        let (view, pods) = (self.view(), self.seen.pods);
        let since = (self.seen.now - Replacement::NEWS_FOR).max(self.seen.steady_since.trunc_subsecs(0));
        let replacements = pods.troubled().chain(pods.departed_since(since)).filter_map(|pod| {
            let trouble = pod.trouble.as_deref().filter(|it| it.time >= since && (it.lost || !pod.live))?;
            let part = view.part_of(pod).filter(|_| view.is_replaceable(pod) && view.is_of_this_attempt(pod))?;
            let failure = failure_of(view, pod, trouble);
            // A job also deletes the pods that it no longer needs, and the operator its spares.
            let may_be_surplus = (part.finite || part.is_spares) && trouble.lost && failure.cause == Cause::Workload;
            (part.object?.outcome == Outcome::Open && !may_be_surplus).then(|| Replacement {
                pod_uid: pod.uid.clone(),
                cause: failure.cause,
                message: format!("Left to its controller to replace: {failure}"),
            })
        });
        self.plan.replacements = replacements.collect();
    }
}

#[cfg(test)]
mod tests;
