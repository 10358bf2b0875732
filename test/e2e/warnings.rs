//! What kubectl warns of when an AppWrapper is accepted all the same.

use sandbox::prelude::*;

use crate::clusters::{WIDGET, plain};

fn suspended(more_templates: impl IntoIterator<Item = Value>) -> Value {
    appwrapper("aw", [job("job", runs_forever())].into_iter().chain(more_templates)).with("/spec/suspend", true)
}

#[track_caller]
fn assert_warns(appwrapper: Value, words: &[&str]) {
    let stderr = plain().kubectl().apply(&appwrapper).checked().unwrap().stderr;
    let is_the_warning = |line: &str| line.starts_with("Warning:") && words.iter().all(|word| line.contains(word));
    assert!(stderr.lines().any(is_the_warning), "no warning with {words:?} in: {stderr}");
}

#[test]
fn a_duration_without_a_unit() {
    assert_warns(suspended([]).setting("retryPausePeriodDuration", "90"), &["retryPausePeriodDuration", "90", "90s"]);
}

#[test]
fn a_malformed_list_of_exit_codes() {
    assert_warns(suspended([]).setting("terminalExitCodes", "3;42"), &["terminalExitCodes", "3;42"]);
}

#[test]
fn a_misspelt_annotation_with_the_nearest_known_one() {
    assert_warns(suspended([]).setting("retryLimt", "1"), &["retryLimt", "retryLimit"]);
}

#[test]
fn a_secret_a_malformed_minimum_and_a_maximum_that_quota_does_not_cover() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}});
    let elastic = pytorch_job("train", 1, runs_forever()).with("/spec/elasticPolicy/maxReplicas", 4);
    let wrapped = suspended([secret, elastic]).component_setting(0, "minPods", "few");
    for words in ["whoever can read the AppWrapper", "may scale to 4 pods", "minPods: \"few\""] {
        assert_warns(wrapped.clone(), &[words]);
    }
}

#[test]
fn kueues_keys_on_a_component_and_a_name_that_its_pods_cannot_have() {
    let labelled = job("other", runs_forever()).labelled("kueue.x-k8s.io/queue-name", "team");
    let long = stateful_set(&"a".repeat(53), 1, runs_forever());
    let wrapped = suspended([labelled.annotated("kueue.x-k8s.io/elastic-job", "true"), long]);
    for words in ["belongs on the AppWrapper", "elastic-job]: is left out", "a StatefulSet runs only with at most 52"] {
        assert_warns(wrapped.clone(), &[words]);
    }
}

#[test]
fn a_job_that_its_queue_could_never_admit() {
    let s = crate::clusters::external_kueue();
    s.create_queue(8);
    let warnings = |name: &str, pods| {
        let wrapped = appwrapper(name, [sweep(name, pods, pods, runs_forever().gpus(4))]).queued();
        s.kubectl().apply(&wrapped).checked().unwrap().stderr
    };
    s.submit(endless("first").queued()).wait_ready();
    assert_eq!(warnings("fits", 2), "");
    assert!(warnings("large", 3).contains("asks for 12 nvidia.com/gpu"));
}

#[test]
fn a_kind_that_the_cluster_lacks() {
    assert_warns(suspended([object("nowhere.test/v1", "Gadget", "gadget", json!({}))]), &["Gadget"]);
}

#[test]
fn a_kind_that_the_operator_may_not_create() {
    assert_warns(suspended([WIDGET.object("widget", json!({}))]), &["create", "widgets"]);
}

#[test]
fn an_annotation_that_is_broken_later() {
    let s = plain();
    s.submit(suspended([]));
    let annotation = format!("{}retryLimit=many", names::SETTING_PREFIX);
    let stderr = s.kubectl().run(&["annotate", "aw", "aw", &annotation]).checked().unwrap().stderr;
    assert!(stderr.contains("Warning:") && stderr.contains("many"), "{stderr}");
}

#[test]
fn none_for_a_sound_appwrapper() {
    let sound = suspended([service("service")]).setting("retryLimit", " 2 ").setting("terminalExitCodes", "3, 42");
    assert_eq!(plain().kubectl().apply(&sound).checked().unwrap().stderr, "");
}

#[test]
fn what_the_cluster_would_refuse_after_admission() {
    let of = |pod: Value| appwrapper("aw", [job("job", pod)]).with("/spec/suspend", true);
    assert_warns(of(runs_forever().with("/containers/0/name", "Not_A_Name")), &["would be refused", "Not_A_Name"]);
    assert_warns(
        of(runs_forever().with("/priorityClassName", "absent")),
        &["a pod of template.spec.template", "absent"],
    );
}

#[test]
fn a_job_that_its_namespace_could_never_hold() {
    let s = plain();
    s.create(object("v1", "ResourceQuota", "team", json!({"hard": {"requests.nvidia.com/gpu": 16}})));
    let large = appwrapper("aw", [job("job", runs_forever().gpus(8)).ranks(4)]).with("/spec/suspend", true);
    let stderr = s.kubectl().apply(&large).checked().unwrap().stderr;
    assert!(stderr.contains("asks for 32 nvidia.com/gpu, but the ResourceQuota team allows at most 16"), "{stderr}");
}
