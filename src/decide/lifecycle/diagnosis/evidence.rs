//! Which troubles of which pods bear on the attempt now.

use chrono::TimeDelta;

use crate::decide::lifecycle::view::View;
use crate::model::pods::pod::{Pod, State};
use crate::model::pods::trouble::{Restart, Trouble};

/// However short the failure grace, a pod that has just gone may explain a failure that its controller reports next.
const SHORTEST_MEMORY: TimeDelta = TimeDelta::seconds(15);
/// Ranks give up on a peer within half an hour, so a restart that is first seen later than this did no harm.
const RESTART_MEMORY: TimeDelta = TimeDelta::hours(1);

pub(super) struct Evidence<'a> {
    pub troubles: Vec<(&'a Pod, &'a Trouble)>,
    /// Pods that were disrupted or deleted, and have been replaced. They explain nothing that comes later.
    pub survived: Vec<&'a Pod>,
    /// One of the troubles is a failed pod that still exists.
    pub has_failed_pod: bool,
    /// One of the troubles is a restart that the attempt cannot survive.
    pub has_fatal_restart: bool,
}

impl<'a> Evidence<'a> {
    pub fn gather(view: View<'a, '_>) -> Self {
        let (pods, now) = (view.seen.pods, view.seen.now);
        let matters = |pod: &&Pod| view.is_of_this_attempt(pod) && view.is_unfinished(pod.component);
        let recent = || pods.departed_since(now - view.seen.policy.failure_grace.max(SHORTEST_MEMORY));
        let troubled = pods.troubled().chain(recent()).filter(matters);
        let all: Vec<_> = troubled.filter_map(|pod| Some((pod, pod.trouble.as_deref()?))).collect();
        let (survived, mut troubles): (Vec<_>, Vec<_>) =
            all.iter().partition(|(pod, trouble)| is_survived(view, pod, trouble, &all));
        let exists = |pod: &Pod| pods.get(&pod.name).is_some_and(|present| present.uid == pod.uid);
        let has_failed_pod = troubles.iter().any(|(pod, _)| pod.state == State::Failed && exists(pod));

        let mut has_fatal_restart = false;
        for pod in pods.restarted().chain(recent()).filter(matters) {
            let Some(restart) = pod.restart.as_deref().filter(|restart| now - restart.trouble.time < RESTART_MEMORY)
            else {
                continue;
            };
            let is_fatal = is_fatal(view, pod, restart);
            has_fatal_restart |= is_fatal;
            troubles.extend((is_fatal || explains_deletion(pod, restart)).then_some((pod, &restart.trouble)));
        }
        Self {
            troubles,
            survived: survived.into_iter().map(|(pod, _)| pod).collect(),
            has_failed_pod,
            has_fatal_restart,
        }
    }

    pub fn knows(&self, name: &str) -> bool {
        self.troubles.iter().map(|(pod, _)| pod).chain(&self.survived).any(|pod| pod.name == name)
    }
}

/// A service or a lone pod runs on, but a rank's peers would wait for it for ever.
fn is_fatal(view: View, pod: &Pod, restart: &Restart) -> bool {
    let is_terminal = restart.trouble.judged_codes.iter().any(|code| view.seen.policy.is_terminal(*code));
    is_terminal || (!restart.before_work && view.has_peers(pod))
}

/// A Job deletes its pod when a restart takes it past its `backoffLimit`.
fn explains_deletion(pod: &Pod, restart: &Restart) -> bool {
    let deleted = pod.trouble.as_ref().filter(|trouble| trouble.lost && trouble.disruption.is_none());
    deleted.is_some_and(|deleted| deleted.time - restart.trouble.time <= SHORTEST_MEMORY)
}

/// Whether a later pod has run in its place, and brought the workload back to full strength.
fn is_survived(view: View, pod: &Pod, trouble: &Trouble, all: &[(&Pod, &Trouble)]) -> bool {
    if !trouble.lost && trouble.disruption.is_none() {
        return false;
    }
    let later =
        || all.iter().filter(|(other, its)| its.time > trouble.time && other.has_run()).map(|(other, _)| *other);
    let replaces = |other: &Pod| other.component == pod.component && other.created >= trouble.time && other.has_run();
    let (counts, expected) = view.headcount();
    let mut well = view.seen.pods.iter().filter(|other| other.trouble.is_none());
    counts.running + counts.succeeded + later().count() as i64 >= expected
        && (later().any(replaces) || well.any(replaces))
        && (trouble.lost || !view.has_peers(pod))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::decide::lifecycle::scene::{Scene, assert_verdicts, deployment, job};
    use crate::model::pods::fixtures::pod;

    #[test]
    fn a_restart_ends_the_attempt_if_it_is_terminal_or_peers_wait_for_it() {
        let crash =
            |template, running: &[&str]| Scene::new(template, running).sees(pod("a").restarted(42, "Error", 10));
        let reboot = |template, running: &[&str]| {
            Scene::new(template, running)
                .setting("retryableExitCodes", "1")
                .sees(pod("a").restarted(255, "Unknown", 10))
        };
        let mut sweep = job(2);
        sweep["spec"]["completions"] = 9.into();
        let past_backoff_limit = reboot(job(1), &["a"]).sees(pod("a").restarted(255, "Unknown", 10).deleted(11));
        let terminal = |scene: Scene| scene.setting("terminalExitCodes", "42");
        assert_verdicts([
            ("terminal", terminal(crash(job(1), &["a"])), 11, "Failed FoundFailedPods Workload a 42"),
            (
                "terminal in a service",
                terminal(crash(deployment(1), &["a"])),
                11,
                "Failed FoundFailedPods Workload a 42",
            ),
            ("a rank", crash(job(2), &["a", "b"]), 11, "Resetting FoundFailedPods Workload a 42"),
            ("a rank, by a reboot", reboot(job(2), &["a", "b"]), 11, "Resetting FoundFailedPods NodeFault a 255"),
            ("a rank, hours ago", crash(job(2), &["a", "b"]), 9000, "Running"),
            ("a lone pod", crash(job(1), &["a"]).decides(11), 900, "Running"),
            ("a lone pod, by a reboot", reboot(job(1), &["a"]).decides(11), 900, "Running"),
            ("a service", crash(deployment(2), &["a", "b"]).decides(11), 900, "Running"),
            ("a sweep", crash(sweep, &["a", "b"]).decides(11), 900, "Running"),
            (
                "its Job gives up",
                past_backoff_limit.reports("Failed", 12),
                12,
                "Resetting FailedComponent NodeFault a 255",
            ),
        ]);
    }

    #[test]
    fn a_disruption_that_was_survived_explains_no_later_failure() {
        let service = || Scene::new(deployment(2), &["a", "b"]).setting("terminalExitCodes", "42");
        let replaced = |scene: Scene| scene.decides(10).sees(pod("c").created(11)).decides(12);
        let evicted = || service().sees(pod("a").evicted(10)).loses("a", 10);
        let unreachable = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        let stranded =
            service().node("a", unreachable).sees(pod("a").targeted("DeletionByTaintManager", 10).deleted(10));
        let rebooted = service().sees(pod("a").restarted(255, "Unknown", 10)).decides(11);
        let then_fails = |scene: Scene| scene.sees(pod("b").exited(42, 20));
        let own_fault = "Failed FoundFailedPods Workload b 42";
        let mut sequence = job(1);
        sequence["spec"]["completions"] = 9.into();
        let second_of_sequence =
            Scene::new(sequence, &["b"]).sees(pod("b").exited(0, 5)).sees(pod("a").created(6).evicted(10));
        assert_verdicts([
            ("evicted", then_fails(replaced(evicted())), 21, own_fault),
            ("left Succeeded", then_fails(replaced(service().sees(pod("a").shut_down(0, 10)))), 21, own_fault),
            ("left Failed", then_fails(replaced(service().sees(pod("a").shut_down(143, 10)))), 21, own_fault),
            ("left Failed, and all is well", replaced(service().sees(pod("a").shut_down(143, 10))), 900, "Running"),
            ("left on a dead node", then_fails(replaced(stranded)), 21, own_fault),
            ("restarted", then_fails(rebooted), 21, own_fault),
            ("never replaced", then_fails(evicted()).decides(21), 90, "Resetting FoundFailedPods Evicted a"),
            (
                "an earlier pod is no replacement",
                second_of_sequence.reports("Failed", 11),
                12,
                "Resetting FailedComponent Evicted a",
            ),
        ]);
    }
}
