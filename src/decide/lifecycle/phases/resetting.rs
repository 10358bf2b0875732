//! `Resetting`: the tear-down, and the pause before the next attempt.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::status::{Failure, PODS_READY, Phase, UNHEALTHY};
use crate::decide::plan::Gate;

/// A mark that cannot be written must not hold the job for ever.
const LONGEST_WAIT_FOR_MARK: TimeDelta = TimeDelta::seconds(30);
/// The job has no pod left on that node, so no watch will tell it of the mark.
const MARK_POLL: TimeDelta = TimeDelta::milliseconds(200);

impl Decision<'_> {
    pub(in crate::decide::lifecycle) fn resetting(&mut self) {
        if self.must_suspend() {
            return self.begin_suspending();
        }
        self.clear(PODS_READY, Phase::Resetting, "");
        if self.status.is_deployed() && !self.tear_down(Phase::Resetting, "Resources deleted for resetting AppWrapper")
        {
            return;
        }
        if self.seen.gate == Gate::AwaitingRoom {
            return;
        }
        let (seen, end_of_pause) = (self.seen, self.deadline(UNHEALTHY, self.seen.policy.pause_after(&self.status)));
        let suspect_node = self.status.failures.last().and_then(Failure::suspect_node);
        let unmarked = suspect_node.is_some_and(|node| seen.fleet.awaits_mark(node, seen.now));
        if !self.has_passed(end_of_pause) {
            self.wake_at(end_of_pause);
        } else if unmarked && !self.has_passed(self.deadline(UNHEALTHY, LONGEST_WAIT_FOR_MARK)) {
            self.wake_at(seen.now + MARK_POLL);
        } else if self.sweep() {
            self.begin_attempt("Reset complete; resuming");
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::api::status::Phase;
    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::pods::fixtures::{at, pod};

    #[test]
    fn the_pause_runs_from_the_verdict_and_a_disruption_skips_it_unless_it_is_annotated() {
        let (crashed, evicted) = (|| pod("a").exited(1, 10), || pod("a").evicted(10));
        let (pause, growth) = ("retryPausePeriodDuration", "retryPauseGrowthFactor");
        let cases = [
            (crashed(), (growth, "1"), Some(100)),
            (crashed(), (growth, "3"), Some(280)),
            (crashed(), (pause, "20s"), Some(30)),
            (crashed(), (pause, "0.1"), Some(100)),
            (crashed(), (pause, " -5m "), None),
            (evicted(), (growth, "3"), None),
            (evicted(), (pause, "20s"), Some(30)),
        ];
        for (pod, (name, value), wake) in cases {
            let mut scene = Scene::new(job(1), &["a"]).setting(name, value).sees(pod).reports("Failed", 10);
            scene.appwrapper.status.resetting_count = 1;
            let Scene { appwrapper, plan, .. } = scene.decides(10).loses("a", 11).decides(11);
            let phase = if wake.is_some() { Phase::Resetting } else { Phase::Resuming };
            assert_eq!((appwrapper.status.phase, plan.timers.earliest()), (phase, wake.map(at)), "{name}={value}");
        }
    }
}
