use serde_json::{Value, json};

use crate::api::status::{AWAITING_FENCE, SILENT, SUPERVISED};
use crate::decide::lifecycle::scene::{Scene, assert_verdicts, job, sweep};
use crate::model::agents::protocol::{End, Output, Report, Stand};
use crate::model::components::obstacle::{Obstacle, ObstacleKind};
use crate::model::pods::fixtures::{TestPod, at, pod};

const GANG: [&str; 3] = ["a", "b", "c"];

fn rank(name: &str) -> TestPod {
    pod(name).writing().supervised()
}

fn leased() -> Report {
    Report { epoch: Some(1), ..Report::default() }
}

fn unreachable() -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
}

/// Every rank holds a short lease, and was last heard at second 10.
fn gang() -> Scene {
    let scene =
        GANG.iter().fold(Scene::with_agents(job(3), GANG.map(rank)), |scene, it| scene.hears(it, Report::default(), 1));
    beat(scene.decides(1), &GANG, &leased(), [10]).decides(10)
}

fn beat(scene: Scene, names: &[&str], report: &Report, seconds: impl IntoIterator<Item = i64>) -> Scene {
    let beats = seconds.into_iter().flat_map(|second| names.iter().map(move |name| (name, second)));
    beats.fold(scene, |scene, (name, second)| scene.hears(name, report.clone(), second))
}

#[test]
fn a_rank_is_dead_when_the_operator_and_a_witness_have_lost_it_and_most_others_are_heard() {
    let without_c = |report: &Report| beat(gang(), &["a", "b"], report, [12, 14, 16, 18]);
    let mut hung_up = without_c(&leased());
    hung_up.agents.get_mut("c").unwrap().hung_up = true;
    assert_verdicts([
        ("it is silent", without_c(&leased()), 18, "Resetting NodeLost NodeLost c"),
        ("its lease still runs", beat(gang(), &["a", "b"], &leased(), [12, 14, 16]), 17, "Running"),
        ("the witnesses hear it", without_c(&Report { vouched: Some(500), ..leased() }), 18, "Running"),
        ("nobody is heard", gang(), 30, "Running"),
        ("the operator stood still", beat(gang(), &["a", "b"], &leased(), [18]), 18, "Running"),
        ("its container was killed", hung_up, 18, "Running"),
        ("silence is not to count", without_c(&leased()).setting("silentNodeGracePeriodDuration", "0s"), 18, "Running"),
        (
            "only its kubelet is dead",
            beat(gang(), &GANG, &leased(), [70])
                .node("c", unreachable())
                .hears_nothing_from(&["c"], 10, 50)
                .hears_nothing_from(&["c"], 10, 70),
            70,
            "Running",
        ),
    ]);
}

#[test]
fn a_pod_without_an_agent_is_forced_out_only_if_it_cannot_write_or_its_node_is_down() {
    let down = |patch: Value| {
        let mut node = unreachable();
        json_patch::merge(&mut node, &patch);
        node
    };
    let declared = |second| down(json!({"metadata": {"annotations": {"workload.codeflare.dev/dead": at(second)}}}));
    let out_of_service = down(json!({"spec": {"taints": [{"key": "node.kubernetes.io/out-of-service"}]}}));
    let unreported = pod("b").writing().with(json!({"status": {"phase": "Pending", "containerStatuses": null}}));
    let cases = [
        ("it writes", pod("b").writing(), unreachable(), "false", false),
        ("it has no shared volume", pod("b"), unreachable(), "false", true),
        ("the program fences itself", pod("b").writing(), unreachable(), "true", true),
        ("its kubelet never saw it", unreported, unreachable(), "false", true),
        ("the node is out of service", pod("b").writing(), out_of_service, "false", true),
        ("an admin says that it is dead", pod("b").writing(), declared(50), "false", true),
        ("that was said of an earlier death", pod("b").writing(), declared(-50), "false", false),
    ];
    for (case, stranded, node, fenced, is_forced) in cases {
        let scene =
            Scene::new(job(2), &["a", "b"]).setting("fenced", fenced).sees(pod("a").exited(1, 100)).decides(100);
        let scene = scene.loses("a", 101).sees(stranded.deleted(101)).node("b", node);
        // Once after the grace for a dead node, and once after that for any pod.
        [200, 2000].into_iter().fold(scene, |scene, second| {
            let scene = scene.decides(second);
            let waits = scene.appwrapper.status.conditions.is_true(AWAITING_FENCE);
            assert_eq!((scene.deleted().contains(&"b"), waits), (is_forced, !is_forced), "{case} at {second}");
            scene
        });
    }
}

#[test]
fn a_sweep_does_not_run_an_index_again_while_its_pod_may_still_write() {
    for (stranded, is_written_off) in [(pod("b"), true), (pod("b").writing(), false)] {
        let stranded = stranded.of_job(true).targeted("DeletionByTaintManager", 300).deleted(300);
        let scene = Scene::new(sweep(2, 9), &["a", "b"]).node("b", unreachable()).sees(stranded).decides(400);
        assert_eq!((scene.verdict().as_str(), !scene.plan.writes.is_empty()), ("Running", is_written_off));
    }
}

#[test]
fn the_first_rank_to_fail_by_itself_is_blamed_although_its_pod_is_the_last_to_end() {
    let end = |rank, age, bystander| Report { first_end: Some(End { rank, age, bystander }), ..leased() };
    let cases = [
        (end(0, 900, true), end(3, 1000, false), "Resetting FoundFailedPods Workload b", Some(3)),
        (end(0, 1500, true), end(3, 1000, false), "Resetting FoundFailedPods Workload b", Some(3)),
        (end(0, 1500, false), end(3, 1000, false), "Resetting FoundFailedPods Workload a 1", Some(0)),
        (end(0, 900, true), end(3, 1000, true), "Resetting FoundFailedPods Workload a 1", None),
        (leased(), leased(), "Resetting FoundFailedPods Workload a 1", None),
    ];
    for (of_a, of_b, verdict, blamed) in cases {
        let scene = gang().hears("a", of_a, 12).hears("b", of_b, 12).sees(rank("a").exited(1, 12)).decides(12);
        let scene = scene.sees(rank("c").exited(1, 11)).decides(13);
        let verdict = if blamed.is_some() { verdict.to_owned() } else { verdict.replace(" a ", " c ") };
        assert_eq!((scene.verdict(), scene.appwrapper.status.failures[0].rank), (verdict, blamed));
    }
}

#[test]
fn a_hang_names_the_rank_that_stands_out() {
    let (works, waits) = (|place| (place, false), |place| (place, true));
    let cases = [
        ([waits("sum"), works("load"), waits("sum")], Some(1), "rank 1 stood at load, with 2 ranks waiting at sum"),
        (
            [works("load"), works("load"), waits("sum")],
            Some(0),
            "rank 0 and 1 other stood at load, with 1 rank waiting",
        ),
        ([works("step"), works("step"), works("load")], Some(2), "rank 2 stood at load, with 2 ranks standing at step"),
        ([waits("sum"), waits("sum"), waits("save")], Some(2), "rank 2 stood at save"),
        ([waits("sum"); 3], None, "no rank stands out, with 3 ranks waiting at sum"),
        ([works("x"), works("y"), works("z")], None, "no rank stands out"),
    ];
    for (places, odd, words) in cases {
        let output = Report { output: Some(Output { quiet: 90_000, ..Output::default() }), ..leased() };
        let mut scene = beat(gang().setting("progressTimeoutDuration", "1m"), &GANG, &output, [100]);
        scene.logs.all_silent = true;
        scene = scene.decides(100);
        assert_eq!(scene.verdict(), "Running");
        for (number, (place, waits)) in (0..).zip(places) {
            let stand = Stand { rank: Some(number), place: place.into(), waits, ..Stand::default() };
            scene = scene.hears(GANG[number as usize], Report { stands: Some(vec![stand]), ..output.clone() }, 102);
        }
        let record = scene.decides(102).appwrapper.status.failures.remove(0);
        assert_eq!((record.rank, record.node.as_deref()), (odd, odd.map(|it| GANG[it as usize])));
        assert!(record.message.contains(words), "{}", record.message);
    }
}

#[test]
fn with_no_timeout_a_silence_far_beyond_the_longest_is_told_of_and_is_no_work() {
    let minutes = |count: u32| count * 60_000;
    // The silence, the longest before it and the time of the output before it, in minutes.
    let cases =
        [((11, 0, 30), true), ((9, 0, 30), false), ((40, 5, 30), false), ((51, 5, 30), true), ((60, 0, 1), false)];
    for ((quiet, longest, span), is_told) in cases {
        let output = Output { quiet: minutes(quiet), longest: minutes(longest), span: minutes(span) };
        let report = Report { output: Some(output), stands: Some(Vec::new()), ..leased() };
        let scene = [9000, 9002].into_iter().fold(gang(), |scene, it| beat(scene, &GANG, &report, [it]).decides(it));
        assert_eq!(
            (scene.verdict().as_str(), scene.appwrapper.status.conditions.is_true(SILENT)),
            ("Running", is_told)
        );
        let resumed = Report { output: Some(Output { quiet: 0, ..output }), ..leased() };
        let status = beat(scene, &GANG, &resumed, [9010]).decides(9010).appwrapper.status;
        let lost = if is_told { i64::from(quiet) * 60 + 8 } else { 0 };
        assert_eq!((status.conditions.is_true(SILENT), status.time_spent.recovering), (false, lost), "{output:?}");
    }
}

#[test]
fn an_agent_that_keeps_a_pod_from_starting_is_withdrawn_for_free() {
    let installing = |phase: &str, state: Value| {
        let init = json!({"name": "appwrapper-agent", "state": state});
        let waits = rank("a").waiting("PodInitializing", "");
        waits.with(json!({"status": {"phase": phase, "initContainerStatuses": [init]}}))
    };
    let unpulled = || installing("Pending", json!({"waiting": {"reason": "ImagePullBackOff"}}));
    let crashed =
        installing("Failed", json!({"terminated": {"reason": "Error", "exitCode": 255, "finishedAt": at(1)}}));
    let mut refused = Scene::with_agents(job(1), []).setting("retryLimit", "0");
    refused.events.obstacle = Some(Obstacle::new(ObstacleKind::Refused, "denied the request"));
    let withdrawn = "Resetting AgentWithdrawn AgentWithdrawn";
    let cases = [
        (Scene::with_agents(job(1), [unpulled()]), 14, "Running".to_owned()),
        (Scene::with_agents(job(1), [unpulled()]).setting("retryLimit", "0"), 15, format!("{withdrawn} a")),
        (Scene::with_agents(job(1), [crashed]), 1, format!("{withdrawn} a")),
        (refused, 10, withdrawn.to_owned()),
    ];
    for (scene, second, verdict) in cases {
        let scene = scene.runs_until(second);
        let status = &scene.appwrapper.status;
        assert_eq!((scene.verdict(), status.resetting_count, status.disruption_count), (verdict.clone(), 0, 0));
        assert_eq!(status.conditions.reason(SUPERVISED) == "AgentWithdrawn", verdict != "Running");
    }
}

#[test]
fn supervised_says_why_a_pod_has_no_agent() {
    let declined = pod("a").with(json!({"metadata": {"annotations": {crate::api::names::UNSUPERVISED: "NoCommand"}}}));
    let lone = |pod| Scene::with_agents(job(1), [pod]);
    let cases = [
        (lone(rank("a")), 44, "AgentsStarting"),
        (lone(rank("a")), 45, "OperatorUnreachable"),
        (lone(rank("a")).decides(45).hears("a", Report::default(), 50), 50, "AgentsAnswer"),
        (lone(declined), 1, "NoCommand"),
        (lone(pod("a")), 1, "NotInjected"),
        (Scene::new(job(1), &["a"]), 1, "NoAgentImage"),
    ];
    for (scene, second, reason) in cases {
        assert_eq!(scene.decides(second).appwrapper.status.conditions.reason(SUPERVISED), reason);
    }
}

#[test]
fn once_a_witness_has_finished_the_others_need_no_witnesses() {
    let mut scene = gang().sees(rank("a").exited(0, 11)).decides(11).decides(12);
    let offer = scene.answers("b", leased(), at(12)).unwrap().offer.unwrap();
    assert_eq!((offer.epoch, offer.fallback), (2, crate::model::agents::protocol::Fallback::ApiServer));
}

#[test]
fn a_rank_that_calls_late_is_killed_only_if_it_may_have_been_forced_out() {
    let ending = |report: Report| {
        let scene = gang().hears("b", report, 10).sees(rank("a").exited(1, 11)).decides(11).decides(12);
        scene.sees(rank("b").deleted(12))
    };
    let under_new_leader = |mut scene: Scene| {
        (scene.agents, scene.steady_since) = (Default::default(), at(13));
        scene
    };
    let cases = [
        ("it was lost", ending(leased()), Some(0)),
        ("its agent could not freeze it", ending(Report { cannot_freeze: true, ..leased() }), None),
        ("it has looked long for the leader", under_new_leader(ending(leased())), None),
        ("the same, on a dead node", under_new_leader(ending(leased())).node("b", unreachable()), Some(0)),
    ];
    for (case, mut scene, stop) in cases {
        let reply = scene.answers("b", leased(), at(30)).unwrap();
        assert_eq!((reply.stop, reply.renewed), (stop, stop.is_none()), "{case}");
    }
}
