//! Putting the agent in front of a pod's command. Only the pod shows the final command of a TrainJob or an MPIJob.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::protocol::{AUDIENCE, Millis, Run};
use crate::api::names::{AGENT, AGENT_FOLDER, UNSUPERVISED};
use crate::api::status::Status;
use crate::model::components::pod_sets::DEFAULT_GRACE_SECONDS;
use crate::util::json::{items, list_at, map_at, normalized, text};

/// The variable that holds an agent's [`Setup`].
pub(crate) const SETUP: &str = "APPWRAPPER_AGENT";
/// Under `/var/run/secrets`, a read-only volume of the job's own could leave no room for it.
pub(crate) const TOKEN_FOLDER: &str = "/.appwrapper-token";
const TOKEN_VOLUME: &str = "appwrapper-agent-token";
/// The token must outlast a kubelet that is away.
const TOKEN_SECONDS: i64 = 24 * 3600;
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// Where agents come from, and how they reach the operator.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Access {
    pub image: String,
    /// A static program cannot safely use the resolver of another's image, so it gets an address.
    pub address: SocketAddr,
    pub host: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Setup {
    pub address: SocketAddr,
    /// The name in the operator's certificate.
    pub host: String,
    pub authorities: String,
    pub progress_pattern: Option<String>,
    pub termination_log: String,
    /// The pod's own time to stop.
    pub grace: Millis,
    /// The pod joins an attempt that is a restart in place, so its template's variables are out of date.
    pub run: Option<Run>,
    /// The pod is made while the others are halted, so its program must wait for the order to start.
    pub halted: bool,
}

/// Why a pod is left as it is. The names are reasons of `Supervised`.
#[derive(Clone, Copy, Debug, strum::EnumString, strum::IntoStaticStr, PartialEq)]
pub(crate) enum Unfit {
    NoCommand,
    SharedProcesses,
    Terminal,
    OwnInit,
    NotLinux,
}

impl Unfit {
    pub fn words(self) -> &'static str {
        match self {
            Self::NoCommand => "its container has no `command`; copy the image's entrypoint into that field",
            Self::SharedProcesses => "it shares its processes, by `hostPID` or `shareProcessNamespace`",
            Self::Terminal => "its container has a `tty`",
            Self::OwnInit => "its command is an init system, which must be the first process",
            Self::NotLinux => "it does not run on Linux",
        }
    }
}

/// The index of the container that does the work: the first that asks for a device, or else kubectl's default.
pub(crate) fn target(pod: &Value) -> Result<usize, Unfit> {
    let (spec, containers) = (&pod["spec"], items(&pod["spec"]["containers"]));
    let has_device = |container: &Value| {
        let limits = container["resources"]["limits"].as_object();
        limits.is_some_and(|it| it.keys().any(|name| name.contains('/'))) || container["resources"]["claims"].is_array()
    };
    let is_default = |container: &Value| container["name"] == pod["metadata"]["annotations"][DEFAULT_CONTAINER];
    let index = containers.iter().position(has_device).or_else(|| containers.iter().position(is_default)).unwrap_or(0);
    let container = &spec["containers"][index];
    match text(&container["command"][0]).rsplit('/').next().unwrap_or_default() {
        _ if spec["os"]["name"] == "windows" || spec["nodeSelector"]["kubernetes.io/os"] == "windows" => {
            Err(Unfit::NotLinux)
        }
        _ if spec["hostPID"] == true || spec["shareProcessNamespace"] == true => Err(Unfit::SharedProcesses),
        _ if container["tty"] == true => Err(Unfit::Terminal),
        "" => Err(Unfit::NoCommand),
        "init" | "systemd" => Err(Unfit::OwnInit),
        _ => Ok(index),
    }
}

/// Gives the pod its agent, or else an annotation that says why not.
pub(crate) fn inject(
    pod: &mut Value,
    access: &Access,
    authorities: &str,
    progress_pattern: Option<&str>,
    status: &Status,
) {
    if items(&pod["spec"]["initContainers"]).iter().any(|container| container["name"] == AGENT) {
        return;
    }
    let (first_name, index) = (pod["spec"]["containers"][0]["name"].clone(), target(pod));
    let annotations = map_at(pod, &["metadata", "annotations"]);
    let index = match index {
        Ok(index) => index,
        Err(unfit) => return drop(annotations.insert(UNSUPERVISED.into(), <&str>::from(unfit).into())),
    };
    // Without this, kubectl would remark on the init container at every `logs` and `exec`.
    annotations.entry(DEFAULT_CONTAINER).or_insert(first_name);

    let grace =
        pod["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(DEFAULT_GRACE_SECONDS).saturating_mul(1000);
    let container = &mut pod["spec"]["containers"][index];
    let (installer, program) = (installer(container, &access.image), format!("{AGENT_FOLDER}/agent"));
    let setup = Setup {
        address: access.address,
        host: access.host.clone(),
        authorities: authorities.into(),
        progress_pattern: progress_pattern.map(str::to_owned),
        termination_log: text(&container["terminationMessagePath"]).into(),
        grace: grace.try_into().unwrap_or(Millis::MAX),
        run: Run::of(status),
        halted: status.is_restarting_in_place(),
    };
    let container = map_at(container, &[]);
    list_at(container, "command").splice(..0, [program.into(), "run".into()]);
    // The kubelet would expand `$(NAME)` in the pattern.
    list_at(container, "env").push(json!({"name": SETUP, "value": json!(setup).to_string().replace('$', "\\u0024")}));
    list_at(container, "volumeMounts").extend([
        json!({"name": AGENT, "mountPath": AGENT_FOLDER}),
        json!({"name": TOKEN_VOLUME, "mountPath": TOKEN_FOLDER, "readOnly": true}),
    ]);
    let token =
        json!({"serviceAccountToken": {"audience": AUDIENCE, "expirationSeconds": TOKEN_SECONDS, "path": "token"}});
    let spec = map_at(pod, &["spec"]);
    list_at(spec, "initContainers").insert(0, installer);
    list_at(spec, "volumes").extend([
        json!({"name": AGENT, "emptyDir": {}}),
        json!({"name": TOKEN_VOLUME, "projected": {"sources": [token]}}),
    ]);
}

/// The init container asks for no more than the work, which changes neither the pod's class nor its quota. It runs as the
/// same user, so whatever policy admits the one admits the other.
fn installer(container: &Value, image: &str) -> Value {
    let pick = |from: &Value, keys: &[&str]| Value::from_iter(keys.iter().map(|key| (*key, from[key].clone())));
    let amounts = |bound: &str| {
        let mut amounts = pick(&container["resources"][bound], &["cpu", "memory", "ephemeral-storage"]);
        // The kubelet would pin whole cores with no regard for the GPU's NUMA node, and the work would inherit them.
        if let Ok(cores @ 1..) = text(&amounts["cpu"]).parse::<u32>() {
            amounts["cpu"] = format!("{}m", u64::from(cores) * 1000 - 1).into();
        }
        amounts
    };
    let identity = ["runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile", "seLinuxOptions"];
    let mut security = pick(&container["securityContext"], &identity);
    let strictest =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    json_patch::merge(&mut security, &strictest);
    normalized(&json!({
        "name": AGENT,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": [format!("/{AGENT}"), "install", AGENT_FOLDER],
        "resources": {"requests": amounts("requests"), "limits": amounts("limits")},
        "securityContext": security,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": AGENT, "mountPath": AGENT_FOLDER}],
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(patch: Value) -> Value {
        let mut pod = json!({"spec": {"containers": [{"name": "main", "command": ["torchrun", "a.py"]}]}});
        json_patch::merge(&mut pod, &json!({"spec": patch}));
        pod
    }

    #[test]
    fn the_container_that_does_the_work_is_chosen_or_the_pod_is_left_alone() {
        let gpu = json!({"name": "b", "command": ["x"], "resources": {"limits": {"nvidia.com/gpu": 1}}});
        let cases = [
            (json!({}), Ok(0)),
            (json!({"containers": [{"name": "proxy"}, gpu]}), Ok(1)),
            (json!({"containers": [{"name": "a", "args": ["x"]}]}), Err(Unfit::NoCommand)),
            (json!({"containers": []}), Err(Unfit::NoCommand)),
            (json!({"containers": [{"name": "a", "command": ["/init"]}]}), Err(Unfit::OwnInit)),
            (json!({"containers": [{"name": "a", "command": ["sh"], "tty": true}]}), Err(Unfit::Terminal)),
            (json!({"hostPID": true}), Err(Unfit::SharedProcesses)),
            (json!({"shareProcessNamespace": true}), Err(Unfit::SharedProcesses)),
            (json!({"os": {"name": "windows"}}), Err(Unfit::NotLinux)),
        ];
        for (patch, expected) in cases {
            assert_eq!(target(&pod(patch.clone())), expected, "{patch}");
        }
    }

    #[test]
    fn injection_happens_once_asks_for_no_more_and_keeps_a_pattern_as_text() {
        let amounts = json!({"cpu": "2", "memory": "1Gi", "nvidia.com/gpu": "8"});
        let main = json!({"name": "main", "command": ["a"], "resources": {"requests": amounts, "limits": amounts}});
        let (mut pod, pattern) = (pod(json!({"containers": [main]})), "^$(HOME) step$$");
        let access = Access { image: "operator".into(), address: ([10, 0, 0, 1], 9444).into(), host: "host".into() };
        (0..2).for_each(|_| inject(&mut pod, &access, "", Some(pattern), &Status::default()));
        let (main, own) = (&pod["spec"]["containers"][0], json!({"cpu": "1999m", "memory": "1Gi"}));
        assert_eq!(main["command"], json!(["/.appwrapper/agent", "run", "a"]));
        assert_eq!(pod["spec"]["initContainers"][0]["resources"], json!({"requests": own, "limits": own}));
        let setup = text(&main["env"][0]["value"]);
        assert!(!setup.contains('$'), "{setup}");
        assert_eq!(serde_json::from_str::<Setup>(setup).unwrap().progress_pattern.as_deref(), Some(pattern));
    }
}
