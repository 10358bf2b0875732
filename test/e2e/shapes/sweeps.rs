//! A sweep keeps the work that it has finished.

use std::collections::BTreeSet;

use sandbox::prelude::*;

use super::{assert_blameless, assert_one_attempt, index_of, patient, trial};
use crate::clusters::{built_in_kueue, external_kueue, plain};

const NODES: usize = 20;
const INDEXES: usize = 200;

/// Its Job tolerates no failure, and would take an evicted pod's exit code for finished work.
fn sweep_past_three_bad_nodes(s: &Scenario) {
    (3..=NODES).for_each(|number| drop(s.add_node(node(&s.node(number), 8))));
    s.create_queue(8 * NODES as u32);
    let trials = sweep("trials", NODES as u32, INDEXES as u32, runs("trap 'exit 0' TERM; sleep infinity").gpus(8));
    let aw = s.submit(patient(appwrapper("aw", [trials])).queued());
    aw.wait_running_pods(NODES);

    let (mut finished, mut evicted) = (Vec::<Value>::new(), Vec::<Value>::new());
    for wave in 0.. {
        let fit = (NODES - evicted.len()).min(INDEXES - finished.len());
        if fit == 0 {
            break;
        }
        let mut pods = s.wait_for(&format!("{fit} more pods to run"), || {
            let mut pods = aw.running_pods();
            pods.retain(|pod| finished.iter().all(|done| done.uid() != pod.uid()));
            (pods.len() == fit).then_some(pods)
        });
        assert!(pods.iter().all(|pod| evicted.iter().all(|gone| gone.node() != pod.node())));
        if [1, 4, 7].contains(&wave) {
            let victim = pods.remove(0);
            s.set_gpu_health(victim.node(), "EVICT");
            s.wait_gone("Pod", victim.name());
            evicted.push(victim);
        }
        pods.iter().for_each(|pod| s.kubelet().exit(pod, 0));
        finished.extend(pods);
    }
    assert_one_attempt(&aw, "Succeeded");

    let mut done = Vec::from_iter(finished.iter().map(index_of));
    done.sort();
    assert_eq!(done, Vec::from_iter(0..INDEXES));
    let history = s.history("Pod");
    assert_eq!(BTreeSet::from_iter(history.iter().map(Object::uid)).len(), INDEXES + 3);
    assert_eq!(s.get("Job", "trials")["status"]["failed"], Value::Null);
    assert!(s.history("Workload").iter().all(|workload| !workload.is("Evicted")));
    for pod in &evicted {
        let is_it = |event: &Value| event["reason"] == "PodReplaced" && text(&event["message"]).contains(pod.name());
        s.wait_until("an event about the replacement", || aw.events().iter().any(is_it));
    }
}

#[test]
fn each_index_runs_once_but_for_those_on_bad_nodes() {
    sweep_past_three_bad_nodes(&external_kueue());
}

#[test]
fn so_it_does_under_kueues_own_job_side() {
    sweep_past_three_bad_nodes(&built_in_kueue());
}

#[test]
fn an_eviction_uses_none_of_an_indexs_retries_and_meets_the_jobs_own_rule_for_disruptions() {
    let s = plain();
    let rules = json!([
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}},
    ]);
    let trials = || sweep("", 1, 2, runs_forever().gpus(1));
    let variants = [
        ("per-index", trials().with("/spec/backoffLimitPerIndex", 0)),
        ("ruled", trials().with("/spec/podFailurePolicy/rules", rules)),
        ("in-place", trials().with("/spec/template/spec/restartPolicy", "OnFailure")),
    ];
    s.set_cordoned(&s.node(2), true);
    let all = variants.map(|(name, job)| s.submit(patient(appwrapper(name, [job.with("/metadata/name", name)]))));
    let first = all.each_ref().map(AppWrapper::wait_running_pod);
    s.set_cordoned(&s.node(2), false);
    s.set_gpu_health(&s.node(1), "EVICT");
    for (aw, pod) in all.iter().zip(&first) {
        let second = aw.wait_replacement(pod);
        assert_eq!((index_of(&second), second.node()), (0, &*s.node(2)));
        s.kubelet().exit(&second, 0);
    }
    all.iter().for_each(|aw| s.kubelet().exit(&trial(&s, aw, 1), 0));
    all.iter().for_each(|aw| assert_one_attempt(aw, "Succeeded"));
}

#[test]
fn one_bad_index_lets_the_others_finish_and_then_fails_it_for_good() {
    let s = plain();
    let trials =
        sweep("trials", 2, 3, runs_forever()).with("/spec/backoffLimit", 9).with("/spec/backoffLimitPerIndex", 0);
    let aw = s.submit(patient(appwrapper("aw", [trials])));
    aw.wait_ready();
    let bad = trial(&s, &aw, 0);
    s.kubelet().exit(&bad, 1);
    aw.wait_event("PodReplaced");
    assert_blameless(&aw);
    [1, 2].into_iter().for_each(|index| s.kubelet().exit(&trial(&s, &aw, index), 0));
    assert_one_attempt(&aw, "Failed");
    assert_eq!(aw.get()["status"]["failures"][0]["pod"], bad.name());
    assert!(s.history("Job").iter().any(|job| job["status"]["completedIndexes"] == "1,2"));
}
