//! LeaderWorkerSet, under its own controller.

use sandbox::prelude::*;

use super::support::*;
use super::topology::{assert_ranks_follow_hosts, in_one_rack};

fn with_leader(set: Value) -> Value {
    let leader =
        json!({"spec": runs_forever().with("/containers/0/resources/limits/cpu", 1).with("/restartPolicy", "Always")});
    with_spec(set, "/leaderWorkerTemplate/leaderTemplate", leader)
}

#[test]
fn groups_are_counted_with_and_without_a_leaders_template_and_run_until_deleted() {
    in_both_modes(|s| {
        let larger = with_spec(with_spec(sample("leaderworkerset"), "/replicas", 2), "/leaderWorkerTemplate/size", 3);
        for (set, counts) in [(sample("leaderworkerset"), &[2][..]), (with_leader(larger), &[2, 4])] {
            let aw = s.submit(set);
            aw.wait_running_pods(counts.iter().sum());
            assert_pods_are_the_admitted(s, &aw, counts);
            aw.delete();
            aw.wait_gone();
            assert_eq!(s.list("Pod"), [] as [Value; 0]);
            s.wait_until("its Workload to go", || s.list("Workload").is_empty());
        }
    });
}

#[test]
fn workers_that_follow_a_leader_are_placed_by_rank() {
    in_both_modes(|s| {
        let set = with_leader(with_spec(sample("leaderworkerset"), "/leaderWorkerTemplate/size", 5));
        let aw = s.submit(in_one_rack(s, set, "/leaderWorkerTemplate/workerTemplate"));
        let (mut pods, index) = (aw.wait_running_pods(5), "leaderworkerset.sigs.k8s.io/worker-index");
        pods.retain(|pod| pod.label(index) != "0");
        assert_ranks_follow_hosts(&pods, index);
    });
}
