//! What a job takes with it from cluster to cluster. MultiKueue copies annotations to a worker, but never a status.

use serde::{Deserialize, Serialize};

use crate::api::Time;
use crate::api::meta::Meta;
use crate::api::names::CARRIED;
use crate::api::status::{Attempt, Failure, Inherited, Phase, Status, TimeSpent};

/// Each copy numbers its attempts within a block of its own, since one that is cut off may go on retrying unseen.
const BLOCK: i64 = 1000;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Carried {
    /// The number of the copy's first attempt.
    pub first_attempt: u32,
    /// The last reservation of quota under which an earlier copy may have been made.
    reservation: String,
    status: Status,
}

impl Carried {
    pub fn of(appwrapper: &Meta) -> Option<Self> {
        serde_json::from_str(appwrapper.annotations.get(CARRIED)?).ok()
    }

    /// For the next copy. `ending` names a reservation that is being given back.
    pub fn next(last: Option<&Self>, status: &Status, ending: Option<String>) -> Self {
        let (first, reservation) =
            last.map_or((1, ""), |last| (i64::from(last.first_attempt).max(1), &last.reservation));
        let is_used = status.attempt.number >= first || ending.as_ref().is_some_and(|it| it != reservation);
        let first = if is_used { (first.max(status.attempt.number) - 1) / BLOCK * BLOCK + BLOCK + 1 } else { first };
        Self {
            first_attempt: first.try_into().unwrap_or(u32::MAX),
            reservation: ending.unwrap_or_else(|| reservation.into()),
            status: record_of(status),
        }
    }

    /// The attempt of this number is the copy's own.
    pub fn has_begun(&self, attempt: i64) -> bool {
        attempt >= self.first_attempt.into()
    }

    pub fn is_last(&self, attempt: i64) -> bool {
        attempt >= i64::from(self.first_attempt) + BLOCK - 1
    }

    /// The first status of a copy that was created then.
    pub fn status(&self, created: Time) -> Status {
        let mut status = record_of(&self.status);
        let waited = status.time_spent.until.map_or(0, |until| (created - until).num_seconds().max(0));
        (status.time_spent.queued, status.time_spent.until) =
            (status.time_spent.queued.saturating_add(waited), Some(created));
        let number = (i64::from(self.first_attempt) - 1).clamp(0, i64::from(i32::MAX) - BLOCK);
        status.failures.retain(|failure| failure.attempt <= number);
        status.inherited = Some(Box::new(Inherited { attempt: number, time_spent: status.time_spent }));
        Status { phase: Phase::Suspended, attempt: Attempt { number, ..Attempt::default() }, ..status }
    }
}

/// A tenant can write the annotation, so no count may be a credit. Finished work stays behind with its storage.
fn record_of(status: &Status) -> Status {
    let [queued, starting, running, recovering] = status.time_spent.by_activity().map(|(_, seconds)| seconds.max(0));
    Status {
        resetting_count: status.resetting_count.clamp(0, i32::MAX.into()),
        disruption_count: status.disruption_count.clamp(0, i32::MAX.into()),
        failures: status.failures.iter().map(|it| Failure { provisional: None, ..it.clone() }).collect(),
        last_failure_reason: status.last_failure_reason.clone(),
        earlier_charges: status.earlier_charges.clone(),
        queued_at: status.queued_at,
        started_at: status.first_start(),
        time_spent: TimeSpent { queued, starting, running, recovering, until: status.time_spent.until },
        ..Status::default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_worker_counts_only_its_own_copy_and_the_manager_all() {
        use crate::api::appwrapper::AppWrapper;
        use crate::model::pods::fixtures::at;

        let failure = |attempt| Failure { attempt, ..Failure::default() };
        let time_spent = TimeSpent { running: 100, ..TimeSpent::default() };
        // The second failure is forged, to pass for the copy's own.
        let earlier = Status { failures: vec![failure(1), failure(1002)], time_spent, ..Status::default() };
        let mut status = Carried { first_attempt: 1001, status: earlier, ..Carried::default() }.status(at(0));
        status.failures.push(failure(1001));
        status.time_spent.running += 20;
        for (manager, expected) in [(None, (20, 1, 1)), (Some(crate::api::names::MULTIKUEUE), (120, 2, 0))] {
            let mut appwrapper = AppWrapper { status: status.clone(), ..AppWrapper::default() };
            appwrapper.spec.managed_by = manager.map(Into::into);
            let Status { time_spent, failures, .. } = appwrapper.accounts(&status, at(0));
            assert_eq!((time_spent.running, failures.len(), appwrapper.local_failures().count()), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::util::seeded(200))]

        /// Each copy runs some attempts, of which the manager sees only some, and decides more than once.
        #[test]
        fn no_number_falls_or_repeats(stays in prop::collection::vec((0..=BLOCK, 0..=BLOCK), 1..8)) {
            let (mut status, mut highest) = (Status::default(), 0);
            let mut carried = Carried::next(None, &status, None);
            for (reservation, (ran, seen)) in stays.into_iter().enumerate() {
                let start = carried.status(Time::default()).attempt.number;
                prop_assert!(start >= highest && carried.is_last(start + ran) == (ran == BLOCK));
                highest = start + ran;
                status.attempt.number = if seen == 0 { status.attempt.number } else { start + seen.min(ran) };

                carried = Carried::next(Some(&carried), &status, Some(reservation.to_string()));
                for ending in [Some(reservation.to_string()), None] {
                    prop_assert_eq!(&Carried::next(Some(&carried), &status, ending), &carried);
                }
            }
        }
    }
}
