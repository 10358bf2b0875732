use fastrand::Rng;
use serde_json::{Value, json};

use crate::api::appwrapper::AppWrapper;
use crate::api::names::POD_FINALIZER;
use crate::api::status::Phase;
use crate::decide::lifecycle::scene::{Scene, job, sweep};
use crate::model::agents::protocol::{HeldExit, Order, Report};
use crate::model::pods::fixtures::{TestPod, at, pod};

const GANG: [&str; 3] = ["a", "b", "c"];

fn rank(name: &str) -> TestPod {
    pod(name).with_gpu().supervised()
}

fn all_say(scene: Scene, report: &Report, second: i64) -> Scene {
    GANG.iter().fold(scene, |scene, name| scene.hears(name, report.clone(), second))
}

fn stable(template: Value) -> Scene {
    let mut scene = Scene::with_agents(template, GANG.map(rank)).setting("restartInPlace", "true").decides(1);
    scene.lingering.push("Job");
    all_say(scene, &Report::default(), 100)
}

fn holding(code: u8) -> Report {
    Report { held_exit: Some(HeldExit { code, age: 0 }), ..Report::default() }
}

fn idle() -> Report {
    Report { idle: true, ..Report::default() }
}

fn halting() -> Scene {
    stable(job(3)).hears("b", holding(1), 100).decides(100)
}

/// Attempt 2 has been ready since second 103.
fn restarted() -> Scene {
    all_say(halting(), &idle(), 102).decides(102).decides(103)
}

/// The phase, the attempt, the last remedy, the retries used, and whether anything is being deleted.
fn outcome(scene: &Scene) -> String {
    let status = &scene.appwrapper.status;
    let remedy = status.failures.last().and_then(|record| record.remedy).map_or("-".into(), |it| format!("{it:?}"));
    let deletes = if status.conditions.is_true("DeletingResources") { " deleting" } else { "" };
    format!("{} {} {remedy} {}{deletes}", status.phase.name(), status.attempt.number, status.resetting_count)
}

#[test]
fn a_nodes_death_refunds_a_crash_unless_its_pod_has_run_again() {
    for (scene, retries) in [(halting(), 0), (restarted(), 1)] {
        let unreachable = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        assert_eq!(scene.node("b", unreachable).decides(104).appwrapper.status.resetting_count, retries);
    }
}

#[test]
fn only_logs_that_would_be_lost_and_can_be_read_are_waited_for() {
    let without_c = stable(job(3)).hears("a", Report::default(), 110).sees(rank("b").exited(1, 110)).decides(110);
    assert_eq!(without_c.decides(110).logged, ["b", "a"]);
    assert_eq!(halting().decides(100).logged, ["b"]);
}

#[test]
fn a_crash_keeps_the_pods_unless_anything_is_in_doubt() {
    let crash = |scene: Scene| scene.hears("b", holding(1), 100).decides(100);
    let again = |name| {
        let running = Report { attempt: Some(2), ..Report::default() };
        all_say(restarted(), &running, 200).hears(name, Report { attempt: Some(2), ..holding(1) }, 200).decides(200)
    };
    let mut suspended = halting();
    suspended.appwrapper.spec.suspend = true;
    let cases = [
        ("a crash", halting(), "Resetting 1 RestartInPlace 1"),
        ("a request", stable(job(3)).setting("restartAttempt", "1").decides(100), "Resetting 1 RestartInPlace 0"),
        (
            "two are idle",
            halting().hears("a", idle(), 101).hears("b", idle(), 101).decides(101),
            "Resetting 1 RestartInPlace 1",
        ),
        ("all are", restarted(), "Running 2 RestartInPlace 1"),
        ("one never is", all_say(halting(), &Report::default(), 135).decides(135), "Resetting 1 Reset 1 deleting"),
        ("a pod goes meanwhile", halting().sees(rank("c").evicted(101)).decides(101), "Resetting 1 ReplacePod 1"),
        ("it is suspended meanwhile", suspended.decides(101), "Suspending 1 Reset 1 deleting"),
        (
            "a container has ended",
            stable(job(3)).sees(rank("b").exited(1, 100)).decides(100),
            "Resetting 1 Reset 1 deleting",
        ),
        ("a rank has finished", crash(stable(job(3)).sees(rank("a").exited(0, 99))), "Resetting 1 Reset 1 deleting"),
        (
            "a process cannot be killed",
            crash(stable(job(3)).hears("a", Report { cannot_freeze: true, ..Report::default() }, 100)),
            "Resetting 1 Reset 1 deleting",
        ),
        (
            "the new attempt fails early",
            restarted().sees(rank("a").exited(1, 110)).decides(110),
            "Resetting 2 Reset 1 deleting",
        ),
        ("it fails later, elsewhere", again("a"), "Resetting 2 RestartInPlace 2"),
        ("it fails later, on the same node", again("b"), "Resetting 2 Reset 2 deleting"),
        (
            "an old word of the crash",
            restarted().hears("b", holding(1), 104).decides(104),
            "Running 2 RestartInPlace 1",
        ),
    ];
    for (case, scene, expected) in cases {
        assert_eq!(outcome(&scene), expected, "{case}");
    }
}

fn flag() -> Value {
    json!({"metadata": {"labels": {"autopilot.ibm.com/gpuhealth": "EVICT"}}})
}

/// The node of pod `b` is flagged at second 100.
fn moving() -> Scene {
    stable(job(3)).decides(99).node("b", flag()).decides(100)
}

/// Every program has stopped, and pod `b` has gone at second 102.
fn vacated() -> Scene {
    all_say(moving(), &idle(), 102).decides(102).loses("b", 102)
}

fn idles(scene: Scene, names: &[&str], second: i64) -> Scene {
    names.iter().fold(scene, |scene, name| scene.hears(name, idle(), second)).decides(second)
}

#[test]
fn a_bad_node_costs_its_own_pod_unless_anything_is_in_doubt() {
    const WAITS: &str = "Resetting 1 ReplacePod 0";
    const RESET: &str = "Resetting 1 Reset 0 deleting";
    let (new, kept) = (|| rank("d").created(103), ["a", "c"]);
    let pending = || vacated().sees(new().waiting("ContainerCreating", ""));
    let unreachable = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let evicted = || stable(job(3)).sees(rank("b").evicted(100)).decides(100);
    let young = all_say(stable(job(3)), &Report::default(), 30).decides(29);
    let cases = [
        ("a flag", moving(), WAITS),
        ("an eviction", evicted(), WAITS),
        ("a deletion", stable(job(3)).sees(rank("b").deleted(100)).decides(100), WAITS),
        ("the replacement is idle", idles(vacated().sees(new()), &["a", "c", "d"], 105), "Running 2 ReplacePod 0"),
        ("it has yet to answer", idles(vacated().sees(new()), &kept, 105), WAITS),
        ("the old pod still saves", idles(evicted().sees(new()), &["a", "c", "d"], 105), WAITS),
        ("it never stops", idles(moving(), &kept, 160), RESET),
        ("no replacement is made yet", idles(vacated(), &kept, 161), WAITS),
        ("nor in time", idles(vacated(), &kept, 162), RESET),
        ("it starts slowly", idles(pending(), &kept, 402), WAITS),
        ("too slowly", idles(pending(), &kept, 403), RESET),
        (
            "it lands on the bad node",
            idles(vacated().sees(new().with(json!({"spec": {"nodeName": "b"}}))), &kept, 105),
            RESET,
        ),
        ("it has no agent", idles(vacated().sees(pod("d").created(103)), &kept, 105), RESET),
        ("the Job fails meanwhile", idles(vacated().reports("Failed", 103), &kept, 105), RESET),
        ("the node dies meanwhile", idles(moving().node("b", unreachable), &kept, 105), RESET),
        ("every node is bad", idles(GANG.iter().fold(moving(), |it, node| it.node(node, flag())), &GANG, 102), RESET),
        ("the attempt is not stable yet", young.node("b", flag()).decides(30), RESET),
    ];
    for (case, scene, expected) in cases {
        assert_eq!(outcome(&scene), expected, "{case}");
    }
}

#[test]
fn a_pod_is_removed_only_when_idle_and_so_that_its_job_does_not_count_it() {
    let finalizers = json!({"metadata": {"finalizers": ["batch.kubernetes.io/job-tracking", POD_FINALIZER]}});
    let held = rank("b").with(finalizers);
    let mut scene = moving().sees(held.clone()).decides(101);
    assert_eq!(scene.plan.writes, []);
    assert_eq!(scene.answers("b", Report::default(), at(101)).unwrap().order, Some(Order::Halt(None)));
    let scene = idles(scene, &["b"], 102);
    let released = scene.patched(held);
    assert_eq!((&released.0["metadata"]["finalizers"], scene.deleted()), (&json!([]), vec![]));
    assert_eq!(scene.sees(released).decides(102).deleted(), ["b"]);
}

#[test]
fn a_held_exit_is_judged_by_the_exit_code_rules() {
    let scene = stable(job(3)).setting("terminalExitCodes", "42").hears("b", holding(42), 100).decides(100);
    let scene = all_say(scene, &Report::default(), 170).hears("b", holding(42), 170).decides(170);
    assert_eq!(scene.verdict(), "Failed FoundFailedPods Workload b 42");
}

#[test]
fn only_the_ranks_of_a_stable_attempt_hold_an_exit() {
    let edited = |pointer: &str, value: Value| {
        let mut template = job(3);
        jsonptr::Pointer::parse(pointer).unwrap().assign(&mut template, value).unwrap();
        stable(template)
    };
    let cases = [
        ("a gang", stable(job(3)), 60, true),
        ("that is still meeting", stable(job(3)), 59, false),
        ("that has not asked", stable(job(3)).setting("restartInPlace", "false").decides(2), 60, false),
        ("a sweep", stable(sweep(3, 9)), 60, false),
        (
            "with rules of its own",
            edited("/spec/podFailurePolicy", json!({"rules": [{"action": "FailJob"}]})),
            60,
            false,
        ),
        (
            "with the number in its command",
            edited("/spec/template/spec/containers/0/args", json!(["$(APPWRAPPER_ATTEMPT)"])),
            60,
            false,
        ),
    ];
    for (case, mut scene, second, holds) in cases {
        assert_eq!(
            scene.answers("a", Report::default(), at(second)).unwrap().order,
            holds.then_some(Order::Hold),
            "{case}"
        );
    }
}

/// The agents beat, crash and stop at their own pace, while the operator loses all that it has heard, or a status write.
#[test]
fn no_rank_runs_beside_one_of_another_attempt_wherever_the_operator_is_killed() {
    let mut restarts = 0;
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut scene = stable(job(3)).setting("retryLimit", "99").setting("stableRunDuration", "1s").decides(100);
        let (mut reports, mut halted) = (GANG.map(|_| Report::default()), [false; 3]);
        let runs = |report: &Report| !report.idle && report.held_exit.is_none();
        for step in 0..400 {
            let (now, index) = (at(100) + chrono::TimeDelta::milliseconds(step * 100), rng.usize(..3));
            let report = &mut reports[index];
            match rng.u8(..40) {
                0 => scene.agents = Default::default(),
                1 if runs(report) => report.held_exit = holding(1).held_exit,
                2..8 => report.idle |= halted[index],
                8..18 => {
                    let stored = scene.appwrapper.status.clone();
                    scene = scene.decides_at(now);
                    if rng.u8(..5) == 0 {
                        scene.appwrapper.status = stored;
                    }
                }
                _ => match scene.answers(GANG[index], report.clone(), now).unwrap().order {
                    Some(Order::Halt(_)) => halted[index] = true,
                    Some(Order::Start(run)) => {
                        (*report, halted[index]) = (Report { attempt: Some(run.attempt), ..Report::default() }, false)
                    }
                    _ => {}
                },
            }
            let mut attempts = Vec::from_iter(reports.iter().filter(|it| runs(it)).map(|it| it.attempt));
            attempts.dedup();
            assert!(attempts.len() <= 1, "seed {seed}: {reports:?}");
            if scene.appwrapper.status.phase != Phase::Running && !scene.appwrapper.status.is_restarting_in_place() {
                break;
            }
        }
        restarts += scene.appwrapper.status.attempt.number - 1;
    }
    assert!(restarts >= 100, "too few restarts in place to show anything: {restarts}");
}

#[test]
fn the_attempt_reads_back_as_it_was_stored() {
    let stored = restarted().appwrapper.status;
    let read =
        AppWrapper::read(&json!({"metadata": {}, "spec": {"components": []}, "status": stored}).to_string()).unwrap();
    assert_eq!((read.status.attempt.deployed_by, read.status.attempt), (Some(1), stored.attempt));
}
