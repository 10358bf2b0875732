//! Volume claims last, whoever would have made them, and so does a TrainJob's runtime.

use sandbox::prelude::*;
use sandbox::stories::storage;

use super::{CLAIM, claim_policy, mounting, restart};
use crate::clusters::plain;
use crate::plugin::shell::{Shell, assert_says};
use crate::stack::support::external;
use crate::stack::train_job::{runtime, train_job};

fn mounted_claim(pod: &Value) -> &str {
    items(&pod["spec"]["volumes"]).iter().find_map(|it| it["persistentVolumeClaim"]["claimName"].as_str()).unwrap()
}

#[test]
fn a_claim_stays_past_a_deletion_and_a_time_to_live_and_is_taken_up_and_listed() {
    let s = plain();
    let (sh, manifest) = (Shell::editor(&s), appwrapper("aw", [volume_claim("data"), job("job", runs_forever())]));
    let aw = s.submit(manifest.clone());
    aw.wait_ready();
    let claim = s.get(CLAIM, "data");
    assert_eq!(sh.ok("kubectl appwrapper claims"), "");
    aw.delete();
    aw.wait_gone();
    assert_says(&sh.ok("kubectl appwrapper claims"), &["data aw 1Gi"]);

    s.submit(manifest.setting("ttlAfterFinishedDuration", "1s"));
    let pod = aw.wait_running_pod();
    aw.wait_event("ComponentTakenUp");
    assert_says(&sh.ok("kubectl appwrapper status aw"), &["An earlier AppWrapper of this name left it"]);
    s.kubelet().exit(&pod, 0);
    aw.wait_gone();
    s.wait_gone("Job", "job");
    let left = s.get(CLAIM, "data");
    assert!(left.uid() == claim.uid() && !left.is_being_deleted() && left["metadata"]["ownerReferences"].is_null());
}

#[test]
fn a_claim_that_was_the_appwrappers_own_is_set_free_before_that_goes() {
    let s = plain();
    let manifest = appwrapper("aw", [volume_claim("data"), job("job", runs_forever())]);
    let aw = s.submit(manifest.component_setting(0, "lifetime", "appwrapper"));
    aw.wait_ready();
    assert_eq!(s.get(CLAIM, "data").controller()["uid"], aw.get().uid());
    aw.patch(json!([{"op": "remove", "path": "/spec/components/0/annotations"}]));
    aw.delete();
    aw.wait_gone();
    let left = s.get(CLAIM, "data");
    assert!(!left.is_being_deleted() && left["metadata"]["ownerReferences"].is_null(), "{left}");
}

/// Restarts it, and returns the name of the claim that both attempts have mounted.
fn assert_comes_back_on_its_claim(s: &Scenario, aw: &AppWrapper) -> String {
    let first = aw.wait_running_pod();
    let claim = s.get(CLAIM, mounted_claim(&first));
    restart(s, aw);
    let again = s.get(CLAIM, mounted_claim(&aw.wait_replacement(&first)));
    assert!(again.uid() == claim.uid() && !again.is_being_deleted(), "{again}");
    claim.name().to_owned()
}

#[test]
fn the_claims_that_a_controller_would_make_last_as_long_as_their_policy_says() {
    let s = external();
    storage::provide_volumes(s.cluster(), s.namespace()).unwrap();
    let set = |name| job_set(name, [(1, job("main", mounting(runs_forever().gpus(1), "data")))]);
    let retained = claim_policy("data").with("/retentionPolicy/whenDeleted", "Retain");
    let server = stateful_set("server", 1, mounting(runs_forever().gpus(1), "data"))
        .with("/spec/volumeClaimTemplates", claim_policy("data")["templates"].take())
        .with("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete");
    let cases = [
        (set("kept").with("/spec/volumeClaimPolicies/-", retained), "data-kept"),
        (set("own").with("/spec/volumeClaimPolicies/-", claim_policy("data")), "data-own"),
        (server, "data-server-0"),
    ];
    for (component, claim) in cases {
        let aw = s.submit(appwrapper(component.clone().name(), [component]).queued());
        assert_eq!(assert_comes_back_on_its_claim(&s, &aw), claim);
        aw.delete();
    }
    s.wait_until("only the retained claim to be left", || s.list(CLAIM).iter().map(Object::name).eq(["data-kept"]));
}

#[test]
fn a_train_job_keeps_the_runtime_that_it_was_submitted_with_and_that_runtimes_claim() {
    let s = external();
    storage::provide_volumes(s.cluster(), s.namespace()).unwrap();
    let own = runtime(mounting(runs_forever().gpus(1), "data"));
    let own = s.create(own.with("/spec/template/spec/volumeClaimPolicies/-", claim_policy("data")));
    let aw = s.submit(train_job().setting("paused", "true"));
    s.wait_until("the runtime to be copied", || s.list("TrainingRuntime").len() == 2);
    let container = "/spec/template/spec/replicatedJobs/0/template/spec/template/spec/containers/0";
    let image = own.pointer(container).unwrap()["image"].clone();
    s.patch("TrainingRuntime", "own", json!([{"op": "add", "path": format!("{container}/image"), "value": "edited"}]));
    aw.set("paused", "false");
    aw.wait_running_pod();
    s.delete("TrainingRuntime", "own");

    assert_eq!(assert_comes_back_on_its_claim(&s, &aw), "data-train");
    assert_eq!(aw.wait_running_pod()["spec"]["containers"][0]["image"], image);
    aw.delete();
    s.wait_until("the copy and the claim to go", || s.list("TrainingRuntime").is_empty() && s.list(CLAIM).is_empty());
}
