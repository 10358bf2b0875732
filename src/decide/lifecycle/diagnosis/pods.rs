//! What failed, lost and missing pods mean for the attempt.

use chrono::{SubsecRound, TimeDelta};

use super::blame::Suspect;
use super::evidence::Evidence;
use super::hindsight::DEATH_NOTICE;
use super::shortage::shortage;
use crate::api::Time;
use crate::api::status::{Failure, UNHEALTHY};
use crate::decide::lifecycle::finding::{Finding, Prognosis};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::view::View;
use crate::model::components::kinds::Outcome;
use crate::model::pods::pod::Pod;

/// Time for a controller to apply its own rules to a failed pod.
const RULING: TimeDelta = TimeDelta::seconds(15);

#[derive(Default)]
pub(super) struct PodHealth {
    pub findings: Vec<Finding>,
    pub unhealthy: Option<Failure>,
    pub first_failure: Option<Failure>,
}

pub(super) fn examine(view: View, evidence: &Evidence, suspect: Option<&Suspect>, is_interrupted: bool) -> PodHealth {
    let (ready, component_failure) = (view.status.is_ready(), failed_component(view));
    let forbids_retry = view.seen.policy.honors_do_not_retry && view.unfinished().any(|part| part.shape.forbids_retry);
    let Some(suspect) = suspect else {
        let of_component = component_failure.map(|words| Finding {
            terminal: forbids_retry,
            ..Finding::fault(Reason::FailedComponent, &words, Prognosis::Final)
        });
        let finding = of_component.or_else(|| (!ready).then(|| shortage(view, None)));
        return PodHealth { findings: Vec::from_iter(finding), ..PodHealth::default() };
    };
    // A pod that failed for good may already have been removed by its controller.
    let terminal = suspect.terminal && (evidence.has_failed_pod || !ready);
    let is_final = component_failure.is_some() || terminal || evidence.is_beyond_mending || is_interrupted;
    let prognosis = prognosis(view, suspect, is_final);
    let finding = match component_failure {
        Some(words) => Finding {
            terminal: suspect.terminal || (forbids_retry && !suspect.is_disruption()),
            ..suspect.finding(Reason::FailedComponent, prognosis).explained_by(&words)
        },
        None if evidence.has_failed_pod || evidence.is_beyond_mending || terminal => Finding {
            undecided_until: awaits_own_rules(view, suspect),
            ..suspect.finding(Reason::FoundFailedPods, prognosis)
        },
        None if is_interrupted => suspect.finding(Reason::InsufficientPodsReady, prognosis),
        None if ready => return PodHealth::default(),
        None => {
            let lost = suspect.finding(Reason::InsufficientPodsReady, Prognosis::RankLost);
            return PodHealth {
                findings: is_lost_rank(view, suspect)
                    .then_some(lost)
                    .into_iter()
                    .chain([shortage(view, Some(suspect))])
                    .collect(),
                first_failure: view.was_ready().then(|| suspect.failure.clone()),
                unhealthy: None,
            };
        }
    };
    let lost = is_lost_rank(view, suspect).then(|| Finding { prognosis: Prognosis::RankLost, ..finding.clone() });
    PodHealth {
        unhealthy: Some(finding.failure.clone()),
        first_failure: Some(suspect.failure.clone()),
        findings: lost.into_iter().chain([finding]).collect(),
    }
}

fn unhealthy_since(view: View) -> Time {
    let unhealthy = view.status.conditions.holding(UNHEALTHY);
    unhealthy.map_or(view.seen.now.trunc_subsecs(0), |unhealthy| unhealthy.last_transition_time)
}

/// However short the failure grace, a reset must not come before a controller's "do not retry".
fn awaits_own_rules(view: View, suspect: &Suspect) -> Time {
    let has_rules = view.seen.policy.honors_do_not_retry && view.unfinished().any(|part| part.shape.has_failure_rules);
    if has_rules && !suspect.is_disruption() && !suspect.terminal {
        unhealthy_since(view) + RULING
    } else {
        Time::default()
    }
}

fn prognosis(view: View, suspect: &Suspect, is_final: bool) -> Prognosis {
    let since = unhealthy_since(view);
    match is_final {
        _ if suspect.hopeless => Prognosis::Final,
        true if let Some(within) = wait_for_excuse(view, suspect) => Prognosis::Excusable { since, within },
        true => Prognosis::Final,
        false => Prognosis::Mendable { since },
    }
}

/// How long an excuse may take to show. Any peer that still seems to run may be on a node that has died.
fn wait_for_excuse(view: View, suspect: &Suspect) -> Option<TimeDelta> {
    let (policy, failure) = (view.seen.policy, &suspect.failure);
    let is_peer = |pod: &Pod| pod.live && pod.node.is_some() && pod.node != failure.node && view.has_peers(pod);
    let may_be_dead = policy.judges_later(view.status) && view.seen.pods.iter().any(is_peer);
    let waits = [
        suspect.could_be_excused.then_some(policy.node_flag_grace),
        may_be_dead.then_some(DEATH_NOTICE.min(policy.failure_grace)),
    ];
    waits.into_iter().flatten().max().filter(|_| !suspect.is_disruption())
}

fn failed_component(view: View) -> Option<String> {
    view.components().filter(|index| view.is_unfinished(Some(*index))).find_map(|index| {
        let Outcome::Failed(words) = &view.object_of(index)?.outcome else { return None };
        let failed = format!("{} failed: {words}", view.status.component_status[index]);
        Some(failed.trim_end_matches([':', ' ']).to_owned())
    })
}

/// A job cannot go on without one of its ranks, so waiting out the grace would only idle their GPUs. A service
/// or a sweep replaces its pods.
fn is_lost_rank(view: View, suspect: &Suspect) -> bool {
    let ends = |index: &usize| view.profile_of(*index).is_none_or(|profile| !profile.never_ends);
    let (essential, replaces) = (view.essential_components(), |index: &usize| view.parts[*index].replaces_pods());
    let own = suspect.component.filter(|index| *index < view.parts.len());
    suspect.is_disruption()
        && essential.iter().all(ends)
        && !own.map_or_else(|| essential.iter().all(replaces), |index| replaces(&index))
        && !suspect.component.is_some_and(|index| view.is_auxiliary(index))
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
        let mended = fails(plain(1)).sees(pod("c").created(11)).loses("a", 12).decides(12);
        let evicted = |template| Scene::new(template, &["a", "b"]).sees(pod("a").evicted(10));
        let broke = || evicted(job(2)).setting("disruptionLimit", "0").decides(10);
        let malformed = Scene::new(job(1), &[]).sees(pod("a").with_gpu().waiting("InvalidImageName", "no"));
        let peer_exits_zero = || fails(on_gpu(1)).sees(pod("b").deleted(11).exited(0, 11));
        assert_verdicts([
            ("within the failure grace", fails(plain(1)), 69, "Running"),
            ("at its end", fails(plain(1)), 70, "Resetting FoundFailedPods Workload a 1"),
            ("mended in time", mended, 900, "Running"),
            ("a failed component", fails(plain(1)).reports("Failed", 11), 11, "Resetting FailedComponent Workload a 1"),
            (
                "one with no failed pod",
                Scene::new(job(1), &[]).reports("Failed", 1),
                1,
                "Resetting FailedComponent Workload",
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
            ("the same, told to wait for a flag", peer_exits_zero().setting("waitForNodeFlag", "true"), 24, "Running"),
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
        ruled["spec"]["podFailurePolicy"] = json!({});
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
