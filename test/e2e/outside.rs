//! Manifests as other projects' examples write them. Kinds without a controller here are only created.

use sandbox::prelude::*;

use crate::clusters::{Shared, external_kueue, kueue_mode, options, plain, scenario};
use crate::kueue::support::workload_of;
use crate::plugin::shell::Shell;

const TF_JOB: Kind = Kind::new("kubeflow.org", "v1", "TFJob");
const PADDLE_JOB: Kind = Kind::new("kubeflow.org", "v1", "PaddleJob");
const VOLCANO_JOB: Kind = Kind::new("batch.volcano.sh", "v1alpha1", "Job");
const COMPUTE_DOMAIN: Kind = Kind::new("resource.nvidia.com", "v1beta1", "ComputeDomain");

fn with_their_kinds() -> Scenario {
    static CLUSTER: Shared = Shared::new();
    let options = options().kinds([TF_JOB, PADDLE_JOB, VOLCANO_JOB, COMPUTE_DOMAIN]).kueue(KueueOptions::external());
    let config = json!({"appwrapper": {"schedulerName": "coscheduler"}});
    let s = scenario(&CLUSTER, options.config(kueue_mode("external")).config(config));
    for role in sandbox::tools::kustomize(&repository().join("config/more-kinds")).unwrap() {
        s.cluster().api().apply(&role).unwrap();
    }
    s
}

fn role(replicas: u32) -> Value {
    json!({"replicas": replicas, "template": {"spec": runs_forever().gpus(1)}})
}

#[test]
fn every_replica_type_is_counted_in_any_case() {
    let s = with_their_kinds();
    s.create_queue(16);
    let cases = [
        TF_JOB.object("tf", json!({"tfReplicaSpecs": {"Chief": role(1), "worker": role(3)}})),
        PADDLE_JOB.object("paddle", json!({"paddleReplicaSpecs": {"Master": role(1), "Worker": role(3)}})),
    ];
    for job in cases {
        let aw = s.submit(appwrapper(job.name(), [job.clone()]).queued());
        let made = s.wait_exists(job.kind(), job.name());
        let counts =
            Value::from_iter(items(&workload_of(&aw)["spec"]["podSets"]).iter().map(|set| set["count"].clone()));
        let roles = made["spec"].as_object().unwrap().values().next().unwrap();
        assert_eq!((counts, roles["Worker"]["template"].label(names::APPWRAPPER_LABEL)), (json!([1, 3]), job.name()));
    }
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
