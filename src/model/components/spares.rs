//! Spares: idle pods beyond a gang's size, each of which holds a node and has its image pulled there.
//!
//! They are one more component, so that Kueue counts them in either mode and their Job makes up for one that is used.

use serde_json::{Value, json};

use super::kinds::Kinds;
use super::pod_sets;
use crate::api::appwrapper::{Component, Template};
use crate::api::{Strings, names};
use crate::config::policy::ComponentPolicy;
use crate::util::json::{items, normalized};

/// What decides where a pod may run, and whether its images can be pulled.
const OF_POD: [&str; 10] = [
    "imagePullSecrets",
    "nodeSelector",
    "priorityClassName",
    "resourceClaims",
    "runtimeClassName",
    "schedulerName",
    "securityContext",
    "serviceAccount",
    "serviceAccountName",
    "tolerations",
];
const OF_CONTAINER: [&str; 5] = ["image", "imagePullPolicy", "name", "resources", "securityContext"];

pub(crate) fn is_spares(component: &Component) -> bool {
    ComponentPolicy::new(&component.annotations).spare
}

/// The template of the widest pod set, which is the one that spares stand in for.
pub(crate) fn model(components: &[Component], kinds: &Kinds) -> Option<Value> {
    let at_work = components.iter().filter(|it| !ComponentPolicy::new(&it.annotations).auxiliary);
    let parsed = Vec::from_iter(at_work.filter_map(|it| pod_sets::parse(it, None, kinds).ok()));
    let widest = parsed.iter().flat_map(|it| it.pod_templates()).max_by_key(|(set, _)| set.count());
    widest.map(|(_, pod)| pod.clone())
}

pub(crate) fn component(model: &Value, count: i64) -> Component {
    let pick = |from: &Value, keys: &[&str]| Value::from_iter(keys.iter().map(|key| (*key, from[key].clone())));
    let sidecars = items(&model["spec"]["initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
    let containers = items(&model["spec"]["containers"]).iter().chain(sidecars).map(|container| {
        let mut idle = pick(container, &OF_CONTAINER);
        idle["command"] = json!(["sleep", u32::MAX.to_string()]);
        idle
    });
    // A spare that shares its node with a rank would be lost with it.
    let apart = json!({
        "labelSelector": {}, "matchLabelKeys": [names::APPWRAPPER_LABEL], "topologyKey": names::HOSTNAME_LABEL,
    });
    let mut spec = pick(&model["spec"], &OF_POD);
    let own = json!({
        "containers": Value::from_iter(containers),
        "affinity": {
            "nodeAffinity": model["spec"]["affinity"]["nodeAffinity"],
            "podAntiAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}],
            },
        },
        "automountServiceAccountToken": false,
        "restartPolicy": "Never",
        "schedulingGates": [{"name": names::SPARE_GATE}],
        "terminationGracePeriodSeconds": 0,
    });
    json_patch::merge(&mut spec, &own);
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"generateName": "spares-"},
        "spec": {"parallelism": count, "completions": count, "backoffLimit": i32::MAX, "template": {"spec": spec}},
    });
    Component {
        annotations: Strings::from([names::AUXILIARY, names::SPARE].map(|key| (key.into(), "true".into()))),
        pod_sets: Vec::new(),
        pod_set_infos: Vec::new(),
        template: Template::new(&normalized(&job)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spare_asks_for_what_a_rank_does_and_has_nothing_else_of_it() {
        let job = |pods: i64, image: &str| {
            let container = json!({
                "name": "main", "image": image, "command": ["train"], "resources": {"limits": {"nvidia.com/gpu": 8}},
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            });
            let spec = json!({"containers": [container], "nodeSelector": {"gpu": "h100"}, "subdomain": "gang"});
            let template = json!({"metadata": {"labels": {"app": "gang"}}, "spec": spec});
            json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"parallelism": pods, "template": template}})
        };
        let components = json!([
            {"template": job(1, "launcher")},
            {"template": job(4, "worker")},
            {"template": job(9, "helper"), "annotations": {names::AUXILIARY: "true"}},
        ]);
        let components: Vec<Component> = serde_json::from_str(&components.to_string()).unwrap();
        let spares = component(&model(&components, &Kinds::new(&[])).unwrap(), 2);
        assert!(is_spares(&spares) && !is_spares(&components[2]));

        let job = spares.template.parse().unwrap();
        let (pod, container) = (&job["spec"]["template"], &job["spec"]["template"]["spec"]["containers"][0]);
        let taken =
            [&job["spec"]["parallelism"], &container["image"], &container["resources"], &pod["spec"]["nodeSelector"]];
        assert_eq!(json!(taken), json!([2, "worker", {"limits": {"nvidia.com/gpu": 8}}, {"gpu": "h100"}]));
        assert_eq!([&pod["metadata"], &pod["spec"]["subdomain"], &container["volumeMounts"]], [&Value::Null; 3]);
    }
}
