use serde_json::{Value, json};

use crate::decide::lifecycle::scene::{Scene, assert_verdicts, job, pod_template, sweep, wrapped};
use crate::model::pods::fixtures::pod;

const LOST: &str = "Resetting InsufficientPodsReady Deleted";
const STALLED: &str = "Requeued InsufficientPodsReady Stalled";

fn collected(scene: Scene, name: &str, second: i64) -> Scene {
    scene.sees(pod(name).exited(0, second)).loses(name, second).restarts_operator()
}

fn job_set(first: Value, after: Value) -> Value {
    let group = |name, job: Value, after| json!({"name": name, "template": {"spec": job["spec"]}, "dependsOn": after});
    let jobs = [group("load", first, Value::Null), group("train", job(2), after)];
    wrapped("jobset.x-k8s.io/v1alpha2", "JobSet", json!({"replicatedJobs": jobs}))
}

#[test]
fn expected_pods_follow_the_work_that_is_left() {
    let done = |scene: Scene, count: i64| collected(scene, "a", 10).has_status(json!({"succeeded": count})).decides(10);
    let two = |template| Scene::new(template, &["a", "b"]);
    let in_step = |count| done(two(sweep(2, 9)).setting("onPodFailure", "reset"), count);
    let idle = |status| {
        two(sweep(2, 9)).sees(pod("a").exited(0, 10)).sees(pod("b").exited(0, 10)).has_status(status).decides(10)
    };
    let statuses = json!([{"name": "load", "succeeded": 1}, {"name": "train", "ready": 1}]);
    let set = collected(Scene::new(job_set(job(1), Value::Null), &["a", "b", "c"]), "a", 10).loses("b", 10);
    assert_verdicts([
        ("a collected pod", done(two(job(2)), 1), 900, "Running"),
        ("one that its Job has not counted", done(two(job(2)), 0), 70, LOST),
        (
            "collected pods of a JobSet",
            set.has_status(json!({"replicatedJobsStatus": statuses})).decides(10),
            900,
            "Running",
        ),
        ("the tail of a sweep", in_step(8), 900, "Running"),
        ("its middle", in_step(4), 70, LOST),
        ("one pod carries a sweep on", done(two(sweep(2, 9)), 4), 900, "Running"),
        ("unless it asks for more", done(two(sweep(2, 9)).component_setting("minPods", "2"), 4), 310, LOST),
        ("finished pods do not, at first", idle(json!({"succeeded": 2})), 309, "Running"),
        ("and at the warm-up grace", idle(json!({"succeeded": 2})), 310, LOST),
        ("the rest has failed", idle(json!({"succeeded": 2, "failedIndexes": "2-8"})), 900, "Running"),
    ]);
}

#[test]
fn a_component_is_ready_and_healthy_with_its_minimum() {
    let roles = json!({"Worker": {"replicas": 3, "template": pod_template()}});
    let spec = json!({"elasticPolicy": {"minReplicas": 2}, "pytorchReplicaSpecs": roles});
    let elastic = |running: &[&str]| Scene::new(wrapped("kubeflow.org/v1", "PyTorchJob", spec.clone()), running);
    let three = || elastic(&["a", "b", "c"]);
    let annotated = |minimum| Scene::new(job(3), &["a"]).component_setting("minPods", minimum).decides(1);
    assert_verdicts([
        ("the template's", elastic(&["a", "b"]), 900, "Running"),
        ("below it", elastic(&["a"]), 300, STALLED),
        ("annotated", annotated("1"), 900, "Running"),
        ("malformed", annotated("0"), 300, STALLED),
        ("the annotation wins", elastic(&["a", "b"]).component_setting("minPods", "3").decides(1), 61, LOST),
        ("a pod is evicted", three().sees(pod("a").evicted(10)).decides(10), 900, "Running"),
        ("a pod fails", three().sees(pod("a").exited(1, 10)).decides(10), 900, "Running"),
        ("a pod restarts", three().sees(pod("a").restarted(1, "Error", 10)).decides(10), 900, "Running"),
        (
            "one too many is evicted",
            elastic(&["a", "b"]).sees(pod("a").evicted(10)),
            10,
            "Resetting InsufficientPodsReady Evicted a",
        ),
    ]);
}

#[test]
fn each_stage_has_its_own_graces() {
    let staged = |first| Scene::new(job_set(first, json!([{"name": "load", "status": "Complete"}])), &["a"]);
    let loaded = |scene: Scene| {
        let status = json!({"replicatedJobsStatus": [{"name": "load", "succeeded": 1}]});
        scene.sees(pod("a").exited(0, 500)).has_status(status).decides(500)
    };
    let second = || loaded(staged(job(1)));
    let pulling = |name| pod(name).created(501).waiting("ErrImagePull", "manifest unknown");
    let pulled = || second().sees(pulling("b")).sees(pulling("c")).decides(501);
    let in_waves = loaded(staged(sweep(1, 3)).sees(pod("x").exited(0, 9)).sees(pod("y").exited(0, 9)));
    let ordered =
        || Scene::new(wrapped("apps/v1", "StatefulSet", json!({"replicas": 3, "template": pod_template()})), &["a"]);
    assert!(staged(job(1)).appwrapper.status.is_ready() && ordered().appwrapper.status.is_ready());
    assert_verdicts([
        ("the first runs", staged(job(1)), 900, "Running"),
        ("the second is not created yet", second(), 799, "Running"),
        ("nor in time", second(), 800, STALLED),
        ("nor after many pods of the first", in_waves, 800, STALLED),
        ("it has not started yet", pulled(), 800, "Running"),
        ("nor in time", pulled(), 801, "Resetting InsufficientPodsReady Workload b"),
        ("the first pod is not ready", ordered(), 900, "Running"),
        ("the next is due", ordered().sees(pod("a").ready()).decides(500), 799, "Running"),
        ("and does not come", ordered().sees(pod("a").ready()).decides(500), 800, STALLED),
    ]);
}

#[test]
fn a_lasting_component_is_never_deleted_and_is_created_again_only_if_it_has_gone() {
    const CLAIM: &str = "PersistentVolumeClaim";
    let suspended = |kind: &'static str, lifetime: Option<&str>| {
        let template = json!({"apiVersion": "v1", "kind": kind, "metadata": {"generateName": "data-"}});
        let annotations = lifetime.map(|lifetime| json!({crate::api::names::LIFETIME: lifetime}));
        let mut scene =
            Scene::of(&[json!({"template": job(0)}), json!({"template": template, "annotations": annotations})], &[]);
        scene.appwrapper.status.component_status[1].name = "data-first".into();
        (scene.appwrapper.spec.suspend, scene.lingering) = (true, vec![kind]);
        scene.decides(1).decides(9)
    };
    let cases = [
        (CLAIM, None, true),
        (CLAIM, Some("attempt"), false),
        ("ConfigMap", None, false),
        ("ConfigMap", Some("appwrapper"), true),
    ];
    for (kind, lifetime, lasts) in cases {
        let scene = suspended(kind, lifetime);
        assert_eq!(
            (scene.verdict().starts_with("Suspended"), scene.deleted().is_empty()),
            (lasts, lasts),
            "{kind} {lifetime:?}"
        );
    }
    for (lingering, created) in [(vec![CLAIM], vec![0]), (vec![], vec![0, 1])] {
        let mut scene = suspended(CLAIM, None);
        (scene.appwrapper.spec.suspend, scene.lingering) = (false, lingering);
        let scene = scene.decides(10).decides(10);
        assert_eq!(scene.plan.create, Some(crate::decide::plan::Create::Components(created)));
        assert_eq!(scene.appwrapper.status.component_status[1].name, "data-first");
    }
}
