//! Counts the AppWrappers' time accounts, times their GPUs, into metrics that outlast them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use chrono::Utc;

use super::metrics::Metrics;
use crate::api::accounts::Activity;
use crate::api::appwrapper::AppWrapper;
use crate::api::status::Status;
use crate::model::components::devices;
use crate::model::components::kinds::Kinds;
use crate::model::store::Identity;
use crate::util::lock;

/// None until a term's first round, which only notes what earlier leaders have counted.
#[derive(Default)]
pub(super) struct GpuMeter(Mutex<Option<HashMap<Identity, Counted>>>);

type Seconds<K> = Vec<(K, i64)>;

#[derive(Default)]
struct Counted {
    gpus: f64,
    by_activity: [i64; 4],
    /// By attempt.
    lost: Seconds<i64>,
}

impl Counted {
    /// Returns the seconds that are new, by state and by cause. A counter cannot fall, so a fault that is dated back
    /// is made up for later, and a loss waits until its cause is certain.
    fn advance(&mut self, status: &Status) -> (Seconds<Activity>, Seconds<String>) {
        let by_activity = status.time_spent.by_activity().into_iter().zip(&mut self.by_activity);
        let by_activity = by_activity.map(|((activity, sum), counted)| {
            let before = std::mem::replace(counted, sum.max(*counted));
            (activity, *counted - before)
        });
        let before = BTreeMap::from_iter(self.lost.drain(..));
        let certain = status.failures.iter().filter(|it| it.provisional.is_none() || status.activity().is_none());
        let by_cause = certain.map(|record| {
            let counted = before.get(&record.attempt).copied().unwrap_or(0);
            self.lost.push((record.attempt, record.lost_seconds.max(counted)));
            (<&str>::from(record.cause).to_owned(), (record.lost_seconds - counted).max(0))
        });
        (by_activity.collect(), by_cause.collect())
    }
}

impl GpuMeter {
    pub fn begin_term(&self) {
        *lock(&self.0) = None;
    }

    /// Counts up to now for all that have not ended, and forgets the others.
    pub fn round<'a>(&self, unfinished: impl Iterator<Item = &'a AppWrapper>, kinds: &Kinds, metrics: &Metrics) {
        let mut all = lock(&self.0);
        let (mut earlier, mut kept) = (all.take(), HashMap::new());
        for appwrapper in unfinished {
            let uid = Identity::of(&appwrapper.metadata.uid);
            let counted = earlier.as_mut().and_then(|earlier| earlier.remove(&uid));
            let metrics = Some(metrics).filter(|_| earlier.is_some());
            kept.insert(uid, count(counted, appwrapper, &appwrapper.status, kinds, metrics));
        }
        *all = Some(kept);
    }

    /// For the status with which it ends.
    pub fn close(&self, appwrapper: &AppWrapper, last: &Status, kinds: &Kinds, metrics: &Metrics) {
        if let Some(all) = lock(&self.0).as_mut() {
            let uid = Identity::of(&appwrapper.metadata.uid);
            let counted = count(all.remove(&uid), appwrapper, last, kinds, Some(metrics));
            all.insert(uid, counted);
        }
    }
}

fn count(
    counted: Option<Counted>,
    of: &AppWrapper,
    status: &Status,
    kinds: &Kinds,
    metrics: Option<&Metrics>,
) -> Counted {
    let mut counted =
        counted.unwrap_or_else(|| Counted { gpus: devices::gpus(of, kinds).as_f64(), ..Counted::default() });
    let (by_activity, by_cause) = counted.advance(&of.accounts(status, Utc::now()));
    if let Some(metrics) = metrics.filter(|_| counted.gpus > 0.0) {
        let states = by_activity.iter().map(|(activity, seconds)| (&metrics.gpu_seconds, activity.name(), seconds));
        let causes = by_cause.iter().map(|(cause, seconds)| (&metrics.lost_gpu_seconds, cause.as_str(), seconds));
        for (counter, label, seconds) in states.chain(causes) {
            counter.with_label_values(&[of.metadata.namespace.as_str(), label]).inc_by(*seconds as f64 * counted.gpus);
        }
    }
    counted
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::status::{Cause, Failure, Provisional, TimeSpent};

    #[test]
    fn no_second_is_counted_twice_or_under_a_cause_that_is_withdrawn() {
        let mut counted = Counted::default();
        // Seconds running and lost, the record's cause and whether it is provisional, and what is new of both.
        let steps = [
            (100, 0, Cause::Workload, true, (100, vec![])),
            (90, 20, Cause::Workload, true, (0, vec![])),
            (90, 30, Cause::Disruption, false, (0, vec![("Disruption".to_owned(), 30)])),
            (150, 32, Cause::Disruption, false, (50, vec![("Disruption".to_owned(), 2)])),
        ];
        for (running, lost_seconds, cause, is_provisional, expected) in steps {
            let provisional = is_provisional.then(Provisional::default);
            let failures = vec![Failure { cause, lost_seconds, provisional, ..Failure::default() }];
            let time_spent = TimeSpent { running, ..TimeSpent::default() };
            let (by_activity, by_cause) = counted.advance(&Status { time_spent, failures, ..Status::default() });
            assert_eq!((by_activity[2].1, by_cause), expected);
        }
    }
}
