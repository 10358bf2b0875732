//! Ends that no attempt has brought about, and the deletion of an AppWrapper some time after any end.

use super::decision::Decision;
use crate::api::duration::GoDuration;
use crate::api::names::FINISHED;
use crate::api::status::{FAILED, MESSAGE_LIMIT, PODS_READY, Phase, QUOTA_RESERVED, RESOURCES_DEPLOYED, SUCCEEDED};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::Event;
use crate::model::request::{Collection, Write};
use crate::util::text::one_line;

impl Decision<'_> {
    pub(super) fn restore(&mut self, phase: Phase) {
        let words = format!("It had ended when it was saved. To run it again, leave out the annotation {FINISHED}");
        self.enter(phase);
        self.set(if phase == Phase::Failed { FAILED } else { SUCCEEDED }, true, Reason::Restored, &words);
        for condition in [QUOTA_RESERVED, RESOURCES_DEPLOYED, PODS_READY] {
            self.set(condition, false, Reason::Restored, &words);
        }
    }

    /// The phase stays `Suspended`, as Kueue would finish the Workload of a failed one, and no admin could bring it back.
    pub(super) fn follow_final_eviction(&mut self) {
        match self.seen.final_eviction {
            Some(eviction) => {
                let words = one_line(&eviction.message, MESSAGE_LIMIT);
                self.status.conditions.set(FAILED, true, &eviction.reason, &words, self.seen.now);
                self.status.finished_at = self.status.finished_at.or(self.stamp());
            }
            None => {
                self.status.conditions.remove(FAILED);
                self.status.finished_at = None;
            }
        }
    }

    /// Returns whether its time is up. That runs from the release of its quota, so pods kept for debugging stay.
    pub(in crate::decide::lifecycle) fn expire(&mut self) -> bool {
        let Some((released, ttl)) = self.status.finished_at.zip(self.seen.policy.ttl_after_finished) else {
            return false;
        };
        if !self.has_passed(released + ttl) {
            self.wake_at(released + ttl);
            return false;
        }
        let metadata = &self.seen.appwrapper.metadata;
        self.plan.writes.push(Write::delete(Collection::AppWrappers, metadata.key(), &metadata.uid, false));
        self.emit(Event::normal("Expired", format!("Deleted {} after it finished", GoDuration(ttl))));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::pods::fixtures::pod;

    #[test]
    fn the_time_to_live_runs_once_it_holds_nothing() {
        let cases = [
            (0, "1m", "0s", 69, false),
            (0, "1m", "0s", 70, true),
            (0, "0s", "0s", 9999, false),
            (0, "720h", "0s", 86_500, false),
            (1, "1m", "0s", 80, true),
            (1, "1m", "1h", 80, false),
        ];
        for (code, ttl, hold, now, is_deleted) in cases {
            let scene = Scene::new(job(1), &["a"]).setting("ttlAfterFinishedDuration", ttl).setting("retryLimit", "0");
            let scene = scene.setting("deletionOnFailureGracePeriodDuration", hold).sees(pod("a").exited(code, 10));
            let scene = scene.reports(if code == 0 { "Complete" } else { "Failed" }, 10).decides(10);
            let ends = ["Succeeded", "Failed"].map(|end| scene.appwrapper.status.conditions.is_true(end));
            assert_eq!(ends, [code == 0, code != 0]);
            let scene = if code == 0 { scene } else { scene.loses("a", 11).decides(11) };
            let writes = scene.decides(now).plan.writes;
            let deletes = writes.iter().any(|it| it.collection == Collection::AppWrappers && it.deletes().is_some());
            assert_eq!(deletes, is_deleted, "{code} {ttl} {hold} {now}");
        }
    }
}
