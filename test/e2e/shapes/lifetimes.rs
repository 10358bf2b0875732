//! Components that outlive an attempt.

use sandbox::prelude::*;

use super::patient;
use crate::clusters::plain;

const CLAIM: &str = "PersistentVolumeClaim";

#[test]
fn a_claim_lasts_through_every_phase_and_goes_with_the_appwrapper() {
    let s = plain();
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu"}});
    let devices = object(
        "resource.k8s.io/v1",
        "ResourceClaimTemplate",
        "devices",
        json!({"spec": {"devices": {"requests": [request]}}}),
    );
    let components = [
        volume_claim("data"),
        config_map("kept"),
        config_map("fresh"),
        devices,
        job("job", runs_forever()).fails_at_once(),
    ];
    let wrapped = appwrapper("aw", components).component_setting(0, "lifetime", "appwrapper");
    let wrapped = wrapped.component_setting(1, "lifetime", "appwrapper");
    let aw = s.submit(patient(wrapped).setting("retryPausePeriodDuration", "0s").setting("successTTLDuration", "1s"));
    let lasting =
        || [s.get(CLAIM, "data"), s.get("ConfigMap", "kept")].map(|it| (it.uid().to_owned(), it.is_being_deleted()));
    let first = aw.wait_running_pod();
    let (kept, fresh) = (lasting(), s.get("ConfigMap", "fresh"));

    s.kubelet().exit(&first, 1);
    aw.wait_replacement(&first);
    assert_ne!(s.get("ConfigMap", "fresh").uid(), fresh.uid());
    aw.set_suspend(true);
    aw.wait_phase("Suspended");
    aw.set_suspend(false);
    s.kubelet().exit(&aw.wait_running_pod(), 0);
    aw.wait("to be torn down", |found| found.phase() == "Succeeded" && !found.is("ResourcesDeployed"));
    assert_eq!((lasting(), s.find("ConfigMap", "fresh")), (kept, None));
    let claims_created = s.operator_writes().into_iter().filter(|write| write.resource == "persistentvolumeclaims");
    assert_eq!(claims_created.count(), 1);

    aw.delete();
    s.wait_gone(CLAIM, "data");
    s.wait_gone("ConfigMap", "kept");
}

#[test]
fn what_an_earlier_appwrapper_of_the_name_left_is_named_and_left_alone() {
    let s = plain();
    let orphan = s.create(volume_claim("data").labelled(names::APPWRAPPER_LABEL, "aw"));
    let manifest = appwrapper("aw", [volume_claim("data"), job("job", runs_forever())]);
    let aw = s.submit(patient(manifest.component_setting(0, "lifetime", "appwrapper")));
    let waiting = aw.wait("to wait", |found| found.reason("Obstructed") == "WaitingForLeftovers");
    assert!(waiting.message("Obstructed").contains("PersistentVolumeClaim data"), "{waiting}");
    assert!(!s.get(CLAIM, "data").is_being_deleted());
    s.delete(CLAIM, "data");
    assert_eq!(aw.wait_ready().retries(), 0);
    assert_ne!(s.get(CLAIM, "data").uid(), orphan.uid());
}

#[test]
fn a_component_with_pods_cannot_last() {
    let lasting = appwrapper("aw", [job("job", runs_forever())]).component_setting(0, "lifetime", "appwrapper");
    assert!(plain().refusal(lasting).contains("cannot outlive an attempt"));
}
