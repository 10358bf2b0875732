//! How far an object's deletion has come.

use chrono::TimeDelta;

use super::wire::JOB_TRACKING;
use crate::api::Time;
use crate::api::meta::Meta;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Deletion {
    pub began: Time,
    /// When its grace period ends.
    pub due: Time,
    /// The object has no grace period left, so only a finalizer can be holding it.
    pub forced: bool,
    pub finalizers: Vec<String>,
}

impl Deletion {
    pub fn of(metadata: &Meta) -> Option<Self> {
        let grace = metadata.deletion_grace_period_seconds.unwrap_or(0).clamp(0, i32::MAX.into());
        Some(Self {
            began: metadata.deletion_timestamp? - TimeDelta::seconds(grace),
            due: metadata.deletion_timestamp?,
            forced: grace == 0,
            finalizers: metadata.finalizers.clone(),
        })
    }

    /// The kubelet counts the grace period from when it hears of the deletion, and then sends SIGKILL.
    pub fn killed_by(&self) -> Time {
        if self.forced { self.began } else { self.due + TimeDelta::seconds(3) }
    }

    /// The object is a pod that its Job has yet to count.
    pub fn awaits_job(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == JOB_TRACKING)
    }

    /// The garbage collector is at work on its children.
    pub fn is_cascading(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == "foregroundDeletion")
    }
}
