//! Too few pods run, and none has failed.

use super::blame::{Suspect, judged_by_node};
use crate::api::status::{Cause, Disruption, OBSTRUCTED, PODS_READY, RESOURCES_DEPLOYED, STAGED};
use crate::decide::lifecycle::finding::{Finding, Prognosis};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::view::View;

/// What `PodsReady` says while nothing is known to be in the way. Neither holds a count, so that the status is not
/// written again for each pod that starts.
pub(in crate::decide::lifecycle) const WAITING: &str =
    "Waiting for pods to be created and scheduled, and for their images to be pulled";
pub(in crate::decide::lifecycle) const STARTING: &str =
    "Waiting for the nodes to start the pods; no warning says that anything is amiss";

pub(super) fn shortage(view: View, suspect: Option<&Suspect>) -> Finding {
    let (conditions, headcount) = (&view.status.conditions, view.headcount());
    if let Some(obstructed) = conditions.holding(OBSTRUCTED) {
        return Finding::obstructed(Reason::InsufficientPodsReady, obstructed);
    }
    let (pods, all_exist) = (view.seen.pods.count(|component| view.is_unfinished(component)), headcount.all_exist());
    let prognosis = prognosis(view, all_exist);

    // While some pod has no node, those that have one may only be waiting for it.
    let all_placed = all_exist && view.seen.pods.starters().len() as i64 >= pods.pending;
    let stuck = view.seen.pods.slowest_starter().filter(|_| all_placed);
    let why = match (stuck, conditions.message(PODS_READY)) {
        (Some(pod), _) => {
            pod.obstacle.as_deref().or(view.seen.pods.start_warning.as_deref()).unwrap_or("it has not started")
        }
        (None, WAITING | STARTING) if all_exist => "the rest have not started",
        (None, WAITING | STARTING) => "some do not exist; the events of the wrapped resources may say why",
        (None, obstacle) => obstacle,
    };
    let words = format!("{} of {} pods are running or done: {why}", headcount.well, headcount.expected);
    if let Some(suspect) = suspect {
        return suspect.finding(Reason::InsufficientPodsReady, prognosis).explained_by(&words);
    }
    let mut finding = Finding::fault(Reason::InsufficientPodsReady, &words, prognosis);
    let follows_disruption = view.status.failures.last().is_some_and(|last| last.cause == Cause::Disruption);
    if let Some(pod) = stuck {
        (finding.failure.pod, finding.failure.node) = (Some(pod.name.clone()), pod.node.clone());
        finding.failure = judged_by_node(view, finding.failure, Some(pod));
    } else if follows_disruption && !view.was_ready() && all_exist && pods.pending == pods.unschedulable {
        finding.failure.excuse(Disruption::Unschedulable);
    }
    finding
}

/// The start of a stage, and the end of a wait that was nobody's fault, give the graces of a start again.
fn prognosis(view: View, all_exist: bool) -> Prognosis {
    let (conditions, statuses) = (&view.status.conditions, &view.status.component_status);
    let latest = |condition| statuses.iter().filter_map(|status| status.conditions.since(condition)).max();
    let (fell_short, fresh_start) = (conditions.since(PODS_READY), latest(STAGED).max(conditions.since(OBSTRUCTED)));
    if view.was_ready() && fresh_start < fell_short {
        let since = fell_short.unwrap_or_default();
        let awaits_replacements = view
            .unfinished()
            .all(|part| part.replaces_pods() || part.shape.is_restarting || part.size == 0 || !view.is_short(part));
        return if awaits_replacements { Prognosis::Starting { since } } else { Prognosis::Mendable { since } };
    }
    let since =
        latest(RESOURCES_DEPLOYED).max(conditions.since(RESOURCES_DEPLOYED)).max(fresh_start).unwrap_or_default();
    if all_exist { Prognosis::Starting { since } } else { Prognosis::Creating { since } }
}

#[cfg(test)]
mod tests {
    use crate::decide::plan::Read;
    use serde_json::json;

    use crate::decide::lifecycle::scene::{Scene, assert_verdicts, job};
    use crate::model::components::obstacle::Obstacle;
    use crate::model::pods::fixtures::{TestPod, pod};

    fn creating(name: &str) -> TestPod {
        pod(name).waiting("ContainerCreating", "")
    }

    fn starting(pods: [TestPod; 2]) -> Scene {
        pods.into_iter().fold(Scene::new(job(2), &[]), Scene::sees)
    }

    #[test]
    fn each_shortage_has_its_deadline_and_a_stuck_pod_is_named() {
        let init = json!({"status": {"initContainerStatuses": [{"name": "init", "state": {"running": {}}}]}});
        let no_room = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        let unplaced = creating("b").with(json!({"spec": {"nodeName": null}, "status": {"conditions": [no_room]}}));
        let unreachable = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        let stuck = || starting([pod("a"), creating("b")]);
        let deleted = || Scene::new(job(2), &["a", "b"]).sees(pod("a").deleted(10)).decides(10);
        assert_verdicts([
            ("not created", Scene::new(job(2), &["a"]), 59, "Running"),
            ("not created in time", Scene::new(job(2), &["a"]), 60, "Resetting InsufficientPodsReady Workload"),
            ("not started", stuck(), 299, "Running"),
            ("not started in time", stuck(), 300, "Resetting InsufficientPodsReady Workload b"),
            ("its node is dead", stuck().node("b", unreachable), 300, "Resetting InsufficientPodsReady NodeLost b"),
            (
                "another waits for it",
                starting([creating("a").with(init), creating("b")]),
                300,
                "Resetting InsufficientPodsReady Workload b",
            ),
            (
                "another has no node",
                starting([creating("a"), unplaced]),
                300,
                "Resetting InsufficientPodsReady Workload",
            ),
            ("deleted", deleted(), 69, "Running"),
            ("deleted and replaced", deleted().sees(pod("c").created(11)).decides(12), 900, "Running"),
            ("deleted and not replaced", deleted(), 70, "Resetting InsufficientPodsReady Workload a"),
        ]);
    }

    #[test]
    fn the_kubelets_warning_is_read_once_shown_and_recorded_against_the_node() {
        let warning = "FailedMount: secret \"token\" not found";
        let look = |mut scene: Scene, second, live: bool| {
            (scene.live, scene.pods.start_warning) = (live, live.then(|| warning.into()));
            scene.decides(second)
        };
        let stuck = || starting([pod("a"), creating("b")]);
        assert_eq!(
            [9, 10].map(|second| look(stuck(), second, false).plan.reads.contains(&Read::ComponentsAndPods)),
            [false, true]
        );

        let later = look(look(stuck(), 10, true), 50, false);
        let shown = later.appwrapper.status.conditions.message("PodsReady");
        assert_eq!(
            (shown, later.plan.reads.contains(&Read::ComponentsAndPods)),
            (&*format!("pod b on node b has not started: {warning}"), false)
        );

        let failure = look(later, 300, true).appwrapper.status.failures.remove(0);
        assert_eq!(failure.to_string(), format!("pod b on node b: 1 of 2 pods are running or done: {warning}"));
        assert_eq!(failure.suspect_node(), Some("b"));
    }

    #[test]
    fn a_grace_starts_afresh_after_an_outage() {
        let phase_at = |second| {
            let mut scene = Scene::new(job(1), &[]);
            scene.steady_since = crate::model::pods::fixtures::at(100);
            scene.decides(second).appwrapper.status.phase.name()
        };
        assert_eq!([100, 159, 160].map(phase_at), ["Running", "Running", "Resetting"]);
    }

    #[test]
    fn a_wait_that_is_nobodys_fault_is_free_until_the_ceiling() {
        let refused = |mut scene: Scene| {
            scene.obstacle = Obstacle::in_refusal("exceeded quota: team");
            let mut scene = scene.decides(60);
            scene.obstacle = None;
            scene
        };
        let waiting = || refused(Scene::new(job(2), &["a"]));
        let status = waiting().appwrapper.status;
        assert_eq!(status.conditions.reason("Obstructed"), "WaitingForResourceQuota");
        assert_eq!(status.conditions.message("PodsReady"), "exceeded quota: team");
        let created = || waiting().sees(creating("b")).decides(5000);
        let impatient = refused(Scene::new(job(2), &["a"]).setting("waitForObstacles", "false"));
        assert_verdicts([
            ("it lasts", waiting(), 86_459, "Running"),
            ("too long", waiting(), 86_460, "Resetting InsufficientPodsReady Obstructed"),
            ("the warm-up starts when it ends", created(), 5299, "Running"),
            ("and ends", created(), 5300, "Resetting InsufficientPodsReady Workload b"),
            ("turned off", impatient, 60, "Resetting InsufficientPodsReady Workload"),
        ]);
    }
}
