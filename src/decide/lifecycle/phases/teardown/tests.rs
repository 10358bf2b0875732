use serde_json::json;

use crate::api::duration::GoDuration;
use crate::decide::lifecycle::scene::{Scene, deployment, job, wrapped};
use crate::decide::plan::Read;
use crate::model::pods::fixtures::{TestPod, at, pod};
use crate::model::request::Verb;

/// A Job of two ranks and a Service, suspended at second 10.
fn suspended() -> Scene {
    let mut service = wrapped("v1", "Service", json!({}));
    service["metadata"]["name"] = "peers".into();
    let mut trainer = job(2);
    trainer["metadata"]["name"] = "job".into();
    let mut scene = Scene::of(&[json!({"template": trainer}), json!({"template": service})], &["a", "b"]);
    (scene.appwrapper.spec.suspend, scene.lingering) = (true, vec!["Job", "Service"]);
    scene.decides(10)
}

fn saving(name: &str, seconds: i64) -> TestPod {
    pod(name).with(json!({"metadata": {"deletionTimestamp": at(11 + seconds), "deletionGracePeriodSeconds": seconds}}))
}

fn forced(scene: &Scene) -> Vec<&str> {
    let forced = scene.plan.writes.iter().filter(|write| matches!(write.verb, Verb::Delete { force: true, .. }));
    forced.map(|write| write.key.name()).collect()
}

#[test]
fn all_ranks_are_told_together_and_what_they_use_goes_last() {
    assert_eq!(suspended().decides(11).deleted(), ["job"]);
    assert_eq!(suspended().sees(saving("a", 30)).decides(12).deleted(), ["job", "b"]);
    let mut new_leader = suspended();
    new_leader.steady_since = at(20);
    assert_eq!(new_leader.decides(21).deleted(), ["job"]);
    let ended = suspended().loses("a", 13).sees(saving("b", 30).exited(0, 13));
    assert_eq!(ended.decides(13).deleted(), ["job", "peers"]);
}

#[test]
fn pods_that_have_ended_do_not_wait_for_their_jobs_controller() {
    let mut scene = suspended().sees(saving("a", 30).exited(0, 12).of_job(true)).sees(saving("b", 30).of_job(true));
    scene.lingering = vec!["Service"];
    let scene = scene.decides(12);
    let ([release], mut ended) = (&scene.upkeep[..], pod("a").of_job(true).0) else { panic!("{:?}", scene.upkeep) };
    release.verb.edit(&mut ended);
    assert_eq!((release.key.name(), &ended["metadata"]["finalizers"]), ("a", &json!([])));
}

#[test]
fn a_pod_that_is_stuck_on_a_flagged_node_costs_its_own_grace_period() {
    let flagged = json!({"metadata": {"labels": {"autopilot.ibm.com/gpuhealth": "EVICT"}}});
    let scene = suspended().sees(saving("a", 30).with_gpu()).sees(saving("b", 30).with_gpu()).node("a", flagged);
    let scene = scene.decides(43);
    assert_eq!(forced(&scene), [""; 0]);
    assert_eq!(forced(&scene.decides(44)), ["a"]);
}

#[test]
fn the_pods_of_a_service_are_left_to_the_garbage_collector_until_the_forceful_grace_ends() {
    let mut scene = Scene::new(deployment(2), &["a", "b"]);
    scene.appwrapper.spec.suspend = true;
    let scene = scene.decides(10).decides(10).decides(20);
    assert_eq!(scene.deleted(), [""; 0]);
    let scene = scene.decides(610);
    assert_eq!((scene.deleted(), forced(&scene)), (vec!["a", "b"], vec![]));
}

#[test]
fn a_pod_has_its_whole_grace_period_up_to_the_ceiling() {
    // The pods' grace period, an annotation, and the second from which they are forced out.
    let cases = [
        (30, ("paused", "false"), 70),
        (900, ("paused", "false"), 914),
        (999_999, ("paused", "false"), 86_410),
        (30, ("forcefulDeletionGracePeriodDuration", "2m"), 130),
        (900, ("forcefulDeletionGracePeriodDuration", "2m"), 914),
    ];
    for (grace, (name, value), end) in cases {
        let mut scene = suspended().setting(name, value).sees(saving("a", grace)).sees(saving("b", grace));
        scene.faults.deletion_grace_period = GoDuration::seconds(60);
        let scene = scene.decides(end - 1);
        assert_eq!(forced(&scene), [""; 0], "{grace} {name}");
        assert_eq!(forced(&scene.decides(end)), ["a", "b", "job", "peers"], "{grace} {name}");
    }
}

#[test]
fn leases_are_read_once_it_is_held_up_and_only_a_silent_nodes_pod_is_forced_out() {
    let held = || suspended().sees(saving("a", 300)).sees(saving("b", 300));
    let reads = |scene: Scene| scene.plan.reads.contains(&Read::NodeLeases);
    assert_eq!([14, 15].map(|second| reads(held().decides(second))), [false, true]);
    assert!(!reads(held().setting("silentNodeGracePeriodDuration", "0s").decides(15)));

    let silent = |nodes: &[&str]| held().hears_nothing_from(nodes, 5, 25).hears_nothing_from(nodes, 5, 35);
    let mut after_outage = silent(&["b"]);
    after_outage.steady_since = at(20);
    let cases: [(_, _, &[&str]); 5] = [
        ("silent", silent(&["b"]), &["b"]),
        ("one reading", held().hears_nothing_from(&["b"], 5, 35), &[]),
        ("all are silent", silent(&["a", "b"]), &[]),
        ("after an outage", after_outage, &[]),
        ("turned off", silent(&["b"]).setting("silentNodeGracePeriodDuration", "0s"), &[]),
    ];
    for (case, scene, expected) in cases {
        assert_eq!(forced(&scene.decides(35)), expected, "{case}");
    }
}
