//! What a placeholder copies from its pod: all that scheduling reads, and nothing that runs or grants anything.

use serde_json::{Value, json};

use super::check::Request;
use super::peers::Peers;
use crate::api::appwrapper::{AppWrapper, PodSetInfo};
use crate::api::{Strings, names};
use crate::config::autoscaler::GangCapacity;
use crate::model::components::kinds::Kinds;
use crate::model::components::protection::ON_PODS;
use crate::model::components::{pod_sets, requests};
use crate::model::gang::fence;
use crate::model::gang::placeholder::{FLAVORS, LABEL, POD_SET_LABEL, Shape};
use crate::util::json::{items, list_at, map_at, normalized, text};

/// Pods that ask for nothing are bounded by no quota.
const MOST_PODS: i64 = 10_000;
const COPIED: [&str; 8] = [
    "affinity",
    "hostNetwork",
    "nodeName",
    "nodeSelector",
    "runtimeClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
];
/// Controllers put these on their pods, with their own object's name.
const OWNER_LABELS: [&str; 4] =
    ["job-name", "batch.kubernetes.io/job-name", "training.kubeflow.org/job-name", "jobset.sigs.k8s.io/jobset-name"];
const NOBODY: u32 = 65534;

/// An error says why the gang cannot be imitated.
pub(super) fn shapes(
    appwrapper: &AppWrapper,
    kinds: &Kinds,
    request: &Request,
    additions: &[PodSetInfo],
    settings: &GangCapacity,
) -> Result<Vec<Shape>, String> {
    let components = pod_sets::parse_all(appwrapper, kinds)?;
    let templates = components.iter().flat_map(|component| {
        component.pod_templates().map(|(set, pod)| (set, pod, text(&component.resource["metadata"]["name"])))
    });
    let sets: Vec<_> = templates.zip(additions).collect();
    if sets.iter().map(|((set, ..), _)| set.count()).sum::<i64>() > MOST_PODS {
        return Err(format!("it has more than {MOST_PODS} pods"));
    }
    let labels: Vec<_> = sets.iter().map(|((_, pod, owner), info)| labels_of(pod, owner, appwrapper, info)).collect();
    let (reservation, namespace) = (request.reservation(), &appwrapper.metadata.namespace);
    let peers = Peers { reservation: &reservation, namespace, labels: &labels };
    let prefix: String = appwrapper.metadata.name.replace('.', "-").chars().take(36).collect();

    let mut shapes = Vec::new();
    // Kueue gates the pods that it has placed itself, on nodes that exist.
    for (index, ((set, pod, _), info)) in
        sets.iter().enumerate().filter(|(_, (_, info))| info.scheduling_gates.is_empty())
    {
        if !items(&pod["spec"]["resourceClaims"]).is_empty() {
            return Err(format!("the pods at {} use resourceClaims, which no placeholder can hold for them", set.path));
        }
        let mut spec = inert_spec(&pod["spec"], settings, request.user.unwrap_or(NOBODY));
        admit(&mut spec, info, &request.workload.metadata.uid);
        peers.restate(&mut spec, index);
        let mut annotations = Value::from_iter(ON_PODS);
        annotations[FLAVORS] = request.flavors().join(",").into();
        let metadata = json!({
            "labels": {LABEL: reservation, POD_SET_LABEL: index.to_string()},
            "annotations": annotations,
            "ownerReferences": [appwrapper.controller_reference()],
        });
        let claims = items(&pod["spec"]["volumes"]).iter().map(|volume| &volume["persistentVolumeClaim"]["claimName"]);
        shapes.push(Shape {
            names: (0..set.count()).map(|number| format!("{prefix}-room-{reservation}-{index}-{number}")).collect(),
            pod: json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
            volume_claims: claims.filter_map(Value::as_str).map(str::to_owned).collect(),
        });
    }
    Ok(shapes)
}

fn spelt(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn labels_of(pod: &Value, owner: &str, appwrapper: &AppWrapper, info: &PodSetInfo) -> Strings {
    let own =
        pod["metadata"]["labels"].as_object().into_iter().flatten().map(|(key, value)| (key.clone(), spelt(value)));
    let mut labels: Strings =
        OWNER_LABELS.into_iter().map(|key| (key.to_owned(), owner.to_owned())).chain(own).collect();
    labels.insert(names::APPWRAPPER_LABEL.into(), appwrapper.metadata.name.clone());
    labels.extend(info.labels.clone());
    labels
}

/// A placeholder meets the restricted Pod Security level wherever the real pod does.
fn inert_spec(real: &Value, settings: &GangCapacity, user: u32) -> Value {
    let amounts = requests::effective(real);
    let stays = |container: &&Value| container["restartPolicy"] == "Always";
    let lasting = items(&real["initContainers"]).iter().filter(stays).chain(items(&real["containers"]));
    let ports = lasting.flat_map(|container| items(&container["ports"]));
    let on_host = ports.filter(|port| real["hostNetwork"] == true || port["hostPort"].as_i64() > Some(0));
    let unnamed = |port: &Value| {
        Value::from_iter(["containerPort", "hostPort", "hostIP", "protocol"].map(|key| (key, port[key].clone())))
    };
    let mut spec = json!({
        "containers": [{
            "name": "placeholder",
            "image": settings.placeholder_image,
            "command": ["sleep", "infinity"],
            "resources": {"requests": amounts, "limits": amounts},
            "ports": on_host.map(unnamed).collect::<Value>(),
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
        "securityContext": {"runAsNonRoot": true, "runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"}},
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "priorityClassName": settings.priority_class_name,
        "terminationGracePeriodSeconds": 1,
    });
    COPIED.into_iter().for_each(|field| spec[field] = real[field].clone());
    normalized(&spec)
}

fn admit(spec: &mut Value, info: &PodSetInfo, workload_uid: &str) {
    let selector = map_at(spec, &["nodeSelector"]);
    selector.values_mut().for_each(|value| *value = spelt(value).into());
    selector.extend(info.node_selector.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
    let tolerations = list_at(map_at(spec, &[]), "tolerations");
    for toleration in
        info.tolerations.iter().map(|toleration| json!(toleration)).chain([fence::toleration(workload_uid)])
    {
        if !tolerations.contains(&toleration) {
            tolerations.push(toleration);
        }
    }
}
