//! Stored data and injected sidecars, where the kubelet's behaviour matters.

use sandbox::prelude::*;
use sandbox::real_nodes::SHARED_FOLDER;

use crate::cluster::{real, wait_logged};

#[test]
#[ignore = "needs root"]
fn the_second_attempt_reads_what_the_first_wrote_to_a_wrapped_claim() {
    let s = real(1);
    let (name, claim) = (s.unique("volume"), volume_claim("data"));
    // With the policy Retain, the volume could not be bound to a claim that was made anew.
    let spec = json!({
        "accessModes": claim["spec"]["accessModes"],
        "capacity": claim["spec"]["resources"]["requests"],
        "persistentVolumeReclaimPolicy": "Retain",
        "hostPath": {"path": format!("{SHARED_FOLDER}/{name}"), "type": "DirectoryOrCreate"},
    });
    s.create(object("v1", "PersistentVolume", &name, spec));
    let resumes = runs("cat /data/checkpoint && exit 0; echo step 41 > /data/checkpoint; exit 1")
        .with("/volumes/-", json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}}))
        .with("/containers/0/volumeMounts/-", json!({"name": "data", "mountPath": "/data"}));
    let aw = s.submit(appwrapper("aw", [claim.with("/spec/volumeName", name), job("job", resumes)]).impatient());

    assert_eq!(aw.wait_phase("Succeeded").retries(), 1);
    wait_logged(&s, &aw.pods()[0], "step 41");
}

#[test]
#[ignore = "needs root"]
fn a_pod_with_an_injected_sidecar_counts_as_a_success_and_is_removed() {
    let s = real(1);
    let (aw, meshed) = s.submit_with_injected_sidecar("sleep 1");
    aw.set("completionGracePeriodDuration", "1s");
    assert_eq!(aw.wait_phase("Succeeded").retries(), 0);
    s.wait_gone("Pod", meshed.name());
}
