//! A pod set, as the spec declares it and the status records it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Strings;
use crate::util::json::{is_default, null_as_default};

/// Identical pods.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub(crate) struct PodSet {
    /// The way to the pod template, such as template.spec.template.
    pub path: String,
    /// The number of pods. Absent means 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub replicas: Option<i64>,
    /// Hints for Kueue's topology-aware scheduling.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    #[schemars(with = "Strings")]
    pub annotations: Hints,
}

/// Flat, as a B-tree takes 500 bytes for one entry, and each pod set is held twice for every AppWrapper in the queue.
pub(crate) type Hints = litemap::LiteMap<String, String>;

impl PodSet {
    pub fn count(&self) -> i64 {
        self.replicas.unwrap_or(1)
    }
}
