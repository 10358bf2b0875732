//! The same AppWrappers under Kueue's job side and under ours.

use std::collections::BTreeSet;

use sandbox::prelude::*;

use super::quota::{runtime_class, with_hidden_costs};
use super::support::*;
use super::topology::{RACK, create_racks, placed};
use crate::clusters::{built_in_kueue, external_kueue};

/// Of the cluster-scoped objects, which must be named alike in both clusters.
const NAME: &str = "differential";
const RACKS: &str = "differential-racks";

/// Every difference, as the manual lists it.
const LISTED: [&str; 4] = [
    "elaborate/spec/podSets/0/template/spec/containers/0/resources/limits/memory",
    "hidden-costs/spec/podSets/0/template/spec/overhead",
    "hidden-costs/spec/podSets/1/template/spec/overhead",
    "hidden-costs/spec/podSets/2/template/spec/overhead",
];

fn kinds() -> Vec<Value> {
    let spec = || runs_forever().gpus(1);
    let template = || json!({"spec": spec()});
    let roles = |api_version, kind, field: &str, roles: &[&str]| {
        let roles: Value = roles.iter().map(|role| (*role, json!({"replicas": 2, "template": template()}))).collect();
        object(api_version, kind, "x", json!({field: roles}))
    };
    let ray = json!({
        "headGroupSpec": {"template": template()},
        "workerGroupSpecs": [{"replicas": 3, "template": template()}, {"replicas": 0, "template": template()}],
    });
    let groups = json!({"replicas": 2, "leaderWorkerTemplate": {"size": 3, "leaderTemplate": template(), "workerTemplate": template()}});
    let kinds = [
        ("pod", pod("x", spec())),
        ("job", job("x", spec()).with("/spec/parallelism", 5).with("/spec/completions", 2)),
        ("deployment", deployment("x", 2, spec())),
        ("statefulset", stateful_set("x", 3, spec())),
        ("jobset", job_set("x", [(1, job("a", spec())), (3, job("b", spec()).ranks(2))])),
        ("pytorchjob", pytorch_job("x", 3, spec())),
        ("raycluster", object("ray.io/v1", "RayCluster", "x", ray.clone())),
        ("rayjob", object("ray.io/v1", "RayJob", "x", json!({"rayClusterSpec": ray}))),
        ("tfjob", roles("kubeflow.org/v1", "TFJob", "tfReplicaSpecs", &["PS", "Worker"])),
        ("xgboostjob", roles("kubeflow.org/v1", "XGBoostJob", "xgbReplicaSpecs", &["Master", "Worker"])),
        ("jaxjob", roles("kubeflow.org/v1", "JAXJob", "jaxReplicaSpecs", &["Worker"])),
        ("mpijob", roles("kubeflow.org/v2beta1", "MPIJob", "mpiReplicaSpecs", &["Launcher", "Worker"])),
        ("leaderworkerset", object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "x", groups)),
        (
            "volcano",
            object(
                "batch.volcano.sh/v1alpha1",
                "Job",
                "x",
                json!({"tasks": [{"replicas": 2, "template": template()}]}),
            ),
        ),
    ];
    kinds.into_iter().map(|(name, template)| appwrapper(name, [template]).queued()).collect()
}

/// Every field that the projection keeps, defaults or drops.
fn elaborate_pod() -> Value {
    let images = ["busybox", "busybox:latest", "localhost:5000/a/b", "a/b:1", "Not An Image"];
    let init: Vec<_> = images.iter().zip('a'..).map(|(image, name)| json!({"name": name, "image": image})).collect();
    let main = json!({
        "name": "main", "image": "busybox:1.37", "command": ["a", ""], "args": ["b"], "workingDir": "/work",
        "env": [{"name": "A", "value": "b"}], "ports": [{"containerPort": 80}], "imagePullPolicy": "Never",
        "terminationMessagePath": "/tmp/end", "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"runAsUser": 0, "privileged": false, "capabilities": {"add": ["IPC_LOCK"]}},
        "resources": {"requests": {"cpu": 0.5, "memory": "1.5Gi"}, "limits": {"cpu": "1000500u", "memory": "2e9"}},
        "volumeMounts": [{"name": "work", "mountPath": "/work"}],
    });
    let os = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]});
    let spec = json!({
        "initContainers": init, "containers": [main], "volumes": [{"name": "work", "emptyDir": {}}],
        "nodeSelector": {"kubernetes.io/os": "linux"}, "serviceAccountName": "trainer", "hostNetwork": true,
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": os}]}},
        "tolerations": [{"key": "own", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}],
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": RACK, "whenUnsatisfiable": "ScheduleAnyway"}],
        "restartPolicy": "OnFailure", "dnsPolicy": "Default", "schedulerName": "other", "preemptionPolicy": "Never",
        "securityContext": {"fsGroup": 7}, "terminationGracePeriodSeconds": 5, "overhead": {"cpu": "100m"},
    });
    pod("x", spec).labelled("team", "a").annotated("note", "b")
}

fn cases() -> Vec<Value> {
    let gang = || job("x", runs_forever().gpus(1)).ranks(2);
    let classed = || pod("x", runs_forever().with("/priorityClassName", NAME));
    let racked = |name, job| appwrapper(name, [job]).labelled(names::QUEUE_LABEL, RACKS);
    let sliced = |job| placed(placed(job, "slice-required-topology", RACK), "slice-size", "2");
    let layers = json!([{"topology": RACK, "size": 2}]).to_string();
    let mut cases = kinds();
    cases.extend([
        appwrapper("several", [service("x"), pytorch_job("x", 2, runs_forever().gpus(1)), gang(), classed()]).queued(),
        appwrapper("declared", [gang()]).pod_set(0, "template.spec.template", 2).queued(),
        appwrapper("elaborate", [elaborate_pod()]).queued(),
        appwrapper("workload-priority", [classed()]).queued().labelled(PRIORITY_LABEL, NAME),
        gpu_job("limited", 1).labelled(TIME_LIMIT_LABEL, "3600").annotated("provreq.kueue.x-k8s.io/a", "b"),
        gpu_job("gated", 1).annotated(GATES_ANNOTATION, "example.com/gate"),
        with_hidden_costs("hidden-costs", NAME),
        racked("implied", gang()),
        racked("required", placed(gang(), "required-topology", RACK)),
        racked("preferred", placed(gang(), "preferred-topology", RACK)),
        racked("unconstrained", placed(gang(), "unconstrained-topology", "true")),
        racked("sliced", sliced(gang())),
        racked(
            "layers",
            placed(placed(gang(), "required-topology", RACK), "slice-required-topology-constraints", &layers),
        ),
        appwrapper("grouped", [pod("x", runs_forever().gpus(1)), gang()].map(grouped))
            .labelled(names::QUEUE_LABEL, RACKS),
    ]);
    cases
}

fn grouped(template: Value) -> Value {
    let annotations =
        json!({"kueue.x-k8s.io/podset-required-topology": RACK, "kueue.x-k8s.io/podset-group-name": "group"});
    let at = if template.kind() == "Pod" { "" } else { "/spec/template" };
    template.with(&format!("{at}/metadata/annotations"), annotations)
}

fn submit_all(s: &Scenario) {
    let toleration = json!({"key": "flavor", "operator": "Equal", "value": "a", "effect": "NoSchedule"});
    s.create(resource_flavor(NAME, json!({"example.com/model": "a"})).with("/spec/tolerations/-", toleration));
    s.create_queue_from(cluster_queue(NAME, &[(NAME, 1000)]));
    create_racks(s, RACKS);
    for class in [pod_priority_class(NAME, 7), workload_priority_class(NAME, 9), runtime_class(NAME)] {
        s.create(class);
    }
    // With no status to read, Kueue also counts the pods itself, for the kinds that it knows.
    cases().into_iter().for_each(|case| drop(s.create(managed_elsewhere(case))));
}

/// What the job side made of a case, with its UID and what derives from it masked.
fn outcome(s: &Scenario, name: &str) -> Value {
    let aw = s.appwrapper(name);
    let started = aw.wait("to start", |found| found["spec"]["suspend"] != true || name == "gated");
    let workload = workload_of(&aw);
    let infos: Value =
        items(&started["spec"]["components"]).iter().map(|component| component["podSetInfos"].clone()).collect();
    let mut outcome = json!({"spec": workload["spec"], "podSetInfos": infos});
    for field in ["labels", "annotations", "finalizers", "ownerReferences"] {
        outcome[field] = workload["metadata"][field].clone();
    }
    let masked = outcome.to_string().replace(started.uid(), "UID").replace(workload.name(), "WORKLOAD");
    serde_json::from_str(&masked).unwrap()
}

fn compare(path: String, theirs: &Value, ours: &Value, differences: &mut BTreeSet<String>) {
    match (theirs, ours) {
        (Value::Object(left), Value::Object(right)) => {
            for key in BTreeSet::from_iter(left.keys().chain(right.keys())) {
                compare(format!("{path}/{key}"), &theirs[key], &ours[key], differences);
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for index in 0..left.len() {
                compare(format!("{path}/{index}"), &left[index], &right[index], differences);
            }
        }
        _ if theirs == ours => {}
        _ => {
            println!("{path}: Kueue has {theirs}, and we have {ours}");
            differences.insert(path);
        }
    }
}

#[test]
fn workloads_and_pod_set_infos_differ_only_as_the_manual_says() {
    let (theirs, ours) = (built_in_kueue(), external_kueue());
    submit_all(&theirs);
    submit_all(&ours);
    let mut differences = BTreeSet::new();
    for case in cases() {
        let name = case.name();
        compare(name.to_owned(), &outcome(&theirs, name), &outcome(&ours, name), &mut differences);
    }
    assert_eq!(differences, BTreeSet::from(LISTED.map(String::from)));
    // A Workload that does not read back as it was written would be repaired for ever.
    assert!(!ours.list("v1/Event").iter().any(|event| event["reason"] == "UpdatedWorkload"));
}
