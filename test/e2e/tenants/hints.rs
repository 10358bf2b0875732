//! What a tenant can write deletes nothing, and steers no other namespace.

use super::*;
use crate::clusters::{external_kueue, plain};
use crate::kueue::support::{gpu_job, set_active};
use crate::recovery::own_fleet::OwnFleet;
use crate::recovery::{avoided_by, on_node};

#[test]
fn a_pod_that_merely_carries_the_label_is_left_alone() {
    let s = plain();
    // The monitor goes by the label too.
    s.waive_promises();
    let tenant = Tenant::of(&s);
    let aw = tenant.submit(endless("aw").setting("forcefulDeletionGracePeriodDuration", "1s"));
    let own = aw.wait_running_pod();
    tenant.create([pod("stranger", runs_forever()).labelled(names::APPWRAPPER_LABEL, "aw")]);
    s.kubelet().refuse_to_die(&own);
    aw.delete();
    aw.wait_gone();
    s.wait_gone("Pod", own.name());
    assert!(!s.get("Pod", "stranger").is_being_deleted());
}

#[test]
fn failures_on_a_node_steer_only_their_own_namespace() {
    let fleet = OwnFleet::new(json!({}));
    let (s, other) = (&fleet.scenario, Scenario::new(fleet.scenario.cluster()));
    let (tenant, slandered) = (Tenant::of(s), s.node(1));
    for name in ["first", "second", "third"] {
        let aw = appwrapper(name, [pod(name, on_node(runs("exit 1"), &slandered))]);
        tenant.submit(aw.impatient().setting("retryLimit", "0")).wait_failed();
    }
    fleet.wait_node_event("RepeatOffender");
    assert_eq!(avoided_by(&tenant.submit(endless("own")).wait_running_pod()), [&slandered]);
    assert_eq!(avoided_by(&other.submit(endless("others")).wait_running_pod()), [""; 0]);
}

#[test]
fn an_unreadable_appwrapper_takes_no_new_spec_and_obeys_an_eviction() {
    let s = external_kueue();
    let tenant = Tenant::of(&s);
    s.create_queue(8);
    let aw = tenant.submit(gpu_job("aw", 1));
    aw.wait_running_pod();
    s.patch_status("AppWrapper", "aw", json!({"phase": "Dancing"}));
    aw.wait_event("Unreadable");
    let components = appwrapper("aw", [job("other", runs_forever().gpus(8))])["spec"].take();
    let refusal = tenant.try_patch("appwrapper", "aw", json!({"spec": components}));
    assert!(!refusal.succeeded && refusal.stderr.contains("\"aw\" is invalid: spec.components"), "{refusal:?}");
    tenant.patch("appwrapper", "aw", json!({}).labelled("team", "vision"));

    set_active(&s, &aw, false);
    aw.wait_workload("to be released", |workload| !workload.is("QuotaReserved"));
    assert!(!aw.pods().iter().any(Object::is_live));
    s.delete("AppWrapper", "aw");
    s.wait_gone("AppWrapper", "aw");
}
