use serde_json::{Value, json};

use crate::api::condition::Conditions;
use crate::api::names::{self, POD_FINALIZER};
use crate::api::status::Phase;
use crate::decide::lifecycle::scene::{Scene, deployment, job, pod_template, sweep, wrapped};
use crate::decide::plan::{Create, Gate, Read};
use crate::model::pods::fixtures::{TestPod, at, pod};

fn trial(index: u32) -> TestPod {
    let annotations = json!({"batch.kubernetes.io/job-completion-index": index.to_string()});
    pod(&format!("t{index}")).with(json!({"metadata": {"annotations": annotations, "finalizers": [POD_FINALIZER]}}))
}

fn indexed(pods: i64, completions: i64) -> Value {
    let mut job = sweep(pods, completions);
    job["spec"]["completionMode"] = "Indexed".into();
    job
}

fn running(template: Value) -> Scene {
    Scene::new(template, &[]).sees(trial(0)).sees(trial(1)).decides(1)
}

fn finished(scene: &Scene) -> String {
    scene.appwrapper.status.component_status[0].finished.iter().map(|work| work.indexes.to_string()).collect()
}

fn upkept(scene: &Scene) -> Vec<&str> {
    scene.upkeep.iter().map(|write| write.key.name()).collect()
}

#[test]
fn only_work_that_ended_by_itself_and_needs_no_peer_is_stored() {
    let own = || trial(1).exited(0, 5);
    let counted = json!({"succeeded": 3});
    let cases = [
        ("a sweep", running(indexed(2, 4)).sees(own()), "1"),
        ("collected since", running(indexed(2, 4)).sees(own()).decides(6).loses("t1", 7), "1"),
        ("a gang", running(job(2)).sees(own()), ""),
        ("a crash", running(indexed(2, 4)).sees(trial(1).exited(1, 5)), ""),
        ("an eviction", running(indexed(2, 4)).sees(trial(1).evicted(5).exited(0, 6)), ""),
        ("marked for eviction", running(indexed(2, 4)).sees(own().targeted("EvictionFromFlaggedNode", 4)), ""),
        ("a shutdown", running(indexed(2, 4)).sees(trial(1).shut_down(0, 5)), ""),
        ("out of memory", running(indexed(2, 4)).sees(trial(1).ended(0, "OOMKilled", 5)), ""),
        ("on the Job's word alone", running(indexed(2, 4)).has_status(json!({"completedIndexes": "2"})), ""),
        ("no indexes", running(sweep(2, 9)).has_status(counted.clone()), "0-2"),
        ("no indexes, one stopped", running(sweep(2, 9)).has_status(counted).sees(trial(1).shut_down(0, 5)), "0-1"),
    ];
    for (case, scene, expected) in cases {
        assert_eq!(finished(&scene.decides(8)), expected, "{case}");
    }
}

#[test]
fn an_attempt_of_an_earlier_release_has_only_its_jobs_word() {
    let mut scene = running(indexed(2, 9)).has_status(json!({"completedIndexes": "1-4"}));
    scene.appwrapper.status.attempt.pods_are_held = false;
    assert_eq!(finished(&scene.sees(trial(1).shut_down(0, 5)).decides(6)), "2-4");
}

#[test]
fn an_interrupted_index_waits_for_the_others_and_then_runs_again_at_the_expense_of_whoever_stopped_it() {
    let cases = [
        (trial(1).shut_down(0, 5), "Resetting InsufficientPodsReady Interrupted", 0),
        (trial(1).ended(0, "OOMKilled", 5), "Resetting InsufficientPodsReady Workload t1", 1),
    ];
    for (stopped, verdict, retries) in cases {
        let scene = running(indexed(2, 3)).sees(stopped).sees(trial(2)).decides(6);
        assert_eq!(scene.verdict(), "Running");
        let scene = scene.sees(trial(0).exited(0, 7)).sees(trial(2).exited(0, 7)).reports("Complete", 8).runs_until(99);
        let status = &scene.appwrapper.status;
        assert_eq!((&*scene.verdict(), &*finished(&scene)), (verdict, "0,2"));
        assert_eq!((status.resetting_count, status.disruption_count), (retries, 0));
    }
}

#[test]
fn a_pod_that_finishes_as_the_tear_down_begins_still_counts() {
    let mut scene = running(indexed(2, 4));
    scene.gate = Gate::Paused;
    let scene = scene.decides(5).sees(trial(0).exited(0, 5)).sees(trial(1).deleted(5).exited(0, 6)).decides(6);
    assert_eq!((scene.appwrapper.status.phase, &*finished(&scene)), (Phase::Suspending, "0"));
    assert_eq!(scene.logged, ["t1", "t0"]);
}

#[test]
fn nothing_is_concluded_from_an_end_before_its_events_are_read() {
    let probed = json!({"spec": {"containers": [{"name": "main", "livenessProbe": {}}]}});
    let collected = |pod: TestPod| pod.exited(0, 5).removed(6);
    for doubtful in [trial(1).with(probed).exited(0, 5), collected(trial(1)), collected(trial(1).of_job(true))] {
        let mut scene = running(indexed(2, 4)).sees(doubtful).restarts_operator().decides(7);
        assert_eq!((&scene.plan.reads[..], &*finished(&scene)), (&[Read::Stops(vec!["t1".into()])][..], ""));
        scene.stops.insert("t1".into(), None);
        assert_eq!(finished(&scene.decides(7)), "1");
    }
}

#[test]
fn a_pod_is_held_while_it_can_still_end_in_a_way_that_matters() {
    let cases = [
        ("at work", job(1), pod("a"), true),
        ("held already", job(1), trial(0), false),
        ("being deleted", job(1), pod("a").deleted(1), false),
        ("of a service", deployment(1), pod("a"), false),
        ("saving its work", job(1), trial(0).deleted(1), false),
        ("ended", indexed(1, 3), trial(0).exited(0, 1), true),
        ("forced out", indexed(1, 3), trial(0).removed(1), true),
        ("somebody else's", job(1), trial(0).with(json!({"metadata": {"annotations": {names::OWNER_UID: "x"}}})), true),
    ];
    for (case, template, pod, is_written) in cases {
        assert_eq!(upkept(&Scene::new(template, &[]).sees(pod).decides(2)).len(), usize::from(is_written), "{case}");
    }
}

#[test]
fn a_component_that_has_succeeded_is_not_made_again_unless_the_rest_needs_it() {
    let named = |name: &str, mut template: Value| {
        template["metadata"]["name"] = name.into();
        json!({"template": template})
    };
    let bare = |name| named(name, wrapped("v1", "Pod", pod_template()["spec"].clone()));
    let mut writer = bare("first");
    writer["template"]["spec"]["volumes"] = json!([{"persistentVolumeClaim": {"claimName": "scratch"}}]);
    let lasting = named("scratch", wrapped("v1", "PersistentVolumeClaim", json!({})));
    let mut scratch = lasting.clone();
    scratch["annotations"] = json!({names::LIFETIME: "attempt"});
    let cases = [
        ("work of its own", vec![bare("first"), named("b", sweep(1, 1))], true),
        ("a rank", vec![bare("first"), named("b", job(2))], false),
        ("its output lasts", vec![writer.clone(), named("b", sweep(1, 1)), lasting], true),
        ("its output goes", vec![writer, named("b", sweep(1, 1)), scratch], false),
    ];
    for (case, components, is_spared) in cases {
        let mut scene = Scene::of(&components, &["first"]).sees(pod("first").exited(0, 5)).decides(6);
        scene.gate = Gate::Paused;
        scene = scene.decides(7).loses("first", 8).decides(20);
        scene.gate = Gate::Open;
        let Some(Create::Components(made)) = scene.decides(21).decides(21).plan.create else { panic!("{case}") };
        assert_eq!((made.contains(&0), made.contains(&1)), (!is_spared, true), "{case}");
    }
}

#[test]
fn a_job_that_kueue_has_stopped_has_failed_until_an_admin_brings_it_back() {
    let mut eviction = Conditions::default();
    let eviction = eviction.set("Evicted", true, "DeactivatedDueToMaximumExecutionTimeExceeded", "late", at(5)).clone();
    let stopped = || {
        let mut scene = Scene::new(job(1), &["a"]).setting("ttlAfterFinishedDuration", "1m");
        (scene.gate, scene.final_eviction) = (Gate::Paused, Some(eviction.clone()));
        scene.decides(5).loses("a", 6).decides(6).decides(7)
    };
    assert_eq!(stopped().appwrapper.status.conditions.reason("Failed"), eviction.reason);
    assert_eq!((stopped().decides(66).deleted().len(), stopped().decides(67).deleted()), (0, vec!["aw"]));
    let mut scene = stopped();
    (scene.gate, scene.final_eviction) = (Gate::Open, None);
    let status = scene.decides(99).appwrapper.status;
    assert_eq!((status.phase, status.conditions.get("Failed"), status.finished_at), (Phase::Resuming, None, None));
}
