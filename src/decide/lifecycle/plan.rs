//! What a decision wants done.

use crate::api::Time;
use crate::api::status::Status;
use crate::model::components::object::Object;

/// Carried out in this order: the status, and only once it is stored, the events and the actions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub status: Status,
    pub events: Vec<Event>,
    pub actions: Vec<Action>,
    /// The next deadline.
    pub wake: Option<Time>,
    /// The plan holds a verdict that a cache cannot support. Drop it, read live, and decide again.
    pub needs_live_read: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// These components, in order, stopping at the first error.
    Create(Vec<usize>),
    Delete {
        target: Target,
        force: bool,
    },
    SetFinalizer(bool),
    /// Look for a log line written after this time.
    ReadLogs(Time),
}

impl Action {
    /// Whether it would go through even if the AppWrapper had changed since the decision.
    pub fn is_unconditional(&self) -> bool {
        matches!(self, Self::Create(_) | Self::Delete { .. })
    }

    pub fn deletes(&self, uid: &str) -> bool {
        matches!(self, Self::Delete { target, .. } if target.uid == uid)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl From<&Object> for Target {
    fn from(object: &Object) -> Self {
        let Object { api_version, kind, name, uid, .. } = object.clone();
        Self { api_version, kind, name, uid }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: false, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: true, reason, message: message.into() }
    }
}
