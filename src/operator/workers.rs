//! Runs passes side by side, and backs off from those that fail.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{Instrument, error, info_span};

use super::cluster_io::ClusterIo;
use super::crash_loops::paced;
use super::queue::instant_of;
use crate::api::meta::Key;
use crate::client::backoff::{self, Backoff};
use crate::model::wakeups::Priority;
use crate::reconcile::io::Io;
use crate::reconcile::pass::{self, Memo};

const CONTROLLER: &str = "AppWrapper";

/// Kept between an AppWrapper's passes, and only while it is not the default.
#[derive(Default, PartialEq)]
struct Notes {
    memo: Memo,
    backoff: Backoff,
    /// The API server asked for a rest until then.
    not_before: Option<Instant>,
}

pub(super) async fn run(io: &Arc<ClusterIo>) {
    let queue = &io.shared.queue;
    let _open = queue.open();
    io.world().begin_term(io.now());
    let _term = io.begin_answering_agents();
    let mut notes: HashMap<Key, Notes> = HashMap::new();
    let mut passes = JoinSet::new();
    loop {
        tokio::select! {
            (key, priority) = queue.next() => {
                let (io, mut kept) = (io.clone(), notes.remove(&key).unwrap_or_default());
                let span = info_span!("pass", appwrapper = %key);
                passes.spawn(async move { (work(&io, &key, priority, &mut kept).await, key, kept) }.instrument(span));
            }
            Some(Ok((timers, key, kept))) = passes.join_next() => {
                queue.done(&key, timers);
                if kept != Notes::default() {
                    notes.insert(key, kept);
                }
            }
        }
    }
}

/// Returns when to look again. A pass that failed keeps its priority.
async fn work(io: &ClusterIo, key: &Key, priority: Priority, notes: &mut Notes) -> Vec<(Priority, Instant)> {
    if let Some(rest) = notes.not_before.filter(|rest| *rest > Instant::now()) {
        return vec![(priority, rest)];
    }
    let metrics = &io.metrics;
    let timer = metrics.reconcile_duration.with_label_values(&[CONTROLLER]).start_timer();
    let outcome = AssertUnwindSafe(pass::run(io, key, &mut notes.memo)).catch_unwind().await;
    timer.observe_duration();
    let (result, timers) = match outcome {
        Ok(Ok(timers)) => {
            (notes.backoff, notes.not_before) = Default::default();
            let result = if timers.earliest().is_some() { "requeue_after" } else { "success" };
            (
                result,
                timers.iter().map(|(priority, at)| (paced(&io.world(), key, priority, at), instant_of(at))).collect(),
            )
        }
        Ok(Err(error)) => {
            notes.not_before = Some(Instant::now() + error.retry_after());
            ("error", vec![(priority, Instant::now() + notes.backoff.after("finish a pass", &error))])
        }
        Err(_) => {
            error!("the pass panicked; this is a bug in the operator");
            ("error", vec![(Priority::Arrival, Instant::now() + backoff::LONGEST)])
        }
    };
    metrics.reconciles.with_label_values(&[CONTROLLER, result]).inc();
    metrics.reconcile_errors.with_label_values(&[CONTROLLER]).inc_by((result == "error").into());
    timers
}
