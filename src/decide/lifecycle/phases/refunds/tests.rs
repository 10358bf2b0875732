use serde_json::{Value, json};

use crate::api::status::{Attempt, Cause, Phase};
use crate::decide::lifecycle::scene::{Scene, job};
use crate::model::pods::fixtures::{TestPod, at, pod};

fn flagged() -> Value {
    json!({"metadata": {"labels": {"autopilot.ibm.com/gpuhealth": "EVICT"}}})
}

fn unreachable() -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
}

/// Rank a exits 1 at second 10, and the verdict comes at once.
fn crashed(scene: Scene, rank: TestPod) -> Scene {
    scene.sees(rank.exited(1, 10)).reports("Failed", 10).decides(10)
}

fn gang() -> Scene {
    Scene::new(job(2), &["a", "b"])
}

fn outcome(scene: &Scene) -> String {
    let status = &scene.appwrapper.status;
    let record = &status.failures[0];
    let (kind, node) = (record.disruption.map(|kind| format!("{kind:?}")), record.node.as_deref().unwrap_or_default());
    let open = if record.provisional.is_some() { " open" } else { "" };
    format!(
        "{} {node} {}+{}{open}",
        kind.as_deref().unwrap_or("Workload"),
        status.resetting_count,
        status.disruption_count
    )
}

#[test]
fn a_retry_is_refunded_once_if_a_nodes_fault_shows_in_time() {
    let reset = || crashed(gang(), pod("a").with_gpu());
    let emptied = || reset().loses("a", 11).loses("b", 11).decides(11);
    let mut scaled_down = unreachable();
    scaled_down["metadata"] = json!({"deletionTimestamp": at(20)});
    let mut after_outage = emptied().node("a", flagged());
    after_outage.steady_since = at(500);
    let silent = |nodes: &[&str]| reset().hears_nothing_from(nodes, 5, 25).hears_nothing_from(nodes, 5, 35);
    let cases = [
        ("no word yet", emptied(), 69, "Workload a 1+0 open"),
        ("no word", emptied(), 70, "Workload a 1+0"),
        ("a flag", emptied().node("a", flagged()), 24, "NodeFlagged a 0+1"),
        ("a flag that has gone again", emptied().node("a", flagged()).node("a", json!({})), 24, "NodeFlagged a 0+1"),
        ("a late flag", emptied().node("a", flagged()), 25, "Workload a 1+0 open"),
        ("a flag while no operator ran", after_outage, 501, "NodeFlagged a 0+1"),
        ("a flag on another node", emptied().node("b", flagged()), 24, "Workload a 1+0 open"),
        ("a flag on a GPU not used", crashed(gang(), pod("a")).node("a", flagged()), 24, "Workload a 1+0 open"),
        ("its node's death", emptied().node("a", unreachable()), 69, "NodeLost a 0+1"),
        ("a later death", emptied().node("a", unreachable()), 70, "Workload a 1+0"),
        ("the emptied node's removal", emptied().node("a", scaled_down), 30, "Workload a 1+0 open"),
        ("a peer's dead node", reset().node("b", unreachable()), 65, "NodeLost b 0+1"),
        ("the death of a node that the peer has left", emptied().node("b", unreachable()), 65, "Workload a 1+0 open"),
        ("a peer's silent node", silent(&["b"]), 35, "NodeLost b 0+1"),
        ("an outage", silent(&["a", "b"]), 35, "Workload a 1+0 open"),
    ];
    for (case, scene, second, expected) in cases {
        let scene = scene.decides(second);
        assert_eq!(outcome(&scene), expected, "{case}");
        let refunds = scene.plan.events.iter().filter(|event| event.reason == "RetryRefunded").count();
        assert_eq!(refunds, usize::from(expected.ends_with("0+1")), "{case}");
        assert_eq!(outcome(&scene.restarts_operator().decides(second)), expected, "{case}, again");
    }
}

#[test]
fn a_refund_ends_the_pause() {
    let paused = crashed(gang(), pod("a").with_gpu()).loses("a", 11).loses("b", 11).decides(11);
    assert!(paused.plan.parks && paused.appwrapper.status.phase == Phase::Resetting);
    assert_eq!(paused.node("a", flagged()).decides(12).appwrapper.status.phase, Phase::Resuming);
}

#[test]
fn a_job_that_fails_whoever_is_at_fault_fails_at_once_and_its_record_is_corrected() {
    let failed = crashed(gang().setting("retryLimit", "0"), pod("a").with_gpu());
    assert_eq!(failed.verdict(), "Failed FailedComponent Workload a 1");
    let corrected = failed.node("a", flagged()).decides(12);
    assert_eq!((outcome(&corrected).as_str(), corrected.appwrapper.status.phase), ("NodeFlagged a 0+0", Phase::Failed));
}

#[test]
fn the_last_retry_waits_for_word_of_a_peers_node() {
    let last = || {
        let mut scene = gang();
        scene.appwrapper.status.resetting_count = 3;
        crashed(scene, pod("a"))
    };
    let cases = [
        (last().decides(69), "Running"),
        (last().node("b", unreachable()).decides(65), "Resetting FailedComponent NodeLost b"),
        (last().decides(70), "Failed FailedComponent Workload a 1"),
        (last().sees(pod("b").exited(1, 12)).decides(12), "Failed FailedComponent Workload a 1"),
    ];
    for (scene, verdict) in cases {
        assert_eq!(scene.verdict(), verdict);
    }
}

#[test]
fn only_failures_within_the_window_use_up_the_limit() {
    for (window, verdict) in [("0s", Phase::Failed), ("10m", Phase::Failed), ("5m", Phase::Resetting)] {
        let scene = Scene::new(job(1), &["a"]).setting("retryLimit", "1").setting("retryWindowDuration", window);
        let mut scene = scene.sees(pod("a").exited(1, 400)).reports("Failed", 400);
        scene.appwrapper.status.resetting_count = 1;
        scene.appwrapper.status.earlier_charges =
            vec![crate::api::status::Charge { time: at(0), cause: Cause::Workload, recurs: false }];
        let status = scene.decides(400).appwrapper.status;
        assert_eq!((status.phase, status.resetting_count), (verdict, 1 + i64::from(verdict == Phase::Resetting)));
    }
}

#[test]
fn an_earlier_failure_that_is_reported_late_corrects_the_open_incident() {
    let scene = Scene::new(job(2), &["a", "b"]).sees(pod("b").exited(1, 101)).decides(101);
    assert_eq!(scene.verdict(), "Resetting FoundFailedPods Workload b 1");
    let scene = scene.sees(pod("a").deleted(102).exited(9, 100)).decides(103);
    assert_eq!(
        (&*scene.verdict(), scene.appwrapper.status.resetting_count),
        ("Resetting FoundFailedPods Workload a 9", 1)
    );
}

#[test]
fn a_crash_lapses_after_a_day_unless_it_comes_at_the_same_point_as_the_one_before() {
    const DAY: i64 = 86_400;
    let verdict_after = |runs: [i64; 5]| {
        let (mut scene, mut now) = (Scene::new(job(1), &["a"]), 0);
        for run in runs {
            let status = &mut scene.appwrapper.status;
            if status.phase == Phase::Resetting {
                status.phase = Phase::Running;
                status.attempt = Attempt { number: 1, ready_at: Some(at(now)), was_ready: true, ..Attempt::default() };
            }
            now += run;
            scene = scene.sees(pod("a").exited(1, now)).reports("Failed", now).decides(now).decides(now + 60);
        }
        (scene.appwrapper.status.phase, scene.appwrapper.status.resetting_count)
    };
    assert_eq!(verdict_after([2, 3, 5, 2, 3].map(|days| days * DAY)), (Phase::Resetting, 5));
    assert_eq!(verdict_after([2 * DAY; 5]), (Phase::Failed, 4));
    assert_eq!(verdict_after([100, 300, 900, 100, 300]), (Phase::Failed, 3));
}

#[test]
fn a_reboot_that_is_reported_after_its_victims_crash_refunds_the_retry() {
    let scene = Scene::new(job(2), &["a", "b"]).sees(pod("b").exited(1, 100)).decides(100);
    let scene = scene.sees(pod("a").deleted(102).ended(255, "Unknown", 120)).decides(120);
    assert_eq!(
        (&*scene.verdict(), scene.appwrapper.status.resetting_count),
        ("Resetting FoundFailedPods NodeFault a", 0)
    );
}

#[test]
fn a_flag_on_the_node_of_a_rank_that_is_still_at_work_refunds_its_victims_crash() {
    let scene = Scene::new(job(2), &["b"]).sees(pod("a").with_gpu()).decides(0).sees(pod("b").exited(1, 100));
    let scene = scene.decides(100).node("a", flagged()).decides(102);
    assert_eq!(
        (&*scene.verdict(), scene.appwrapper.status.resetting_count),
        ("Resetting FoundFailedPods NodeFlagged a", 0)
    );
}
