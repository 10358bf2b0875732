//! Turns a component's template into the object that is created.

use serde_json::{Value, json};

use super::affinity::{self, Exclusion};
use super::kinds::holds;
use super::lifetime::lifetime_of;
use super::resolve::Resolver;
use super::{grace, pod_sets, protection, ray, trainer};
use crate::api::appwrapper::{AppWrapper, PodSetInfo, Toleration};
use crate::api::{Strings, names, path};
use crate::config::policy::Policy;
use crate::config::profile::{Family, Lifetime, Override, Profile};
use crate::model::error::Unusable;
use crate::util::json::{list_at, map_at, text};

pub(crate) const ELASTIC_JOB: &str = "kueue.x-k8s.io/elastic-job";

/// What the configuration and the attempt add to every pod.
#[derive(Default)]
pub(crate) struct Additions<'a> {
    pub tolerations: &'a [Toleration],
    pub policy: Option<&'a Policy>,
    pub scheduler_name: &'a str,
    pub exclusions: &'a [Exclusion],
    /// Against autoscalers.
    pub shields: bool,
}

/// The component at `index`, under the name that the status has recorded.
pub(crate) fn render(
    appwrapper: &AppWrapper,
    index: usize,
    resolver: &mut Resolver,
    additions: &Additions,
) -> Result<Value, Unusable> {
    let (component, status) = (&appwrapper.spec.components[index], &appwrapper.status.component_status[index]);
    let mut resource = resolver.on_creation(component, &status.pod_sets)?;
    let our_label = Strings::from([(names::APPWRAPPER_LABEL.to_owned(), appwrapper.metadata.name.clone())]);
    let has_own_scheduler = resolver.kinds.of(&resource).is_some_and(|profile| profile.has_own_scheduler);
    let runs_to_end = resolver.kinds.of(&resource).is_none_or(|profile| !profile.never_ends);
    let is_supervised =
        appwrapper.status.attempt.supervision.is_some() && runs_to_end && !protection::is_auxiliary(appwrapper, index);

    for (position, pod_set) in status.pod_sets.iter().enumerate() {
        let pod = path::pod_template_mut(&mut resource, &pod_set.path)?;
        merge(pod, ["metadata", "labels"], &our_label)?;
        let annotations = map_at(pod, &["metadata", "annotations"]);
        annotations.insert(names::COMPONENT_INDEX.into(), index.to_string().into());
        annotations.insert(names::POD_SET_INDEX.into(), position.to_string().into());
        if let Some(label) = pod_set.annotations.get(names::POD_INDEX_LABEL) {
            annotations.insert(names::POD_INDEX_LABEL.into(), label.as_str().into());
        }
        annotations.insert(names::ATTEMPT.into(), appwrapper.status.attempt.number.to_string().into());
        annotations.insert(names::OWNER_UID.into(), appwrapper.metadata.uid.as_str().into());
        if is_supervised {
            map_at(pod, &["metadata", "labels"]).insert(names::AGENT_LABEL.into(), "true".into());
        }
        add_info(pod, component.pod_set_infos.get(position).unwrap_or(&PodSetInfo::default()))?;
        if !additions.scheduler_name.is_empty() && !has_own_scheduler && text(&pod["spec"]["schedulerName"]).is_empty()
        {
            pod["spec"]["schedulerName"] = additions.scheduler_name.into();
        }
        affinity::exclude(pod, additions.exclusions);
        add_info(pod, &PodSetInfo { tolerations: additions.tolerations.to_vec(), ..PodSetInfo::default() })?;
        if let Some(policy) =
            additions.policy.filter(|it| it.termination_grace.or(it.maxima.termination_grace).is_some())
        {
            pod["spec"][grace::FIELD] = grace::of_pod(pod, policy).into();
        }
        for list in ["initContainers", "containers"] {
            let containers = pod["spec"].get_mut(list).and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten().filter(|container| container.is_object()) {
                prepare_container(container, additions.policy.is_some_and(|it| it.capture_log_tail));
                tell_of_attempt(container, appwrapper);
            }
        }
    }

    if additions.shields {
        protection::shield(&mut resource, &status.pod_sets);
    }
    if let Some(profile) = resolver.kinds.of(&resource) {
        apply_profile(&mut resource, profile)?;
    }
    let namespace = text(&resource["metadata"]["namespace"]);
    if !namespace.is_empty() && namespace != appwrapper.metadata.namespace {
        return Err(format!("it names the namespace {namespace:?}, which is not the AppWrapper's").into());
    }
    merge(&mut resource, ["metadata", "labels"], &our_label)?;
    let metadata = map_at(&mut resource, &["metadata"]);
    // A manifest saved with `kubectl get` carries these, and a create refuses them.
    for stored_only in ["generateName", "resourceVersion", "uid", "managedFields"] {
        metadata.remove(stored_only);
    }
    // Kueue would gate its pods for a Workload that grows, and an AppWrapper's never does.
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(ELASTIC_JOB);
    }
    metadata.insert("name".into(), status.name.as_str().into());
    metadata.insert("namespace".into(), appwrapper.metadata.namespace.as_str().into());
    if lifetime_of(appwrapper, index, resolver.kinds) == Lifetime::Retained {
        map_at(&mut resource, &["metadata", "annotations"])
            .insert(names::OWNER_UID.into(), appwrapper.metadata.uid.as_str().into());
    } else {
        list_at(metadata, "ownerReferences").push(appwrapper.controller_reference());
    }
    Ok(resource)
}

fn apply_profile(resource: &mut Value, profile: &Profile) -> Result<(), String> {
    // The outcome must not vanish while the operator is down; the success TTL honours its own instead. Files written
    // for Kueue say that it is suspended, and nothing would ever change that.
    for left_out in profile.ttl_path.iter().chain(&profile.suspend_path) {
        path::pointer(left_out)?.delete(resource);
    }
    for Override { when, merge } in &profile.overrides {
        if when.iter().all(|report| holds(report, resource)) {
            json_patch::merge(resource, &merge.clone().into());
        }
    }
    for extent in Vec::from_iter(pod_sets::extents(resource, profile).filter(|extent| extent.is_indexed_from_one)) {
        let Ok(pod) = path::pod_template_mut(resource, &extent.path) else { continue };
        let annotations = map_at(pod, &["metadata", "annotations"]);
        // Within a group of pod sets, Kueue works the offset out itself.
        if !annotations.contains_key("kueue.x-k8s.io/podset-group-name") {
            annotations.entry("kueue.x-k8s.io/pod-index-offset").or_insert("1".into());
        }
    }
    if profile.completed_as == Some(Family::Ray) {
        ray::remove_stand_ins(resource);
    }
    for rule in profile.pod_sets.iter().filter(|_| profile.pods_inherit_metadata) {
        let of_pods =
            path::pod_template_mut(resource, &rule.path).ok().and_then(|pod| map_at(pod, &[]).remove("metadata"));
        json_patch::merge(resource, &json!({"metadata": of_pods.unwrap_or(json!({}))}));
    }
    if profile.training_runtime {
        trainer::fold(resource);
    }
    Ok(())
}

fn add_info(pod: &mut Value, info: &PodSetInfo) -> Result<(), String> {
    merge(pod, ["metadata", "labels"], &info.labels)?;
    merge(pod, ["metadata", "annotations"], &info.annotations)?;
    merge(pod, ["spec", "nodeSelector"], &info.node_selector)?;
    let tolerations = info.tolerations.iter().map(|toleration| ("tolerations", json!(toleration)));
    for (key, item) in tolerations.chain(info.scheduling_gates.iter().map(|gate| ("schedulingGates", json!(gate)))) {
        let list = list_at(map_at(pod, &["spec"]), key);
        if !list.contains(&item) {
            list.push(item);
        }
    }
    Ok(())
}

/// Adds entries to a map of strings, in which a bare number or boolean is taken as it was spelt.
fn merge(object: &mut Value, at: [&str; 2], entries: &Strings) -> Result<(), String> {
    if entries.is_empty() && object[at[0]][at[1]].is_null() {
        return Ok(());
    }
    let map = map_at(object, &at);
    map.retain(|_, value| !value.is_null());
    map.values_mut().for_each(spell);
    for (key, value) in entries {
        let present = map.entry(key).or_insert_with(|| value.as_str().into());
        if present != value {
            return Err(format!("its {} has {key}={present}, but the AppWrapper needs {value:?} there", at.join(".")));
        }
    }
    Ok(())
}

fn prepare_container(container: &mut Value, capture_log_tail: bool) {
    if capture_log_tail && container["terminationMessagePolicy"].is_null() {
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    }
    // A CRD's schema takes a quantity as an integer or a string, so `cpu: 0.5` would be refused.
    for bound in ["/resources/requests", "/resources/limits"] {
        let amounts = container.pointer_mut(bound).and_then(Value::as_object_mut);
        amounts.into_iter().flat_map(|amounts| amounts.values_mut()).filter(|amount| amount.is_f64()).for_each(spell);
    }
}

/// Ours come first, so that the container's own variables can refer to them.
fn tell_of_attempt(container: &mut Value, AppWrapper { metadata, status, .. }: &AppWrapper) {
    let variables = [
        ("APPWRAPPER_NAME", Some(metadata.name.clone())),
        (names::ATTEMPT_VARIABLE, Some(status.attempt.number.to_string())),
        (names::LAST_CAUSE_VARIABLE, status.failures.last().map(|last| <&str>::from(last.cause).to_owned())),
    ];
    let own = list_at(map_at(container, &[]), "env");
    let unset = variables.into_iter().filter(|(name, _)| own.iter().all(|variable| variable["name"] != *name));
    let ours = Vec::from_iter(unset.filter_map(|(name, value)| Some(json!({"name": name, "value": value?}))));
    own.splice(..0, ours);
}

fn spell(scalar: &mut Value) {
    if scalar.is_number() || scalar.is_boolean() {
        *scalar = scalar.to_string().into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::components::kinds::Kinds;

    fn rendered(pod_metadata: Value, info: Value) -> Result<Value, Unusable> {
        let container = json!({"name": "main", "env": [{"name": "APPWRAPPER_NAME"}], "resources": {"requests": {"cpu": 0.5, "gpu": 1}}});
        let pod = json!({"metadata": pod_metadata, "spec": {"containers": [container], "tolerations": null}});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"ttlSecondsAfterFinished": 5, "suspend": true, "template": pod}});
        let status = json!({"name": "j", "kind": "Job", "apiVersion": "batch/v1", "podSets": [{"path": "template.spec.template"}]});
        let appwrapper = json!({
            "metadata": {"name": "train", "namespace": "team", "uid": "u"},
            "spec": {"components": [{"template": job, "podSetInfos": [info]}]},
            "status": {"componentStatus": [status], "attempt": {"number": 2}, "failures": [{"cause": "Disruption"}]},
        });
        let policy =
            Policy::of_annotations(&[(format!("{}captureLogTail", names::ANNOTATION_PREFIX), "true".into())].into());
        let additions = Additions { scheduler_name: "gang", policy: Some(&policy), ..Additions::default() };
        let (kinds, device_classes, references) = (&Kinds::new(&[]), &Strings::new(), &mut Default::default());
        let mut resolver = Resolver { kinds, device_classes, components: &[], references };
        render(&serde_json::from_value(appwrapper).unwrap(), 0, &mut resolver, &additions)
    }

    #[test]
    fn a_job_gets_what_admission_and_the_configuration_add() {
        let info = json!({"nodeSelector": {"pool": "a"}, "tolerations": [{"key": "gpu"}], "labels": {"rank": "1"}});
        let job = rendered(json!({"labels": {"rank": 1}}), info).unwrap();
        assert_eq!(job["metadata"]["ownerReferences"][0]["uid"], "u");
        let expected = json!({"template": {
            "metadata": {
                "labels": {"rank": "1", names::APPWRAPPER_LABEL: "train"},
                "annotations": {names::COMPONENT_INDEX: "0", names::POD_SET_INDEX: "0", names::ATTEMPT: "2", names::OWNER_UID: "u"},
            },
            "spec": {
                "containers": [{
                    "name": "main",
                    "env": [
                        {"name": "APPWRAPPER_ATTEMPT", "value": "2"},
                        {"name": "APPWRAPPER_LAST_CAUSE", "value": "Disruption"},
                        {"name": "APPWRAPPER_NAME"},
                    ],
                    "resources": {"requests": {"cpu": "0.5", "gpu": 1}},
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                }],
                "nodeSelector": {"pool": "a"},
                "schedulerName": "gang",
                "tolerations": [{"key": "gpu"}],
            },
        }});
        assert_eq!(job["spec"], expected);
    }

    #[test]
    fn a_clash_with_admission_names_both_values() {
        let error = rendered(json!({"labels": {"a": "mine"}}), json!({"labels": {"a": "theirs"}})).unwrap_err();
        let expected = r#"its metadata.labels has a="mine", but the AppWrapper needs "theirs" there"#;
        assert_eq!(error, Unusable::ForGood(expected.into()));
    }
}
