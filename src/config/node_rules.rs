//! The settings that say which nodes are unhealthy.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Deserializer, Serialize};

use super::scalars::{lenient, spelt};
use crate::api::duration::GoDuration;

pub(crate) const GPU: &str = "nvidia.com/gpu";

/// The names of the variants are also the values of our labels on nodes.
#[derive(Clone, Copy, Debug, Deserialize, Eq, strum::IntoStaticStr, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) enum Effect {
    PreferNoSchedule,
    NoSchedule,
    NoExecute,
}

impl Effect {
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::PreferNoSchedule, Self::NoSchedule, Self::NoExecute];
        all.into_iter().find(|effect| <&str>::from(effect).eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Autopilot {
    #[serde(deserialize_with = "lenient")]
    pub inject_anti_affinities: bool,
    #[serde(deserialize_with = "lenient")]
    pub monitor_nodes: bool,
    /// Despite the name, these are matched against node labels.
    #[serde(deserialize_with = "over_default_taints")]
    pub resource_taints: ResourceTaints,
    #[serde(deserialize_with = "lenient")]
    pub prefer_no_schedule_weight: i32,
    pub inject_at: InjectAt,
}

type ResourceTaints = BTreeMap<String, Vec<ResourceTaint>>;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct ResourceTaint {
    pub key: String,
    #[serde(default, deserialize_with = "spelt")]
    pub value: String,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum InjectAt {
    Admission,
    Creation,
}

impl Default for Autopilot {
    fn default() -> Self {
        let health = [
            ("WARN", Effect::PreferNoSchedule),
            ("ERR", Effect::NoSchedule),
            ("TESTING", Effect::NoSchedule),
            ("EVICT", Effect::NoExecute),
        ];
        let taint = |(value, effect): (&str, Effect)| ResourceTaint {
            key: "autopilot.ibm.com/gpuhealth".into(),
            value: value.into(),
            effect,
        };
        Self {
            inject_anti_affinities: true,
            monitor_nodes: true,
            resource_taints: [(GPU.to_owned(), health.map(taint).into())].into(),
            prefer_no_schedule_weight: 50,
            inject_at: InjectAt::Admission,
        }
    }
}

fn over_default_taints<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ResourceTaints, D::Error> {
    let mut taints = Autopilot::default().resource_taints;
    taints.extend(ResourceTaints::deserialize(deserializer)?);
    Ok(taints)
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct NodeHealth {
    pub presets: Vec<Preset>,
    pub rules: Vec<Rule>,
    /// How long new attempts keep off a node after its NoExecute signal has cleared.
    pub hold_period: GoDuration,
    pub circuit_breaker: CircuitBreaker,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Preset {
    Nvsentinel,
    EksNodeMonitoringAgent,
    NodeProblemDetector,
    Aks,
    Gke,
    DevicePlugin,
}

/// Exactly one of `label`, `taint` and `condition` is given.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Rule {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<KeyMatch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taint: Option<KeyMatch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<ConditionMatch>,
    /// Absent means the whole node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    pub effect: Effect,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct KeyMatch {
    pub key: String,
    /// Absent matches any value.
    #[serde(default, deserialize_with = "spelt", skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConditionMatch {
    pub r#type: String,
    #[serde(deserialize_with = "spelt")]
    pub status: String,
    /// Empty matches any reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except_reasons: Vec<String>,
    /// The condition's message contains this.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl ConditionMatch {
    pub fn matches(&self, status: &str, reason: &str, message: &str) -> bool {
        let names = |reasons: &[String]| reasons.iter().any(|named| named.trim() == reason);
        status.eq_ignore_ascii_case(&self.status)
            && (self.reasons.is_empty() || names(&self.reasons))
            && !names(&self.except_reasons)
            && message.contains(&self.message)
    }
}

impl Rule {
    pub fn validate(&self) -> Result<(), &'static str> {
        let given = [self.label.is_some(), self.taint.is_some(), self.condition.is_some()];
        if given.iter().filter(|given| **given).count() != 1 {
            return Err("give exactly one of label, taint and condition");
        }
        let known = |status: &str| ["true", "false", "unknown"].contains(&status.to_lowercase().as_str());
        if self.condition.as_ref().is_some_and(|condition| !known(&condition.status)) {
            return Err("a condition's status is True, False or Unknown");
        }
        Ok(())
    }
}

/// Keeps a broken health checker from restarting the cluster.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct CircuitBreaker {
    #[serde(deserialize_with = "lenient")]
    pub min_nodes: usize,
    #[serde(deserialize_with = "lenient")]
    pub max_fraction: f64,
    /// How long a new flag waits to see whether it is the first of a flood.
    pub settle_period: GoDuration,
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self { min_nodes: 10, max_fraction: 0.5, settle_period: GoDuration(TimeDelta::milliseconds(200)) }
    }
}
