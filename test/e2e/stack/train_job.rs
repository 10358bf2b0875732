//! Kubeflow's TrainJob, under Trainer and JobSet.

use sandbox::prelude::*;

use super::support::*;
use crate::kueue::support::{gpu_job, wait_pending};
use crate::plugin::shell::Shell;

fn wrap_and_apply<'a>(s: &'a Scenario, sample: &str) -> AppWrapper<'a> {
    let ran =
        Shell::admin(s).run(&format!("kubectl appwrapper wrap -f samples/kinds/{sample}.yaml | kubectl apply -f -"));
    assert_eq!((ran.code, ran.stderr.as_str()), (0, ""));
    s.appwrapper(&format!("sample-{sample}"))
}

/// The sandbox has no controller that would bind a claim.
fn provide_workspace(s: &Scenario) {
    let (name, size) = (s.unique("workspace"), json!({"storage": "1Gi"}));
    let volume = json!({"accessModes": ["ReadWriteOnce"], "capacity": size, "hostPath": {"path": "/workspace"}});
    s.create(object("v1", "PersistentVolume", &name, volume));
    s.create(
        volume_claim("workspace").with("/spec/volumeName", name).annotated("pv.kubernetes.io/bind-completed", "yes"),
    );
}

pub fn runtime(pod_spec: Value) -> Value {
    let node = job("", pod_spec.with("/containers/0/name", "node"))["spec"].take();
    let template = json!({"spec": node}).labelled("trainer.kubeflow.org/trainjob-ancestor-step", "trainer");
    let spec =
        json!({"mlPolicy": {}, "template": {"spec": {"replicatedJobs": [{"name": "node", "template": template}]}}});
    object("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "own", spec)
}

pub fn train_job() -> Value {
    let spec = json!({"runtimeRef": {"kind": "TrainingRuntime", "name": "own"}});
    appwrapper("aw", [object("trainer.kubeflow.org/v1alpha1", "TrainJob", "train", spec)]).queued()
}

#[test]
fn a_torch_job_with_an_initializer_is_wrapped_admitted_moved_and_succeeds() {
    in_both_modes(|s| {
        provide_workspace(s);
        let aw = wrap_and_apply(s, "trainjob");
        let initializer = aw.wait_running_pods(1);
        s.kubelet().exit(named(&initializer, "dataset-initializer"), 0);
        let first = aw.wait_new_pods(&initializer, 2);
        assert_pods_are_the_admitted(s, &aw, &[1, 2]);
        assert_eq!(charged_gpus(&aw), json!([null, "16"]));

        s.set_gpu_health(first[0].node(), "EVICT");
        let second = aw.wait_new_pods(&first, 2);
        assert!(second.iter().all(|pod| !pod.name().contains("initializer")), "{second:?}");
        assert_moved(&aw, &second, first[0].node());
        second.iter().for_each(|pod| s.kubelet().exit(pod, 0));
        aw.wait_phase("Succeeded");
        aw.wait_workload("to finish", |found| found.is("Finished"));
    });
}

#[test]
fn an_mpi_job_on_trainers_own_runtime_is_wrapped_admitted_moved_and_succeeds() {
    in_both_modes(|s| {
        let aw = wrap_and_apply(s, "trainjob-mpi");
        let first = aw.wait_running_pods(3);
        assert_pods_are_the_admitted(s, &aw, &[2, 1]);
        assert_eq!(charged_gpus(&aw), json!(["16", "8"]));
        assert!(first.iter().all(|pod| pod["spec"]["containers"][0]["resources"]["limits"][names::GPU] == "8"));

        s.set_gpu_health(first[0].node(), "EVICT");
        let second = aw.wait_new_pods(&first, 3);
        assert_moved(&aw, &second, first[0].node());
        s.kubelet().exit(named(&second, "launcher"), 0);
        aw.wait_phase("Succeeded");
        assert_eq!(aw.running_pods(), [] as [Value; 0]);
    });
}

#[test]
fn where_the_launcher_is_no_node_the_pods_that_get_the_gpus_are_charged() {
    let s = external();
    let mut own = s.get("ClusterTrainingRuntime", "deepspeed-distributed");
    own["spec"]["mlPolicy"]["mpi"]["runLauncherAsNode"] = false.into();
    s.create(object("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "own", own["spec"].take()));
    let trainer = json!({"numNodes": 2, "resourcesPerNode": {"limits": {names::GPU: 8}}});
    let aw = s.submit(with_spec(train_job(), "/trainer", trainer));
    s.wait_until("the workers", || s.list("Pod").len() == 2);
    let charged = Vec::from_iter(items(&charged_gpus(&aw)).iter().map(|gpus| text(gpus).parse().unwrap_or(0)));
    let made = s.get("JobSet", "train");
    let taken = items(&made["spec"]["replicatedJobs"]).iter().map(|replicated| {
        let job = &replicated["template"]["spec"];
        let each = &job["template"]["spec"]["containers"][0]["resources"]["limits"][names::GPU];
        text(each).parse().unwrap_or(0) * job["parallelism"].as_u64().unwrap()
    });
    assert!(charged.contains(&8) || charged.contains(&16), "{charged:?}");
    assert_eq!(charged, Vec::from_iter(taken));
}

#[test]
fn a_failure_is_retried_a_deadline_is_not_and_patches_add_up() {
    let s = external();
    s.create(runtime(
        runs_forever().gpus(1).with("/tolerations/-", json!({"key": "of-runtime", "operator": "Exists"})),
    ));
    let pod = json!({"spec": {"template": {"metadata": {"labels": {"team": "a"}}}}});
    let patch = json!({"manager": "example.com/team"})
        .with("/trainingRuntimeSpec/template/spec/replicatedJobs/-", json!({"name": "node", "template": pod}));
    let aw = s.submit(with_spec(train_job(), "/runtimePatches/-", patch).impatient());
    let first = aw.wait_running_pod();
    assert_pods_are_the_admitted(&s, &aw, &[1]);
    assert!(first.label("team") == "a" && first["spec"]["tolerations"].to_string().contains("of-runtime"), "{first}");
    s.kubelet().exit(&first, 1);
    s.kubelet().exit(&aw.wait_replacement(&first), 0);
    assert_eq!(aw.wait_phase("Succeeded").retries(), 1);

    let late = with_spec(train_job(), "/activeDeadlineSeconds", 1).with("/metadata/name", "late");
    assert_fails(&s.submit(late.with("/spec/components/0/template/metadata/name", "late")), 0, "DeadlineExceeded");
}

#[test]
fn a_missing_runtime_is_refused_and_one_that_grows_while_the_job_waits_does_not_reach_it() {
    in_both_modes(|s| {
        assert!(s.refusal(train_job()).contains(r#"the TrainingRuntime "own" does not exist"#));
        s.create(runtime(runs_forever().gpus(1)));
        let ahead = s.submit(gpu_job("ahead", 32));
        ahead.wait_phase("Running");
        let aw = s.submit(train_job());
        wait_pending(&aw);
        s.wait_until("the runtime's copy", || s.list("TrainingRuntime").len() == 2);
        s.patch("TrainingRuntime", "own", runtime(runs_forever().gpus(8)));
        ahead.delete();
        assert_eq!(aw.wait_running_pod()["spec"]["containers"][0]["resources"]["limits"][names::GPU], "1");
    });
}
