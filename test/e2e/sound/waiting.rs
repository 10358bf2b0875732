//! Waiting is not failing.

use sandbox::prelude::*;

use super::{assert_succeeds_undisturbed, assert_uncharged, incidents, wait_incident};
use crate::clusters::{built_in_kueue, external_kueue, plain};
use crate::plugin::shell::{Shell, assert_says};

#[test]
fn a_job_that_finds_no_room_gives_its_quota_back_and_runs_once_there_is_some() {
    for s in [external_kueue(), built_in_kueue()] {
        s.create_queue(8);
        let squatters = [1, 2]
            .map(|node| s.create(pod(&format!("busy-{node}"), runs_forever().gpus(1).with("/nodeName", s.node(node)))));
        let aw = appwrapper("aw", [job("job", runs_forever().gpus(8))]).queued();
        let aw = s.submit(aw.setting("warmupGracePeriodDuration", "2s"));
        assert_eq!(incidents(&wait_incident(&aw)), ["Requeue Unschedulable"]);
        aw.wait_workload("to give its quota back", |workload| !workload.is("QuotaReserved"));
        aw.wait_phase("Suspended");
        Shell::admin(&s).wait_to_say(&s, "kubectl appwrapper status aw", "joins its queue again");
        assert_says(
            &Shell::admin(&s).ok("kubectl appwrapper status aw"),
            &["will try again", "Insufficient nvidia.com/gpu"],
        );

        s.delete("Pod", squatters[0].name());
        aw.patch(json!({}).setting("retryPausePeriodDuration", "1s").setting("warmupGracePeriodDuration", "5m"));
        aw.wait_running_pod();
        assert_uncharged(&aw.get());
    }
}

#[test]
fn a_job_that_no_node_could_ever_hold_says_so() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [job("job", runs_forever().gpus(1000))]));
    aw.wait("to say so", |found| {
        found.message("PodsReady").contains("No node that the cluster has now is large enough")
    });
}

#[test]
fn a_pull_may_outlast_the_warm_up() {
    let s = plain();
    s.kubelet().hold_pending(s.namespace(), "ContainerCreating", "");
    let aw = s.submit(endless("aw"));
    aw.wait("its node to start the pod", |found| found.message("PodsReady").starts_with("Waiting for the nodes"));
    aw.set("warmupGracePeriodDuration", "1s");
    aw.stays_in("Running", 3);
    s.kubelet().release_pending(s.namespace());
    assert_succeeds_undisturbed(&s, &aw, &aw.wait_running_pods(1));
}

#[test]
fn two_gangs_that_each_hold_half_of_a_resource_quota_run_in_turn() {
    let s = plain();
    let allow = |pods: u32| {
        s.cluster()
            .api()
            .apply(
                &object("v1", "ResourceQuota", "team", json!({"hard": {"pods": pods}}))
                    .with("/metadata/namespace", s.namespace()),
            )
            .unwrap();
        s.wait_for_object("ResourceQuota", "team", "to be enforced", |quota| {
            text(&quota["status"]["hard"]["pods"]).parse() == Ok(pods)
        });
    };
    // The second gang takes the other half while the first one's controller backs off, or else the first is whole.
    allow(2);
    let gang = |name| {
        s.submit(appwrapper(name, [job(name, runs_forever()).ranks(4)]).setting("retryPausePeriodDuration", "1s"))
    };
    let first = gang("first");
    first.wait("to be refused", |found| found.reason("Obstructed") == "WaitingForResourceQuota");
    let gangs = [first, gang("second")];
    gangs.iter().for_each(|aw| aw.set("admissionGracePeriodDuration", "3s"));
    assert_eq!(incidents(&wait_incident(&gangs[0]))[0], "Requeue Obstructed");
    allow(4);
    s.wait_until("both to succeed", || {
        let whole = gangs.iter().map(AppWrapper::running_pods).filter(|pods| pods.len() == 4);
        whole.flatten().for_each(|pod| s.kubelet().exit(&pod, 0));
        gangs.iter().all(|aw| aw.get().phase() == "Succeeded")
    });
    gangs.iter().for_each(|aw| assert_uncharged(&aw.get()));
}

#[test]
fn an_api_server_that_fails_a_create_is_waited_for() {
    let s = plain();
    let outage = s.inject(Requests::verb("create").to("jobs"), Fault::Refuse(500));
    let aw = s.submit(endless("aw").setting("admissionGracePeriodDuration", "0s"));
    aw.wait("to wait", |found| found.reason("Obstructed") == "WaitingForApiServer");
    s.wait_until("several tries", || outage.hits() > 2);
    drop(outage);
    assert_succeeds_undisturbed(&s, &aw, &aw.wait_running_pods(1));
}

#[test]
fn a_job_sets_own_restart_goes_first() {
    let s = plain();
    let set =
        job_set("set", [(2, job("ranks", runs_forever()).fails_at_once())]).with("/spec/failurePolicy/maxRestarts", 1);
    let aw = s.submit(appwrapper("aw", [set]));
    let first = aw.wait_running_pods(2);
    s.kubelet().exit(&first[0], 1);
    assert_succeeds_undisturbed(&s, &aw, &aw.wait_new_pods(&first, 2));
}

#[test]
fn pods_that_a_policy_refuses_end_the_job_with_the_policys_words() {
    let s = plain();
    s.patch("Namespace", s.namespace(), json!({}).labelled("pod-security.kubernetes.io/enforce", "baseline"));
    let failed = s.submit(appwrapper("aw", [job("job", runs_forever().with("/hostIPC", true))])).wait_failed();
    assert_eq!(incidents(&failed), ["Fail"]);
    assert!(text(&failed["status"]["failures"][0]["message"]).contains("violates PodSecurity"), "{failed}");
}
