//! Conditions, as AppWrappers and Workloads carry them.

use chrono::SubsecRound;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

/// The reason, in `Unhealthy` and in the record, of an attempt that its owner ended.
pub(crate) const RESTARTED: &str = "Restarted";
/// The same after an edit of its templates.
pub(crate) const UPDATED: &str = "Updated";

/// One aspect of the current state.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    /// The aspect.
    #[schemars(length(max = 316))]
    #[schemars(pattern(
        r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"
    ))]
    pub r#type: String,
    pub status: Truth,
    /// Why, in one word.
    #[schemars(length(min = 1, max = 1024), pattern(r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"))]
    pub reason: String,
    /// Why, in a sentence.
    #[schemars(length(max = 32768))]
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Time,
    /// The generation that the writer saw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub(crate) enum Truth {
    True,
    False,
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(transparent)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub(crate) struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    /// The condition, if it is true.
    pub fn holding(&self, r#type: &str) -> Option<&Condition> {
        self.get(r#type).filter(|condition| condition.status == Truth::True)
    }

    pub fn is_true(&self, r#type: &str) -> bool {
        self.holding(r#type).is_some()
    }

    /// When the condition took its present status.
    pub fn since(&self, r#type: &str) -> Option<Time> {
        self.get(r#type).map(|condition| condition.last_transition_time)
    }

    pub fn reason(&self, r#type: &str) -> &str {
        self.get(r#type).map_or("", |condition| &condition.reason)
    }

    pub fn message(&self, r#type: &str) -> &str {
        self.get(r#type).map_or("", |condition| &condition.message)
    }

    /// Sets a condition. Its transition time moves only if its status does.
    pub fn set(
        &mut self,
        r#type: &str,
        status: impl Into<Truth>,
        reason: &str,
        message: &str,
        now: Time,
    ) -> &mut Condition {
        let status = status.into();
        let kept = self.get(r#type).filter(|old| old.status == status).map(|old| old.last_transition_time);
        let condition = Condition {
            r#type: r#type.to_owned(),
            status,
            reason: reason.to_owned(),
            message: message.to_owned(),
            // Other writers keep whole seconds; a finer time would look changed after their round trip.
            last_transition_time: kept.unwrap_or(now.trunc_subsecs(0)),
            observed_generation: None,
        };
        let index = self.0.iter().position(|old| old.r#type == r#type).unwrap_or(self.0.len());
        self.0.splice(index..self.0.len().min(index + 1), [condition]);
        &mut self.0[index]
    }

    pub fn clear_messages(&mut self) {
        self.0.iter_mut().for_each(|condition| condition.message.clear());
    }

    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }

    /// Sets a condition and starts its clock afresh.
    pub fn restart(&mut self, r#type: &str, status: impl Into<Truth>, reason: &str, message: &str, now: Time) {
        self.set(r#type, status, reason, message, now).last_transition_time = now.trunc_subsecs(0);
    }

    /// Makes a condition false if it is true, and otherwise leaves it as it is.
    pub fn clear(&mut self, r#type: &str, reason: &str, message: &str, now: Time) {
        if self.is_true(r#type) {
            self.set(r#type, false, reason, message, now);
        }
    }
}
