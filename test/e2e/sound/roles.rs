//! What the loss of one pod costs depends on its role.

use sandbox::prelude::*;

use super::{assert_succeeds_undisturbed, assert_uncharged, incidents, wait_incident};
use crate::clusters::plain;

#[test]
fn a_gang_that_loses_a_rank_is_reset_before_its_job_can_replace_that() {
    let s = plain();
    // The grace is out of reach, so a reset shows that none was waited for.
    let gang = |name| {
        s.submit(appwrapper(name, [job(name, runs_forever()).ranks(2)]).setting("failureGracePeriodDuration", "1h"))
    };
    let (crashed, deleted) = (gang("crashed"), gang("deleted"));
    s.kubelet().exit(&crashed.wait_running_pods(2)[1], 1);
    let ranks = deleted.wait_running_pods(2);
    s.delete("Pod", ranks[1].name());
    assert_eq!((incidents(&wait_incident(&crashed)), crashed.get().retries()), (vec!["Reset".into()], 1));
    deleted.wait_new_pods(&ranks, 2);
    assert_eq!((incidents(&deleted.get()), deleted.get().retries()), (vec!["Reset Deleted".into()], 0));
}

#[test]
fn a_job_that_is_not_indexed_has_no_ranks() {
    let s = plain();
    let aw = s.submit(appwrapper(
        "aw",
        [job("job", runs_forever()).with("/spec/parallelism", 2).with("/spec/completions", 2)],
    ));
    let pods = aw.wait_running_pods(2);
    s.kubelet().exit(&pods[0], 1);
    let replacement = aw.wait_new_pods(&pods, 1).remove(0);
    assert_succeeds_undisturbed(&s, &aw, &[pods[1].clone(), replacement]);
}

#[test]
fn an_elastic_job_runs_on_when_a_workers_node_goes() {
    let s = plain();
    s.add_node(node(&s.node(3), 8));
    let train = pytorch_job("train", 3, runs_forever().gpus(8));
    let spec = json!({
        "elasticPolicy": {"rdzvBackend": "c10d", "minReplicas": 2, "maxReplicas": 3},
        "pytorchReplicaSpecs": {"Worker": train["spec"]["pytorchReplicaSpecs"]["Worker"]},
    });
    let aw = s.submit(appwrapper("aw", [train.with("/spec", spec)]));
    let workers = aw.wait_running_pods(3);
    s.kubelet().remove_node(workers[2].node()).unwrap();
    s.wait_until("the worker to go", || aw.pods().iter().all(|pod| pod.uid() != workers[2].uid()));
    assert_eq!(incidents(&aw.get()), [""; 0]);
    assert!(workers[..2].iter().all(|worker| s.get("Pod", worker.name()).uid() == worker.uid()));
}

#[test]
fn what_only_helps_the_work_is_made_again_alone() {
    let s = plain();
    let components =
        [job("train", runs_forever()), pod("board", runs_forever()), service("peers"), config_map("settings")];
    let aw = appwrapper("aw", components).component_setting(1, "auxiliary", "true");
    let aw = s.submit(aw.setting("retryPausePeriodDuration", "0s"));
    let trainer = aw.wait_running_pods(2).into_iter().find(|pod| pod.name() != "board").unwrap();
    let is_made_again = |kind: &str, name: &str, harm: &dyn Fn(&Value)| {
        let old = s.wait_for_object(kind, name, "to be at work", |found| kind != "Pod" || found.phase() == "Running");
        harm(&old);
        s.wait_for_object(kind, name, "to be made again", |new| new.uid() != old.uid());
    };
    is_made_again("Pod", "board", &|board| s.kubelet().exit(board, 1));
    for (kind, name) in [("Pod", "board"), ("Service", "peers"), ("ConfigMap", "settings")] {
        is_made_again(kind, name, &|_| s.delete(kind, name));
    }
    assert_succeeds_undisturbed(&s, &aw, &[trainer]);
}

#[test]
fn a_bare_pod_that_crashes_and_is_cleaned_away_is_retried() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [pod("pod", runs_forever())]));
    s.kubelet().exit(&aw.wait_running_pod(), 7);
    s.wait_for_object("Pod", "pod", "to fail", |pod| pod.phase() == "Failed");
    s.delete("Pod", "pod");
    let reset = wait_incident(&aw);
    assert_eq!((incidents(&reset), &reset["status"]["failures"][0]["exitCode"]), (vec!["Reset".into()], &json!(7)));
}

#[test]
fn a_helpers_log_is_no_sign_of_the_works_progress() {
    let s = plain();
    let aw = appwrapper("aw", [job("train", runs("echo started; sleep infinity")), pod("board", runs_forever())]);
    let aw = s.submit(aw.component_setting(1, "auxiliary", "true"));
    aw.wait_running_pods(2);
    s.kubelet().keep_logging(&s.get("Pod", "board"));
    aw.set("progressTimeoutDuration", "2s");
    assert_eq!(wait_incident(&aw)["status"]["lastFailureReason"], "NoProgress");
}

#[test]
fn a_rank_that_is_deleted_from_a_cordoned_node_was_drained() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [job("job", runs_forever()).ranks(2)]));
    let rank = aw.wait_running_pods(2).remove(0);
    s.set_cordoned(rank.node(), true);
    // As under `kubectl drain --disable-eviction`, the cordon is in place before the deletion.
    aw.stays_in("Running", 1);
    s.delete("Pod", rank.name());
    let reset = wait_incident(&aw);
    assert_eq!(incidents(&reset), ["Reset Drained"]);
    assert_uncharged(&reset);
}
