//! Creating components: what they get, how they are named, and when creation fails.

use sandbox::prelude::*;

use crate::clusters::plain;

fn generated_job() -> Value {
    job("", runs_forever()).with("/metadata", json!({"generateName": "job-"}))
}

/// Submits an AppWrapper that cannot be created, and returns what it says about that.
fn fatal_error(s: &Scenario, appwrapper: Value) -> String {
    let failed = s.submit(appwrapper.impatient().setting("admissionGracePeriodDuration", "1h")).wait_failed();
    assert_eq!((failed.reason("Unhealthy"), failed.retries()), ("CreateFailed", 0));
    failed.message("Unhealthy").to_owned()
}

#[test]
fn components_are_created_in_order_with_an_owner_and_the_label() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [service("first"), job("second", runs_forever()), service("third")]));
    assert_eq!(aw.wait_running_pod().label(names::APPWRAPPER_LABEL), "aw");
    for (kind, name) in [("Service", "first"), ("Job", "second"), ("Service", "third")] {
        let component = s.wait_exists(kind, name);
        assert_eq!(component.label(names::APPWRAPPER_LABEL), "aw");
        assert_eq!(component.controller()["uid"], aw.get().uid());
    }
    let created = |kind, name| s.history(kind).iter().find(|version| version.name() == name).unwrap().revision();
    assert!([created("Service", "first"), created("Job", "second"), created("Service", "third")].is_sorted());
}

#[test]
fn pod_set_infos_reach_the_pods() {
    let s = plain();
    let toleration = |key: &str| json!({"key": key, "operator": "Exists"});
    let gate = json!({"name": "example.com/gate"});
    let spec = runs_forever().with("/tolerations/-", toleration("own")).with("/schedulingGates/-", gate.clone());
    let info = json!({
        "labels": {"from": "info"},
        "annotations": {"from": "info"},
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [toleration("added")],
        "schedulingGates": [gate],
    });
    let aw = s.submit(appwrapper("aw", [job("job", spec)]).with("/spec/components/0/podSetInfos/-", info));

    let pod = s.wait_for("a pod", || aw.pods().pop());
    assert_eq!([&pod["metadata"]["labels"]["from"], &pod["metadata"]["annotations"]["from"]], ["info", "info"]);
    assert_eq!(pod["spec"]["nodeSelector"]["kubernetes.io/os"], "linux");
    assert_eq!(items(&pod["spec"]["tolerations"])[..2], [toleration("own"), toleration("added")]);
    assert_eq!(pod["spec"]["schedulingGates"], json!([gate]));
}

#[test]
fn pod_set_infos_that_contradict_the_template_are_fatal() {
    let s = plain();
    let aw = appwrapper("aw", [job("job", runs_forever().with("/nodeSelector/zone", "a"))]);
    let error = fatal_error(&s, aw.with("/spec/components/0/podSetInfos/-", json!({"nodeSelector": {"zone": "b"}})));
    assert!(error.contains("zone"), "{error}");
}

#[test]
fn an_invalid_component_is_fatal_and_the_earlier_ones_go() {
    let s = plain();
    let invalid = job("job", runs_forever().with("/restartPolicy", "Always"));
    let error = fatal_error(&s, appwrapper("aw", [service("service"), invalid]));
    assert!(error.contains("restartPolicy"), "{error}");
    assert!(s.list("Service").is_empty());
}

#[test]
fn an_unknown_kind_is_named_and_waited_for() {
    let s = plain();
    let unknown = object("nowhere.test/v1", "Gadget", "gadget", json!({}));
    let aw = s.submit(appwrapper("aw", [unknown, job("job", runs_forever())]));
    let waiting = aw.wait("to wait", |aw| aw.reason("Obstructed") == "WaitingForApiServer");
    assert!(waiting.message("Obstructed").contains("Gadget") && waiting.phase() == "Resuming", "{waiting}");
}

#[test]
fn a_name_that_is_taken_is_fatal_and_the_other_job_is_left_alone() {
    let s = plain();
    let theirs = s.create(job("taken", runs_forever()));
    let error = fatal_error(&s, appwrapper("aw", [job("taken", runs_forever())]));
    assert!(error.contains("taken"), "{error}");
    s.delete("AppWrapper", "aw");
    s.wait_gone("AppWrapper", "aw");

    let kept = s.get("Job", "taken");
    assert_eq!(kept.uid(), theirs.uid());
    assert!(!kept.is_being_deleted() && kept.controller().is_null());
}

#[test]
fn generated_names_are_stored_before_they_are_used() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [generated_job(), generated_job()]));
    aw.wait_running_pods(2);
    let resuming = aw.history().into_iter().find(|version| version.phase() == "Resuming").unwrap();
    let stored: Vec<_> = items(&resuming["status"]["componentStatus"]).iter().map(|one| text(&one["name"])).collect();
    assert_ne!(stored[0], stored[1]);
    for name in stored {
        assert!(name.starts_with("job-") && s.find("Job", name).is_some(), "{name}");
    }
}

#[test]
fn lost_status_writes_do_not_multiply_a_generated_job() {
    let s = plain();
    // The first write starts the attempt, and those that would record the create are lost.
    let lost = s.inject(Requests::writes().to("appwrappers/status").after(1).first(3), Fault::Refuse(500));
    s.submit(appwrapper("aw", [generated_job()])).wait_running_pod();

    assert_eq!(lost.hits(), 3);
    let versions = s.history("Job");
    assert!(versions.iter().all(|job| job.uid() == versions[0].uid()));
}
