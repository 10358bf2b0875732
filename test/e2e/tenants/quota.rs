//! No AppWrapper runs on quota that it lacks, or keeps quota that it has no use for.

use super::*;
use crate::clusters::external_kueue;
use crate::faults::exclusive::{exclusive, with_webhooks_off};
use crate::kueue::support::*;

fn prebuilt(name: &str) -> Value {
    json!({}).annotated(PREBUILT_LABEL, name)
}

#[test]
fn a_prebuilt_name_cannot_fend_off_an_eviction() {
    let (_turn, s) = exclusive();
    let tenant = Tenant::of(&s);
    s.create_queue(8);
    let aw = tenant.submit(gpu_job("aw", 1));
    aw.wait_running_pod();
    for name in ["a/b", "missing"] {
        let refusal = tenant.try_patch("appwrapper", "aw", prebuilt(name));
        assert!(!refusal.succeeded && refusal.stderr.contains(PREBUILT_LABEL), "{refusal:?}");
    }
    let workload = workload_of(&aw);
    with_webhooks_off(&s, || tenant.patch("appwrapper", "aw", prebuilt("a/b")));
    let _gone_already = s.try_patch("Workload", workload.name(), json!({"spec": {"active": false}}));
    aw.wait_phase("Suspended");
    s.wait_until("the quota to be free", || !aw.workloads().iter().any(|workload| workload.is("QuotaReserved")));
}

#[test]
fn a_waiting_appwrapper_that_disowns_its_workload_leaves_none() {
    let s = external_kueue();
    let tenant = Tenant::of(&s);
    s.create_queue(1);
    let unqueued = json!({"metadata": {"labels": {names::QUEUE_LABEL: null}}});
    for (name, patch) in [("unqueued", unqueued), ("renamed", prebuilt("missing"))] {
        let aw = tenant.submit(gpu_job(name, 2));
        let workload = wait_pending(&aw);
        tenant.patch("appwrapper", name, patch);
        s.wait_gone("Workload", workload.name());
        assert_eq!(aw.phases(), ["Suspended"]);
    }
}

#[test]
fn scaling_past_the_admitted_count_ends_the_attempt() {
    let s = external_kueue();
    let tenant = Tenant::of(&s);
    s.create_queue(1);
    let aw = appwrapper("aw", [deployment("serve", 1, runs_forever().gpus(1))]).impatient();
    let aw = tenant.submit(aw.setting("retryLimit", "0").queued());
    let first = aw.wait_running_pod();
    tenant.patch("deployment", "serve", json!({"spec": {"template": json!({}).annotated("restarted", "now")}}));
    aw.wait_replacement(&first);
    assert_eq!(aw.phases().last().unwrap(), "Running", "a rollout's surge is no fault");

    tenant.patch("deployment", "serve", json!({"spec": {"replicas": 4}}));
    assert_eq!(aw.wait_failed()["status"]["lastFailureReason"], "PodsExceedQuota");
}

#[test]
fn an_owner_reference_covers_only_what_that_owner_is_admitted_for() {
    let (home, abroad) = (external_kueue(), external_kueue());
    for s in [&home, &abroad] {
        s.create_queue(1);
        // The monitor would take the child for a component.
        s.waive_promises();
    }
    let parent = home.submit(managed_elsewhere(gpu_job("parent", 1)));
    parent.wait_event("Started");
    // The garbage collector leaves alone what has an owner of a group that it does not know.
    let owner = workload_of(&parent).controller().clone().with("/apiVersion", "example.com/v1");
    let child = gpu_job("child", 4).with("/metadata/ownerReferences/-", owner.with("/blockOwnerDeletion", false));

    wait_pending(&Tenant::of(&abroad).submit(child.clone()));
    let greedy = Tenant::of(&home).submit(child);
    greedy.wait_event("NotCoveredByOwner");
    assert_eq!(home.history("Pod"), [] as [Value; 0]);
}

#[test]
fn a_finalizer_on_an_auxiliary_component_keeps_neither_pods_nor_quota() {
    let s = external_kueue();
    let tenant = Tenant::of(&s);
    s.create_queue(8);
    let held = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    for name in ["ends", "evicted"] {
        let (kind, side) = ("deployment", deployment(&format!("{name}-side"), 1, runs_forever().gpus(1)));
        let aw = appwrapper(name, [job(name, runs_forever().gpus(1)), side.clone()]).queued();
        let aw =
            aw.with("/spec/components/1/annotations", json!({format!("{}auxiliary", names::SETTING_PREFIX): "true"}));
        let aw = tenant.submit(
            aw.setting("forcefulDeletionGracePeriodDuration", "1s").setting("completionGracePeriodDuration", "1s"),
        );
        let pods = aw.wait_running_pods(2);
        tenant.patch(kind, side.name(), held.clone());
        match name {
            "ends" => s.kubelet().exit(pods.iter().find(|pod| !pod.name().contains("side")).unwrap(), 0),
            _ => set_active(&s, &aw, false),
        }
        aw.wait_workload("to use no quota", |workload| workload.is("Finished") || !workload.is("QuotaReserved"));
        s.stays(2, "no pod is live", || !aw.pods().iter().any(Object::is_live));
        tenant.patch(kind, side.name(), json!({"metadata": {"finalizers": null}}));
    }
}
