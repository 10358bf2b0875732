//! Kubeflow's TrainJob, whose pod templates are in its runtime. It follows Trainer v2.3 and v2.4.

use serde_json::{Value, json};

use super::grace;
use super::pod_sets::RESOLVED;
use super::references::{Kind, Reference};
use crate::api::names;
use crate::util::json::{items, list_at, map_at, normalized, text};

const STEP_LABEL: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
/// Both the container that trains and, under MPI, the job of the workers.
const NODE: &str = "node";

pub(crate) fn runtime_of(job: &Value) -> Reference {
    let named = &job["spec"]["runtimeRef"];
    let kind = if named["kind"] == "TrainingRuntime" { Kind::TrainingRuntime } else { Kind::ClusterTrainingRuntime };
    Reference { kind, name: text(&named["name"]).to_owned() }
}

/// The releases of Trainer differ in which pods of an MPI job get `resourcesPerNode`, where the launcher is no node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Release {
    /// The launcher gets them.
    UpTo2_3,
    /// The workers get them.
    From2_4,
    /// Both are counted, so that no pod runs outside its quota.
    Unknown,
}

impl Release {
    /// The CRD is asked for only where the release matters.
    pub fn of(runtime: &Value, find: impl FnOnce(Reference) -> Option<Value>) -> Self {
        let mpi = &runtime["spec"]["mlPolicy"]["mpi"];
        let crd = Reference { kind: Kind::CustomResourceDefinition, name: "trainjobs.trainer.kubeflow.org".into() };
        let field = "/schema/openAPIV3Schema/properties/spec/properties/trainer/properties/resourceClaimsPerNode";
        match (mpi.is_object() && mpi["runLauncherAsNode"] != true).then(|| find(crd)).flatten() {
            None => Self::Unknown,
            Some(crd) if items(&crd["spec"]["versions"]).iter().any(|it| it.pointer(field).is_some()) => Self::From2_4,
            Some(_) => Self::UpTo2_3,
        }
    }
}

/// The spec of the JobSet that Trainer will make, as far as quota, placement and order go.
pub(super) fn job_set(job: &Value, runtime: &Value, release: Release) -> Value {
    let mut spec = json!({"replicatedJobs": []});
    let patches = items(&job["spec"]["runtimePatches"]).iter().map(|patch| &patch["trainingRuntimeSpec"]);
    for layer in [&runtime["spec"]].into_iter().chain(patches) {
        overlay(&mut spec, &layer["template"]["spec"]);
    }
    let (trainer, policy) = (&job["spec"]["trainer"], &runtime["spec"]["mlPolicy"]);
    let (is_mpi, launcher_trains) = (policy["mpi"].is_object(), policy["mpi"]["runLauncherAsNode"] == true);
    for replicated in jobs(&mut spec) {
        let is_trainer = is_trainer(replicated);
        let (is_workers, has_policy) = (is_mpi && replicated["name"] == NODE, is_trainer && policy.is_object());
        let asked = normalized(&trainer["numNodes"]);
        let nodes = match asked.as_i64() {
            Some(nodes) if is_workers && launcher_trains => json!(nodes.saturating_sub(1).max(1)),
            _ if is_workers || (is_trainer && !is_mpi) => asked,
            _ => Value::Null,
        };
        let nodes = if nodes.is_null() && has_policy { policy["numNodes"].clone() } else { nodes };
        // The nodes are shared among the jobs. Before v2.4 a trainer could have only one job.
        let shares = replicated["replicas"].as_u64().filter(|_| is_trainer || release == Release::From2_4);
        let count = match (nodes.as_u64(), &replicated["template"]["spec"]["parallelism"]) {
            (Some(nodes), _) => json!(nodes.div_ceil(shares.unwrap_or(1).max(1))),
            _ if !nodes.is_null() => nodes,
            (_, own) if own.is_null() || has_policy => json!(1),
            (_, own) => own.clone(),
        };
        overlay(replicated, &json!({"template": {"spec": {"parallelism": count, "completions": count}}}));
        let is_node = match release {
            _ if !is_mpi || launcher_trains => has_policy || is_workers,
            Release::UpTo2_3 => has_policy,
            Release::From2_4 => is_workers,
            Release::Unknown => has_policy || is_workers,
        };
        let Some(pod) = replicated.pointer_mut("/template/spec/template/spec") else { continue };
        overlay(pod, &json!({"resourceClaims": is_node.then_some(&trainer["resourceClaimsPerNode"])}));
        let containers = pod.get_mut("containers").and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten().filter(|container| container["name"] == NODE) {
            let resources = is_node.then_some(&trainer["resourcesPerNode"]);
            overlay(container, &json!({"resources": resources, "image": is_trainer.then_some(&trainer["image"])}));
        }
    }
    spec
}

fn is_trainer(replicated: &Value) -> bool {
    replicated["template"]["metadata"]["labels"][STEP_LABEL] == "trainer"
}

fn jobs(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    list_at(map_at(spec, &[]), "replicatedJobs").iter_mut()
}

/// A strategic merge: maps merge, lists of named items merge by name, and any other list is replaced.
fn overlay(base: &mut Value, patch: &Value) {
    match (base, patch) {
        (_, Value::Null) => {}
        (base, Value::Object(members)) => {
            for (key, member) in members.iter().filter(|(_, member)| !member.is_null()) {
                overlay(map_at(base, &[]).entry(key).or_insert(Value::Null), member);
            }
        }
        (Value::Array(list), Value::Array(more)) if more.iter().all(|item| item["name"].is_string()) => {
            for item in more {
                match list.iter_mut().find(|present| present["name"] == item["name"]) {
                    Some(present) => overlay(present, item),
                    None => list.push(item.clone()),
                }
            }
        }
        (base, other) => *base = other.clone(),
    }
}

/// Trainer takes variables for the container that trains only in `spec.trainer`.
fn pass_on_variables(pod: &Value, job: &mut Value) {
    let container = items(&pod["spec"]["containers"]).iter().filter(|container| container["name"] == NODE);
    let ours = container.flat_map(|it| items(&it["env"])).filter(|it| text(&it["name"]).starts_with("APPWRAPPER_"));
    let own = list_at(map_at(job, &["spec", "trainer"]), "env");
    let unset = Vec::from_iter(ours.filter(|ours| own.iter().all(|it| it["name"] != ours["name"])).cloned());
    own.splice(..0, unset);
}

/// Turns the stand-ins, with all that has been added to them, into a patch that Trainer applies.
pub(super) fn fold(job: &mut Value) {
    let Some(mut spec) = map_at(job, &[]).remove(RESOLVED) else { return };
    let patches = jobs(&mut spec).map(|replicated| {
        let pod = replicated.pointer_mut("/template/spec/template").map(|pod| std::mem::replace(pod, json!({})));
        let pod = pod.unwrap_or_default();
        if is_trainer(replicated) {
            pass_on_variables(&pod, job);
        }
        let part = |of: &str, fields: &[&str]| Value::from_iter(fields.iter().map(|it| (*it, pod[of][it].clone())));
        let pod = json!({
            "metadata": part("metadata", &["labels", "annotations"]),
            "spec": part("spec", &["nodeSelector", "affinity", "tolerations", "schedulingGates", grace::FIELD]),
        });
        json!({"name": replicated["name"], "template": {"spec": {"template": normalized(&pod)}}})
    });
    let patch = json!({"template": {"spec": {"replicatedJobs": Vec::from_iter(patches)}}});
    let all = list_at(map_at(job, &["spec"]), "runtimePatches");
    all.retain(|earlier| earlier["manager"] != names::CONTROLLER);
    all.push(json!({"manager": names::CONTROLLER, "trainingRuntimeSpec": patch}));
    map_at(job, &["metadata", "annotations"]).insert(names::RESOLVED.into(), spec.to_string().into());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replicated(name: &str, step: Option<&str>) -> Value {
        let container = json!({"name": NODE, "resources": {"limits": {"cpu": 1}}});
        let pod =
            json!({"spec": {"containers": [container], "tolerations": [{"key": "old"}], "nodeSelector": {"a": "1"}}});
        json!({"name": name, "template": {"metadata": {"labels": {STEP_LABEL: step}}, "spec": {"template": pod}}})
    }

    fn runtime(policy: Value) -> Value {
        let jobs = match policy["mpi"].is_object() {
            true => [replicated("launcher", Some("trainer")), replicated(NODE, None)],
            false => [replicated("data", Some("dataset-initializer")), replicated(NODE, Some("trainer"))],
        };
        json!({"spec": {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": jobs}}}})
    }

    #[test]
    fn nodes_and_their_resources_go_where_trainer_puts_them() {
        let mpi = |as_node| json!({"numNodes": 1, "mpi": {"runLauncherAsNode": as_node}});
        // The policy, the job's nodes, and for each replicated job its pods and whether they get the GPUs.
        let in_any_release = [
            (json!({"torch": {}}), None, [(1, false), (1, true)]),
            (json!({"numNodes": 2, "torch": {}}), None, [(1, false), (2, true)]),
            (json!({"numNodes": 2, "torch": {}}), Some(4), [(1, false), (4, true)]),
            (Value::Null, Some(4), [(1, false), (4, false)]),
            (mpi(true), Some(4), [(1, true), (3, true)]),
            (mpi(true), Some(1), [(1, true), (1, true)]),
        ];
        let by_release = [
            (Release::UpTo2_3, [(1, true), (4, false)]),
            (Release::From2_4, [(1, false), (4, true)]),
            (Release::Unknown, [(1, true), (4, true)]),
        ];
        let cases = by_release.into_iter().flat_map(|(release, expected)| {
            in_any_release.clone().into_iter().chain([(mpi(false), Some(4), expected)]).map(move |case| (release, case))
        });
        for (release, (policy, nodes, expected)) in cases {
            let job = json!({"spec": {"trainer": {"numNodes": nodes, "resourcesPerNode": {"limits": {"gpu": 8}}}}});
            let spec = job_set(&job, &runtime(policy.clone()), release);
            for (replicated, (pods, has_gpus)) in items(&spec["replicatedJobs"]).iter().zip(expected) {
                let spec = &replicated["template"]["spec"];
                let limits = normalized(&json!({"cpu": 1, "gpu": has_gpus.then_some(8)}));
                let found = &spec["template"]["spec"]["containers"][0]["resources"]["limits"];
                assert_eq!((&spec["parallelism"], found), (&json!(pods), &limits), "{policy} {nodes:?} {release:?}");
            }
        }
    }

    #[test]
    fn nodes_are_shared_among_a_trainers_jobs_and_each_has_the_jobs_claims() {
        let claims = json!([{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]);
        let job = json!({"spec": {"trainer": {"numNodes": 8, "resourceClaimsPerNode": claims}}});
        let mut runtime = runtime(json!({"torch": {}}));
        runtime["spec"]["template"]["spec"]["replicatedJobs"][1]["replicas"] = 2.into();
        let spec = job_set(&job, &runtime, Release::Unknown);
        let [data, node] = [0, 1].map(|index| &spec["replicatedJobs"][index]["template"]["spec"]);
        let claims_of = |job: &Value| job["template"]["spec"]["resourceClaims"].clone();
        assert_eq!((&node["parallelism"], claims_of(node), claims_of(data)), (&json!(4), claims, Value::Null));
    }

    #[test]
    fn the_release_is_told_by_the_crd_where_it_matters() {
        let crd = |field: &str| {
            let spec = json!({"properties": {"trainer": {"properties": {field: {}}}}});
            Some(json!({"spec": {"versions": [{"schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}]}}))
        };
        let mpi = runtime(json!({"mpi": {}}));
        assert_eq!(Release::of(&mpi, |_| crd("resourceClaimsPerNode")), Release::From2_4);
        assert_eq!(Release::of(&mpi, |_| crd("resourcesPerNode")), Release::UpTo2_3);
        assert_eq!(Release::of(&mpi, |_| None), Release::Unknown);
        assert_eq!(Release::of(&runtime(json!({"torch": {}})), |_| panic!("it was read")), Release::Unknown);
    }

    #[test]
    fn our_variables_reach_the_trainer_unless_the_job_sets_them() {
        let variable = |name: &str, value: &str| json!({"name": name, "value": value});
        let mut job = json!({"spec": {"trainer": {"env": [variable("APPWRAPPER_NAME", "own")]}}});
        job[RESOLVED] = job_set(&job, &runtime(json!({})), Release::Unknown);
        let given = ["APPWRAPPER_NAME", "APPWRAPPER_ATTEMPT", "OF_THE_RUNTIME"].map(|name| variable(name, "1"));
        job[RESOLVED]["replicatedJobs"][1]["template"]["spec"]["template"]["spec"]["containers"][0]["env"] =
            json!(given);
        fold(&mut job);
        assert_eq!(job["spec"]["trainer"]["env"], json!([given[1], variable("APPWRAPPER_NAME", "own")]));
    }

    #[test]
    fn our_patch_comes_last_and_repeats_what_it_would_replace() {
        let pod = json!({"spec": {"tolerations": [{"key": "new"}], "nodeSelector": {"b": "2"}}});
        let jobs = json!([{"name": NODE, "template": {"spec": {"template": pod}}}]);
        let own = json!({"manager": "a/b", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}});
        let mut job = json!({"spec": {"runtimePatches": [{"manager": names::CONTROLLER}, own]}});
        job[RESOLVED] = job_set(&job, &runtime(json!({})), Release::Unknown);
        job[RESOLVED]["replicatedJobs"][1]["template"]["spec"]["template"]["spec"][grace::FIELD] = 90.into();
        fold(&mut job);

        let [first, ours] = items(&job["spec"]["runtimePatches"]) else { panic!("{job}") };
        let patched = &ours["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"][1]["template"]["spec"];
        let expected = json!({"nodeSelector": {"a": "1", "b": "2"}, "tolerations": [{"key": "new"}], grace::FIELD: 90});
        assert_eq!((first, &patched["template"]["spec"], job.get(RESOLVED)), (&own, &expected, None));
    }
}
