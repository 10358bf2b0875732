//! A kind's profile: where its pods are, and how it reports its end. Built-in and configured kinds share this form.

use serde::{Deserialize, Serialize};

use crate::api::{Strings, path};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Profile {
    pub api_version: String,
    pub kind: String,
    pub pod_sets: Vec<PodSetRule>,
    /// Any one of these means success. With none, success is every expected pod having succeeded.
    #[serde(default)]
    pub succeeded: Vec<Report>,
    /// Any one of these means failure.
    #[serde(default)]
    pub failed: Vec<Report>,
    /// A service: it never succeeds.
    #[serde(default)]
    pub never_ends: bool,
    #[serde(default)]
    pub leftover_pods: LeftoverPods,
    /// Where a template lets the controller stop the remaining pods at success. If that is given and a template lacks
    /// it, a pod's deletion is never taken for such a clean-up.
    #[serde(default)]
    pub cleanup_path: Option<String>,
    /// Where the kind asks to be deleted some seconds after its end.
    #[serde(default)]
    pub ttl_path: Option<String>,
    /// Kueue's own integration infers this kind's pod sets too.
    #[serde(default, skip_serializing)]
    pub known_to_kueue: bool,
}

/// One pod set, or with `[*]` in its paths one for each item of that list. It is skipped where `path` leads nowhere.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodSetRule {
    pub path: String,
    /// The count is the product of these.
    #[serde(default)]
    pub replicas: Vec<Factor>,
    #[serde(default)]
    pub if_present: Option<String>,
    #[serde(default)]
    pub if_absent: Option<String>,
    #[serde(default)]
    pub pod_index_label: Option<String>,
    /// With this, the first factor is the number of sub-groups.
    #[serde(default)]
    pub sub_group_index_label: Option<String>,
}

/// The number at `path`.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Factor {
    pub path: String,
    /// The number where there is none; 1 unless given.
    #[serde(default)]
    pub default: Option<u32>,
    #[serde(default)]
    pub at_most: Option<String>,
    #[serde(default)]
    pub minus: u32,
}

/// Holds when the condition is true and every field has its value.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Report {
    #[serde(default)]
    pub condition: Option<String>,
    #[serde(default)]
    pub fields: Strings,
}

/// What becomes of pods that are still live once the workload has succeeded.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LeftoverPods {
    /// They get the completion grace to end by themselves.
    #[default]
    Wait,
    RemovePods,
    /// Its controller would replace them.
    RemoveComponent,
}

impl Profile {
    pub fn validate(&self) -> Result<(), String> {
        let reports = || self.succeeded.iter().chain(&self.failed);
        if reports().any(|report| report.condition.is_none() && report.fields.is_empty()) {
            return Err("an entry of succeeded or failed needs a condition or fields".into());
        }
        let of_rules = self.pod_sets.iter().flat_map(|rule| {
            let of_factors = rule.replicas.iter().flat_map(|factor| factor.at_most.iter().chain([&factor.path]));
            of_factors.chain([&rule.path]).chain(&rule.if_present).chain(&rule.if_absent)
        });
        let of_kind = self.ttl_path.iter().chain(&self.cleanup_path);
        for written in of_rules.chain(reports().flat_map(|report| report.fields.keys())).chain(of_kind) {
            path::pointer(&written.replacen("[*]", "[0]", 1)).map_err(|form| format!("{written:?}: {form}"))?;
        }
        Ok(())
    }
}
