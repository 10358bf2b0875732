use serde_json::{Value, json};

use super::*;
use crate::api::names;
use crate::api::status::Phase;
use crate::decide::lifecycle::scene::{Scene, assert_verdicts, job, pod_template, sweep, wrapped};
use crate::decide::plan::Create;
use crate::model::pods::fixtures::{TestPod, at, pod};

/// Long after the start, so that nothing counts as start-up.
const NOW: i64 = 1000;

fn in_slot(name: &str, pod_set: usize, index: usize) -> TestPod {
    let annotations = json!({names::POD_SET_INDEX: pod_set.to_string(), names::POD_INDEX_LABEL: "index"});
    pod(name).with(json!({"metadata": {"annotations": annotations, "labels": {"index": index.to_string()}}}))
}

fn elastic() -> Value {
    let workers = json!({"Worker": {"replicas": 4, "template": pod_template()}});
    let spec = json!({"elasticPolicy": {"minReplicas": 2}, "pytorchReplicaSpecs": workers});
    wrapped("kubeflow.org/v1", "PyTorchJob", spec)
}

/// Four workers, of which `head` has the rendezvous.
fn elastic_scene() -> Scene {
    let workers = ["head", "a", "b", "c"].into_iter().enumerate().map(|(index, name)| in_slot(name, 0, index));
    workers.fold(Scene::new(elastic(), &[]), Scene::sees).decides(0)
}

/// A workload in which the pod `a` has this role.
fn cast(role: Role) -> (Scene, TestPod) {
    let a = pod("a").with_gpu();
    let scene = match role {
        Role::Gang => Scene::new(job(2), &["a", "b"]),
        Role::Lone => Scene::new(job(1), &["a"]),
        Role::Elastic => return (elastic_scene(), in_slot("a", 0, 1).with_gpu()),
        Role::Independent => Scene::new(sweep(2, 9), &["a", "b"]),
        Role::Service => Scene::new(wrapped("apps/v1", "StatefulSet", json!({"template": pod_template()})), &["a"]),
        Role::Auxiliary => {
            let board = wrapped("v1", "Pod", json!({"containers": []}));
            let work = pod("b").with(json!({"metadata": {"annotations": {names::COMPONENT_INDEX: "1"}}}));
            let scene = Scene::of(&[board, job(1)].map(|it| json!({"template": it})), &["a"]);
            scene.component_setting("auxiliary", "true").sees(work).decides(0)
        }
    };
    (scene, a)
}

/// What the whole decision makes of the fault, if no controller does anything about it.
fn observed(role: Role, fault: Fault) -> Remedy {
    let (scene, a) = cast(role);
    let flagged = json!({"metadata": {"labels": {"autopilot.ibm.com/gpuhealth": "EVICT"}}});
    let scene = match fault {
        Fault::Crash => scene.sees(a.exited(1, NOW)),
        Fault::Restart => scene.sees(a.restarted(1, "Error", NOW)),
        Fault::Deletion => scene.sees(a.deleted(NOW)),
        Fault::Disruption => scene.sees(a.evicted(NOW)),
        Fault::BadNode => scene.sees(a).node("a", flagged),
    };
    let scene = scene.decides(NOW);
    let touches_the_pod = scene.plan.writes.iter().any(|write| write.key.name() == "a");
    match scene.appwrapper.status.phase {
        Phase::Resetting => Reset,
        _ if touches_the_pod => ReplacePod,
        _ if scene.runs_until(NOW + 400).appwrapper.status.phase == Phase::Running => Ignore,
        _ => Await,
    }
}

#[test]
fn the_decision_does_what_the_table_says() {
    for role in Role::VARIANTS {
        for fault in Fault::VARIANTS {
            assert_eq!(observed(*role, *fault), role.remedy(*fault), "{role:?} {fault:?}");
        }
    }
}

#[test]
fn the_manual_shows_the_same_table() {
    let page = include_str!("../../../../site/src/failures.md");
    for role in Role::VARIANTS {
        let cells = Fault::VARIANTS.iter().map(|fault| format!(" `{:?}` |", role.remedy(*fault)));
        let row = format!("| `{role:?}` |{}", String::from_iter(cells));
        assert!(page.contains(&row), "failures.md lacks {row}");
    }
    assert!(page.contains("| Role | Crash | Container restart | Deletion | Disruption | Bad node |"));
}

#[test]
fn an_elastic_job_runs_on_while_it_has_its_minimum_and_its_head() {
    let without = |lost: &[(&str, usize)]| {
        lost.iter().fold(elastic_scene(), |scene, (name, index)| scene.sees(in_slot(name, 0, *index).evicted(NOW)))
    };
    assert_verdicts([
        ("at its minimum", without(&[("a", 1), ("b", 2)]).decides(NOW), 9000, "Running"),
        ("below it", without(&[("a", 1), ("b", 2), ("c", 3)]), NOW, "Resetting InsufficientPodsReady Evicted a"),
        ("with no head", without(&[("head", 0)]), NOW, "Resetting InsufficientPodsReady Evicted head"),
    ]);
}

#[test]
fn a_gang_that_lost_a_rank_while_no_operator_watched_is_reset_for_free() {
    let rank = |name, index| in_slot(name, 0, index);
    let unwatched = |scene: Scene| scene.loses("a", NOW).restarts_operator();
    let gang = || unwatched(Scene::new(job(2), &[]).sees(rank("a", 0)).sees(rank("b", 1)).decides(0));
    let inherited = unwatched(Scene::new(job(2), &["a", "b"])).sees(pod("c").created(NOW));
    assert_verdicts([
        ("replaced alone", gang().sees(rank("c", 0).created(NOW)), NOW + 9, "Resetting InsufficientPodsReady Deleted"),
        ("its peer gave up", gang().sees(rank("b", 1).exited(1, NOW)), NOW + 9, "Resetting FoundFailedPods Deleted"),
        ("under an earlier release", inherited, 9000, "Running"),
    ]);
}

#[test]
fn a_job_that_is_not_indexed_has_no_ranks() {
    let scene = Scene::new(sweep(2, 2), &["a", "b"]).sees(pod("a").exited(1, NOW)).decides(NOW);
    assert_eq!(scene.sees(pod("c").created(NOW + 10)).runs_until(9000).verdict(), "Running");
}

#[test]
fn restarts_during_start_up_and_a_launchers_own_retries_are_no_fault() {
    let role = |replicas| json!({"replicas": replicas, "template": pod_template()});
    let spec = json!({"mpiReplicaSpecs": {"Launcher": role(1), "Worker": role(2)}});
    let mpi = || {
        let pods = [in_slot("launcher", 0, 0), in_slot("a", 1, 0), in_slot("b", 1, 1)];
        pods.into_iter()
            .fold(Scene::new(wrapped("kubeflow.org/v2beta1", "MPIJob", spec.clone()), &[]), Scene::sees)
            .decides(0)
    };
    let launcher = |second| in_slot("launcher", 0, 0).restarted(255, "Error", second);
    let ranks = |second| Scene::new(job(2), &["a", "b"]).sees(pod("a").restarted(1, "Error", second));
    let mut inherited = Scene::new(job(2), &["a", "b"]);
    inherited.steady_since = at(NOW + 5);
    let of_go = json!({"metadata": {"annotations": {names::ATTEMPT: null}}});
    assert_verdicts([
        ("a launcher, early", mpi().sees(launcher(3)).decides(3), 9000, "Running"),
        ("a launcher, late", mpi().sees(launcher(NOW)).decides(NOW), 9000, "Running"),
        (
            "its worker",
            mpi().sees(in_slot("a", 1, 0).restarted(1, "Error", NOW)),
            NOW,
            "Resetting FoundFailedPods Workload a 1",
        ),
        ("a rank, early", ranks(59).decides(59), 9000, "Running"),
        ("a rank, at work", ranks(60), 60, "Resetting FoundFailedPods Workload a 1"),
        ("before a takeover", inherited.sees(pod("a").restarted(1, "Error", NOW).with(of_go)), NOW + 5, "Running"),
    ]);
}

#[test]
fn what_only_helps_the_work_is_made_again_alone() {
    let (scene, board) = cast(Role::Auxiliary);
    let scene = scene.sees(board.deleted(NOW)).decides(NOW).loses("a", NOW + 1).decides(NOW + 1);
    assert_eq!((scene.verdict(), scene.plan.create), ("Running".into(), Some(Create::Components(vec![0]))));

    for kind in ["Service", "ConfigMap"] {
        let components = [job(1), wrapped("v1", kind, json!({}))].map(|it| json!({"template": it}));
        let mut scene = Scene::of(&components, &["a"]);
        scene.missing = vec![kind];
        let scene = scene.decides(NOW);
        assert_eq!((scene.verdict(), scene.plan.create), ("Running".into(), Some(Create::Components(vec![1]))));
    }
}

#[test]
fn a_bare_pod_that_crashes_and_is_removed_is_retried_and_one_that_is_only_deleted_is_not() {
    let bare = || Scene::new(wrapped("v1", "Pod", json!({"containers": []})), &["a"]);
    assert_verdicts([
        (
            "crashed",
            bare().sees(pod("a").exited(1, 9)).decides(9).loses("a", 10),
            10,
            "Resetting FoundFailedPods Workload a 1",
        ),
        ("deleted", bare().sees(pod("a").deleted(9)), 9, "Failed MissingComponent Workload"),
    ]);
}
