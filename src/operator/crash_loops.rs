//! Which AppWrappers do nothing but crash. A namespace's take turns, so that they cannot swamp the API server.

use chrono::TimeDelta;

use crate::api::Time;
use crate::api::meta::Key;
use crate::api::status::{Cause, Phase, Status};
use crate::model::kueue::names::EVICTED;
use crate::model::wakeups::Priority;
use crate::model::world::World;

/// Not the `stableRun` setting, which a tenant can shorten.
const SHORT_RUN: TimeDelta = TimeDelta::minutes(1);
const SHORT_RUNS_IN_A_LOOP: usize = 2;

/// Nothing that somebody else waits for is held back.
pub(super) fn paced(world: &World, key: &Key, priority: Priority, now: Time) -> Priority {
    let appwrapper = world.appwrappers.get(key).filter(|it| !it.spec.suspend && !it.metadata.is_deleting());
    let is_looping = appwrapper.is_some_and(|appwrapper| is_looping(&appwrapper.status, now))
        && !world.kueue.workloads.of(key).iter().any(|workload| workload.is(EVICTED));
    if is_looping { Priority::CrashLoop } else { priority }
}

fn is_looping(status: &Status, now: Time) -> bool {
    let short_runs =
        status.failures.iter().rev().take_while(|it| it.cause == Cause::Workload && !it.ran_for(SHORT_RUN));
    matches!(status.phase, Phase::Resuming | Phase::Running | Phase::Resetting)
        && short_runs.count() >= SHORT_RUNS_IN_A_LOOP
        && (status.phase != Phase::Running || status.attempt.ready_at.is_none_or(|ready| now - ready < SHORT_RUN))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::status::Failure;
    use crate::model::pods::fixtures::at;

    #[test]
    fn two_short_runs_make_a_loop_until_one_lasts() {
        // How long the earlier attempts ran, how long this one has, its phase, and whether it is a loop.
        let cases: [(&[i64], _, _, _); 5] = [
            (&[5], 0, Phase::Resetting, false),
            (&[5, 59], 0, Phase::Resetting, true),
            (&[5, 60, 5], 59, Phase::Running, false),
            (&[5, 5], 60, Phase::Running, false),
            (&[5, 5], 0, Phase::Failed, false),
        ];
        for (runs, second, phase, expected) in cases {
            let failures =
                runs.iter().map(|run| Failure { ready_at: Some(at(0)), time: at(*run), ..Failure::default() });
            let mut status = Status { phase, failures: failures.collect(), ..Status::default() };
            status.attempt.ready_at = Some(at(0));
            assert_eq!(is_looping(&status, at(second)), expected, "{runs:?} {second} {phase:?}");
        }
    }
}
