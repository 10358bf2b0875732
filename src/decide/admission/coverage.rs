//! Pods that a component would make, and that its pod sets do not count. No quota would cover them.

use serde_json::Value;

use super::findings::Findings;
use crate::api::path;
use crate::api::pod_set::PodSet;
use crate::config::profile::Profile;
use crate::model::components::pod_sets::{MOST_POD_SETS, templates_in};
use crate::util::json::text;

pub(super) fn check(
    field: &str,
    resource: &Value,
    profile: Option<&Profile>,
    pod_sets: &[PodSet],
    findings: &mut Findings,
) {
    // A profile without pod sets is an admin's word that the kind makes none. A TrainJob's own templates are patches.
    let says_enough = profile
        .map_or(resource["apiVersion"] == "v1" && resource["kind"] != "ReplicationController", |it| {
            it.pod_sets.is_empty() || it.training_runtime
        });
    if says_enough {
        return;
    }
    let is_counted = |at: &String| pod_sets.iter().any(|set| path::pointer(&set.path).ok() == path::pointer(at).ok());
    let (mut uncounted, kind) = (templates_in(resource, "template"), text(&resource["kind"]));
    uncounted.retain(|at| !is_counted(at));
    match (uncounted.first(), pod_sets.is_empty()) {
        (Some(at), true) => findings.refuse(
            format!("{field}.podSets"),
            format!("is missing, so no quota would cover the pods of this {kind}; declare how many {at} makes"),
        ),
        (None, true) if profile.is_none() && names_image(resource) => findings.refuse(
            format!("{field}.template"),
            format!(
                "names an image but has no pod template, so the pods of this {kind} cannot be counted. Give it one \
                 and declare podSets; or, if the kind makes no pods, an admin can say so in a profile"
            ),
        ),
        (Some(at), false) => {
            findings.warn(format!("{field}.{at}"), "is in no pod set, so no quota covers any pod that is made from it");
        }
        (None, _) => {}
    }
    for set in pod_sets.iter().take(MOST_POD_SETS).filter(|_| profile.is_none()) {
        let beside = set.path.rsplit_once('.').map(|(parent, _)| format!("{parent}.replicas"));
        let stated = beside.and_then(|at| Some((path::find(resource, &at)?.as_i64()?, at)));
        if let Some((replicas, at)) = stated.filter(|(replicas, _)| *replicas > set.count()) {
            findings.warn(format!("{field}.{at}"), format!("is {replicas}, but podSets declares {}", set.count()));
        }
    }
}

fn names_image(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.get("image").is_some_and(Value::is_string) || map.values().any(names_image),
        Value::Array(list) => list.iter().any(names_image),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::components::kinds::Kinds;
    use crate::model::components::pod_sets::infer;

    #[test]
    fn pods_that_nothing_counts_are_refused_and_a_doubt_draws_a_warning() {
        let (pod, kinds) = (json!({"spec": {"containers": [{"image": "a"}]}}), Kinds::new(&[]));
        let of = |api_version: &str, kind: &str, spec| json!({"apiVersion": api_version, "kind": kind, "spec": spec});
        let custom = |replicas| of("example.com/v1", "Solver", json!({"replicas": replicas, "template": pod}));
        let roles = json!({"tfReplicaSpecs": {"Chief": {"template": pod}, "Wroker": {"template": pod}}});
        // The resource, its declared count, and how many refusals and warnings it draws.
        let cases = [
            (of("batch/v1", "CronJob", json!({"jobTemplate": {"spec": {"template": pod}}})), None, (1, 0)),
            (
                of("argoproj.io/v1alpha1", "Workflow", json!({"templates": [{"container": {"image": "a"}}]})),
                None,
                (1, 0),
            ),
            (of("v1", "ReplicationController", json!({"template": pod})), None, (1, 0)),
            (of("v1", "ConfigMap", json!({"image": "a"})), None, (0, 0)),
            (of("scheduling.x-k8s.io/v1alpha1", "PodGroup", json!({"minMember": 2})), None, (0, 0)),
            (of("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", json!({"template": pod})), None, (0, 0)),
            (of("kubeflow.org/v1", "TFJob", roles), None, (0, 1)),
            (custom(2), Some(2), (0, 0)),
            (custom(4), Some(2), (0, 1)),
        ];
        for (resource, declared, expected) in cases {
            let (profile, mut findings) = (kinds.of(&resource), Findings::default());
            let mut sets = profile.map(|profile| infer(&resource, profile).unwrap()).unwrap_or_default();
            let path = "template.spec.template".to_owned();
            sets.extend(declared.map(|count| PodSet { path, replicas: Some(count), ..PodSet::default() }));
            check("c", &resource, profile, &sets, &mut findings);
            assert_eq!((findings.refusals.len(), findings.warnings.len()), expected, "{resource}");
        }
    }
}
