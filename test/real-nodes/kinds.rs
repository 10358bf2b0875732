//! The training kinds under their own controllers, with real programs in their pods.

use sandbox::prelude::*;
use sandbox::ranks::Launch;

use crate::cluster::real;
use crate::training::assert_trains_through_three_faults;

/// The story of the demo does the same for a Job.
fn assert_trains_with_a_spare(launch: Launch) {
    let remedies = ["RestartInPlace", "ReplacePod", "ReplacePod"];
    assert_trains_through_three_faults(launch, 1, |_, job| job.setting("spares", "1"), remedies);
}

#[test]
#[ignore = "needs root"]
fn a_job_set_trains_through_a_crash_a_bad_gpu_and_a_power_cut() {
    assert_trains_with_a_spare(Launch::JobSet);
}

#[test]
#[ignore = "needs root"]
fn a_train_job_trains_through_a_crash_a_bad_gpu_and_a_power_cut() {
    assert_trains_with_a_spare(Launch::TrainJob);
}

#[test]
#[ignore = "needs root"]
fn a_pytorch_job_trains_through_a_crash_a_bad_gpu_and_a_power_cut() {
    assert_trains_with_a_spare(Launch::PyTorchJob);
}

#[test]
#[ignore = "needs root"]
fn an_mpi_job_trains_through_a_crash_a_bad_gpu_and_a_power_cut() {
    assert_trains_with_a_spare(Launch::MpiJob);
}

#[test]
#[ignore = "needs root"]
fn a_gang_that_kueue_has_pinned_trains_through_them_too() {
    let pinned = |s: &Scenario, job: Value| {
        let (name, levels) = (s.namespace(), json!({"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}));
        s.create(object(names::KUEUE_API_VERSION, "Topology", name, levels));
        s.create(resource_flavor(name, json!({names::POOL_LABEL: name})).with("/spec/topologyName", name));
        s.create_queue_from(cluster_queue(name, &[(name, 16)]));
        let pod = "/spec/components/0/template/spec/template";
        job.queued().with(&format!("{pod}/metadata/annotations/kueue.x-k8s.io~1podset-unconstrained-topology"), "true")
    };
    assert_trains_through_three_faults(Launch::Job, 1, pinned, ["RestartInPlace", "Reset", "Reset"]);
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
