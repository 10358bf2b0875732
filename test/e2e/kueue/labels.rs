//! Kueue's labels on an AppWrapper: their defaults and their rules.

use sandbox::prelude::*;

use super::support::*;
use crate::clusters::external_kueue;

#[test]
fn a_pending_workload_follows_the_queue_label() {
    let s = external_kueue();
    s.create_queue(4);
    let aw = s.submit(gpu_job("aw", 4).labelled(names::QUEUE_LABEL, "misspelt"));
    let workload = wait_pending(&aw);
    aw.patch(json!({}).queued());
    assert_eq!(aw.wait_running_pod().label("kueue.x-k8s.io/local-queue-name"), names::QUEUE);
    assert_undisturbed(&s, &aw, &workload);
}

#[test]
fn malformed_labels_and_forbidden_changes_are_refused() {
    let s = external_kueue();
    s.create_queue(4);
    for (label, value) in [
        (names::QUEUE_LABEL, "Not_A_Name"),
        (PREBUILT_LABEL, "Not_A_Name"),
        (TIME_LIMIT_LABEL, "0"),
        (TIME_LIMIT_LABEL, "1h"),
    ] {
        assert!(s.refusal(gpu_job("malformed", 1).labelled(label, value)).contains(label), "{label}={value}");
    }

    let running = s.submit(gpu_job("running", 4));
    running.wait_running_pod();
    for label in [names::QUEUE_LABEL, PREBUILT_LABEL, TIME_LIMIT_LABEL, PRIORITY_LABEL] {
        assert!(running.refusal(json!({}).labelled(label, "60")).contains(label), "{label}");
    }
    let while_suspending = json!({"spec": {"suspend": true}}).labelled(TIME_LIMIT_LABEL, "60");
    assert!(running.refusal(while_suspending).contains(TIME_LIMIT_LABEL));

    let pending = s.submit(gpu_job("pending", 4).labelled(PRIORITY_LABEL, "any"));
    assert!(pending.refusal(json!({"metadata": {"labels": {PRIORITY_LABEL: null}}})).contains("cannot be removed"));
}

#[test]
fn an_unlabelled_appwrapper_runs_without_quota_until_there_is_a_default_queue() {
    let s = external_kueue();
    s.create_queue(0);
    let unlabelled = |name| appwrapper(name, [job(name, runs_forever().gpus(1))]);
    let free = s.submit(unlabelled("free"));
    free.wait_running_pod();
    assert_eq!(s.history("Workload"), [] as [Value; 0]);

    s.create(local_queue("default", s.namespace()));
    s.wait_until("the default", || dry_run(&s, &unlabelled("held")).label(names::QUEUE_LABEL) == "default");
    let held = s.submit(unlabelled("held"));
    assert_eq!(wait_pending(&held)["spec"]["queueName"], "default");
    assert!(held.refusal(json!({"metadata": {"labels": {names::QUEUE_LABEL: null}}})).contains("default LocalQueue"));
    assert_eq!(free.phases().last().unwrap(), "Running");
}

#[test]
fn a_queue_that_leads_to_multikueue_gives_a_workload_and_nothing_else() {
    const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";
    let s = external_kueue();
    let check = s.create(kueue_object("AdmissionCheck", s.namespace(), json!({"controllerName": MULTIKUEUE})));
    let queue = cluster_queue(s.namespace(), &[(s.namespace(), 4)]);
    s.create(queue.with("/spec/admissionChecksStrategy/admissionChecks/-", json!({"name": check.name()})));
    s.create(local_queue(names::QUEUE, s.namespace()));
    s.wait_until("the default", || dry_run(&s, &gpu_job("aw", 4))["spec"]["managedBy"] == MULTIKUEUE);
    let defaulted = s.submit(gpu_job("defaulted", 4));
    workload_of(&defaulted);

    // With no worker cluster that queue admits nothing, so another one shows what follows an admission.
    s.create(resource_flavor(s.namespace(), json!({})));
    s.create(cluster_queue(&s.unique("local"), &[(s.namespace(), 4)]));
    s.create(local_queue("local", &s.unique("local")));
    let admitted =
        s.submit(gpu_job("admitted", 4).labelled(names::QUEUE_LABEL, "local").with("/spec/managedBy", MULTIKUEUE));
    admitted.wait_event("Started");
    s.stays(1, "nothing is deployed", || s.list("Job").is_empty());
    for aw in [defaulted.get(), admitted.get()] {
        assert!(aw["status"]["attempt"]["number"].as_i64() < Some(1) && !aw.is("ResourcesDeployed"), "{aw}");
    }
}
