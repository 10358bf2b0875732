//! The training kinds under their own controllers, with real programs in their pods.

use sandbox::prelude::*;
use sandbox::stories::storage::provide_volumes;
use sandbox::tools::kustomize;

use crate::cluster::real;

/// Creates the sample's script and claim, and returns its pod spec with `torchrun` left to the kind's variables.
fn stage_the_sample(s: &Scenario) -> Value {
    provide_volumes(s.cluster(), s.namespace()).unwrap();
    let mut pod = Value::Null;
    for mut object in kustomize(&repository().join("test/sandbox/pytorch")).unwrap() {
        match object.kind() {
            "AppWrapper" => pod = object["spec"]["components"][0]["template"]["spec"]["template"]["spec"].take(),
            "PersistentVolume" => {}
            _ => drop(s.create(object)),
        }
    }
    pod.as_object_mut().unwrap().retain(|field, _| field == "containers" || field == "volumes");
    pod.with("/containers/0/command", json!(["torchrun", "/script/train.py"])).gpus(8)
}

/// Each line has a wait of its own, since a busy machine takes its time over all of them.
fn assert_trains_to_the_end(s: &Scenario, component: Value, first_pod: &str) {
    let aw = s.submit(appwrapper("aw", [component]));
    let pods = aw.wait_running_pods(2);
    assert_ne!(pods[0].node(), pods[1].node());
    let first = pods.iter().find(|pod| pod.name().starts_with(first_pod)).unwrap();
    let log = || s.cluster().api().log(s.namespace(), first.name()).unwrap();
    for words in ["4 ranks start at step 0\n", "saved step 160,", "saved step 320,", "saved step 480,", "weights "] {
        s.wait_until(&format!("rank 0 to log {words:?}"), || log().contains(words));
    }
    let ended = aw.wait_phase("Succeeded");
    assert_eq!((ended.retries(), &ended["status"]["failures"]), (0, &Value::Null));
}

#[test]
#[ignore = "needs root"]
fn the_sample_trains_as_a_train_job() {
    let s = real(2);
    // The runtime that Trainer ships, with the sample's image and volumes.
    let shipped =
        s.cluster().api().get("trainer.kubeflow.org/v1alpha1/ClusterTrainingRuntime", "", "torch-distributed");
    let runtime =
        object("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "own", shipped.unwrap().unwrap()["spec"].take());
    let pod = stage_the_sample(&s).with("/containers/0/name", "node");
    s.create(runtime.with("/spec/template/spec/replicatedJobs/0/template/spec/template/spec", pod));
    let spec = json!({"runtimeRef": {"kind": "TrainingRuntime", "name": "own"}, "trainer": {"numNodes": 2, "numProcPerNode": 2}});
    assert_trains_to_the_end(&s, object("trainer.kubeflow.org/v1alpha1", "TrainJob", "train", spec), "train-node-0-0");
}

#[test]
#[ignore = "needs root"]
fn the_sample_trains_as_a_pytorch_job() {
    let s = real(2);
    let job = pytorch_job("train", 1, stage_the_sample(&s)).with("/spec/nprocPerNode", "2");
    assert_trains_to_the_end(&s, job, "train-master-0");
}

#[test]
#[ignore = "needs root"]
fn an_mpi_jobs_launcher_reaches_the_workers_in_its_hostfile() {
    let s = real(2);
    let template = |script| json!({"spec": {"containers": [container("main", script)]}});
    let greet =
        "for host in $(cut -d ' ' -f 1 /etc/mpi/hostfile); do until nc $host 22 </dev/null; do sleep 1; done; done";
    let roles = json!({
        "Launcher": {"template": template(greet)},
        "Worker": {"replicas": 2, "template": template("trap exit TERM; nc -ll -p 22 -e hostname & wait")},
    });
    let aw = s
        .submit(appwrapper("aw", [object("kubeflow.org/v2beta1", "MPIJob", "mpi", json!({"mpiReplicaSpecs": roles}))]));
    assert_eq!(aw.wait_phase("Succeeded").retries(), 0);
    let launcher = aw.pods().into_iter().find(|pod| pod.name().contains("launcher")).unwrap();
    let log = s.cluster().api().log(s.namespace(), launcher.name()).unwrap();
    assert!(log.contains("mpi-worker-0\n") && log.ends_with("mpi-worker-1\n"), "{log}");
}
