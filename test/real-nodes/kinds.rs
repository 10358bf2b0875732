//! The training kinds under their own controllers, with real programs in their pods.

use sandbox::prelude::*;
use sandbox::ranks::{Launch, sample_pod};
use sandbox::stories::storage::provide_volumes;
use sandbox::tools::kustomize;

use crate::cluster::real;

/// Each line has a wait of its own, since a busy machine takes its time over all of them.
fn assert_the_sample_trains_to_the_end(launch: Launch) {
    let s = real(2);
    provide_volumes(s.cluster(), s.namespace()).unwrap();
    let sample = kustomize(&repository().join("test/sandbox/pytorch")).unwrap().into_iter();
    sample.filter(|it| !["AppWrapper", "PersistentVolume"].contains(&it.kind())).for_each(|it| drop(s.create(it)));
    let aw = s.submit(appwrapper("aw", launch.components(&s, "train", sample_pod())));
    let pods = aw.wait_running_pods(2);
    assert_ne!(pods[0].node(), pods[1].node());
    let log = || s.cluster().api().log(s.namespace(), pods[0].name()).unwrap();
    for words in ["4 ranks start at step 0\n", "saved step 160,", "saved step 320,", "saved step 480,", "weights "] {
        s.wait_until(&format!("rank 0 to log {words:?}"), || log().contains(words));
    }
    let ended = aw.wait_phase("Succeeded");
    assert_eq!((ended.retries(), &ended["status"]["failures"]), (0, &Value::Null));
    assert!(ended.is("Supervised"), "{}", ended.message("Supervised"));
}

#[test]
#[ignore = "needs root"]
fn the_sample_trains_as_a_train_job() {
    assert_the_sample_trains_to_the_end(Launch::TrainJob);
}

#[test]
#[ignore = "needs root"]
fn the_sample_trains_as_a_pytorch_job() {
    assert_the_sample_trains_to_the_end(Launch::PyTorchJob);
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
