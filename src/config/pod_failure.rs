//! What one pod's failure means for the rest.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum OnPodFailure {
    /// The kind's profile and the template give the pods their role.
    #[default]
    Auto,
    /// A strict gang: the workload is reset at once, even if a controller has mended the failure.
    Reset,
    /// Pods are independent, and their controller replaces them.
    Replace,
}

impl FromStr for OnPodFailure {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde_json::Value::from(text)).or(Err("auto, reset or replace"))
    }
}
