//! Whether a pod has an agent, and which of its containers could write where a successor reads.

use std::net::IpAddr;

use super::wire::{Wire, WireContainer};
use crate::api::names::{AGENT, AGENT_FOLDER, UNSUPERVISED};
use crate::util::text::one_line;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Injection {
    Absent,
    /// The webhook has left the pod alone, for the reason of this name.
    Declined(Box<str>),
    Done(Box<Agent>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Agent {
    /// The container that it supervises.
    pub container: String,
    pub address: Option<IpAddr>,
    /// How it keeps the pod from starting.
    pub obstacle: Option<String>,
}

/// The containers that have a volume mounted for writing which outlasts the pod.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Writers {
    None,
    /// The agent can freeze them all.
    Supervised,
    Unsupervised,
}

fn is_supervised(container: &WireContainer) -> bool {
    container.name != AGENT && container.volume_mounts.iter().any(|mount| mount.name == AGENT)
}

impl Injection {
    pub(super) fn of(pod: &Wire) -> Self {
        let Some(container) = pod.spec.containers.iter().find(|container| is_supervised(container)) else {
            let reason = pod.metadata.annotations.get(UNSUPERVISED);
            return reason.map_or(Self::Absent, |reason| Self::Declined(one_line(reason, 32).into()));
        };
        let obstacle = pod.all_container_statuses().find_map(|status| {
            let (waiting, ended) = (status.state.waiting.as_ref(), status.state.terminated.as_ref());
            let is_stuck = |reason: &str| !["", "PodInitializing", "ContainerCreating"].contains(&reason);
            // A container that the kubelet lost or killed says nothing against the agent.
            let has_failed = |reason: &str, code| ["Error", "StartError", "OOMKilled"].contains(&reason) && code != 143;
            let detail = match status.name == AGENT {
                true => waiting
                    .filter(|it| is_stuck(&it.reason))
                    .or(ended.filter(|it| has_failed(&it.reason, it.exit_code))),
                false => ended.filter(|it| it.reason == "StartError" && it.message.contains(AGENT_FOLDER)),
            };
            detail
                .filter(|_| !pod.metadata.is_deleting())
                .map(|it| one_line(&format!("{}: {}", it.reason, it.message), 400))
        });
        Self::Done(Box::new(Agent {
            container: container.name.clone(),
            address: pod.status.pod_ip.parse().ok(),
            obstacle,
        }))
    }
}

impl Writers {
    pub(super) fn of(pod: &Wire) -> Self {
        let is_shared = |name: &str| pod.spec.volumes.iter().any(|volume| volume.name == name && volume.is_shared());
        // An init container that has ended writes no more.
        let inits = pod.spec.init_containers.iter().filter(|it| it.is_sidecar() || pod.status.phase == "Pending");
        let writers = pod.spec.containers.iter().chain(inits).filter(|container| {
            container
                .volume_mounts
                .iter()
                .chain(&container.volume_devices)
                .any(|it| !it.read_only && is_shared(&it.name))
        });
        writers
            .map(|it| if is_supervised(it) { Self::Supervised } else { Self::Unsupervised })
            .max()
            .unwrap_or(Self::None)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::pods::fixtures::pod;

    #[test]
    fn only_a_writable_volume_that_outlasts_the_pod_makes_a_writer() {
        let with = |source: Value, mount: Value| {
            let main = json!({"name": "main", "volumeMounts": [mount]});
            let mut volume = json!({"name": "v"});
            json_patch::merge(&mut volume, &source);
            pod("a").with(json!({"spec": {"volumes": [volume], "containers": [main]}})).read().writers
        };
        let (writable, claim) = (json!({"name": "v"}), json!({"persistentVolumeClaim": {"claimName": "c"}}));
        let cases = [
            (claim.clone(), writable.clone(), Writers::Unsupervised),
            (json!({"nfs": {}}), writable.clone(), Writers::Unsupervised),
            (json!({"hostPath": {}}), writable.clone(), Writers::Unsupervised),
            (json!({"csi": {"readOnly": true}}), writable.clone(), Writers::None),
            (json!({"emptyDir": {}}), writable.clone(), Writers::None),
            (json!({"configMap": {}}), writable.clone(), Writers::None),
            (json!({"ephemeral": {}}), writable, Writers::None),
            (claim, json!({"name": "v", "readOnly": true}), Writers::None),
        ];
        for (source, mount, expected) in cases {
            assert_eq!(with(source.clone(), mount), expected, "{source}");
        }
        assert_eq!(pod("a").writing().supervised().read().writers, Writers::Supervised);
    }
}
