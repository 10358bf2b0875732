use serde_json::{Value, json};

use crate::decide::lifecycle::scene::{Scene, assert_verdicts, deployment, job, pod_template, wrapped};
use crate::decide::plan::Read;
use crate::model::pods::fixtures::{TestPod, pod};

fn one() -> Scene {
    Scene::new(job(1), &["a"])
}

fn bare() -> Scene {
    Scene::new(wrapped("v1", "Pod", pod_template()["spec"].take()), &["a"])
}

fn broke(scene: Scene) -> Scene {
    scene.setting("retryLimit", "0")
}

fn job_with(field: &str, value: Value, running: &[&str]) -> Scene {
    let mut job = job(running.len() as i64);
    job["spec"][field] = value;
    Scene::new(job, running)
}

/// Pod `a` is told to stop at second 10, exits 0, and is gone before any decision.
fn stopped(scene: Scene, told: TestPod) -> Scene {
    let exited = told.clone().exited(0, 10);
    scene.sees(told).sees(exited.clone()).sees(exited.removed(11)).loses("a", 11)
}

fn drained(scene: Scene) -> Scene {
    stopped(scene, pod("a").evicted(10))
}

fn deleted(scene: Scene) -> Scene {
    stopped(scene, pod("a").deleted(10))
}

#[test]
fn a_pod_that_was_told_to_stop_has_not_succeeded_whatever_its_controller_says() {
    let shut_down = |scene: Scene| scene.sees(pod("a").shut_down(0, 10));
    let complete = |scene: Scene| scene.reports("Complete", 11);
    let other_is_done = || Scene::new(job(2), &["a", "b"]).sees(pod("b").exited(0, 9));
    let next_runs = deleted(job_with("completions", json!(4), &["a"])).sees(pod("b").created(11));
    let skipped_exit = other_is_done().sees(pod("a").deleted(10)).loses("a", 11);
    let unseen_exit = broke(one()).sees(pod("a").evicted(10)).decides(10).loses("a", 11).restarts_operator();
    assert_verdicts([
        ("shutdown", complete(shut_down(one())), 12, "Resetting InsufficientPodsReady NodeFault a"),
        ("shutdown, no budget", complete(shut_down(broke(one()))), 12, "Failed InsufficientPodsReady NodeFault a"),
        ("shutdown of a bare pod", shut_down(broke(bare())), 12, "Failed InsufficientPodsReady NodeFault a"),
        ("drained and gone", complete(drained(one())), 12, "Resetting InsufficientPodsReady Evicted a"),
        ("drained, no budget", complete(drained(broke(one()))), 12, "Failed InsufficientPodsReady Evicted a"),
        ("drained, seen long after", complete(drained(one())), 900, "Resetting InsufficientPodsReady Evicted a"),
        ("deleted and gone", complete(deleted(one())), 12, "Resetting InsufficientPodsReady Deleted a"),
        ("deleted, no budget", complete(deleted(broke(one()))), 12, "Failed InsufficientPodsReady Deleted a"),
        ("deleted bare pod", deleted(bare()), 12, "Failed MissingComponent Workload"),
        ("the last of two", complete(deleted(other_is_done())), 12, "Resetting InsufficientPodsReady Deleted a"),
        (
            "the last of two, in a gap of the watch",
            complete(skipped_exit),
            12,
            "Resetting InsufficientPodsReady Deleted a",
        ),
        ("one of a sequence, which runs again at its end", next_runs, 12, "Running"),
        ("its exit fell between two operators", complete(unseen_exit), 12, "Failed InsufficientPodsReady Evicted a"),
    ]);
}

#[test]
fn an_elastic_job_has_succeeded_if_its_minimum_finished_by_itself() {
    let elastic =
        || drained(Scene::new(job(3), &["a", "b", "c"]).component_setting("minPods", "2")).sees(pod("b").exited(0, 20));
    let finished = || elastic().sees(pod("c").exited(0, 20)).reports("Complete", 21);
    let too_few = elastic().sees(pod("c").evicted(20).exited(0, 20)).reports("Complete", 21);
    assert_verdicts([
        ("two of three", finished(), 22, "Succeeded"),
        ("the same, under an operator that never saw the third", finished().restarts_operator(), 22, "Succeeded"),
        ("one of three", too_few, 22, "Resetting InsufficientPodsReady Evicted a"),
    ]);
}

#[test]
fn finished_work_is_a_success_whatever_befalls_its_pods() {
    let collected =
        |scene: Scene| scene.sees(pod("a").exited(0, 5)).sees(pod("a").exited(0, 5).removed(6)).loses("a", 6);
    let policy = job_with("successPolicy", json!({}), &["a", "b"]).sees(pod("b").exited(0, 9));
    let replaced =
        stopped(broke(one()), pod("a").of_job(false).evicted(10)).decides(11).sees(pod("b").created(12).exited(0, 14));
    let roles = json!({"Master": {"template": pod_template()}, "Worker": {"template": pod_template()}});
    let spec = json!({"pytorchReplicaSpecs": roles, "runPolicy": {"cleanPodPolicy": "All"}});
    let pytorch = || Scene::new(wrapped("kubeflow.org/v1", "PyTorchJob", spec.clone()), &["a", "b"]);
    let worker_drained_later = drained(pytorch().sees(pod("b").exited(0, 1)).reports("Succeeded", 2));
    let cleaning = pytorch().loses("b", 10).sees(pod("a").deleted(10)).restarts_operator().reports("Succeeded", 10);
    assert_verdicts([
        ("cleaned up while no operator ran", cleaning.decides(11).loses("a", 11), 12, "Succeeded"),
        ("collected", collected(one()).reports("Complete", 5), 12, "Succeeded"),
        (
            "collected while no operator ran",
            collected(one()).restarts_operator().reports("Complete", 5),
            12,
            "Succeeded",
        ),
        ("a collected bare pod", collected(bare()), 12, "Succeeded"),
        ("the rest stopped by a success policy", deleted(policy).reports("Complete", 11), 12, "Succeeded"),
        ("replaced by its Job", replaced.reports("Complete", 14), 15, "Succeeded"),
        ("a worker drained after the success", worker_drained_later, 12, "Succeeded"),
        ("a service just replaces its pod", deleted(Scene::new(deployment(1), &["a"])), 12, "Running"),
    ]);
}

#[test]
fn a_ray_job_is_doubted_after_a_disruption_but_may_delete_its_own_pods() {
    let head = json!({"rayClusterSpec": {"headGroupSpec": {"template": pod_template()}}});
    let ray = || {
        let done = json!({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"});
        Scene::new(wrapped("ray.io/v1", "RayJob", head.clone()), &["a"]).has_status(done)
    };
    assert_verdicts([
        ("evicted", broke(ray()).sees(pod("a").evicted(10)), 12, "Failed InsufficientPodsReady Evicted a"),
        (
            "evicted, and its submitter has ended",
            broke(ray()).sees(pod("a").evicted(10)).sees(pod("submitter").exited(0, 11)),
            12,
            "Failed InsufficientPodsReady Evicted a",
        ),
        ("shut down after the job", deleted(ray()), 12, "Succeeded"),
    ]);
}

#[test]
fn a_success_waits_for_a_live_read_and_for_the_last_state_of_a_pod_that_has_gone() {
    let mut cached = one().reports("Complete", 11);
    cached.live = false;
    assert_eq!(cached.decides(12).plan.reads, [Read::ComponentsAndPods]);

    for listed in [vec![], vec![pod("a").exited(0, 10).removed(11).read()]] {
        let mut scene = one().setting("failureGracePeriodDuration", "0s").reports("Complete", 11);
        scene.pods = scene.pods.refreshed(listed, crate::model::pods::fixtures::at(12));
        let before = scene.appwrapper.status.clone();
        assert_eq!(scene.decides(12).appwrapper.status, before);
    }
}

#[test]
fn an_oom_kill_or_a_workers_late_crash_is_no_success_unless_the_kinds_rule_says_so() {
    let torch = |policy: Value| {
        let specs = json!({"Master": {"template": pod_template()}, "Worker": {"template": pod_template()}});
        let spec = json!({"pytorchReplicaSpecs": specs, "runPolicy": {"cleanPodPolicy": policy}});
        let scene = Scene::new(wrapped("kubeflow.org/v1", "PyTorchJob", spec), &["a", "b"]);
        scene.sees(pod("a").exited(0, 5)).reports("Succeeded", 5).decides(6)
    };
    let oom = one().sees(pod("a").ended(0, "OOMKilled", 5)).reports("Complete", 5);
    let (crashes, restarts) = (|| pod("b").exited(1, 8), pod("b").restarted(1, "Error", 8));
    assert_verdicts([
        ("out of memory", oom, 6, "Resetting InsufficientPodsReady Workload a"),
        ("a worker crashes", torch(Value::Null).sees(crashes()), 9, "Resetting FoundFailedPods Workload b 1"),
        ("a worker restarts", torch(Value::Null).sees(restarts), 9, "Resetting InsufficientPodsReady Workload b 1"),
        ("a worker finishes", torch(Value::Null).sees(pod("b").exited(0, 8)), 9, "Succeeded"),
    ]);
    let status = torch("Running".into()).sees(crashes()).decides(9).appwrapper.status;
    assert_eq!(status.conditions.reason("Succeeded"), "PodFailedAfterSuccess");
}
