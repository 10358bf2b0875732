//! The time limit of one admission, as it is stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use crate::util::json::is_default;

/// When the present admission ends. Only a change of its annotations moves that, and none of the configuration.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct TimeLimit {
    /// The annotations that it was worked out from.
    #[serde(skip_serializing_if = "is_default")]
    pub asked: String,
    /// When the pods are told to stop.
    #[serde(skip_serializing_if = "is_default")]
    pub ends_at: Option<Time>,
    /// When the programs get the signal.
    #[serde(skip_serializing_if = "is_default")]
    pub warns_at: Option<Time>,
    /// The signal, such as USR1.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub signal: Option<Signal>,
}

/// None of these means "stop", since a program that obeyed with exit 0 would seem to have finished.
#[derive(Clone, Copy, Debug, Deserialize, strum::Display, strum::EnumString, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub(crate) enum Signal {
    Usr1,
    Usr2,
}
