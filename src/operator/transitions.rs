//! Logs and counts what a stored change of status means.

use chrono::Utc;
use tracing::info;

use super::metrics::Metrics;
use crate::api::appwrapper::AppWrapper;
use crate::api::status::{Cause, Phase, QUOTA_RESERVED, Status};

pub(crate) fn record(metrics: &Metrics, before: &AppWrapper, after: &Status) {
    if after.phase != before.status.phase {
        metrics.phase_total.with_label_values(&[&before.metadata.namespace, after.phase.name()]).inc();
        match after.failures.last().filter(|_| matches!(after.phase, Phase::Resetting | Phase::Failed)) {
            Some(failure) => {
                let cause = <&str>::from(failure.cause);
                info!(
                    phase = after.phase.name(),
                    cause,
                    reason = failure.reason,
                    failure = failure.to_string(),
                    "attempt failed"
                );
                metrics
                    .resets
                    .with_label_values(&[cause, &failure.reason])
                    .inc_by((after.phase == Phase::Resetting).into());
            }
            None => info!(phase = after.phase.name(), "phase changed"),
        }
    }

    let has_kept_pods = after.attempt.deployed_by.is_some() && after.attempt.number > before.status.attempt.number;
    if let Some(record) = after.failures.last().filter(|_| has_kept_pods) {
        let rung = record.remedy.map_or("", <&str>::from);
        metrics.restarts_in_place.with_label_values(&[record.cause.into(), rung]).inc();
    }

    if after.resetting_count < before.status.resetting_count {
        metrics.refunds.inc_by(before.status.resetting_count.abs_diff(after.resetting_count));
    }

    if after.is_ready() && !before.status.is_ready() && !before.status.attempt.was_ready {
        let fault =
            after.failures.last().filter(|failure| failure.cause != Cause::Preemption).map(|failure| failure.time);
        let admitted = after.conditions.since(QUOTA_RESERVED);
        let histogram = if fault >= admitted { &metrics.fault_to_ready } else { &metrics.admission_to_ready };
        histogram.observe((Utc::now() - fault.max(admitted).unwrap_or_else(Utc::now)).as_seconds_f64().max(0.0));
    }
}
