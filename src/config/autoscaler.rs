//! The `appwrapper.autoscaler` settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalars::{lenient, spelt};
use crate::api::duration::GoDuration;
use crate::util::text::is_dns_subdomain;

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Autoscaler {
    /// The pods of workloads that can finish are shielded from autoscalers.
    #[serde(deserialize_with = "lenient")]
    pub protect_pods: bool,
    /// The admission check that finds room for a whole gang.
    pub gang_capacity: GangCapacity,
}

impl Default for Autoscaler {
    fn default() -> Self {
        Self { protect_pods: true, gang_capacity: GangCapacity::default() }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct GangCapacity {
    /// The operator serves the check.
    #[serde(deserialize_with = "lenient")]
    pub enabled: bool,
    /// How long a gang may collect nodes. Waiting for its turn does not count.
    pub timeout: GoDuration,
    /// Further tries after a time-out.
    #[serde(deserialize_with = "lenient")]
    pub retry_limit: u32,
    /// The pause before the first retry, which doubles with each.
    pub backoff: GoDuration,
    /// The longest pause.
    pub backoff_ceiling: GoDuration,
    /// Gangs that collect at once, by priority and then age. More than one can each hold half of a limit.
    #[serde(deserialize_with = "lenient")]
    pub gangs_per_flavor: usize,
    /// A new node is fenced as it registers, against [stray pods](../autoscaling.md#stray-pods).
    #[serde(deserialize_with = "lenient")]
    pub fence_booting_nodes: bool,
    /// Any image that can run `sleep infinity` as user 65534.
    #[serde(deserialize_with = "spelt")]
    pub placeholder_image: String,
    /// The placeholders' class.
    #[serde(deserialize_with = "spelt")]
    pub priority_class_name: String,
}

impl Default for GangCapacity {
    fn default() -> Self {
        Self {
            enabled: false,
            // Longer than the 15 minutes that Karpenter gives a node to register.
            timeout: GoDuration::seconds(20 * 60),
            retry_limit: 3,
            backoff: GoDuration::seconds(60),
            backoff_ceiling: GoDuration::seconds(30 * 60),
            gangs_per_flavor: 1,
            // A fence keeps a device plugin off the node too, unless that tolerates the fence.
            fence_booting_nodes: false,
            placeholder_image: "busybox:1.37".into(),
            priority_class_name: "appwrapper-placeholder".into(),
        }
    }
}

impl GangCapacity {
    /// An error starts with the key.
    pub fn validate(&self) -> Result<(), &'static str> {
        let zero = GoDuration::default();
        let rules = [
            (self.timeout > zero, "timeout: must be positive"),
            (self.backoff > zero, "backoff: must be positive"),
            (self.backoff_ceiling >= self.backoff, "backoffCeiling: must be at least backoff"),
            (self.gangs_per_flavor > 0, "gangsPerFlavor: must be at least 1"),
            (!self.placeholder_image.is_empty(), "placeholderImage: must name an image"),
            (is_dns_subdomain(&self.priority_class_name), "priorityClassName: is not a Kubernetes object name"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::config::settings::Settings;

    #[test]
    fn an_invalid_value_names_its_key() {
        let cases = json!({"timeout": "0s", "backoffCeiling": "1s", "gangsPerFlavor": 0, "priorityClassName": "A b"});
        for (key, value) in cases.as_object().unwrap() {
            let settings: Settings =
                serde_json::from_value(json!({"autoscaler": {"gangCapacity": {key: value}}})).unwrap();
            assert!(settings.validate().unwrap_err().starts_with(&format!("autoscaler.gangCapacity.{key}:")));
        }
    }
}
