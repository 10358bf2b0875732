use serde_json::{Value, json};

use crate::api::status::Cause;
use crate::decide::lifecycle::scene::{Scene, assert_verdicts, deployment, job, sweep};
use crate::model::pods::fixtures::{TestPod, at, pod};

fn health(value: &str) -> Value {
    json!({"metadata": {"labels": {"autopilot.ibm.com/gpuhealth": value}}})
}

fn trial(name: &str) -> TestPod {
    pod(name).with_gpu().of_job(true)
}

/// Returns pod `a` as it is once marked.
fn flagged(template: Value) -> (Scene, TestPod) {
    let scene = Scene::new(template, &["b"]).sees(trial("a")).decides(1).node("a", health("EVICT")).decides(10);
    let marked = scene.patched(trial("a"));
    (scene, marked)
}

#[test]
fn a_pod_on_a_flagged_node_is_taken_from_its_jobs_count_and_only_then_deleted() {
    let (scene, marked) = flagged(sweep(2, 9));
    assert_eq!((scene.verdict().as_str(), scene.plan.writes.len(), scene.deleted().len()), ("Running", 1, 0));
    assert_eq!(marked.0["metadata"]["finalizers"], json!([]));
    assert_eq!(marked.0["status"]["conditions"][0]["type"], "DisruptionTarget");

    let scene = scene.sees(marked.clone()).node("a", health("PASS")).restarts_operator().decides(11);
    assert_eq!(scene.deleted(), ["a"]);
    let scene = scene.sees(marked.deleted(11)).decides(12);
    let causes = Vec::from_iter(scene.plan.replacements.iter().map(|replacement| replacement.cause));
    assert_eq!((scene.plan.writes.len(), causes), (0, vec![Cause::Disruption]));
    assert_eq!(scene.decides(611).deleted(), ["a"]);
}

#[test]
fn a_bad_node_costs_the_attempt_only_if_replacing_cannot_work() {
    const RESET: &str = "Resetting AutopilotNoExecute NodeFlagged c";
    let evicted = || {
        let (scene, marked) = flagged(sweep(2, 9));
        scene.sees(marked.deleted(10).exited(0, 11)).loses("a", 11)
    };
    let back = || trial("c").created(12).with(json!({"spec": {"nodeName": "a"}}));
    let on = |template, node| Scene::new(template, &["b"]).sees(trial("c")).decides(1).node("c", node);
    let flagged_anew = evicted().node("a", health("PASS")).decides(11).sees(back()).node("a", health("EVICT"));
    let deleting = on(sweep(2, 9), json!({"metadata": {"deletionTimestamp": at(0)}})).decides(9);
    assert!(deleting.patched(trial("c")).read().evicted);
    assert_verdicts([
        ("it exits 0", evicted(), 12, "Running"),
        ("and the sweep ends", evicted().sees(pod("b").exited(0, 12)).reports("Complete", 12), 12, "Succeeded"),
        ("its replacement lands there", evicted().sees(back()), 13, RESET),
        ("after the node was well", flagged_anew, 13, "Running"),
        ("a service", on(deployment(2), health("EVICT")), 9, "Running"),
        ("with no budget", on(sweep(2, 9), health("EVICT")).setting("retryLimit", "0"), 9, "Running"),
        (
            "a gang that says replace",
            on(job(2), health("EVICT")).component_setting("onPodFailure", "replace"),
            9,
            "Running",
        ),
        ("a sweep that says otherwise", on(sweep(2, 9), health("EVICT")).setting("onPodFailure", "reset"), 9, RESET),
        ("the node is being deleted", deleting, 9, "Running"),
    ]);
}
