//! Manifests as other projects' examples write them. Kinds without a controller here are only created.

use sandbox::prelude::*;

use crate::clusters::{Shared, external_kueue, kueue_mode, options, plain, scenario};
use crate::kueue::support::workload_of;
use crate::plugin::shell::Shell;

const SPARK: Kind = Kind::new("sparkoperator.k8s.io", "v1beta2", "SparkApplication");
const NOTEBOOK: Kind = Kind::new("kubeflow.org", "v1", "Notebook");
const VOLCANO_JOB: Kind = Kind::new("batch.volcano.sh", "v1alpha1", "Job");
const COMPUTE_DOMAIN: Kind = Kind::new("resource.nvidia.com", "v1beta1", "ComputeDomain");

fn with_their_kinds() -> Scenario {
    static CLUSTER: Shared = Shared::new();
    let options = options().kinds([SPARK, NOTEBOOK, VOLCANO_JOB, COMPUTE_DOMAIN]).kueue(KueueOptions::external());
    let config = json!({"appwrapper": {"schedulerName": "coscheduler"}});
    let s = scenario(&CLUSTER, options.config(kueue_mode("external")).config(config));
    for role in sandbox::tools::kustomize(&repository().join("config/more-kinds")).unwrap() {
        s.cluster().api().apply(&role).unwrap();
    }
    s
}

/// No scheduler of the configured name runs here.
fn schedulable(made: Value, template: &str) -> Value {
    made.with(&format!("{template}/spec/schedulerName"), "default-scheduler")
}

fn role(replicas: u32) -> Value {
    json!({"replicas": replicas, "template": {"spec": runs_forever().gpus(1)}})
}

#[test]
fn a_spark_application_is_sized_by_its_fields_and_outlives_its_executors() {
    let s = with_their_kinds();
    s.create_queue(0);
    let spec = json!({
        "type": "Scala",
        "image": "spark",
        "driver": {"cores": 1, "memory": "512m"},
        "executor": {"instances": 2, "cores": 1, "memory": "512m"},
    });
    let aw =
        s.submit(appwrapper("aw", [SPARK.object("pi", spec)]).queued().setting("failureGracePeriodDuration", "1s"));
    let sized = |set: &Value| json!([set["count"], set["template"]["spec"]["containers"][0]["resources"]["requests"]]);
    let each = json!({"cpu": "1", "memory": "896Mi"});
    assert_eq!(
        Value::from_iter(items(&workload_of(&aw)["spec"]["podSets"]).iter().map(sized)),
        json!([[1, each], [2, each]])
    );

    let made =
        schedulable(schedulable(s.wait_exists(SPARK.name, "pi"), "/spec/driver/template"), "/spec/executor/template");
    let state = |state| s.patch_status(SPARK.name, "pi", json!({"applicationState": {"state": state}}));
    s.create_pod_for(&made, "/spec/driver/template", "driver");
    state("RUNNING");
    aw.wait_ready();
    let executors = ["exec-1", "exec-2"].map(|name| s.create_pod_for(&made, "/spec/executor/template", name));
    let driver = aw.wait_running_pods(3).remove(0);
    executors.iter().for_each(|pod| s.delete("Pod", pod.name()));
    aw.stays_in("Running", 3);
    s.kubelet().exit(&driver, 0);
    state("COMPLETED");
    assert_eq!(aw.wait_phase("Succeeded")["status"]["attempt"]["number"], 1);
}

#[test]
fn a_notebook_carries_what_its_pod_needs_and_has_succeeded_once_it_is_stopped() {
    let s = with_their_kinds();
    let aw = s.submit(appwrapper("aw", [NOTEBOOK.object("lab", json!({"template": {"spec": runs_forever()}}))]));
    let made = schedulable(s.wait_exists(NOTEBOOK.name, "lab"), "/spec/template");
    assert_eq!(made["spec"]["template"].get("metadata"), None);
    // Its controller hands both on to the pod.
    let inherited = json!({"labels": made["metadata"]["labels"], "annotations": made["metadata"]["annotations"]});
    s.create_pod_for(&made.with("/spec/template/metadata", inherited), "/spec/template", "lab-0");
    aw.wait_running_pods(1);
    s.patch(NOTEBOOK.name, "lab", json!({}).annotated("kubeflow-resource-stopped", "2026-01-01T00:00:00Z"));
    // Its controller then scales it to nothing.
    s.delete("Pod", "lab-0");
    assert_eq!(aw.wait_phase("Succeeded").retries(), 0);
}

#[test]
fn a_volcano_job_keeps_its_own_scheduler() {
    let s = with_their_kinds();
    s.submit(appwrapper("aw", [VOLCANO_JOB.object("train", json!({"schedulerName": "volcano", "tasks": [role(2)]}))]));
    let made = s.wait_for("the Job", || {
        let found = s.kubectl().run(&["get", "jobs.batch.volcano.sh", "train", "-o", "json"]);
        serde_json::from_str::<Value>(&found.stdout).ok()
    });
    let pod = &made["spec"]["tasks"][0]["template"];
    assert_eq!((pod.label(names::APPWRAPPER_LABEL), &pod["spec"]["schedulerName"]), ("aw", &Value::Null));
}

#[test]
fn a_compute_domain_exists_while_its_job_is_queued() {
    let s = with_their_kinds();
    s.create_queue(0);
    let domain =
        COMPUTE_DOMAIN.object("imex", json!({"numNodes": 0, "channel": {"resourceClaimTemplate": {"name": "a"}}}));
    let aw = s.submit(appwrapper("aw", [domain, job("train", runs_forever().gpus(4))]).queued());
    s.wait_exists("ComputeDomain", "imex");
    assert_eq!(aw.pods(), [] as [Value; 0]);
    aw.delete();
    s.wait_gone("ComputeDomain", "imex");
}

#[test]
fn kueues_annotation_for_elastic_jobs_is_left_out() {
    let s = external_kueue();
    s.create_queue(8);
    let elastic = job("train", runs_forever()).annotated("kueue.x-k8s.io/elastic-job", "true").annotated("kept", "yes");
    s.submit(appwrapper("aw", [elastic]).queued()).wait_ready();
    let annotations = &s.get("Job", "train")["metadata"]["annotations"];
    assert_eq!((&annotations["kueue.x-k8s.io/elastic-job"], &annotations["kept"]), (&Value::Null, &json!("yes")));
}

#[test]
fn a_gate_that_nobody_lifts_is_named() {
    let s = plain();
    let gated = runs_forever().with("/schedulingGates/-", json!({"name": "example.com/approval"}));
    let aw = s.submit(appwrapper("aw", [job("train", gated)]));
    aw.wait("to name the gate", |found| found.message("PodsReady").contains("the gate example.com/approval"));
}

#[test]
fn a_kind_whose_pods_nothing_counts_is_refused_beside_a_job() {
    let spec = json!({"schedule": "@hourly", "jobTemplate": {"spec": job("", runs_forever())["spec"]}});
    let wrapped = appwrapper("aw", [job("train", runs_forever()), object("batch/v1", "CronJob", "hourly", spec)]);
    let refusal = plain().refusal(wrapped);
    assert!(refusal.contains("declare how many template.spec.jobTemplate.spec.template makes"), "{refusal}");
}

#[test]
fn the_doctor_reads_kueues_configuration() {
    let s = with_their_kinds();
    let config = json!({"integrations": {"frameworks": ["batch/job", "pod"]}}).to_string();
    let map = config_map("kueue-manager-config").with("/data", json!({"controller_manager_config.yaml": config}));
    s.cluster().api().apply(&map.with("/metadata/namespace", "kueue-system")).unwrap();
    let report: Value =
        serde_json::from_str(&Shell::admin(&s).run("kubectl appwrapper doctor -o json").stdout).unwrap();
    let check = items(&report["checks"]).iter().find(|check| check["name"] == "Kueue's config").unwrap();
    let found = text(&check["found"]);
    assert!(found.contains("does not know AppWrappers") && found.contains("Job.v1alpha1.batch.volcano.sh"), "{check}");
}
