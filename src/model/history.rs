//! Making the record of an AppWrapper that has ended.

use serde_json::{Value, json};

use super::components::devices;
use super::components::kinds::Kinds;
use super::kueue::names::QUEUE_LABEL;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Meta;
use crate::api::names::{API_VERSION, APPWRAPPER_LABEL, NOTIFY_LABEL, USER_LABEL};
use crate::api::record::{self, LastAttempt, Outcome, Record};
use crate::api::status::{FAILED, Failure};
use crate::util::text::{label_value, one_line};

const LONGEST_MESSAGE: usize = 200;
/// GitOps tools prune whatever has one of these labels and is not in their manifests.
const TRACKING: [&str; 3] = ["app.kubernetes.io/instance", "argocd.argoproj.io/", "applyset.kubernetes.io/"];
/// A tenant chooses the labels, and the record outlasts any quota on AppWrappers.
const MOST_LABELS: usize = 32;

/// None while it has neither ended nor been deleted.
pub(crate) fn end_of(AppWrapper { metadata, status, .. }: &AppWrapper) -> Option<(Time, Outcome)> {
    let outcome = match status.finished_at {
        _ if status.has_failed() => Outcome::Failed,
        Some(_) => Outcome::Succeeded,
        None => Outcome::Deleted,
    };
    Some((status.finished_at.or(metadata.deletion_timestamp)?, outcome))
}

pub(crate) fn record(appwrapper: &AppWrapper, kinds: &Kinds) -> Option<Record> {
    let (metadata, (ended_at, outcome)) = (&appwrapper.metadata, end_of(appwrapper)?);
    let status = appwrapper.accounts(&appwrapper.status, ended_at);
    let brief =
        |it: &Failure| Failure { message: one_line(&it.message, LONGEST_MESSAGE), provisional: None, ..it.clone() };
    let reason = status.conditions.holding(FAILED).map_or(&status.last_failure_reason, |it| &it.reason);
    let attempt = &status.attempt;
    Some(Record {
        name: metadata.name.clone(),
        uid: metadata.uid.clone(),
        user: metadata.label(USER_LABEL).unwrap_or_default().into(),
        queue: metadata.label(QUEUE_LABEL).unwrap_or_default().into(),
        cluster: String::new(),
        reason: if outcome == Outcome::Failed { reason.clone() } else { String::new() },
        gpus: devices::gpus(appwrapper, kinds).as_f64(),
        submitted_at: metadata.creation_timestamp.unwrap_or_default(),
        started_at: status.first_start(),
        time_spent: status.time_spent,
        failures: status.failures.iter().map(brief).collect(),
        last_attempt: LastAttempt {
            number: attempt.number,
            started_at: attempt.started_at,
            ready_at: attempt.ready_at,
        },
        outcome,
        ended_at,
    })
}

/// It has the AppWrapper's labels, so that one selector finds both.
pub(crate) fn object(record: &Record, appwrapper: &Meta, receiver: Option<&str>) -> Value {
    let is_kept =
        |(key, _): &(&String, &String)| *key != NOTIFY_LABEL && !TRACKING.iter().any(|it| key.starts_with(it));
    let mut labels = Value::from_iter(
        appwrapper.labels.iter().filter(is_kept).take(MOST_LABELS).map(|(key, value)| (key, &**value)),
    );
    labels[APPWRAPPER_LABEL] = label_value(&record.name).into();
    receiver.inspect(|receiver| labels[NOTIFY_LABEL] = (*receiver).into());
    let mut object = json!(record);
    (object["apiVersion"], object["kind"]) = (API_VERSION.into(), record::KIND.into());
    object["metadata"] = json!({"name": record.id(), "labels": labels});
    object
}
