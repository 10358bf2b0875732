//! The pod sets and outcomes of each built-in kind. Those of Trainer, Ray, MPI and LeaderWorkerSet are in `stack`.

use sandbox::prelude::*;

use crate::clusters::plain;

fn ray_cluster_spec(workers: u32) -> Value {
    let template = json!({"spec": runs_forever()});
    json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [{"replicas": workers, "template": template}]})
}

fn ray_job() -> Value {
    Kind::RAY_JOB.object("ray", json!({"rayClusterSpec": ray_cluster_spec(1)}))
}

fn inferred_pod_sets(s: &Scenario, template: Value) -> Vec<Value> {
    let aw = appwrapper("", [template]).with("/metadata", json!({"generateName": "aw-"})).with("/spec/suspend", true);
    items(&s.submit(aw).wait_phase("Suspended")["status"]["componentStatus"][0]["podSets"]).to_vec()
}

#[test]
fn pod_sets_are_inferred() {
    let s = plain();
    let wide_job = || job("x", runs_forever()).with("/spec/parallelism", 5);
    let cases = [
        (pod("x", runs_forever()), vec![("", 1)]),
        (deployment("x", 3, runs_forever()), vec![(".spec.template", 3)]),
        (stateful_set("x", 3, runs_forever()).with("/spec/replicas", Value::Null), vec![(".spec.template", 1)]),
        (job("x", runs_forever()), vec![(".spec.template", 1)]),
        (wide_job(), vec![(".spec.template", 5)]),
        (wide_job().with("/spec/completions", 2), vec![(".spec.template", 2)]),
        (
            pytorch_job("x", 4, runs_forever()),
            vec![(".spec.pytorchReplicaSpecs.Master.template", 1), (".spec.pytorchReplicaSpecs.Worker.template", 4)],
        ),
        (job_set("x", [(3, wide_job())]), vec![(".spec.replicatedJobs[0].template.spec.template", 15)]),
        (
            Kind::RAY_CLUSTER.object("x", ray_cluster_spec(2)),
            vec![(".spec.headGroupSpec.template", 1), (".spec.workerGroupSpecs[0].template", 2)],
        ),
        (
            ray_job(),
            vec![
                (".spec.rayClusterSpec.headGroupSpec.template", 1),
                (".spec.rayClusterSpec.workerGroupSpecs[0].template", 1),
                (".spec.submitterPodTemplate", 1),
            ],
        ),
    ];
    for (template, expected) in cases {
        let inferred = inferred_pod_sets(&s, template.clone());
        let inferred: Vec<_> = inferred.iter().map(|set| json!([set["path"], set["replicas"]])).collect();
        let expected: Vec<_> = expected.iter().map(|(path, count)| json!([format!("template{path}"), count])).collect();
        assert_eq!(inferred, expected, "{template}");
    }
}

#[test]
fn inferred_pod_sets_carry_topology_hints() {
    let s = plain();
    let hint =
        |pod_set: &Value, name: &str| pod_set["annotations"][format!("{}tas-{name}", names::SETTING_PREFIX)].clone();
    let of_job = &inferred_pod_sets(&s, job("x", runs_forever()))[0];
    assert_eq!(hint(of_job, "pod-index-label"), "batch.kubernetes.io/job-completion-index");
    let of_workers = &inferred_pod_sets(&s, pytorch_job("x", 2, runs_forever()))[1];
    assert_eq!(hint(of_workers, "pod-index-label"), "training.kubeflow.org/replica-index");
    let of_set = &inferred_pod_sets(&s, job_set("x", [(3, job("x", runs_forever()))]))[0];
    assert_eq!(hint(of_set, "pod-index-label"), "batch.kubernetes.io/job-completion-index");
    assert_eq!(hint(of_set, "sub-group-index-label"), "jobset.sigs.k8s.io/job-index");
    assert_eq!(hint(of_set, "sub-group-count"), "3");
}

#[test]
fn a_pod_is_retried_and_succeeds_by_its_phase() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [pod("pod", runs_forever())]).impatient());
    let first = aw.wait_running_pod();
    s.kubelet().exit(&first, 1);
    s.kubelet().exit(&aw.wait_replacement(&first), 0);
    assert_eq!(aw.wait_phase("Succeeded").retries(), 1);
}

#[test]
fn deployments_and_stateful_sets_run_until_suspended() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [deployment("web", 2, runs_forever()), stateful_set("db", 2, runs_forever())]));
    let pods = aw.wait_running_pods(4);
    pods.iter().for_each(|pod| s.kubelet().exit(pod, 0));
    aw.stays_in("Running", 2);
    aw.set_suspend(true);
    aw.wait_phase("Suspended");
    assert!(aw.pods().is_empty());
}

/// One pod's failure makes the component report failure. On the retry all pods succeed.
fn fails_then_succeeds(template: Value, pod_count: usize) {
    let s = plain();
    // A gang would be reset before its controller has spoken.
    let aw = appwrapper("aw", [template]).setting("onPodFailure", "replace");
    let aw = s.submit(aw.setting("retryPausePeriodDuration", "0s"));
    let first = aw.wait_running_pods(pod_count);
    s.kubelet().exit(&first[0], 1);
    aw.wait_new_pods(&first, pod_count).iter().for_each(|pod| s.kubelet().exit(pod, 0));
    assert_eq!(aw.wait_phase("Succeeded").retries(), 1);
    assert!(aw.history().iter().any(|version| version.reason("Unhealthy") == "FailedComponent"));
}

#[test]
fn a_pytorch_job_reports_its_outcome() {
    fails_then_succeeds(pytorch_job("train", 2, runs_forever()).fails_at_once(), 3);
}

#[test]
fn a_job_set_reports_its_outcome() {
    fails_then_succeeds(job_set("set", [(2, job("workers", runs_forever()).fails_at_once())]), 2);
}

#[test]
fn the_failed_state_of_a_ray_cluster_is_no_fault() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [Kind::RAY_CLUSTER.object("ray", ray_cluster_spec(1))]).impatient());
    let ray = s.wait_exists("RayCluster", "ray");
    s.create_pod_for(&ray, "/spec/headGroupSpec/template", "head");
    s.create_pod_for(&ray, "/spec/workerGroupSpecs/0/template", "worker");
    aw.wait_running_pods(2);
    s.patch_status("RayCluster", "ray", json!({"state": "failed"}));
    aw.stays_in("Running", 3);
}

#[test]
fn any_other_kind_is_judged_by_its_declared_pods() {
    let s = plain();
    // A kind that the operator may create but knows nothing about.
    let group = Kind::POD_GROUP.object("group", json!({"roles": [{"template": {"spec": runs_forever()}}]}));
    let aw = s.submit(appwrapper("aw", [group]).pod_set(0, "template.spec.roles[0].template", 2));
    let group = s.wait_exists("PodGroup", "group");
    for name in ["first", "second"] {
        s.create_pod_for(&group, "/spec/roles/0/template", name);
    }
    let pods = aw.wait_running_pods(2);
    s.kubelet().exit(&pods[0], 0);
    aw.stays_in("Running", 2);
    s.kubelet().exit(&pods[1], 0);
    aw.wait_phase("Succeeded");
}
