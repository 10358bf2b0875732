//! MPIJob, under the MPI operator.

use sandbox::prelude::*;

use super::support::*;
use super::topology::{assert_ranks_follow_hosts, in_one_rack};

#[test]
fn an_mpi_job_is_counted_retried_and_succeeds_with_its_launcher() {
    in_both_modes(|s| {
        let aw = s.submit(sample("mpijob").impatient());
        let first = aw.wait_running_pods(3);
        assert_pods_are_the_admitted(s, &aw, &[1, 2]);
        s.kubelet().exit(named(&first, "launcher"), 1);
        s.kubelet().exit(named(&aw.wait_new_pods(&first, 3), "launcher"), 0);
        assert_eq!(aw.wait_phase("Succeeded").retries(), 1);
        assert_eq!(aw.running_pods(), [] as [Value; 0]);
    });
}

#[test]
fn an_overdue_mpi_job_is_not_retried() {
    in_both_modes(|s| {
        let aw = s.submit(with_spec(sample("mpijob"), "/runPolicy/activeDeadlineSeconds", 1));
        assert_fails(&aw, 0, "DeadlineExceeded");
    });
}

#[test]
fn workers_that_count_from_one_are_placed_by_rank() {
    in_both_modes(|s| {
        let job =
            with_spec(with_spec(sample("mpijob"), "/runLauncherAsWorker", true), "/mpiReplicaSpecs/Worker/replicas", 4);
        let aw = s.submit(in_one_rack(s, job, "/mpiReplicaSpecs/Worker/template"));
        let mut pods = aw.wait_running_pods(5);
        pods.retain(|pod| pod.name().contains("worker"));
        assert_ranks_follow_hosts(&pods, "training.kubeflow.org/replica-index");
    });
}
