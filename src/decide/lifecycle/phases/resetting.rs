//! `Resetting`: the tear-down, and the pause before the next attempt.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::status::{Failure, PODS_READY, Phase};
use crate::decide::plan::Gate;

/// A mark that cannot be written must not hold the job for ever.
const LONGEST_WAIT_FOR_MARK: TimeDelta = TimeDelta::seconds(30);
/// The job has no pod left on that node, so no watch will tell it of the mark.
const MARK_POLL: TimeDelta = TimeDelta::milliseconds(200);

impl Decision<'_> {
    pub(in crate::decide::lifecycle) fn resetting(&mut self) {
        if self.status.is_restarting_in_place() && self.await_halt() {
            return;
        }
        if self.must_suspend() {
            return self.begin_suspending();
        }
        self.clear(PODS_READY, Phase::Resetting, "");
        if self.status.is_deployed() && !self.tear_down(Phase::Resetting, "Resources deleted for resetting AppWrapper")
        {
            if self.only_finalizers_remain() {
                self.enter(Phase::Suspending);
            }
            return;
        }
        if self.seen.gate == Gate::AwaitingRoom {
            return;
        }
        let seen = self.seen;
        let end_of_pause = seen.policy.end_of_pause(&self.status, &seen.appwrapper.metadata.uid).unwrap_or(seen.now);
        let suspect_node = self.status.failures.last().and_then(Failure::suspect_node);
        let unmarked = suspect_node.is_some_and(|node| seen.fleet.awaits_mark(node, seen.now));
        if !self.has_passed(end_of_pause) {
            self.wake_at(end_of_pause);
        } else if unmarked && !self.has_passed(self.deadline(self.status.attempt.troubled_at, LONGEST_WAIT_FOR_MARK)) {
            self.wake_at(seen.now + MARK_POLL);
        } else if self.sweep() {
            self.begin_attempt("Reset complete; resuming");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::api::names::ATTEMPT;
    use crate::api::status::Phase;
    use crate::decide::lifecycle::observation::Creation;
    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::pods::fixtures::{at, pod};
    use crate::model::wakeups::Priority;

    #[test]
    fn the_pause_runs_from_the_verdict_and_a_disruption_skips_it() {
        let (crashed, evicted) = (|| pod("a").exited(1, 10), || pod("a").evicted(10));
        let (pause, growth) = ("retryPausePeriodDuration", "retryPauseGrowthFactor");
        let cases = [
            (crashed(), (growth, "1"), Some(100)),
            (crashed(), (growth, "3"), Some(280)),
            (crashed(), (pause, "20s"), Some(30)),
            (crashed(), (pause, "0.1"), Some(100)),
            (crashed(), (pause, " -5m "), None),
            (evicted(), (growth, "3"), None),
            (evicted(), (pause, "20s"), None),
        ];
        for (pod, (name, value), wake) in cases {
            let mut scene = Scene::new(job(1), &["a"]).setting(name, value).sees(pod).reports("Failed", 10);
            scene.appwrapper.status.resetting_count = 1;
            let Scene { appwrapper, plan, .. } = scene.decides(10).loses("a", 11).decides(11);
            let phase = if wake.is_some() { Phase::Resetting } else { Phase::Resuming };
            let pause = plan.timers.iter().find(|(priority, _)| *priority == Priority::Fault).map(|(_, end)| end);
            assert_eq!((appwrapper.status.phase, pause), (phase, wake.map(at)), "{name}={value}");
        }
    }

    #[test]
    fn a_stable_run_is_retried_at_once() {
        let cases = [
            (59, ("paused", "false"), Phase::Resetting),
            (60, ("paused", "false"), Phase::Resuming),
            (60, ("stableRunDuration", "0s"), Phase::Resetting),
            (60, ("stableRunDuration", "2m"), Phase::Resetting),
            (60, ("retryPausePeriodDuration", "90s"), Phase::Resuming),
        ];
        for (crash, (name, value), phase) in cases {
            let scene = Scene::new(job(1), &["a"]).setting(name, value).sees(pod("a").exited(1, crash));
            let scene = scene.reports("Failed", crash).decides(70).loses("a", 71).decides(71);
            assert_eq!(scene.appwrapper.status.phase, phase, "{crash} {name}");
        }
    }

    #[test]
    fn the_accounts_follow_a_crash_a_preemption_and_a_wait_in_the_queue() {
        let created = || Creation { created: vec![0], ..Creation::default() };
        let scene = Scene::new(job(1), &["a"]).sees(pod("a").exited(1, 100)).decides(103).reports("Failed", 104);
        let scene = scene.decides(104).loses("a", 105).has_status(Value::Null).decides(106).creates(created(), 107);
        let mut scene = scene.restarts_operator().sees(pod("b").with(attempt(2))).decides(110);
        scene.appwrapper.spec.suspend = true;
        let mut scene = scene.decides(200).loses("b", 230).decides(230);
        scene.appwrapper.spec.suspend = false;
        let scene = scene.decides(1000).creates(created(), 1001).restarts_operator();
        let appwrapper = scene.sees(pod("c").with(attempt(3))).decides(1005).appwrapper;
        let status = appwrapper.status.as_of(&appwrapper.metadata, at(1100));
        assert_eq!(status.time_spent.by_activity().map(|(_, seconds)| seconds), [770, 0, 285, 45]);
        let records = status.failures.iter().map(|it| (it.started_at.unwrap(), it.ready_at.unwrap(), it.lost_seconds));
        assert_eq!(Vec::from_iter(records), [(at(0), at(0), 10), (at(106), at(110), 35)]);
    }

    fn attempt(number: i64) -> Value {
        json!({"metadata": {"annotations": {ATTEMPT: number.to_string()}}})
    }
}
