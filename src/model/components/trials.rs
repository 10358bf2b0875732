//! What to show the cluster by dry run, so that it says at submission what it would say after admission.

use serde_json::{Value, json};

use super::kinds::Kinds;
use super::pod_sets::{self, Parsed, RESOLVED};
use super::references::References;
use super::render::{Additions, render};
use super::resolve::Resolver;
use crate::api::appwrapper::AppWrapper;
use crate::api::quantity::{Quantity, Resources};
use crate::api::status::ComponentStatus;
use crate::api::{Strings, path};
use crate::util::json::{items, map_at, text};

#[derive(Default)]
pub(crate) struct Trials {
    pub components: Vec<Trial>,
    /// What all the pods ask for together.
    demand: Resources,
}

pub(crate) struct Trial {
    pub object: Value,
    /// One pod of each pod set, with that set's path.
    pub pods: Vec<(String, Value)>,
}

impl Trials {
    pub fn of(appwrapper: &AppWrapper, kinds: &Kinds) -> Self {
        let (parsed, mut started) = (pod_sets::parse_all(appwrapper, kinds).unwrap_or_default(), appwrapper.clone());
        started.status.component_status = parsed.iter().map(status_of).collect();
        let additions = Additions::default();
        let (components, references) = (&appwrapper.spec.components, &mut References::default());
        let mut resolver = Resolver { kinds, device_classes: &Strings::new(), components, references };
        let trial = |(index, Parsed { resource, pod_sets }): (usize, Parsed)| {
            // A TrainJob cannot be rendered without its runtime, and its stand-ins lack most of what that gives.
            let has_own_pods = resource.get(RESOLVED).is_none() && resource["kind"] != "Pod";
            let mut object = render(&started, index, &mut resolver, &additions).unwrap_or(resource);
            map_at(&mut object, &[]).remove(RESOLVED);
            // Its owner does not exist yet.
            map_at(&mut object, &["metadata"]).remove("ownerReferences");
            let sets = pod_sets.into_iter().filter(|set| has_own_pods && set.count() > 0);
            let pods =
                sets.filter_map(|set| Some((set.path.clone(), pod_of(path::pod_template(&object, &set.path).ok()?))));
            Trial { pods: pods.collect(), object }
        };
        Self {
            components: parsed.into_iter().enumerate().map(trial).collect(),
            demand: pod_sets::demand(appwrapper, kinds),
        }
    }

    /// The refusal is only for the lack of something that will exist by then: a component, or a new namespace's account.
    pub fn will_supply(&self, refusal: &str) -> bool {
        let mut names = self.components.iter().map(|trial| text(&trial.object["metadata"]["name"])).chain(["default"]);
        let refusal = refusal.replace('\'', "\"");
        names.any(|name| refusal.contains(&format!("{name:?} not found")))
    }

    /// Where the whole job asks for more than a ResourceQuota allows, even with nothing else in the namespace.
    pub fn excesses(&self, quota: &Value) -> Vec<String> {
        let (spec, name) = (&quota["spec"], text(&quota["metadata"]["name"]));
        let is_for_all = spec["scopes"].is_null() && spec["scopeSelector"].is_null();
        let excesses = self.demand.iter().filter(|_| is_for_all).filter_map(|(resource, amount)| {
            let limits =
                [format!("requests.{resource}"), resource.clone()].map(|key| Quantity::from_json(&spec["hard"][key]));
            let most = limits.into_iter().flatten().min().filter(|most| amount > most)?;
            Some(format!("asks for {amount} {resource}, but the ResourceQuota {name} allows at most {most}"))
        });
        excesses.collect()
    }
}

fn status_of(Parsed { resource, pod_sets }: &Parsed) -> ComponentStatus {
    let metadata = &resource["metadata"];
    let name =
        metadata["name"].as_str().map_or_else(|| format!("{}trial", text(&metadata["generateName"])), Into::into);
    ComponentStatus { name, pod_sets: pod_sets.clone(), ..ComponentStatus::default() }
}

/// Controllers add volumes of their own, such as a StatefulSet's claims, so mounts of those are left out.
fn pod_of(template: &Value) -> Value {
    let own = &template["metadata"];
    let metadata = json!({"name": "trial", "labels": own["labels"], "annotations": own["annotations"]});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
    let is_declared = |mount: &Value| items(&template["spec"]["volumes"]).iter().any(|it| it["name"] == mount["name"]);
    for list in ["/spec/containers", "/spec/initContainers"] {
        let containers = pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        containers.filter_map(|it| it.get_mut("volumeMounts")?.as_array_mut()).for_each(|it| it.retain(is_declared));
    }
    pod
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trials() -> Trials {
        let container = json!({"volumeMounts": [{"name": "of-the-set"}], "resources": {"limits": {"cpu": 0.5}}});
        let spec = json!({"replicas": 4, "template": {"spec": {"containers": [container]}}});
        let set =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"generateName": "db-"}, "spec": spec});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}});
        let appwrapper =
            json!({"metadata": {"name": "a"}, "spec": {"components": [{"template": set}, {"template": account}]}});
        Trials::of(&serde_json::from_value(appwrapper).unwrap(), &Kinds::new(&[]))
    }

    #[test]
    fn a_trial_is_what_would_be_created_less_what_cannot_exist_yet() {
        let trials = trials();
        let Trial { object, pods } = &trials.components[0];
        assert_eq!((text(&object["metadata"]["name"]), object["metadata"].get("ownerReferences")), ("db-trial", None));
        let container = &pods[0].1["spec"]["containers"][0];
        assert_eq!((&container["volumeMounts"], &container["resources"]["limits"]["cpu"]), (&json!([]), &json!("0.5")));
        for (account, expected) in [("runner", true), ("default", true), ("other", false)] {
            assert_eq!(trials.will_supply(&format!("serviceaccount {account:?} not found")), expected, "{account}");
        }
    }

    #[test]
    fn only_a_quota_that_the_job_alone_exceeds_is_named() {
        let cases = [
            (json!({"hard": {"requests.cpu": 2, "pods": 4}}), 0),
            (json!({"hard": {"cpu": "1500m", "pods": 3}}), 2),
            (json!({"hard": {"pods": 3}, "scopes": ["BestEffort"]}), 0),
        ];
        for (spec, expected) in cases {
            assert_eq!(trials().excesses(&json!({"spec": spec})).len(), expected, "{spec}");
        }
    }
}
