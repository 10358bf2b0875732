//! Runs passes side by side, and backs off from those that fail.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{Instrument, error, info_span, warn};

use super::context::Context;
use super::pass::{self, Memo};
use super::queue::Urgency;
use crate::api::Time;
use crate::api::meta::Key;
use crate::client::requests::Error;

const CONTROLLER: &str = "AppWrapper";
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);

/// Kept between an AppWrapper's passes, and only while it is not the default.
#[derive(Default, PartialEq)]
struct Notes {
    memo: Memo,
    failures: u32,
    /// The API server asked for a rest until then.
    not_before: Option<Instant>,
}

pub(crate) async fn run(context: &Arc<Context>) {
    let queue = &context.index.queue;
    let _open = queue.open();
    wake_all(context);
    let mut notes: HashMap<Key, Notes> = HashMap::new();
    let mut passes = JoinSet::new();
    loop {
        tokio::select! {
            key = queue.next() => {
                let span = info_span!("pass", appwrapper = %key);
                passes.spawn(work(context.clone(), notes.remove(&key).unwrap_or_default(), key).instrument(span));
            }
            Some(Ok((key, kept, wake))) = passes.join_next() => {
                queue.done(&key, wake);
                if kept != Notes::default() {
                    notes.insert(key, kept);
                }
            }
        }
    }
}

/// Includes the names in Workloads whose AppWrapper is gone.
pub(crate) fn wake_all(context: &Context) {
    let link = context.kueue.borrow().link.clone();
    let owners = link.iter().flat_map(|link| link.state().workloads.keys().cloned().collect::<Vec<_>>());
    for key in context.appwrappers.keys().into_iter().chain(owners) {
        let is_active = context.appwrappers.get(&key).is_some_and(|appwrapper| appwrapper.status.is_active());
        context.index.queue.push(&key, Urgency::by_quota(is_active));
    }
}

async fn work(context: Arc<Context>, mut notes: Notes, key: Key) -> (Key, Notes, Option<Instant>) {
    if let Some(rest) = notes.not_before.filter(|rest| *rest > Instant::now()) {
        return (key, notes, Some(rest));
    }
    let metrics = &context.metrics;
    let timer = metrics.reconcile_duration.with_label_values(&[CONTROLLER]).start_timer();
    let outcome = AssertUnwindSafe(pass::run(&context, &key, &mut notes.memo)).catch_unwind().await;
    timer.observe_duration();
    let (result, wake) = match outcome {
        Ok(Ok(wake)) => {
            (notes.failures, notes.not_before) = (0, None);
            (if wake.is_some() { "requeue_after" } else { "success" }, wake.map(instant_of))
        }
        Ok(Err(error)) => ("error", Some(back_off(&mut notes, &error))),
        Err(_) => {
            error!("the pass panicked; this is a bug in the operator");
            ("error", Some(Instant::now() + LONGEST_BACKOFF))
        }
    };
    metrics.reconciles.with_label_values(&[CONTROLLER, result]).inc();
    metrics.reconcile_errors.with_label_values(&[CONTROLLER]).inc_by((result == "error").into());
    (key, notes, wake)
}

fn back_off(notes: &mut Notes, error: &Error) -> Instant {
    notes.failures += 1;
    if notes.failures.is_power_of_two() {
        warn!(
            error = crate::util::text::one_line(&error.to_string(), 1000),
            failures = notes.failures,
            "the pass failed; trying again"
        );
    }
    let rest = Instant::now() + error.retry_after();
    notes.not_before = Some(rest);
    rest.max(Instant::now() + backoff(notes.failures))
}

pub(crate) fn backoff(failures: u32) -> Duration {
    Duration::from_millis(50 << failures.min(10)).min(LONGEST_BACKOFF)
}

/// Deadlines are on the wall clock, and a machine can be paused, so none is trusted to the timer for more than an hour.
pub(crate) fn instant_of(time: Time) -> Instant {
    Instant::now() + (time - Utc::now()).to_std().unwrap_or_default().min(Duration::from_secs(3600))
}
