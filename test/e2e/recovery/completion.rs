//! Pods that outlast a success. The scenario itself checks that none outlives the quota.

use sandbox::prelude::*;

use super::failures;
use crate::clusters::plain;

fn job_beside(auxiliary: Value) -> Value {
    let marked = json!({format!("{}auxiliary", names::SETTING_PREFIX): "true"});
    appwrapper("aw", [job("job", runs_forever()), auxiliary]).with("/spec/components/1/annotations", marked)
}

#[test]
fn an_auxiliary_deployment_is_gone_before_the_job_counts_as_a_success() {
    let s = plain();
    let aw = s.submit(job_beside(deployment("board", 1, runs_forever())));
    let pods = aw.wait_running_pods(2);
    let (board, trainer) = (&pods[0], &pods[1]);
    s.kubelet().refuse_to_die(board);
    s.kubelet().exit(trainer, 0);
    s.wait_gone("Deployment", "board");
    s.stays(3, "the quota is held", || aw.get().is("QuotaReserved"));
    s.kubelet().let_die(board);
    aw.wait_phase("Succeeded");
    assert_eq!(aw.pods().iter().map(Object::name).collect::<Vec<_>>(), [trainer.name()]);
}

#[test]
fn an_auxiliary_component_without_pods_is_removed_first_too() {
    let s = plain();
    let aw = s.submit(job_beside(deployment("board", 0, runs_forever())));
    let trainer = aw.wait_running_pod();
    let outage = s.inject(Requests::verb("delete").to("deployments"), Fault::Refuse(500));
    s.kubelet().exit(&trainer, 0);
    s.wait_for_object("Job", "job", "to complete", |job| job.is("Complete"));
    aw.stays_in("Running", 3);
    drop(outage);
    aw.wait_phase("Succeeded");
    assert_eq!(s.find("Deployment", "board"), None);
}

/// Returns the workers, which still run.
fn finish_master(s: &Scenario, aw: &AppWrapper) -> Vec<Value> {
    let mut pods = aw.wait_running_pods(3);
    s.kubelet().exit(&pods.remove(0), 0);
    aw.wait("to note the success", |aw| json!({"status": aw["status"]["componentStatus"][0]}).is("Succeeded"));
    pods
}

#[test]
fn workers_finish_undisturbed_after_their_master() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [pytorch_job("train", 2, runs_forever())]).impatient());
    let workers = finish_master(&s, &aw);
    s.stays(3, "the workers run under quota", || aw.running_pods().len() == 2 && aw.get().is("QuotaReserved"));
    workers.iter().for_each(|worker| s.kubelet().exit(worker, 0));
    aw.wait_phase("Succeeded");
    assert_eq!(aw.pods().iter().map(Object::phase).collect::<Vec<_>>(), ["Succeeded"; 3]);
}

#[test]
fn a_worker_that_never_ends_draws_a_warning_and_no_retry() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [pytorch_job("train", 2, runs_forever())]).impatient());
    let workers = finish_master(&s, &aw);
    s.kubelet().exit(&workers[0], 0);
    aw.stays_in("Running", 2);
    aw.set("completionGracePeriodDuration", "1s");
    assert!(failures(&aw.wait_phase("Succeeded")).is_empty());
    assert!(text(&aw.wait_event("PodsCutOff")["message"]).contains(workers[1].name()));
}

#[test]
fn a_job_set_ends_when_its_success_policy_says_and_not_before() {
    let s = plain();
    let jobs = [(1, job("driver", runs_forever())), (2, job("workers", runs_forever()))];
    let policy = json!({"operator": "Any", "targetReplicatedJobs": ["workers"]});
    let aw = s.submit(appwrapper("aw", [job_set("set", jobs).with("/spec/successPolicy", policy)]).impatient());
    let pods = aw.wait_running_pods(3);
    s.kubelet().exit(&pods[0], 0);
    aw.stays_in("Running", 2);
    s.kubelet().exit(&pods[1], 0);
    assert!(failures(&aw.wait_phase("Succeeded")).is_empty());
}
