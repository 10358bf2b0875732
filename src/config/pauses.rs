//! How long an AppWrapper waits between two attempts. Whatever repeats backs off.

use std::hash::{DefaultHasher, Hash, Hasher};

use chrono::TimeDelta;

use super::policy::Policy;
use crate::api::Time;
use crate::api::status::{Cause, Failure, Remedy, Status};

/// A crash loop with no pause would take the API server's time from everybody else.
const UNPACED_ATTEMPTS: i64 = 5;
/// Stored times are cut to the second, so this is at least one.
const SHORTEST_PAUSE: TimeDelta = TimeDelta::seconds(2);
const PAUSE_AFTER_REPEATED_DISRUPTION: TimeDelta = TimeDelta::seconds(5);
/// A job that waits for room must not miss it by much.
const LONGEST_BACKOFF: TimeDelta = TimeDelta::minutes(10);

impl Policy {
    /// When the next attempt may begin. A requeue counts from the removal of the pods, so it has no end before that.
    pub fn end_of_pause(&self, status: &Status, uid: &str) -> Option<Time> {
        let pause = self.pause_after(status);
        if !status.is_requeued() {
            return Some(status.attempt.troubled_at.unwrap_or_default() + pause);
        }
        // Gangs that let go of one ResourceQuota together must not come back together.
        let mut hasher = DefaultHasher::new();
        (uid, status.attempt.number).hash(&mut hasher);
        Some(status.attempt.removed_at? + pause + pause * (hasher.finish() % 50) as i32 / 100)
    }

    /// The pause between the attempt that has just ended and the next.
    pub fn pause_after(&self, status: &Status) -> TimeDelta {
        let last = status.failures.last();
        let pause = match last {
            _ if self.restarts(status) => TimeDelta::zero(),
            _ if status.is_requeued() => {
                let doublings = status.streak(|record| record.remedy == Some(Remedy::Requeue)) - 1;
                let backoff = (self.retry_pause * (1 << doublings.min(10))).min(LONGEST_BACKOFF);
                backoff.max(self.retry_pause).max(SHORTEST_PAUSE)
            }
            _ if self.quick_disruptions(status) > 1 => self.retry_pause.min(PAUSE_AFTER_REPEATED_DISRUPTION),
            Some(last) if last.cause == Cause::Disruption || self.was_stable(last) => TimeDelta::zero(),
            _ => self.retry_pause(self.used(Cause::Workload, status, last.map_or(Time::default(), |last| last.time))),
        };
        if status.attempt.number > UNPACED_ATTEMPTS { pause.max(SHORTEST_PAUSE) } else { pause }
    }

    /// How many attempts in a row the cluster has ended before they were stable.
    pub fn quick_disruptions(&self, status: &Status) -> usize {
        status.streak(|record| self.is_quick_disruption(record))
    }

    pub fn is_quick_disruption(&self, record: &Failure) -> bool {
        record.disruption.is_some_and(|kind| !kind.is_free()) && !self.was_stable(record)
    }

    pub fn was_stable(&self, record: &Failure) -> bool {
        self.stable_run.is_some_and(|run| record.ran_for(run))
    }

    /// The pause before the retry that brought the count to `retries`.
    fn retry_pause(&self, retries: i64) -> TimeDelta {
        let growth = self.retry_pause_growth.powi(retries.clamp(1, 1000) as i32 - 1);
        let milliseconds = self.retry_pause.num_milliseconds() as f64 * growth.min(1e15);
        TimeDelta::milliseconds(milliseconds.min(self.longest_pause.num_milliseconds() as f64) as i64)
    }
}

#[cfg(test)]
mod tests {
    use crate::api::status::Disruption;
    use std::collections::BTreeSet;

    use super::*;
    use crate::api::duration::GoDuration;
    use crate::config::settings::FaultTolerance;

    fn policy(seconds: i64, growth: f64) -> Policy {
        let (reset_pause, retry_pause_growth_factor) = (GoDuration::seconds(seconds), growth);
        Policy::new(
            &FaultTolerance { reset_pause, retry_pause_growth_factor, ..Default::default() },
            &Default::default(),
        )
    }

    fn after_disruptions(remedies: &[Remedy]) -> Status {
        let mut status = Status::default();
        for remedy in remedies {
            status.attempt.number += 1;
            let (attempt, remedy) = (status.attempt.number, Some(*remedy));
            let (cause, disruption) = (Cause::Disruption, Some(Disruption::NodeFault));
            status.add_record(Failure { attempt, remedy, cause, disruption, ..Failure::default() });
        }
        status
    }

    #[test]
    fn the_pause_grows_up_to_the_ceiling() {
        let pauses = [1, 2, 3, 5000].map(|retries| policy(10, 3.0).retry_pause(retries).num_seconds());
        assert_eq!(pauses, [10, 30, 90, 86_400]);
    }

    #[test]
    fn a_crash_loop_is_paced_after_its_first_attempts() {
        let pause = |number| {
            let mut status = Status::default();
            status.attempt.number = number;
            policy(0, 1.0).pause_after(&status).num_seconds()
        };
        assert_eq!([1, 5, 6, 900].map(pause), [0, 0, 2, 2]);
    }

    #[test]
    fn repeated_disruptions_and_requeues_back_off() {
        use Remedy::*;
        let cases: [(&[Remedy], i64); 5] =
            [(&[Reset], 0), (&[Reset; 2], 5), (&[Reset, Requeue], 90), (&[Requeue; 3], 360), (&[Requeue; 40], 600)];
        for (remedies, seconds) in cases {
            assert_eq!(
                policy(90, 1.0).pause_after(&after_disruptions(remedies)).num_seconds(),
                seconds,
                "{remedies:?}"
            );
        }
    }

    #[test]
    fn requeued_jobs_come_back_at_different_times_once_their_pods_have_gone() {
        let (policy, mut status) = (policy(90, 1.0), after_disruptions(&[Remedy::Requeue]));
        assert_eq!(policy.end_of_pause(&status, "uid"), None);
        status.attempt.removed_at = Some(Time::UNIX_EPOCH);
        let ends = (0..20).filter_map(|uid| policy.end_of_pause(&status, &uid.to_string()));
        let ends = BTreeSet::from_iter(ends.map(|end| end.timestamp()));
        assert!(ends.len() > 10 && ends.iter().all(|end| (90..135).contains(end)), "{ends:?}");
    }
}
