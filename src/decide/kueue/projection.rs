//! A Workload's pod sets.
//!
//! Containers are projected exactly as Kueue's own integration projects them, since it compares them, and would
//! delete a running job's Workload over any difference. What that leaves uncounted goes into `overhead`, which Kueue
//! counts and does not compare.

use k8s_openapi::api::core::v1::{Affinity, PodResourceClaim, SecurityContext, Toleration};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::observation::JobSide;
use super::topology;
use crate::api::quantity::{Quantity, Resources, resources};
use crate::model::components::affinity::{Exclusion, exclude};
use crate::model::components::pod_sets::Parsed;
use crate::model::components::requests;
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::util::json::{items, normalized, text};

pub(super) fn pod_sets(side: &JobSide, components: &[Parsed]) -> Result<Vec<Value>, String> {
    let templates = components.iter().flat_map(Parsed::pod_templates).enumerate();
    let project = |(index, (pod_set, template)): (usize, (&crate::api::pod_set::PodSet, &Value))| {
        let (metadata, mut spec) = (&template["metadata"], pod_spec(&template["spec"], side.catalog));
        spec["affinity"] = affinity(template, side.exclusions);
        if side.settings.kueue.count_claims {
            spec["resourceClaims"] = json!(known_fields::<Vec<PodResourceClaim>>(&template["spec"]["resourceClaims"]));
        }
        Ok(normalized(&json!({
            "name": pod_set_name(&side.appwrapper.metadata.name, index),
            "count": pod_set.count(),
            "topologyRequest": topology::request(&metadata["annotations"], &pod_set.annotations)?,
            "template": {
                "metadata": {"labels": only_strings(&metadata["labels"]), "annotations": only_strings(&metadata["annotations"])},
                "spec": spec,
            },
        })))
    };
    templates.map(project).collect()
}

/// The pods will have this affinity, once they are created.
pub(super) fn affinity(pod_template: &Value, exclusions: &[Exclusion]) -> Value {
    let mut pod = pod_template.clone();
    exclude(&mut pod, exclusions);
    json!(known_fields::<Affinity>(&pod["spec"]["affinity"]))
}

/// A Workload made without it would leave its overhead uncounted, and no pod could be created either.
pub(super) fn require_runtime_classes(components: &[Parsed], catalog: &Catalog) -> Result<(), String> {
    let templates = components.iter().flat_map(Parsed::pod_templates);
    let mut names = templates.map(|(_, template)| text(&template["spec"]["runtimeClassName"]));
    let missing = names.find(|name| !name.is_empty() && catalog.get(Kind::RuntimeClass, name).is_none());
    missing.map_or(Ok(()), |name| Err(format!("the RuntimeClass {name:?} does not exist")))
}

/// Must be a DNS label, which an AppWrapper's name need not be.
fn pod_set_name(appwrapper_name: &str, index: usize) -> String {
    let suffix = format!("-{index}");
    appwrapper_name.replace('.', "-").chars().take(63 - suffix.len()).collect::<String>() + &suffix
}

fn only_strings(map: &Value) -> Option<Map<String, Value>> {
    Some(
        map.as_object()?
            .iter()
            .filter(|(_, value)| value.is_string())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect(),
    )
}

fn or_default<'a>(value: &'a Value, default: &'a str) -> &'a str {
    value.as_str().filter(|text| !text.is_empty()).unwrap_or(default)
}

fn pod_spec(spec: &Value, catalog: &Catalog) -> Value {
    let containers =
        |list: &str| Some(items(&spec[list]).iter().map(container).collect::<Vec<_>>()).filter(|list| !list.is_empty());
    let mut projected = json!({
        "containers": containers("containers"),
        "initContainers": containers("initContainers"),
        "tolerations": known_fields::<Vec<Toleration>>(&spec["tolerations"]),
        "restartPolicy": or_default(&spec["restartPolicy"], "Always"),
        "dnsPolicy": or_default(&spec["dnsPolicy"], "ClusterFirst"),
        "schedulerName": or_default(&spec["schedulerName"], "default-scheduler"),
        "preemptionPolicy": or_default(&spec["preemptionPolicy"], "PreemptLowerPriority"),
        "securityContext": spec["securityContext"].as_object().cloned().unwrap_or_default(),
        "terminationGracePeriodSeconds": spec["terminationGracePeriodSeconds"].is_null().then_some(30),
    });
    for kept in ["nodeSelector", "nodeName", "topologySpreadConstraints", "priorityClassName"] {
        projected[kept] = spec[kept].clone();
    }
    let mut overhead =
        resources(catalog.get(Kind::RuntimeClass, text(&spec["runtimeClassName"])).unwrap_or(&Value::Null));
    overhead.extend(resources(&spec["overhead"]));
    let counted = requests::effective(&projected);
    let uncounted = requests::effective(spec).into_iter().map(|(name, amount)| {
        let rest = amount - counted.get(&name).copied().unwrap_or_default();
        (name, rest)
    });
    requests::add(&mut overhead, &uncounted.filter(|(_, rest)| *rest > Quantity::ZERO).collect());
    projected["overhead"] = json!(non_empty(overhead));
    projected
}

fn non_empty(amounts: Resources) -> Option<Resources> {
    Some(amounts).filter(|amounts| !amounts.is_empty())
}

/// For what is compared: a field that the Workload's schema prunes would make it differ for ever.
fn known_fields<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(normalized(value)).ok()
}

fn container(container: &Value) -> Value {
    let amounts = |bound: &str| non_empty(resources(&container["resources"][bound]));
    let pull_policy = if follows_latest(text(&container["image"])) { "Always" } else { "IfNotPresent" };
    json!({
        "name": container["name"],
        "image": container["image"],
        "command": container["command"],
        "args": container["args"],
        "securityContext": known_fields::<SecurityContext>(&container["securityContext"]),
        "resources": {"requests": amounts("requests"), "limits": amounts("limits")},
        "terminationMessagePath": or_default(&container["terminationMessagePath"], "/dev/termination-log"),
        "terminationMessagePolicy": or_default(&container["terminationMessagePolicy"], "File"),
        "imagePullPolicy": or_default(&container["imagePullPolicy"], pull_policy),
    })
}

/// A well-formed image reference follows `latest` if it has that tag, or neither tag nor digest.
fn follows_latest(image: &str) -> bool {
    let (named, digest) = image.split_once('@').map_or((image, None), |(named, digest)| (named, Some(digest)));
    let (name, tag) = named
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or((named, None), |(name, tag)| (name, Some(tag)));
    let is_host = |first: &str| {
        first.contains(['.', ':']) && first.chars().all(|c| c.is_ascii_alphanumeric() || ".-:".contains(c))
    };
    let repository = name.split_once('/').filter(|(first, _)| is_host(first)).map_or(name, |(_, rest)| rest);
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let well_formed = repository.split('/').all(|part| {
        part.starts_with(is_word) && part.ends_with(is_word) && part.chars().all(|c| is_word(c) || "._-".contains(c))
    });
    well_formed && tag.map_or(digest.is_none(), |tag| tag == "latest")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::meta::Key;

    #[test]
    fn the_pull_policy_defaults_as_the_api_servers_does() {
        for image in ["busybox", "busybox:latest", "localhost:5000/a/b", "Host.example/a:latest@sha256:00"] {
            assert!(follows_latest(image), "{image}");
        }
        for image in ["busybox:1", "localhost:5000/a:1", "a@sha256:00", "", "${image}", "Busybox"] {
            assert!(!follows_latest(image), "{image}");
        }
    }

    #[test]
    fn any_appwrapper_name_gives_a_valid_pod_set_name() {
        assert_eq!(pod_set_name("llama-3.1", 2), "llama-3-1-2");
        assert_eq!(pod_set_name(&"x".repeat(63), 7), "x".repeat(61) + "-7");
    }

    #[test]
    fn sidecars_and_the_runtime_class_are_charged_as_overhead() {
        let mut catalog = Catalog::default();
        catalog.update(Kind::RuntimeClass, &Key::cluster_wide("kata"), Some(json!({"cpu": "250m"}).into()));
        let asks = |cpu| json!({"requests": {"cpu": cpu}});
        let spec = json!({
            "runtimeClassName": "kata",
            "initContainers": [{"restartPolicy": "Always", "resources": asks(1)}],
            "containers": [{"resources": asks(2)}],
        });
        assert_eq!(pod_spec(&spec, &catalog)["overhead"], json!({"cpu": "1250m"}));
    }
}
