//! What failed, lost and missing pods mean for the attempt.

use chrono::TimeDelta;

use super::blame::Suspect;
use super::evidence::Evidence;
use super::hindsight::DEATH_NOTICE;
use super::shortage::shortage;
use crate::api::Time;
use crate::api::status::{Disruption, Failure, Remedy};
use crate::decide::lifecycle::component::Component;
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::roles::{Fault, Role};
use crate::decide::lifecycle::view::View;
use crate::model::components::kinds::Outcome;
use crate::model::pods::pod::Pod;

/// Time for a controller to apply its own rules to a failed pod.
const RULING: TimeDelta = TimeDelta::seconds(15);
/// Time for the other ranks' kubelets to report exit codes that would change the verdict.
const LAST_WORDS: TimeDelta = TimeDelta::seconds(3);

#[derive(Default)]
pub(super) struct PodHealth {
    pub findings: Vec<Finding>,
    pub unhealthy: Option<Failure>,
    pub first_failure: Option<Failure>,
}

pub(super) fn examine(view: View, evidence: &Evidence, suspect: Option<&Suspect>, is_interrupted: bool) -> PodHealth {
    let (ready, component_failure) = (view.status.is_ready(), failed_component(view));
    let is_by_own_rule = |part: &Component| part.shape.forbids_retry || part.is_overdue(view.seen.now);
    let forbids_retry = view.seen.policy.honors_do_not_retry && view.mattering().any(is_by_own_rule);
    let counts_pods = |part: &Component| part.shape.total.is_some() && part.object.is_some_and(|it| it.has_failed());
    let Some(suspect) = suspect else {
        let remedy = if forbids_retry { Remedy::Fail } else { Remedy::Reset };
        let failed = component_failure.map(|words| Finding::fault(Reason::FailedComponent, &words, remedy));
        // A retry is charged only on evidence, and pods that went while nobody watched have left none. A component
        // that counts its work by pods fails only through them.
        let has_gaps = view.seen.pods.count(|it| view.matters(it)).all < view.headcount().expected;
        let is_unexplained = (view.status.attempt.was_ready && has_gaps) || view.mattering().any(counts_pods);
        let finding = match failed {
            Some(it) if !forbids_retry && is_unexplained => Some(it.excused(Disruption::Deleted)),
            failed => failed.or_else(|| shortage(view, None)),
        };
        return PodHealth { findings: Vec::from_iter(finding), ..PodHealth::default() };
    };
    // A pod that failed for good may already have been removed by its controller.
    let has_failed_pod = evidence.has_failed_pod || (suspect.terminal && !ready);
    let is_final = component_failure.is_some()
        || (suspect.terminal && has_failed_pod)
        || evidence.calls_for_reset
        || is_interrupted;
    let role = suspect.pod.map_or_else(|| view.strictest_role(), |pod| view.role_of(pod));
    let reason = if has_failed_pod { Reason::FoundFailedPods } else { Reason::InsufficientPodsReady };
    let is_lost = suspect.is_disruption() && role.remedy(Fault::Disruption) == Remedy::Reset && !is_final;
    let lost = (is_lost && (role == Role::Gang || has_failed_pod || !ready))
        .then(|| Finding { is_optional: true, ..suspect.finding(reason) });
    let finding = match component_failure {
        Some(words) if forbids_retry && !suspect.is_disruption() => {
            Finding { remedy: Remedy::Fail, ..suspect.finding(Reason::FailedComponent).explained_by(&words) }
        }
        Some(words) => suspect.finding(Reason::FailedComponent).explained_by(&words),
        None if is_final => suspect.finding(reason).due_at(awaits_last_words(view, suspect)),
        None if has_failed_pod => {
            let end_of_grace = view.end_of_grace(view.status.attempt.troubled_at, view.seen.policy.failure_grace);
            suspect.finding(reason).due_at(end_of_grace.max(awaits_last_words(view, suspect)))
        }
        None => {
            let first_failure = (view.status.attempt.was_ready && !ready).then(|| suspect.failure.clone());
            let findings = lost.into_iter().chain(shortage(view, Some(suspect))).collect();
            return PodHealth { findings, first_failure, unhealthy: None };
        }
    };
    let finding = Finding { excusable_for: wait_for_excuse(view, suspect).filter(|_| is_final), ..finding };
    PodHealth {
        unhealthy: Some(finding.failure.clone()),
        first_failure: Some(suspect.failure.clone()),
        findings: lost.into_iter().chain([finding]).collect(),
    }
}

/// However short the failure grace, a reset must not come before a controller's "do not retry" or a terminal code.
fn awaits_last_words(view: View, suspect: &Suspect) -> Time {
    let (policy, since) = (view.seen.policy, view.status.attempt.troubled_at.unwrap_or(view.seen.now));
    let has_own_rules = policy.honors_do_not_retry && view.mattering().any(|it| it.shape.has_failure_rules);
    match suspect.is_disruption() || suspect.hopeless {
        false if has_own_rules && !suspect.terminal => since + RULING,
        false if policy.has_exit_code_rules() && has_running_peer(view, suspect) => since + LAST_WORDS,
        _ => Time::default(),
    }
}

/// How long an excuse may take to show. Any peer that still seems to run may be on a node that has died.
fn wait_for_excuse(view: View, suspect: &Suspect) -> Option<TimeDelta> {
    let (policy, failure) = (view.seen.policy, &suspect.failure);
    let may_be_flagged =
        failure.node.is_some() && suspect.pod.is_none_or(|pod| view.seen.fleet.could_excuse(&pod.resources));
    let waits = [
        may_be_flagged.then_some(policy.node_flag_grace),
        has_running_peer(view, suspect).then_some(DEATH_NOTICE.min(policy.failure_grace)),
    ];
    waits.into_iter().max()?.filter(|_| !suspect.is_disruption() && !suspect.hopeless)
}

fn has_running_peer(view: View, suspect: &Suspect) -> bool {
    let is_elsewhere = |pod: &Pod| pod.node.is_some() && pod.node != suspect.failure.node;
    let is_rank = |pod: &Pod| view.matters(pod.component) && view.role_of(pod) == Role::Gang;
    view.seen.pods.iter().any(|pod| pod.live && is_elsewhere(pod) && is_rank(pod))
}

fn failed_component(view: View) -> Option<String> {
    view.components().filter(|index| view.matters(Some(*index))).find_map(|index| {
        let Outcome::Failed(words) = &view.object_of(index)?.outcome else { return None };
        let failed = format!("{} failed: {words}", view.status.component_status[index]);
        Some(failed.trim_end_matches([':', ' ']).to_owned())
    })
}

#[cfg(test)]
mod tests {
    use crate::decide::lifecycle::scene::{Scene, assert_verdicts, deployment, job, sweep};
    use crate::model::pods::fixtures::pod;
    use serde_json::json;

    #[test]
    fn a_failure_waits_only_for_what_could_change_its_outcome() {
        let fails =
            |failed| Scene::new(job(2), &["a", "b"]).setting("terminalExitCodes", "42").sees(failed).decides(10);
        let (plain, on_gpu) = (|code| pod("a").exited(code, 10), |code| pod("a").with_gpu().exited(code, 10));
        let alone = || Scene::new(job(1), &["a"]).sees(plain(1)).decides(10);
        let mended = alone().sees(pod("c").created(11)).loses("a", 12).decides(12);
        let evicted = |template| Scene::new(template, &["a", "b"]).sees(pod("a").evicted(10));
        let broke = || evicted(job(2)).setting("disruptionLimit", "0").decides(10);
        let malformed = Scene::new(job(1), &[]).sees(pod("a").with_gpu().waiting("InvalidImageName", "no"));
        let peer_exits_zero = || fails(on_gpu(1)).sees(pod("b").deleted(11).exited(0, 11));
        assert_verdicts([
            ("a rank", Scene::new(job(2), &["a", "b"]).sees(plain(1)), 10, "Resetting FoundFailedPods Workload a 1"),
            ("a rank, while a peer may have a terminal code", fails(plain(1)), 12, "Running"),
            ("a lone pod, within the failure grace", alone(), 69, "Running"),
            (
                "with no grace",
                Scene::new(job(1), &["a"]).setting("failureGracePeriodDuration", "0s").sees(plain(1)),
                10,
                "Resetting FoundFailedPods Workload a 1",
            ),
            ("at its end", alone(), 70, "Resetting FoundFailedPods Workload a 1"),
            ("mended in time", mended, 900, "Running"),
            ("a failed component", fails(plain(1)).reports("Failed", 11), 11, "Resetting FailedComponent Workload a 1"),
            (
                "one with no failed pod",
                Scene::new(job(1), &[]).reports("Failed", 1),
                1,
                "Resetting FailedComponent Deleted",
            ),
            ("terminal, within the node flag grace", fails(on_gpu(42)).sees(pod("b").exited(1, 11)), 24, "Running"),
            (
                "terminal, at its end",
                fails(on_gpu(42)).sees(pod("b").exited(1, 11)),
                25,
                "Failed FoundFailedPods Workload a 42",
            ),
            ("terminal, while a peer's node may be dead", fails(on_gpu(42)), 69, "Running"),
            ("a peer exits 0 in its wake", peer_exits_zero(), 11, "Resetting FoundFailedPods Workload a 1"),
            ("a malformed image", malformed, 1, "Failed FoundFailedPods Workload a"),
            ("an evicted rank", evicted(job(2)), 10, "Resetting InsufficientPodsReady Evicted a"),
            ("an evicted rank with no budget", broke(), 69, "Running"),
            ("that is not replaced", broke(), 70, "Failed InsufficientPodsReady Evicted a"),
            ("an evicted pod of a service", evicted(deployment(2)).decides(10), 69, "Running"),
        ]);
    }

    #[test]
    fn a_components_own_do_not_retry_is_final_unless_it_was_disrupted() {
        let one = |trouble| Scene::new(job(1), &["a"]).sees(trouble);
        let (failed, evicted) = (|| pod("a").exited(3, 10), || pod("a").evicted(10));
        let by_policy = |scene: Scene| scene.fails_because("Failed", "PodFailurePolicy");
        let mut ruled = job(1);
        ruled["spec"]["podFailurePolicy"] = json!({"rules": [{"action": "FailJob"}]});
        let strict = || Scene::new(ruled.clone(), &["a"]).setting("onPodFailure", "reset").sees(failed()).decides(10);
        let ended = |scene: Scene| scene.fails_because("Failed", "FailedIndexes");
        let sweep = || Scene::new(sweep(2, 9), &["a", "b"]);
        let unreachable = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        const FINAL: &str = "Failed FailedComponent Workload a 3";
        assert_verdicts([
            ("its policy", by_policy(one(failed())), 11, FINAL),
            ("while its pods stop", one(failed()).fails_because("FailureTarget", "PodFailurePolicy"), 11, FINAL),
            (
                "its deadline",
                one(pod("a")).fails_because("Failed", "DeadlineExceeded"),
                11,
                "Failed FailedComponent Workload",
            ),
            ("after a disruption", by_policy(one(evicted())), 11, "Resetting FailedComponent Evicted a"),
            (
                "turned off",
                by_policy(one(failed())).setting("honorDoNotRetry", "false"),
                11,
                "Resetting FailedComponent Workload a 3",
            ),
            ("its rules get time", strict(), 24, "Running"),
            ("but not much", strict(), 25, "Resetting FoundFailedPods Workload a 3"),
            ("another index was evicted", ended(sweep().sees(pod("b").evicted(5)).sees(failed())), 11, FINAL),
            ("its node died much later", ended(sweep().sees(failed()).node("a", unreachable)), 900, FINAL),
        ]);
    }
}
