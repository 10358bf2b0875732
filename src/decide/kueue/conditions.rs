//! The job side's writes to a Workload's status.

use serde_json::{Value, json};

use crate::api::Time;
use crate::api::condition::{Conditions, Truth};
use crate::model::kueue::names::{
    ADMITTED, DEACTIVATED_DUE_TO, EVICTED, FINISHED, NODE_FAILURES, PODS_READY, QUOTA_RESERVED, REQUEUED,
};
use crate::model::kueue::version::Version;
use crate::model::kueue::workload::{CheckState, Workload};
use crate::model::patch::Patch;
use crate::model::request::{Collection, Write};

const OUT_OF_TIME: &str = "DeactivatedDueToMaximumExecutionTimeExceeded";

/// A Workload's conditions, being edited. A merge patch replaces the list whole.
struct Edit<'a> {
    workload: &'a Workload,
    conditions: Conditions,
    now: Time,
}

impl<'a> Edit<'a> {
    fn new(workload: &'a Workload, now: Time) -> Self {
        Self { workload, conditions: workload.status.conditions.clone(), now }
    }

    fn set(mut self, condition: &str, status: bool, reason: &str, message: &str) -> Self {
        self.conditions.set(condition, status, reason, message, self.now).observed_generation =
            Some(self.workload.metadata.generation);
        self
    }

    fn write(self) -> Write {
        patch_status(self.workload, json!({"conditions": self.conditions}))
    }
}

pub(super) fn patch_status(workload: &Workload, status: Value) -> Write {
    Write::patch_status(Collection::Workloads, &workload.metadata, Patch::Merge(json!({"status": status})))
}

pub(super) fn finish(workload: &Workload, reason: &str, message: &str, now: Time) -> Write {
    Edit::new(workload, now).set(FINISHED, true, reason, message).write()
}

/// Written whatever Kueue's `waitForPodsReady` says: it ignores the condition when that is off, and evicts every job
/// that lacks it when that is on. Until the pods are first ready, its absence says the same as false.
pub(super) fn report_readiness(workload: &Workload, ready: bool, now: Time) -> Option<Write> {
    let previous = workload.status.conditions.reason(PODS_READY);
    let (status, reason) = match (workload.is(ADMITTED), ready, previous) {
        (true, true, "WaitForRecovery" | "Recovered") => (true, "Recovered"),
        (true, true, _) => (true, "Started"),
        (true, false, _) if workload.is(PODS_READY) || previous == "WaitForRecovery" => (false, "WaitForRecovery"),
        _ => (false, "WaitForStart"),
    };
    let message =
        if status { "Enough pods are running or have succeeded" } else { "Too few pods are running or have succeeded" };
    let stored = workload.status.conditions.get(PODS_READY).map(|condition| (condition.status, previous));
    (stored.unwrap_or((Truth::False, "WaitForStart")) != (Truth::from(status), reason))
        .then(|| Edit::new(workload, now).set(PODS_READY, status, reason, message).write())
}

/// As Kueue evicts: the quota is held until the job side gives it back, and the checks and places start afresh.
pub(super) fn evict(workload: &Workload, reason: &str, message: &str, now: Time) -> Write {
    let conditions = Edit::new(workload, now).set(EVICTED, true, reason, message).conditions;
    let time = conditions.since(EVICTED);
    let checks = workload.status.admission_checks.iter().map(|check| {
        json!({"name": check.name, "state": CheckState::Pending, "message": message, "lastTransitionTime": time})
    });
    let status = json!({
        "conditions": conditions, "admissionChecks": Value::from_iter(checks),
        "unhealthyNodes": null, "clusterName": null, "nominatedClusterNames": null,
    });
    patch_status(workload, status)
}

pub(super) fn requeue(workload: &Workload, reason: &str, message: &str, now: Time) -> Write {
    Edit::new(workload, now).set(REQUEUED, true, reason, message).write()
}

/// Gives an evicted Workload's quota back.
pub(super) fn release(workload: &Workload, version: Version, now: Time) -> Write {
    let stored = &workload.status.conditions;
    let (reason, message) = (stored.reason(EVICTED), stored.message(EVICTED));
    // Kueue reactivates only what was requeued with the bare reason.
    let requeued = if reason.starts_with("Deactivated") { "Deactivated" } else { reason };
    let at_once = matches!(reason, "Preempted" | NODE_FAILURES);
    let mut edit = Edit::new(workload, now)
        .set(QUOTA_RESERVED, false, "Pending", message)
        .set(REQUEUED, at_once, requeued, message);
    if reason.starts_with(DEACTIVATED_DUE_TO) {
        // Kueue can set it again during the tear-down and never clears it, which would undo every reactivation.
        edit.conditions.remove("DeactivationTarget");
    }
    let mut status = json!({"admission": null});
    if let Some(admitted) = stored.holding(ADMITTED) {
        let checks_pass = workload.status.admission_checks.iter().all(|check| check.state == CheckState::Ready);
        let why = if checks_pass { "NoReservation" } else { "NoReservationUnsatisfiedChecks" };
        edit = edit.set(ADMITTED, false, why, "The workload has no reservation");
        let ran = (now - admitted.last_transition_time).num_seconds().max(0);
        // A limit that has been reached starts afresh, or a reactivated job would have no time left.
        let spent = (reason != OUT_OF_TIME).then_some(workload.status.accumulated_past_execution_time_seconds + ran);
        status[version.past_execution_field()] = json!(spent);
    }
    status["conditions"] = json!(edit.conditions);
    patch_status(workload, status)
}
