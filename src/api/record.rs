//! The AppWrapperRecord: what an ended job has cost. It outlasts its AppWrapper, and tenants may only read it.

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use super::status::{Attempt, Failure, Phase, Status, TimeSpent};
use crate::util::json::is_default;

pub(crate) const KIND: &str = "AppWrapperRecord";
pub(crate) const PLURAL: &str = "appwrapperrecords";
pub(crate) const KEPT_FOR: TimeDelta = TimeDelta::days(30);

/// The history of one AppWrapper that has ended.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Record {
    /// The AppWrapper's name.
    pub name: String,
    /// The AppWrapper's UID.
    pub uid: String,
    /// Who submitted it.
    pub user: String,
    /// Its LocalQueue.
    #[serde(skip_serializing_if = "is_default")]
    pub queue: String,
    /// The cluster that MultiKueue last ran it on.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    /// Succeeded, Failed or Deleted.
    #[schemars(with = "String")]
    pub outcome: Outcome,
    /// Why it failed.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    /// The GPUs of its quota.
    pub gpus: f64,
    pub submitted_at: Time,
    /// When its first attempt began.
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    pub ended_at: Time,
    /// Where its time went.
    pub time_spent: TimeSpent,
    /// The last 10 attempts that ended without success, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: Vec<Failure>,
    pub last_attempt: LastAttempt,
}

/// The last attempt, whatever came of it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct LastAttempt {
    pub number: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub ready_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, strum::IntoStaticStr, PartialEq, Serialize)]
pub(crate) enum Outcome {
    Succeeded,
    Failed,
    /// The AppWrapper was deleted before it had ended.
    #[default]
    Deleted,
}

/// The start of the names of the records that ended then. A list is in the order of names, and so of age.
pub(crate) fn stem(ended_at: Time) -> String {
    ended_at.format("%Y%m%d-%H%M%S").to_string()
}

impl Record {
    /// The name of the object.
    pub fn id(&self) -> String {
        format!("{}-{}", stem(self.ended_at), self.uid)
    }

    /// As much of the last status as the accounts need.
    pub fn status(&self) -> Status {
        let LastAttempt { number, started_at, ready_at } = self.last_attempt;
        Status {
            phase: Phase::Terminating,
            attempt: Attempt { number, started_at, ready_at, ..Attempt::default() },
            failures: self.failures.clone(),
            time_spent: self.time_spent,
            ..Status::default()
        }
    }
}
