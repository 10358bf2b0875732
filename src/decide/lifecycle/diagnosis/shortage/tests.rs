use serde_json::{Value, json};

use crate::api::appwrapper::PodSetInfo;
use crate::decide::lifecycle::scene::{Scene, job, pod_template, sweep, wrapped};
use crate::model::components::obstacle::Obstacle;
use crate::model::pods::fixtures::{TestPod, at, pod};

const DAY: i64 = 86_400;

fn creating(name: &str) -> TestPod {
    pod(name).waiting("ContainerCreating", "")
}

fn unplaced(name: &str) -> TestPod {
    let no_room = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no GPU"});
    creating(name).with(json!({"spec": {"nodeName": null}, "status": {"conditions": [no_room]}}))
}

fn starting(pods: [TestPod; 2]) -> Scene {
    pods.into_iter().fold(Scene::new(job(2), &[]), Scene::sees).decides(0)
}

fn warned(warning: &str) -> Scene {
    let mut scene = starting([pod("a"), creating("b")]);
    scene.events.pod.warning = Some(warning.into());
    scene
}

fn refused(running: &[&str], words: &str) -> Scene {
    let mut scene = Scene::new(job(2), running);
    scene.events.obstacle = Obstacle::in_refusal(words);
    scene
}

/// Each case is a name, a scene in which nothing more happens, the second at which its attempt ends, and how.
#[track_caller]
fn assert_ends(cases: impl IntoIterator<Item = (&'static str, Scene, i64, &'static str)>) {
    for (case, scene, second, verdict) in cases {
        let scene = scene.runs_until(2 * DAY);
        let found = scene.verdict().replace(" InsufficientPodsReady", "");
        assert_eq!((scene.second(), &*found), (second, verdict), "{case}");
        let status = scene.appwrapper.status;
        let retries = i64::from(verdict.starts_with("Resetting Workload"));
        assert_eq!((status.resetting_count, status.disruption_count), (retries, 0), "{case}");
    }
}

#[test]
fn a_start_that_stands_still_is_charged_only_where_the_cause_is_the_jobs() {
    let status = json!({"initContainerStatuses": [{"name": "init", "state": {"running": {}}}]});
    let init = json!({"spec": {"initContainers": [{"name": "init"}]}, "status": status});
    let unreachable = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let pull = |message| starting([pod("a"), pod("b").waiting("ErrImagePull", message)]);
    assert_ends([
        ("no room", starting([unplaced("a"), unplaced("b")]), 300, "Requeued Unschedulable"),
        ("room for half", starting([pod("a"), unplaced("b")]), 300, "Requeued Unschedulable"),
        ("a slow pull", starting([pod("a"), creating("b")]), DAY, "Requeued Stalled b"),
        ("a volume that moves", warned("FailedAttachVolume: Multi-Attach error"), DAY, "Requeued Stalled b"),
        ("a registry that is down", pull("dial tcp: i/o timeout"), 300, "Requeued Stalled b"),
        ("a node with no addresses", warned("FailedCreatePodSandBox: no IP"), 300, "Resetting NodeFault b"),
        ("a dead node", starting([pod("a"), creating("b")]).node("b", unreachable), 300, "Resetting NodeLost b"),
        ("a missing Secret", warned("FailedMount: secret \"token\" not found"), 300, "Resetting Workload b"),
        ("a missing image", pull("manifest unknown"), 300, "Resetting Workload b"),
        ("an endless init container", starting([pod("a"), creating("b").with(init)]), 300, "Resetting Workload b"),
        ("pods that are not made", Scene::new(job(2), &["a"]), 300, "Requeued Stalled"),
        (
            "a controller with a backlog",
            Scene::new(job(2), &[]).has_status(json!({})).decides(0),
            DAY,
            "Requeued Stalled",
        ),
    ]);
}

#[test]
fn whatever_moves_starts_the_grace_afresh() {
    let bound =
        json!({"status": {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": at(200)}]}});
    let three = || Scene::new(job(3), &["a"]);
    let mut on_order = starting([pod("a"), unplaced("b")]);
    on_order.events.pod.node_on_order = Some(at(250));
    let mut after_outage = Scene::new(job(2), &["a"]);
    after_outage.steady_since = at(100);
    let binding = three().sees(unplaced("b")).sees(unplaced("c")).runs_until(200).sees(creating("b").with(bound));
    assert_ends([
        ("a new pod", three().runs_until(200).sees(pod("b").created(200)), 500, "Requeued Stalled"),
        ("a binding", binding, 500, "Requeued Unschedulable"),
        ("a node on order", on_order, 550, "Requeued Unschedulable"),
        ("an outage", after_outage, 400, "Requeued Stalled"),
    ]);
}

#[test]
fn no_wait_keeps_what_it_cannot_use_and_a_refusal_that_would_recur_is_final() {
    let (full, insecure) = ("exceeded quota: team", "violates PodSecurity \"restricted:latest\"");
    let mut admitted = refused(&[], full);
    admitted.appwrapper.spec.components[0].pod_set_infos = vec![PodSetInfo::default()];
    assert_ends([
        ("half a gang", refused(&["a"], full), 60, "Requeued Obstructed"),
        ("Kueue's quota", admitted, 300, "Requeued Obstructed"),
        ("nothing", refused(&[], full), DAY, "Requeued Obstructed"),
        ("a policy", refused(&[], insecure), 10, "Failed Workload"),
        ("a missing account", refused(&[], "serviceaccount \"x\" not found"), 60, "Resetting Workload"),
    ]);
    let status = refused(&[], insecure).runs_until(DAY).appwrapper.status;
    assert_eq!(status.failures[0].message, insecure);
    let conditions = refused(&["a"], full).runs_until(30).appwrapper.status.conditions;
    assert_eq!((conditions.reason("Obstructed"), conditions.message("PodsReady")), ("WaitingForResourceQuota", full));
}

#[test]
fn a_sweep_works_with_the_pods_that_it_gets() {
    let scene = Scene::new(sweep(2, 9), &["a"]).sees(unplaced("b")).runs_until(2 * DAY);
    assert_eq!(scene.verdict(), "Running");
}

#[test]
fn a_components_own_restart_goes_first_and_gets_the_warm_up() {
    let jobs = json!([{"name": "w", "template": {"spec": {"parallelism": 2, "template": pod_template()}}}]);
    let set = wrapped(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        json!({"replicatedJobs": jobs, "failurePolicy": {"maxRestarts": 1}}),
    );
    let generation =
        |number: &str| -> Value { json!({"metadata": {"labels": {"jobset.sigs.k8s.io/restart-attempt": number}}}) };
    let restarted = || {
        let crashed = Scene::new(set.clone(), &["a", "b"]).sees(pod("a").exited(1, 100)).decides(100);
        crashed.has_status(json!({"restarts": 1})).loses("a", 102).loses("b", 102).decides(102)
    };
    let again = |name| pod(name).created(350).with(generation("1"));
    let back = || restarted().runs_until(350).sees(again("c")).sees(again("d")).decides(350);
    assert_eq!(back().runs_until(DAY).verdict(), "Running");
    assert_eq!(back().sees(again("c").exited(1, 900)).decides(900).verdict(), "Resetting FoundFailedPods Workload c 1");
    let idle = restarted().runs_until(DAY);
    assert_eq!((idle.second(), &*idle.verdict()), (402, "Requeued InsufficientPodsReady Stalled"));
}

#[test]
fn the_status_says_what_is_lacking_and_the_events_are_read_ever_more_seldom() {
    let warning = "FailedMount: secret \"token\" not found";
    let shown = |scene: &Scene| scene.appwrapper.status.conditions.message("PodsReady").to_owned();
    let scene = warned(warning).runs_until(50);
    assert_eq!(shown(&scene), format!("pod b on node b has not started: {warning}"));
    let mut scene = scene.runs_until(DAY);
    assert_eq!(scene.looks, [10, 20, 40, 80, 140, 200, 260, 300]);
    let failure = scene.appwrapper.status.failures.remove(0);
    assert_eq!(failure.to_string(), format!("pod b on node b: 1 of 2 pods are running or done: {warning}"));
    assert_eq!(failure.suspect_node(), None, "only a node that showed a fault is avoided");

    let mut scene = starting([unplaced("a"), unplaced("b")]);
    assert!(shown(&scene).contains("no GPU"), "{}", shown(&scene));
    scene.events.misfit = Some("template.spec.template".into());
    let message = shown(&scene.runs_until(10));
    assert!(
        message.ends_with("No node that the cluster has now is large enough for the pods of template.spec.template")
    );
}

#[test]
fn a_sweep_lacks_a_pod_only_from_when_the_one_before_it_has_stopped() {
    let saving = |grace: i64| {
        let deletion = json!({"deletionTimestamp": at(10 + grace), "deletionGracePeriodSeconds": grace});
        pod("a").evicted(10).with(json!({"metadata": deletion}))
    };
    let draining = |pod| Scene::new(sweep(1, 9), &["a"]).sees(pod).decides(10);
    let stopped = draining(saving(900)).runs_until(400).sees(saving(900).exited(143, 400).removed(400)).loses("a", 400);
    let cases = [
        ("it has stopped", stopped.decides(400), 700),
        ("it has a long time to save", draining(saving(900)), 1213),
        ("it outlasts a short one", draining(saving(30)), 910),
    ];
    for (case, scene, second) in cases {
        let scene = scene.runs_until(DAY);
        assert_eq!(
            (scene.second(), &*scene.verdict()),
            (second, "Resetting InsufficientPodsReady Evicted a"),
            "{case}"
        );
    }
}
