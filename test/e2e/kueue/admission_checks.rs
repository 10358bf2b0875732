//! Admission checks, whose controller the test plays.

use sandbox::prelude::*;

use super::support::*;
use crate::clusters::external_kueue;

/// Named after the namespace.
pub fn create_check(s: &Scenario) {
    let (name, spec) = (s.namespace(), json!({"controllerName": "example.com/check"}));
    let created = &s.create(kueue_object("AdmissionCheck", name, spec))["metadata"]["creationTimestamp"];
    let active =
        json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": created});
    s.patch_status("AdmissionCheck", name, json!({"conditions": [active]}));
}

fn create_checked_queue(s: &Scenario) {
    let name = s.namespace();
    create_check(s);
    s.create(resource_flavor(name, json!({names::POOL_LABEL: name})));
    let checks = json!([{"name": name}]);
    s.create_queue_from(
        cluster_queue(name, &[(name, 4)]).with("/spec/admissionChecksStrategy/admissionChecks", checks),
    );
}

/// Answers once the Workload holds quota and its check is in the state `from`.
#[track_caller]
pub fn answer(s: &Scenario, aw: &AppWrapper, from: &str, verdict: Value) {
    let workload = aw.wait_workload(&format!("to have a check that is {from}"), |found| {
        found.is("QuotaReserved") && !found.is("Evicted") && found["status"]["admissionChecks"][0]["state"] == from
    });
    let mut check = workload["status"]["admissionChecks"][0].clone();
    sandbox::json::merge(&mut check, &verdict);
    s.patch_status("Workload", workload.name(), json!({"admissionChecks": [check]}));
}

#[test]
fn each_verdict_has_its_effect() {
    let s = external_kueue();
    create_checked_queue(&s);
    let aw = s.submit(gpu_job("aw", 4));
    answer(&s, &aw, "Pending", json!({"message": "ordering nodes"}));
    assert_eq!(aw.wait_event("UpdatedAdmissionCheck")["message"], format!("{}: ordering nodes", s.namespace()));
    assert_eq!(aw.get()["spec"]["suspend"], true);

    let toleration = json!({"key": "example.com/new", "operator": "Exists"});
    let update = json!({
        "name": "aw-0", "labels": {"order": "1"}, "annotations": {"note": "n"},
        "nodeSelector": {"kubernetes.io/hostname": s.node(2)}, "tolerations": [toleration],
    });
    answer(&s, &aw, "Pending", json!({"state": "Ready", "podSetUpdates": [update]}));
    let pod = aw.wait_running_pod();
    assert_eq!((pod.label("order"), text(&pod["metadata"]["annotations"]["note"])), ("1", "n"));
    assert_eq!(pod["spec"]["nodeSelector"]["kubernetes.io/hostname"], s.node(2));
    assert!(items(&pod["spec"]["tolerations"]).contains(&toleration));

    answer(&s, &aw, "Ready", json!({"state": "Retry"}));
    answer(
        &s,
        &aw,
        "Pending",
        json!({"state": "Ready", "podSetUpdates": [{"name": "aw-0", "labels": {"order": "2"}}]}),
    );
    assert_eq!(aw.wait_replacement(&pod).label("order"), "2");

    answer(&s, &aw, "Ready", json!({"state": "Rejected"}));
    assert_eq!(wait_released(&aw, "DeactivatedDueToAdmissionCheck")["spec"]["active"], false);
    assert_eq!(aw.get().retries(), 0);
}

#[test]
fn an_update_that_contradicts_the_flavor_ends_the_workload() {
    let s = external_kueue();
    create_checked_queue(&s);
    let aw = s.submit(gpu_job("aw", 4));
    let update = json!({"name": "aw-0", "nodeSelector": {names::POOL_LABEL: "another"}});
    answer(&s, &aw, "Pending", json!({"state": "Ready", "podSetUpdates": [update]}));
    let workload = aw.wait_workload("to be let go", |found| !found.has_finalizer(FINALIZER));
    assert_eq!(workload.reason("Finished"), "FailedToStart");
    assert!(text(&aw.wait_event("FailedToStart")["message"]).contains(names::POOL_LABEL));
    assert!(aw.wait_failed().message("Failed").contains(names::POOL_LABEL));
    assert!(aw.pods().is_empty());
}
