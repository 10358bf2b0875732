//! The fields of a pod that are read, as the API server sends them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::Time;
use crate::api::meta::Meta;
use crate::api::names::AGENT;
use crate::api::quantity::Resources;
use crate::util::text::one_line;

pub(super) const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// The reasons that the operator gives `DisruptionTarget`.
pub(super) const NODE_FLAGGED: &str = "EvictionFromFlaggedNode";
pub(super) const NODE_LEAVING: &str = "EvictionFromLeavingNode";

/// The condition in which the operator stores a stop that only events showed.
pub(super) const STOPPED: &str = "workload.codeflare.dev/Stopped";

/// The reason of that condition. The kubelet also says that it is stopping a pod that it evicts, so the more telling
/// kinds come first.
#[derive(Clone, Copy, Debug, Eq, strum::IntoStaticStr, Ord, PartialEq, PartialOrd)]
pub(crate) enum StopKind {
    Evicted,
    ProbeFailed,
    Deleted,
}

#[derive(Clone, Copy)]
pub(crate) struct Container<'a> {
    pub status: &'a ContainerStatus,
    pub spec: Option<&'a WireContainer>,
    pub r#type: ContainerType,
}

impl Container<'_> {
    /// Every action of a restart rule starts the container again.
    pub fn has_rule_for(&self, end: &StateDetail) -> bool {
        let mut codes = self.spec.iter().flat_map(|spec| &spec.restart_policy_rules).map(|rule| &rule.exit_codes);
        codes.any(|codes| codes.values.contains(&end.exit_code) == (codes.operator == "In"))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ContainerType {
    Main,
    Init,
    Sidecar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Wire {
    pub metadata: Meta,
    pub spec: WireSpec,
    pub status: WireStatus,
}

impl Wire {
    pub fn condition(&self, r#type: &str) -> Option<&WireCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// The pod is a Job's, and that Job will not count it from now on.
    pub fn is_untracked(&self) -> bool {
        let is_jobs = self.metadata.controller().is_some_and(|it| it.api_version == "batch/v1" && it.kind == "Job");
        is_jobs && !self.metadata.has_finalizer(JOB_TRACKING)
    }

    pub fn is_gated_spare(&self) -> bool {
        self.spec.scheduling_gates.iter().any(|gate| gate.name == crate::api::names::SPARE_GATE)
    }

    pub fn is_evicted_by_us(&self) -> bool {
        let target = self.condition("DisruptionTarget").filter(|target| target.status == "True");
        target.is_some_and(|target| [NODE_FLAGGED, NODE_LEAVING].contains(&target.reason.as_str()))
    }

    /// The agent's init container is no part of the job's work.
    fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.all_container_statuses().filter(|status| status.name != AGENT)
    }

    pub(super) fn all_container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    /// Each container's status, with its spec and type.
    pub fn containers(&self) -> impl Iterator<Item = Container<'_>> {
        self.container_statuses().map(|status| {
            let is_it = |spec: &&WireContainer| spec.name == status.name;
            let init = self.spec.init_containers.iter().find(is_it);
            let r#type = match init {
                Some(init) if init.is_sidecar() => ContainerType::Sidecar,
                Some(_) => ContainerType::Init,
                None => ContainerType::Main,
            };
            Container { status, r#type, spec: init.or_else(|| self.spec.containers.iter().find(is_it)) }
        })
    }

    /// A container's own policy overrides the pod's.
    pub fn restart_policy_of<'a>(&'a self, container: Container<'a>) -> &'a str {
        let own = container.spec.map(|spec| spec.restart_policy.as_str()).filter(|own| !own.is_empty());
        own.filter(|_| container.r#type != ContainerType::Sidecar).unwrap_or(&self.spec.restart_policy)
    }

    /// The kubelet stops a pod for either. A volume in memory has no such limit, as a write past its size fails instead.
    pub fn has_storage_limit_or_probe(&self) -> bool {
        let mut scratch = self.spec.volumes.iter().filter_map(|volume| volume.empty_dir.as_ref());
        let mut containers = self.spec.containers.iter().chain(&self.spec.init_containers);
        scratch.any(|volume| volume.size_limit.is_some() && volume.medium != "Memory")
            || containers.any(|container| container.resources.limits.contains_key("ephemeral-storage"))
            || self.spec.containers.iter().any(WireContainer::may_be_killed_by_probe)
    }

    /// Neither Succeeded nor Failed.
    pub fn is_live(&self) -> bool {
        !matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Names no pod, so that pods with the same obstacle share one sentence.
    pub fn obstacle(&self) -> Option<String> {
        if let Some(scheduled) = self.condition("PodScheduled").filter(|scheduled| scheduled.status == "False") {
            let words = match scheduled.reason.as_str() {
                // Kueue's topology gate is an ordinary step of admission.
                "SchedulingGated" => {
                    let mut gates = self.spec.scheduling_gates.iter().map(|gate| gate.name.as_str());
                    format!("nothing has lifted the gate {}", gates.find(|gate| *gate != "kueue.x-k8s.io/topology")?)
                }
                _ => scheduled.message.clone(),
            };
            return Some(one_line(&format!("{}: {words}", scheduled.reason), 600));
        }
        self.container_statuses().find_map(|container| {
            let waiting = container.state.waiting.as_ref()?;
            let usual = matches!(waiting.reason.as_str(), "" | "ContainerCreating" | "PodInitializing");
            let sentence = format!(
                "{} in container {} ({}): {}",
                waiting.reason, container.name, container.image, waiting.message
            );
            (!usual).then(|| one_line(&sentence, 600))
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WireSpec {
    pub node_name: Option<String>,
    pub restart_policy: String,
    pub init_containers: Vec<WireContainer>,
    pub containers: Vec<WireContainer>,
    pub volumes: Vec<WireVolume>,
    scheduling_gates: Vec<WireGate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireGate {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WireVolume {
    pub name: String,
    empty_dir: Option<EmptyDir>,
    #[serde(flatten)]
    other_source: BTreeMap<String, Mount>,
}

impl WireVolume {
    /// What is written there may be read by another pod.
    pub fn is_shared(&self) -> bool {
        let private = ["configMap", "secret", "projected", "downwardAPI", "ephemeral", "image", "gitRepo"];
        self.other_source.iter().any(|(kind, source)| !source.read_only && !private.contains(&kind.as_str()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Mount {
    pub name: String,
    pub read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EmptyDir {
    medium: String,
    size_limit: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WireContainer {
    pub name: String,
    restart_policy: String,
    restart_policy_rules: Vec<RestartRule>,
    pub resources: WireResources,
    pub termination_message_policy: String,
    liveness_probe: Option<IgnoredAny>,
    pub readiness_probe: Option<IgnoredAny>,
    startup_probe: Option<IgnoredAny>,
    pub volume_mounts: Vec<Mount>,
    pub volume_devices: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RestartRule {
    exit_codes: ExitCodes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExitCodes {
    operator: String,
    values: Vec<i32>,
}

impl WireContainer {
    /// For an init container.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    pub fn may_be_killed_by_probe(&self) -> bool {
        self.liveness_probe.or(self.startup_probe).is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct WireResources {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WireStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    pub conditions: Vec<WireCondition>,
    #[serde(rename = "podIP")]
    pub pod_ip: String,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WireCondition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContainerStatus {
    pub name: String,
    pub image: String,
    pub ready: bool,
    pub state: ContainerState,
    pub last_state: ContainerState,
    allocated_resources_status: Vec<ResourceStatus>,
}

impl ContainerStatus {
    /// The device plugin or the driver says this of the very device that the container was given.
    pub fn unhealthy_resource(&self) -> Option<&str> {
        let is_unhealthy = |it: &&ResourceStatus| it.resources.iter().any(|device| device.health == "Unhealthy");
        self.allocated_resources_status.iter().find(is_unhealthy).map(|it| it.name.as_str())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceStatus {
    name: String,
    resources: Vec<ResourceHealth>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceHealth {
    health: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ContainerState {
    pub waiting: Option<StateDetail>,
    pub running: Option<StateDetail>,
    pub terminated: Option<StateDetail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StateDetail {
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}
