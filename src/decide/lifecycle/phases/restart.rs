//! A reset that the AppWrapper's owner has asked for, by a restart or an edit.

use super::decision::Decision;
use crate::api::condition::{RESTARTED, UPDATED};
use crate::api::status::{Cause, Failure, Phase, UNHEALTHY};
use crate::decide::plan::{Event, Gate};

impl Decision<'_> {
    /// Comes after success, a suspension and any verdict that is due, so that it can put none of them off. A closed
    /// gate means that an eviction may be on its way.
    pub(super) fn restart_if_asked(&mut self) {
        if self.status.phase != Phase::Running
            || self.seen.gate == Gate::Closed
            || !self.seen.policy.restarts(&self.status)
        {
            return;
        }
        self.confirm();
        let is_edited = self.seen.policy.is_edited(&self.status);
        let (reason, words) =
            if is_edited { (UPDATED, "Restarted with its new templates") } else { (RESTARTED, "Restarted on request") };
        let time = self.stamp().unwrap_or_default();
        let request = Failure {
            cause: Cause::Preemption,
            reason: reason.into(),
            message: words.into(),
            time,
            ..Failure::default()
        };
        let remedy = Some(self.least_reset(&request)).filter(|remedy| remedy.keeps_pods());
        self.record(Failure { remedy, ..request });
        self.emit(Event::normal(reason, words));
        self.status.attempt.troubled_at = self.stamp();
        self.status.conditions.restart(UNHEALTHY, false, reason, words, self.seen.now);
        self.begin_resetting();
    }
}

#[cfg(test)]
mod tests {
    use crate::api::status::Phase::*;
    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::pods::fixtures::pod;

    #[test]
    fn only_the_attempt_that_is_named_restarts_and_never_in_place_of_a_verdict() {
        type Twist = fn(Scene) -> Scene;
        let cases: [(i64, &str, Twist, _); 6] = [
            (1, "1", |scene| scene, (Resetting, 0, "Restarted")),
            (2, "1", |scene| scene, (Running, 0, "")),
            (0, "0", |scene| scene, (Running, 0, "")),
            (1, "1", |scene| scene.sees(pod("a").exited(1, 5)).reports("Failed", 5), (Resetting, 1, "FailedComponent")),
            (1, "1", |scene| scene.sees(pod("a").exited(0, 5)).reports("Complete", 5), (Succeeded, 0, "")),
            (1, "1", suspended, (Suspending, 0, "Suspending")),
        ];
        fn suspended(mut scene: Scene) -> Scene {
            scene.appwrapper.spec.suspend = true;
            scene
        }
        for (number, asked, twist, expected) in cases {
            let mut scene = twist(Scene::new(job(1), &["a"]).setting("restartAttempt", asked));
            scene.appwrapper.status.attempt.number = number;
            let status = scene.decides(6).appwrapper.status;
            assert_eq!((status.phase, status.resetting_count, status.last_failure_reason.as_str()), expected);
        }
    }

    #[test]
    fn it_skips_the_pause_but_not_the_pacing() {
        for (number, phase) in [(1, Resuming), (9, Resetting)] {
            let scene = Scene::new(job(1), &["a"]).setting("retryPausePeriodDuration", "1h");
            let mut scene = scene.setting("restartAttempt", &number.to_string());
            scene.appwrapper.status.attempt.number = number;
            assert_eq!(scene.decides(10).loses("a", 11).decides(11).appwrapper.status.phase, phase);
        }
    }
}
