//! Ends that the job has not brought about: its cancellation, and its time limit.

use super::decision::Decision;
use crate::api::duration::GoDuration;
use crate::api::status::{Phase, QUOTA_RESERVED};
use crate::config::time_limit::OnTimeLimit;
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;

impl Decision<'_> {
    /// Returns whether either has come.
    pub(in crate::decide::lifecycle) fn cut_short(&mut self) -> bool {
        if self.seen.policy.cancelled {
            self.treat([Finding::stop(Reason::Cancelled, "Cancelled on request")]);
            return true;
        }
        // A job that is giving its quota back anyway gets a new limit with its next admission.
        let is_leaving = self.status.phase == Phase::Suspending || self.must_suspend();
        if is_leaving || !self.is_out_of_time() {
            return false;
        }
        let ran =
            self.status.ends_at().zip(self.status.conditions.since(QUOTA_RESERVED)).map(|(end, start)| end - start);
        let words = format!("Its time limit of {} is up", GoDuration(ran.unwrap_or_default()));
        match self.seen.policy.on_time_limit {
            OnTimeLimit::Fail => self.treat([Finding::stop(Reason::TimeLimitExceeded, &words)]),
            OnTimeLimit::Requeue => {
                self.status.queued_at = self.stamp();
                self.suspend_because(Reason::TimeLimitExceeded, words.clone(), words);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::api::time_limit::Signal;
    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::agents::protocol::Report;
    use crate::model::pods::fixtures::{at, pod};

    fn limited() -> Scene {
        Scene::new(job(2), &["a", "b"]).setting("timeLimitDuration", "100s").decides(1)
    }

    /// The phase, the last record's reason, the retries used, and whether the pods are being removed.
    fn outcome(scene: &Scene) -> String {
        let status = &scene.appwrapper.status;
        let deletes = if status.conditions.is_true("DeletingResources") { " deleting" } else { "" };
        format!("{} {} {}{deletes}", status.phase.name(), status.last_failure_reason, status.resetting_count)
    }

    #[test]
    fn a_time_limit_or_a_cancellation_ends_it_uncharged() {
        let crashed = || limited().sees(pod("a").exited(1, 5)).fails_because("Failed", "BackoffLimitExceeded");
        let held = || crashed().setting("retryLimit", "0").setting("deletionOnFailureGracePeriodDuration", "1h");
        let mut by_default = Scene::new(job(2), &["a", "b"]);
        by_default.faults.time_limit = "1s".parse().unwrap();
        let succeeded = limited().sees(pod("a").exited(0, 99)).sees(pod("b").exited(0, 99)).reports("Complete", 99);
        let cases = [
            ("just before", limited(), 99, "Running  0"),
            ("at the limit", limited(), 100, "Failed TimeLimitExceeded 0 deleting"),
            ("to requeue", limited().setting("onTimeLimit", "requeue"), 100, "Suspending TimeLimitExceeded 0 deleting"),
            ("extended", limited().setting("timeLimitDuration", "1h"), 100, "Running  0"),
            ("a default that came later", by_default, 100, "Running  0"),
            ("it has just succeeded", succeeded, 100, "Succeeded  0"),
            ("in a pause", crashed().decides(70), 100, "Failed TimeLimitExceeded 1 deleting"),
            (
                "a hold is not begun",
                limited().setting("deletionOnFailureGracePeriodDuration", "1h"),
                100,
                "Failed TimeLimitExceeded 0 deleting",
            ),
            ("a hold", held().decides(70), 99, "Failed FailedComponent 0"),
            ("a hold at the limit", held().decides(70), 100, "Failed FailedComponent 0 deleting"),
            ("cancelled", limited().setting("cancelled", "true"), 2, "Failed Cancelled 0 deleting"),
            (
                "a hold that is cancelled",
                held().decides(70).setting("cancelled", "true"),
                71,
                "Failed FailedComponent 0 deleting",
            ),
        ];
        for (case, scene, second, expected) in cases {
            assert_eq!(outcome(&scene.decides(second)), expected, "{case}");
        }
    }

    #[test]
    fn only_a_program_that_was_running_by_then_is_warned() {
        for (warning, start, second, expected) in [
            ("USR1@10s", 0, 89, None),
            ("USR1@10s", 0, 90, Some(Signal::Usr1)),
            ("USR1@10s", 91, 92, None),
            ("USR1@1h", 0, 90, None),
        ] {
            let running = pod("a").main("Running", json!({"running": {"startedAt": at(start)}}), json!({}));
            let mut scene = limited().setting("timeLimitSignal", warning).decides(2).sees(running);
            assert_eq!(
                scene.answers("a", Report::default(), at(second)).unwrap().signal,
                expected,
                "{warning} {second}"
            );
        }
    }
}
