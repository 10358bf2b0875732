//! The `appwrapper` section of the operator's configuration.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};

use super::autoscaler::Autoscaler;
use super::namespaces::{self, NamespacePolicy, Receiver};
use super::node_rules::{Autopilot, NodeHealth};
use super::pod_failure::OnPodFailure;
use super::profile::Profile;
use super::scalars::{lenient, lenient_option, on_or_off, spelt};
use super::time_limit::{OnTimeLimit, Warning};
use crate::api::Strings;
use crate::api::duration::GoDuration;
use crate::util::json::is_default;
use crate::util::text::is_dns_subdomain;

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Settings {
    /// How nodes are watched and avoided, and the labels of Autopilot.
    pub autopilot: Autopilot,
    /// Other [signals of a bad node](../node-health.md).
    pub node_health: NodeHealth,
    /// By DeviceClass, the resource that [claimed devices](../kinds.md#gpus-by-claim) count as. It replaces the
    /// default.
    pub device_classes: Strings,
    /// See [Autoscaling](../autoscaling.md).
    pub autoscaler: Autoscaler,
    /// The defaults of the [annotations](annotations.md), and `gracePeriodCeiling`, the longest period allowed.
    #[schemars(with = "Map<String, Value>")]
    pub fault_tolerance: FaultTolerance,
    /// [Defaults and maxima](../teams.md#defaults-and-maxima) by namespace. The first that selects a namespace applies.
    pub policies: Vec<NamespacePolicy>,
    /// Who can be [notified](../teams.md#notifications).
    pub receivers: Vec<Receiver>,
    /// The image that pods copy the agent from, of the operator's release. Empty means the operator's own.
    #[serde(deserialize_with = "spelt")]
    pub agent_image: String,
    /// The webhook refuses a component that the submitting user may not create.
    #[serde(rename = "userRBACAdmissionCheck", deserialize_with = "lenient")]
    pub user_rbac_admission_check: bool,
    /// The scheduler for pods that name none.
    #[serde(deserialize_with = "spelt")]
    pub scheduler_name: String,
    /// The LocalQueue for AppWrappers that name none. If this is empty, one named `default` serves.
    #[serde(deserialize_with = "spelt")]
    pub default_queue_name: String,
    /// The ClusterQueue whose `lendingLimit` follows the nodes' health.
    #[serde(deserialize_with = "spelt")]
    pub slack_queue_name: String,
    /// See [Kueue](../kueue.md).
    pub kueue: Kueue,
    /// With `false`, the operator writes no Workloads.
    #[serde(deserialize_with = "lenient_option", skip_serializing_if = "is_default")]
    pub enable_kueue_integrations: Option<bool>,
    /// [Kind profiles](kind-profiles.md).
    #[schemars(with = "Vec<Map<String, Value>>")]
    pub kinds: Vec<Profile>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            autopilot: Autopilot::default(),
            node_health: NodeHealth::default(),
            device_classes: [("gpu.nvidia.com".to_owned(), super::node_rules::GPU.to_owned())].into(),
            autoscaler: Autoscaler::default(),
            fault_tolerance: FaultTolerance::default(),
            policies: Vec::new(),
            receivers: Vec::new(),
            agent_image: String::new(),
            user_rbac_admission_check: true,
            scheduler_name: String::new(),
            default_queue_name: String::new(),
            slack_queue_name: String::new(),
            kueue: Kueue::default(),
            enable_kueue_integrations: None,
            kinds: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct FaultTolerance {
    pub admission_grace_period: GoDuration,
    pub warmup_grace_period: GoDuration,
    pub failure_grace_period: GoDuration,
    pub reset_pause: GoDuration,
    #[serde(deserialize_with = "lenient")]
    pub retry_limit: u32,
    pub deletion_grace_period: GoDuration,
    pub completion_grace_period: GoDuration,
    pub grace_period_ceiling: GoDuration,
    #[serde(rename = "successTTLCeiling")]
    pub success_ttl_ceiling: GoDuration,
    pub ttl_after_finished: GoDuration,
    #[serde(deserialize_with = "lenient")]
    pub disruption_limit: u32,
    pub node_flag_grace_period: GoDuration,
    pub dead_node_deletion_grace_period: GoDuration,
    pub silent_node_grace_period: GoDuration,
    pub stable_run: GoDuration,
    pub retry_window: GoDuration,
    pub progress_timeout: GoDuration,
    #[serde(deserialize_with = "lenient")]
    pub retry_pause_growth_factor: f64,
    #[serde(deserialize_with = "lenient")]
    pub capture_log_tail: bool,
    #[serde(deserialize_with = "lenient")]
    pub keep_logs: bool,
    #[serde(deserialize_with = "lenient")]
    pub avoid_failed_nodes: bool,
    pub on_pod_failure: OnPodFailure,
    #[serde(deserialize_with = "lenient")]
    pub honor_do_not_retry: bool,
    #[serde(deserialize_with = "on_or_off")]
    pub agent: bool,
    pub deletion_on_failure_grace_period: GoDuration,
    pub time_limit: GoDuration,
    pub time_limit_signal: Warning,
    pub on_time_limit: OnTimeLimit,
    pub notify: String,
}

impl Default for FaultTolerance {
    fn default() -> Self {
        Self {
            admission_grace_period: GoDuration::seconds(60),
            warmup_grace_period: GoDuration::seconds(5 * 60),
            failure_grace_period: GoDuration::seconds(60),
            reset_pause: GoDuration::seconds(90),
            retry_limit: 3,
            deletion_grace_period: GoDuration::seconds(10 * 60),
            completion_grace_period: GoDuration::seconds(10 * 60),
            grace_period_ceiling: GoDuration::seconds(24 * 3600),
            success_ttl_ceiling: GoDuration::seconds(7 * 24 * 3600),
            ttl_after_finished: GoDuration::seconds(0),
            disruption_limit: 20,
            node_flag_grace_period: GoDuration::seconds(15),
            dead_node_deletion_grace_period: GoDuration::seconds(60),
            silent_node_grace_period: GoDuration::seconds(30),
            stable_run: GoDuration::seconds(60),
            retry_window: GoDuration::seconds(24 * 3600),
            progress_timeout: GoDuration::seconds(0),
            retry_pause_growth_factor: 1.0,
            capture_log_tail: false,
            keep_logs: true,
            avoid_failed_nodes: true,
            on_pod_failure: OnPodFailure::Auto,
            honor_do_not_retry: true,
            agent: true,
            deletion_on_failure_grace_period: GoDuration::seconds(0),
            time_limit: GoDuration::seconds(0),
            time_limit_signal: Warning::default(),
            on_time_limit: OnTimeLimit::Fail,
            notify: String::new(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Kueue {
    /// Who makes the Workloads: `external` (the operator), `builtin` (Kueue) or `off`. With `auto`, the operator finds out.
    #[serde(with = "auto_mode")]
    #[schemars(with = "String")]
    pub mode: Option<Mode>,
    /// A label selector. AppWrappers in other namespaces need no quota.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Map<String, Value>")]
    pub managed_jobs_namespace_selector: Option<LabelSelector>,
    /// An AppWrapper that names no queue waits. This is the default only if `enableKueueIntegrations: true` is written.
    #[serde(deserialize_with = "lenient")]
    pub manage_jobs_without_queue_name: bool,
    /// The labels that a Workload takes from its AppWrapper.
    pub label_keys_to_copy: Vec<String>,
    /// An AppWrapper is deleted this long after Kueue itself deactivated its Workload.
    #[serde(skip_serializing_if = "is_default")]
    pub after_deactivated_by_kueue: Option<GoDuration>,
    /// Workloads carry their pods' `resourceClaims`, for Kueue to [count](../kinds.md#quota).
    #[serde(deserialize_with = "lenient")]
    pub count_claims: bool,
    /// The timeout of Kueue's `waitForPodsReady`, or `0s` if that is off. The webhook warns of longer waits.
    pub pods_ready_timeout: GoDuration,
}

impl Default for Kueue {
    fn default() -> Self {
        Self {
            mode: None,
            managed_jobs_namespace_selector: None,
            manage_jobs_without_queue_name: false,
            label_keys_to_copy: Vec::new(),
            after_deactivated_by_kueue: None,
            count_claims: true,
            pods_ready_timeout: GoDuration::seconds(30 * 60),
        }
    }
}

/// Who keeps an AppWrapper and its Workload in step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    /// This operator.
    External,
    /// Kueue's own integration.
    Builtin,
    /// Nobody.
    Off,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::External, Self::Builtin, Self::Off];

    pub fn name(self) -> &'static str {
        match self {
            Self::External => "external",
            Self::Builtin => "builtin",
            Self::Off => "off",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.name() == name)
    }
}

mod auto_mode {
    use super::*;

    pub fn serialize<S: serde::Serializer>(mode: &Option<Mode>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(mode.map_or("auto", Mode::name))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Mode>, D::Error> {
        match spelt::<D, String>(deserializer)?.as_str() {
            "auto" => Ok(None),
            // YAML reads an unquoted `off` as false.
            "false" => Ok(Some(Mode::Off)),
            name => Mode::named(name)
                .map(Some)
                .ok_or_else(|| de::Error::custom(format!("{name:?} is not auto, external, builtin or off"))),
        }
    }
}

impl Settings {
    /// An error starts with the key's path.
    pub fn validate(&self) -> Result<(), String> {
        let require = |holds: bool, key: &str, rule: &str| if holds { Ok(()) } else { Err(format!("{key}: {rule}")) };
        self.fault_tolerance.validate().map_err(|error| format!("faultTolerance.{error}"))?;
        self.autoscaler.gang_capacity.validate().map_err(|error| format!("autoscaler.gangCapacity.{error}"))?;
        let weight = self.autopilot.prefer_no_schedule_weight;
        require((1..=100).contains(&weight), "autopilot.preferNoScheduleWeight", "must be from 1 to 100")?;
        let fraction = self.node_health.circuit_breaker.max_fraction;
        require((0.0..=1.0).contains(&fraction), "nodeHealth.circuitBreaker.maxFraction", "must be from 0 to 1")?;
        let names = [
            ("schedulerName", &self.scheduler_name),
            ("defaultQueueName", &self.default_queue_name),
            ("slackQueueName", &self.slack_queue_name),
        ];
        for (key, name) in names {
            require(name.is_empty() || is_dns_subdomain(name), key, "is not a Kubernetes object name")?;
        }
        let contradiction = self.kueue.mode == Some(Mode::External) && self.enable_kueue_integrations == Some(false);
        require(
            !contradiction,
            "kueue.mode",
            "external writes Workloads, which enableKueueIntegrations: false forbids",
        )?;
        if let Some(selector) = self.kueue.managed_jobs_namespace_selector.clone() {
            kube::core::Selector::try_from(selector)
                .map_err(|error| format!("kueue.managedJobsNamespaceSelector: {error}"))?;
        }
        for (index, rule) in self.node_health.rules.iter().enumerate() {
            rule.validate().map_err(|error| format!("nodeHealth.rules[{index}]: {error}"))?;
        }
        for (index, profile) in self.kinds.iter().enumerate() {
            profile.validate().map_err(|error| format!("kinds[{index}]: {error}"))?;
        }
        namespaces::validate(&self.policies, &self.receivers)
    }
}

impl FaultTolerance {
    fn validate(&self) -> Result<(), String> {
        let (zero, ceiling, defaults) = (GoDuration::default(), self.grace_period_ceiling, Self::default());
        // A ceiling that was valid for the Go operator stays so: defaults of keys that it lacks are only clamped.
        let if_set = |period: GoDuration, default: GoDuration| if period == default { zero } else { period };
        let periods = [
            ("admissionGracePeriod", self.admission_grace_period),
            ("warmupGracePeriod", self.warmup_grace_period),
            ("failureGracePeriod", self.failure_grace_period),
            ("resetPause", self.reset_pause),
            ("deletionGracePeriod", self.deletion_grace_period),
            ("progressTimeout", self.progress_timeout),
            ("completionGracePeriod", if_set(self.completion_grace_period, defaults.completion_grace_period)),
            ("stableRun", if_set(self.stable_run, defaults.stable_run)),
            ("silentNodeGracePeriod", if_set(self.silent_node_grace_period, defaults.silent_node_grace_period)),
            ("nodeFlagGracePeriod", if_set(self.node_flag_grace_period, defaults.node_flag_grace_period)),
            (
                "deadNodeDeletionGracePeriod",
                if_set(self.dead_node_deletion_grace_period, defaults.dead_node_deletion_grace_period),
            ),
        ];
        if let Some((key, period)) = periods.iter().find(|(_, period)| *period < zero || *period > ceiling) {
            return Err(format!("{key}: {period} is not between 0s and gracePeriodCeiling ({ceiling})"));
        }
        if self.admission_grace_period > self.warmup_grace_period {
            let (admission, warmup) = (self.admission_grace_period, self.warmup_grace_period);
            return Err(format!("admissionGracePeriod: {admission} is above warmupGracePeriod ({warmup})"));
        }
        if self.retry_window < zero {
            return Err(format!("retryWindow: {} is below 0s", self.retry_window));
        }
        if self.success_ttl_ceiling <= zero {
            return Err("successTTLCeiling: must be positive".into());
        }
        if !(1.0..f64::INFINITY).contains(&self.retry_pause_growth_factor) {
            return Err("retryPauseGrowthFactor: must be at least 1".into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str) -> Settings {
        Settings::deserialize(&crate::util::yaml::documents(yaml).unwrap()[0]).unwrap()
    }

    #[test]
    fn the_defaults_read_back_as_written() {
        assert_eq!(read(&serde_saphyr::to_string(&Settings::default()).unwrap()), Settings::default());
        assert_eq!(Settings::default().validate(), Ok(()));
    }

    #[test]
    fn values_read_as_admins_type_them() {
        let settings = read("kueue: {mode: off}\nfaultTolerance: {retryLimit: '5'}\ndefaultQueueName: 2024");
        assert_eq!(settings.kueue.mode, Some(Mode::Off));
        assert_eq!((settings.fault_tolerance.retry_limit, settings.default_queue_name.as_str()), (5, "2024"));
    }

    #[test]
    fn taints_for_another_resource_add_to_the_default() {
        let settings = read("autopilot: {resourceTaints: {amd.com/gpu: [{key: k, value: v, effect: NoExecute}]}}");
        assert_eq!(Vec::from_iter(settings.autopilot.resource_taints.keys()), ["amd.com/gpu", "nvidia.com/gpu"]);
    }

    #[test]
    fn an_invalid_value_names_its_key() {
        let cases = [
            ("faultTolerance: {resetPause: 25h}", "faultTolerance.resetPause:"),
            ("faultTolerance: {admissionGracePeriod: 6m}", "faultTolerance.admissionGracePeriod:"),
            ("faultTolerance: {successTTLCeiling: 0}", "faultTolerance.successTTLCeiling:"),
            ("nodeHealth: {rules: [{effect: NoExecute}]}", "nodeHealth.rules[0]:"),
            ("kinds: [{apiVersion: a/v1, kind: A, podSets: [{path: spec}]}]", "kinds[0]:"),
        ];
        for (yaml, key) in cases {
            let error = read(yaml).validate().unwrap_err();
            assert!(error.starts_with(key), "{error}");
        }
    }
}
