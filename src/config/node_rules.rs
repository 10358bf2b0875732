//! The settings that say which nodes are unhealthy.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::scalars::{lenient, spelt};
use crate::api::duration::GoDuration;

pub(crate) const GPU: &str = "nvidia.com/gpu";

/// The names of the variants are also the values of our labels on nodes.
#[derive(
    Clone, Copy, Debug, Deserialize, Eq, strum::IntoStaticStr, JsonSchema, Ord, PartialEq, PartialOrd, Serialize,
)]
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

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Autopilot {
    /// New pods get a node affinity that keeps them off flagged nodes, for every rule.
    #[serde(deserialize_with = "lenient")]
    pub inject_anti_affinities: bool,
    /// Nodes are watched. Without this, nothing is moved, marked or excused for a node's state.
    #[serde(deserialize_with = "lenient")]
    pub monitor_nodes: bool,
    /// By resource, a list of `key`, `value` and `effect`, matched against node **labels**. An entry replaces that
    /// resource's default.
    #[serde(deserialize_with = "over_default_taints")]
    pub resource_taints: ResourceTaints,
    /// The weight of a `PreferNoSchedule` affinity, from 1 to 100.
    #[serde(deserialize_with = "lenient")]
    pub prefer_no_schedule_weight: i32,
    /// `admission` writes the affinities into the stored spec. `creation` leaves that as submitted, for GitOps tools.
    pub inject_at: InjectAt,
}

type ResourceTaints = BTreeMap<String, Vec<ResourceTaint>>;

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub(crate) struct ResourceTaint {
    pub key: String,
    #[serde(default, deserialize_with = "spelt")]
    pub value: String,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct NodeHealth {
    /// The [health checkers](../node-health.md#rules-and-presets) whose signals are read.
    pub presets: Vec<Preset>,
    /// Each rule matches one label, taint or condition.
    pub rules: Vec<Rule>,
    /// How long new attempts keep off a node after its NoExecute signal has cleared.
    pub hold_period: GoDuration,
    /// Nothing is moved while most nodes are flagged, since the checker is then the likelier fault.
    pub circuit_breaker: CircuitBreaker,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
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
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub(crate) struct Rule {
    /// A label of the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<KeyMatch>,
    /// A taint of the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taint: Option<KeyMatch>,
    /// A condition of the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<ConditionMatch>,
    /// The rule concerns only pods that use this resource. Without it, it concerns all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// `PreferNoSchedule`, `NoSchedule` or `NoExecute`.
    pub effect: Effect,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub(crate) struct KeyMatch {
    /// The whole key.
    pub key: String,
    /// Without this, any value matches.
    #[serde(default, deserialize_with = "spelt", skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConditionMatch {
    /// The condition's type.
    pub r#type: String,
    /// `True`, `False` or `Unknown`.
    #[serde(deserialize_with = "spelt")]
    pub status: String,
    /// The reason is one of these. Without them, any reason matches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<String>,
    /// The reason is none of these.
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
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct CircuitBreaker {
    /// The breaker needs so many nodes to be flagged NoExecute, or all of a smaller cluster of three or more.
    #[serde(deserialize_with = "lenient")]
    pub min_nodes: usize,
    /// The breaker also needs more than this share of the nodes that offer the resource to be flagged.
    #[serde(deserialize_with = "lenient")]
    pub max_fraction: f64,
    /// How long a flag waits for a second one. After a second, flags wait for ten times this much quiet. A node that
    /// flaps counts once.
    pub settle_period: GoDuration,
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self { min_nodes: 10, max_fraction: 0.5, settle_period: GoDuration(TimeDelta::milliseconds(200)) }
    }
}
