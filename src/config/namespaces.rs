//! What an admin grants a namespace: its defaults and maxima, and the receivers that it may notify.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::scalars::lenient_option;
use crate::api::duration::GoDuration;
use crate::util::json::is_default;
use crate::util::text::is_dns_label;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct NamespacePolicy {
    /// A label selector. An empty one selects every namespace.
    #[schemars(with = "Map<String, Value>")]
    pub namespace_selector: LabelSelector,
    /// These replace the cluster's defaults.
    pub defaults: Limits,
    /// No AppWrapper gets more, whatever it asks for.
    pub maxima: Limits,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Limits {
    /// For `timeLimitDuration`. Under a maximum, a job that has no limit gets that one.
    #[serde(skip_serializing_if = "is_default")]
    pub time_limit: Option<GoDuration>,
    /// For `retryLimit`. A maximum also bounds `backoffLimit` and `maxRestarts`, and the retry window cannot be shortened.
    #[serde(deserialize_with = "lenient_option", skip_serializing_if = "is_default")]
    pub retry_limit: Option<u32>,
    /// For `disruptionLimit`.
    #[serde(deserialize_with = "lenient_option", skip_serializing_if = "is_default")]
    pub disruption_limit: Option<u32>,
    /// For `retryPausePeriodDuration`. A maximum also bounds its growth.
    #[serde(skip_serializing_if = "is_default")]
    pub retry_pause: Option<GoDuration>,
    /// For `deletionOnFailureGracePeriodDuration`. A maximum also bounds what may be added to any other grace period.
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<GoDuration>,
    /// For each pod's `terminationGracePeriodSeconds`.
    #[serde(skip_serializing_if = "is_default")]
    pub termination_grace: Option<GoDuration>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Receiver {
    /// What `notify` says, and the key of its URL in the Secret `appwrapper-receivers`.
    pub name: String,
    /// `cloudEvents` or `slack`.
    #[schemars(with = "String")]
    pub format: Format,
    /// The namespaces that may notify it. An empty selector selects all.
    #[schemars(with = "Map<String, Value>")]
    pub namespace_selector: LabelSelector,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Format {
    #[default]
    CloudEvents,
    Slack,
}

/// An error starts with the key's path.
pub(super) fn validate(policies: &[NamespacePolicy], receivers: &[Receiver]) -> Result<(), String> {
    let check = |key: String, selector: &LabelSelector| {
        Selector::try_from(selector.clone()).map(drop).map_err(|error| format!("{key}.namespaceSelector: {error}"))
    };
    for (index, policy) in policies.iter().enumerate() {
        check(format!("policies[{index}]"), &policy.namespace_selector)?;
        let periods = |it: Limits| [it.time_limit, it.retry_pause, it.hold, it.termination_grace];
        let mut all = periods(policy.defaults).into_iter().chain(periods(policy.maxima)).flatten();
        if all.any(|period| period < GoDuration::default()) || policy.maxima.time_limit == Some(GoDuration::default()) {
            return Err(format!("policies[{index}]: no duration may be negative, nor the longest time limit 0s"));
        }
    }
    for (index, receiver) in receivers.iter().enumerate() {
        check(format!("receivers[{index}]"), &receiver.namespace_selector)?;
        if !is_dns_label(&receiver.name) || receivers[..index].iter().any(|it| it.name == receiver.name) {
            return Err(format!("receivers[{index}].name: must be unique, of lower-case letters, digits and '-'"));
        }
    }
    Ok(())
}
