//! Which pod failed first, and whose fault that was.

use chrono::{SubsecRound, TimeDelta};

use super::evidence::{Evidence, memory};
use crate::api::Time;
use crate::api::status::{Cause, Disruption, Failure, MESSAGE_LIMIT, Remedy};
use crate::decide::lifecycle::component::Component;
use crate::decide::lifecycle::finding::{Finding, disrupted, excused_as};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::view::View;
use crate::model::nodes::fleet::Fleet;
use crate::model::pods::holdup::Holdup;
use crate::model::pods::pod::Pod;
use crate::model::pods::trouble::{CLOCK_SKEW, Trouble};
use crate::util::text::{counted, last_lines};

pub(super) const NODE_IS_DEAD: &str = "the node is gone or unreachable";
/// A pod that fails while it has waited this long for a peer to start has given up on that peer.
const PATIENCE_OF_A_RANK: TimeDelta = TimeDelta::seconds(60);

/// The first sign of trouble in this attempt.
pub(super) struct Suspect<'a> {
    /// The failure has no reason yet, since that depends on what the trouble leads to.
    pub failure: Failure,
    /// None once the pod has been forgotten.
    pub pod: Option<&'a Pod>,
    /// No retry is allowed.
    pub terminal: bool,
    /// No node can be at fault.
    pub hopeless: bool,
}

impl Suspect<'_> {
    pub fn is_disruption(&self) -> bool {
        self.failure.cause == Cause::Disruption
    }

    pub fn finding(&self, reason: Reason) -> Finding {
        let remedy = if self.terminal { Remedy::Fail } else { Remedy::Reset };
        Finding {
            resources: self.pod.map(|pod| pod.resources.clone()),
            ..Finding::new(reason, self.failure.clone(), remedy)
        }
    }
}

pub(super) fn suspect<'a>(view: View<'a, '_>, evidence: &Evidence<'a>) -> Option<Suspect<'a>> {
    let (policy, stored) = (view.seen.policy, view.status.attempt.first_failure.as_deref());
    let forgotten = stored.filter(|stored| !stored.pod.as_ref().is_some_and(|name| evidence.knows(name)));
    let forgotten = forgotten.map(|stored| {
        let codes = stored.exit_code.as_slice().iter().filter(|_| !stored.exit_code_exempt);
        (judged_by_node(view, stored.clone(), None), None, Vec::from_iter(codes.copied()))
    });
    let of_pods =
        evidence.troubles.iter().map(|(pod, it)| (failure_of(view, pod, it), Some(*pod), it.judged_codes.clone()));
    let mut candidates = Vec::from_iter(forgotten.into_iter().chain(of_pods));
    let first_trouble = candidates.iter().map(|(failure, ..)| failure.time).min();
    candidates.extend(vanished_rank(view, first_trouble).filter(|_| stored.is_none()).map(|it| (it, None, Vec::new())));
    candidates.sort_by_cached_key(|(failure, pod, _)| precedence(failure, *pod, stored));
    let (mut failure, mut pod, _) = candidates.first()?.clone();

    let own = || candidates.iter().filter(|(failure, ..)| failure.cause == Cause::Workload);
    // The rules judge the root cause, which may be any of those that failed in its second.
    let mut first_ones = own().filter(|(it, _, codes)| it.time == failure.time && !codes.is_empty()).peekable();
    let is_terminal = own().flat_map(|(.., codes)| codes).any(|code| policy.lists_as_terminal(*code))
        || (first_ones.peek().is_some()
            && first_ones.all(|(.., codes)| codes.iter().any(|it| policy.is_terminal(*it))));
    let hopeless = evidence.troubles.iter().any(|(_, trouble)| trouble.hopeless);
    let rank = precedence(&failure, pod, stored);
    let tied = own().filter(|(it, pod, _)| it.node != failure.node && precedence(it, *pod, stored) == rank).count();
    let named = first_rank(view, &failure, pod).filter(|_| failure.cause == Cause::Workload && !hopeless);
    if let Some((of_rank, its_pod)) = named.clone() {
        (failure, pod) = (of_rank, Some(its_pod));
    }
    if failure.cause == Cause::Workload && !pod.is_some_and(|pod| view.is_replaceable(pod)) && !hopeless {
        if let Some(hidden) = hidden_disruption(view, evidence, failure.time).or_else(|| waited_for(view, &failure)) {
            (failure, pod) = (hidden, None);
        } else if tied > 0 && failure.node.is_some() && named.is_none() {
            let words =
                format!("{} ({} failed in the same second)", failure.message, counted(tied as i64, "other pod"));
            (failure.message, failure.node_is_blameless) = (last_lines(&words, MESSAGE_LIMIT), true);
        }
    }
    Some(Suspect { terminal: hopeless || (is_terminal && failure.cause == Cause::Workload), failure, pod, hopeless })
}

/// Under a launcher, the pod of the rank that failed first may be the last to end. Only the agents know that rank.
fn first_rank<'a>(view: View<'a, '_>, seen: &Failure, its_pod: Option<&Pod>) -> Option<(Failure, &'a Pod)> {
    let is_peer = |pod: &Pod| {
        let are_ranks = !view.is_replaceable(pod) && !its_pod.is_some_and(|it| view.is_replaceable(it));
        seen.pod.as_ref() == Some(&pod.name) || (are_ranks && view.matters(pod.component))
    };
    let ends = view.heard().filter(|(pod, _)| seen.exit_code.is_some() && is_peer(pod)).filter_map(|(pod, heard)| {
        let end = heard.report.first_end.filter(|end| !end.bystander)?;
        Some((heard.ago(end.age), end.rank, pod)).filter(|(time, ..)| *time <= seen.time + CLOCK_SKEW)
    });
    let (time, rank, pod) = ends.min_by_key(|(time, ..)| *time)?;
    let failure = match pod.trouble.as_deref().filter(|trouble| !trouble.lost) {
        _ if seen.pod.as_ref() == Some(&pod.name) => seen.clone(),
        Some(trouble) => failure_of(view, pod, trouble),
        None => {
            let message = "it failed first, and its peers followed".into();
            let (container, node) = (pod.agent().map(|agent| agent.container.clone()), pod.node.clone());
            judged_by_node(
                view,
                Failure { message, pod: Some(pod.name.clone()), container, node, ..Failure::default() },
                Some(pod),
            )
        }
    };
    Some((Failure { rank: Some(rank), time: time.trunc_subsecs(0).min(seen.time), ..failure }, pod))
}

/// A rank that went while nobody watched shows only as a gap among the pods that the gang began with.
fn vanished_rank(view: View, first_trouble: Option<Time>) -> Option<Failure> {
    let (pods, began) = (view.seen.pods, view.status.attempt.ready_at? + CLOCK_SKEW);
    let has_gap = |(index, part): (usize, &Component)| {
        let is_its = |pod: &&Pod| pod.component == Some(index) && view.is_of_this_attempt(pod);
        let own = || pods.iter().chain(pods.departed()).filter(is_its);
        let is_felt = || first_trouble.is_some() || own().any(|pod| pod.created > began);
        let original = || own().filter(|pod| pod.created <= began).count() as i64;
        part.keeps_its_pods(view.seen.now) && is_felt() && original() < part.size
    };
    // Under an earlier release, a gang may have lived through the loss of a rank.
    let is_lost = view.parts.iter().enumerate().any(has_gap) && pods.iter().all(|pod| pod.slot.pod_set.is_some());
    let (time, message) = (first_trouble.unwrap_or(view.seen.now), "a rank went while the operator was not watching");
    is_lost.then(|| excused_as(Disruption::Deleted, time, message))
}

/// The rank that had not started when another gave up on it.
fn waited_for(view: View, failure: &Failure) -> Option<Failure> {
    let is_awaited = |pod: &&Pod| {
        let is_peer = view.is_of_this_attempt(pod) && view.matters(pod.component) && !view.is_replaceable(pod);
        is_peer && pod.was_still_starting(failure.time) && failure.time - pod.created >= PATIENCE_OF_A_RANK
    };
    let was_starting = view.status.attempt.ready_at.is_none_or(|at| at > failure.time);
    let quitter = failure.pod.as_ref().filter(|_| failure.exit_code.is_some() && was_starting)?;
    let awaited =
        view.seen.pods.iter().chain(view.seen.pods.departed()).filter(|pod| pod.name != *quitter).find(is_awaited)?;
    let mut late = why_not_started(view, awaited).1;
    late.message = last_lines(&format!("pod {quitter} gave up waiting for it: {}", late.message), MESSAGE_LIMIT);
    Some(Failure { time: failure.time, ..late })
}

/// What holds a pod up, and the record of an attempt that ends for that.
pub(super) fn why_not_started(view: View, pod: &Pod) -> (Option<Holdup>, Failure) {
    let warning = view.seen.inquiry.and_then(|inquiry| inquiry.warning_about(pod));
    let words = pod.obstacle.as_deref().or(warning).unwrap_or("it has not started");
    let holdup = pod.node.as_ref().map(|_| Holdup::of(pod, warning));
    let kind = match holdup {
        None if pod.obstacle.is_some() => Disruption::Unschedulable,
        Some(Holdup::Node) => Disruption::NodeFault,
        _ => Disruption::Stalled,
    };
    let failure = disrupted(kind, pod, view.seen.now, words);
    let own = Failure { cause: Cause::Workload, disruption: None, node_is_blameless: true, ..failure.clone() };
    let judged = judged_by_node(view, own, Some(pod));
    (holdup, if holdup == Some(Holdup::Job) || judged.cause == Cause::Disruption { judged } else { failure })
}

/// A rank's peers fail within seconds, while its node is reported as dead, or as having rebooted, only later.
fn hidden_disruption(view: View, evidence: &Evidence, time: Time) -> Option<Failure> {
    let is_missed = |pod: &Pod| !evidence.survived.contains(&*pod.uid) && !view.is_replaceable(pod);
    let stranded = view.pods_on_dead_nodes().find(|pod| pod.live && is_missed(pod));
    stranded.map(|pod| disrupted(Disruption::NodeLost, pod, time, NODE_IS_DEAD)).or_else(|| {
        let mut late = evidence.troubles.iter().filter(|(_, trouble)| trouble.noticed_late);
        let (pod, trouble) = late.find(|(_, trouble)| trouble.disruption.is_some())?;
        Some(Failure { time, ..failure_of(view, pod, trouble) })
    })
}

pub(in crate::decide::lifecycle) fn failure_of(view: View, pod: &Pod, trouble: &Trouble) -> Failure {
    let mut failure = Failure {
        time: trouble.time,
        message: trouble.message.clone(),
        pod: Some(pod.name.clone()),
        container: trouble.container.clone(),
        node: pod.node.clone(),
        node_is_blameless: trouble.node_is_blameless,
        exit_code: trouble.exit_code,
        exit_code_exempt: trouble.exit_code.is_some_and(|code| !trouble.judged_codes.contains(&code)),
        ..Failure::default()
    };
    if trouble.hopeless {
        return Failure { node: None, ..failure };
    }
    let cordoned = pod.node.as_ref().and_then(|node| view.seen.fleet.get(node)).is_some_and(|node| node.cordoned);
    let is_controllers_doing =
        || view.part_of(pod).and_then(|part| part.object).is_some_and(|it| it.shape.forbids_retry);
    match trouble.disruption {
        Some(Disruption::Evicted) if cordoned => failure.excuse(Disruption::Drained),
        Some(disruption) => failure.excuse(disruption),
        None if trouble.deleted && cordoned && pod.restart.is_none() && !is_controllers_doing() => {
            failure.excuse(Disruption::Drained)
        }
        // A sweep goes on for hours after a pod has failed, and what befalls that pod's node by then is no excuse.
        None if view.is_replaceable(pod) && !pod.live && view.seen.now - trouble.time > memory(view) => {}
        None => failure = judged_by_node(view, failure, Some(pod)),
    }
    // Somebody's delete is nothing against the node.
    failure.node.take_if(|_| trouble.deleted && failure.cause == Cause::Workload);
    failure
}

/// Excuses a failure if its node is at fault. With the pod gone, any flag on the node counts.
pub(super) fn judged_by_node(view: View, failure: Failure, pod: Option<&Pod>) -> Failure {
    let fleet = view.seen.fleet;
    let (Some(node), Cause::Workload) = (failure.node.as_deref(), failure.cause) else { return failure };
    let (resources, placed) = (pod.map(|pod| pod.resources.as_slice()), pod.map_or(failure.time, |pod| pod.placed));
    match flag_against(fleet, &failure, resources, placed) {
        Some(words) => excused(failure, Disruption::NodeFlagged, &words),
        None if fleet.is_dead(node) => excused(failure, Disruption::NodeLost, NODE_IS_DEAD),
        None => failure,
    }
}

/// The flag or lost device that speaks against the failure's node, in words.
pub(super) fn flag_against(
    fleet: &Fleet,
    failure: &Failure,
    resources: Option<&[String]>,
    placed: Time,
) -> Option<String> {
    let node = failure.node.as_deref()?;
    let flag = fleet.flag(node, resources, placed).map(|signal| format!("the node is flagged {}", signal.source));
    flag.or_else(|| Some(format!("the node lost a {}", fleet.device_lost_around(node, resources, failure.time)?)))
}

pub(super) fn excused(mut failure: Failure, disruption: Disruption, words: &str) -> Failure {
    failure.excuse(disruption);
    failure.node_is_blameless = false;
    failure.message = last_lines(&format!("{} ({words})", failure.message), MESSAGE_LIMIT);
    failure
}

/// Earliest first. Within one second a disruption comes first and a deletion last, and the rest in the order in which
/// they were seen. Where that is not known, a telling exit code comes before the 1 that bystanders exit with.
fn precedence(failure: &Failure, pod: Option<&Pod>, stored: Option<&Failure>) -> impl Ord + use<> {
    let is_deletion =
        failure.container.is_none() && pod.and_then(|pod| pod.trouble.as_ref()).is_some_and(|it| it.deleted);
    let is_stored = stored.is_some_and(|stored| stored.pod == failure.pod);
    let seen = if is_stored { 0 } else { pod.and_then(|pod| pod.troubled_in).unwrap_or(u64::MAX) };
    let class = (is_deletion || failure.is_plain_deletion(), failure.cause != Cause::Disruption);
    (failure.time, class, seen, failure.exit_code == Some(1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::decide::lifecycle::scene::{Scene, assert_verdicts, job};
    use crate::model::pods::fixtures::{TestPod, at, pod};
    use crate::model::pods::group::PodGroup;

    fn failed(pods: [TestPod; 2]) -> Scene {
        pods.into_iter().fold(Scene::new(job(2), &["a", "b"]), Scene::sees).reports("Failed", 20)
    }

    /// They failed while no operator watched, so their order is not known.
    fn failed_unseen(pods: [TestPod; 2]) -> Scene {
        let mut scene = Scene::new(job(2), &["a", "b"]).reports("Failed", 20);
        scene.pods = PodGroup::default().refreshed(pods.iter().map(TestPod::read), at(20));
        scene
    }

    fn flagged() -> serde_json::Value {
        json!({"metadata": {"labels": {"autopilot.ibm.com/gpuhealth": "EVICT"}}})
    }

    #[test]
    fn the_first_pod_to_fail_is_blamed_unless_a_node_was_at_fault() {
        let (a, b) = (|| pod("a"), || pod("b"));
        let unreachable = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        let cordoned = json!({"spec": {"unschedulable": true}});
        let cases = [
            ("the earlier", failed([a().exited(9, 6), b().exited(1, 5)]), "Resetting FailedComponent Workload b 1"),
            (
                "the telling code",
                failed([a().exited(1, 5), b().exited(9, 5)]),
                "Resetting FailedComponent Workload b 9",
            ),
            ("the disrupted", failed([a().exited(9, 5), b().evicted(5)]), "Resetting FailedComponent Evicted b"),
            ("a drain", failed([a(), b().evicted(5)]).node("b", cordoned), "Resetting FailedComponent Drained b"),
            (
                "a dead node",
                failed([a().exited(1, 5), b()]).node("b", unreachable),
                "Resetting FailedComponent NodeLost b",
            ),
            (
                "a reboot that is reported later",
                failed([a().exited(1, 5), b().ended(255, "Unknown", 15)]),
                "Resetting FailedComponent NodeFault b 255",
            ),
            (
                "a flag",
                failed([a().with_gpu().exited(1, 5), b()]).node("a", flagged()),
                "Resetting FailedComponent NodeFlagged a 1",
            ),
            (
                "a flag on a GPU that it does not use",
                failed([a().exited(1, 5), b()]).node("a", flagged()),
                "Resetting FailedComponent Workload a 1",
            ),
        ];
        assert_verdicts(cases.map(|(case, scene, verdict)| (case, scene, 20, verdict)));
    }

    #[test]
    fn the_order_that_was_seen_holds_and_a_tie_accuses_no_node() {
        let gang = || Scene::new(job(2), &["a", "b"]);
        let blamed = |scene: Scene| {
            let record = scene.decides(200).appwrapper.status.failures.remove(0);
            (record.pod.clone().unwrap(), record.suspect_node().is_some(), record.message.contains("same second"))
        };
        let in_turn = || {
            gang()
                .sees(pod("b").exited(1, 100))
                .sees(pod("a").exited(9, 100).with(json!({"metadata": {"resourceVersion": "2"}})))
        };
        assert_eq!(blamed(in_turn()), ("b".into(), true, false));
        let stored = gang().setting("terminalExitCodes", "42").sees(pod("b").exited(1, 100)).decides(100);
        assert_eq!(blamed(stored.sees(pod("a").exited(9, 100)).restarts_operator()), ("b".into(), true, false));
        assert_eq!(
            blamed(failed_unseen([pod("a").exited(1, 100), pod("b").exited(1, 100)])),
            ("a".into(), false, true)
        );
        assert_eq!(blamed(gang().sees(pod("a").ended(137, "OOMKilled", 100))), ("a".into(), false, false));
        let refused = pod("a").with(json!({"status": {"phase": "Failed", "containerStatuses": null}}));
        let refused = refused.ended_by_kubelet("SysctlForbidden", "Pod was rejected: forbidden sysctl");
        assert_eq!(blamed(gang().sees(refused)), ("a".into(), false, false));
    }

    #[test]
    fn a_rank_that_gave_up_waiting_is_not_blamed_and_a_victims_code_is_not_judged() {
        let pulling = pod("b").waiting("ContainerCreating", "");
        let gave_up = Scene::new(job(2), &["a"]).sees(pulling).decides(1).sees(pod("a").exited(1, 600));
        let victim = |code| failed([pod("a").exited(7, 5), pod("b").exited(code, 6)]);
        let no_program =
            pod("a").ended(128, "StartError", 5).saying("exec: \"trian\": executable file not found in $PATH");
        assert_verdicts([
            ("it gave up", gave_up, 600, "Resetting FoundFailedPods Stalled b"),
            ("a victim", victim(1).setting("retryableExitCodes", "7"), 20, "Resetting FailedComponent Workload a 7"),
            (
                "with a listed code",
                victim(42).setting("terminalExitCodes", "42"),
                20,
                "Failed FailedComponent Workload a 7",
            ),
            ("no such program", Scene::new(job(1), &[]).sees(no_program), 5, "Failed FoundFailedPods Workload a 128"),
        ]);
    }

    #[test]
    fn exit_code_rules_judge_only_what_the_program_chose() {
        let ended =
            |pod: TestPod, rule, codes| failed([pod, self::pod("b").deleted(9).exited(143, 9)]).setting(rule, codes);
        let (terminal, retryable) = ("terminalExitCodes", "retryableExitCodes");
        let over_limit = pod("a").exited(137, 5).ended_by_kubelet("Evicted", "its own limit");
        let only_recorded = |pod: TestPod| {
            Scene::new(job(1), &["a"])
                .sees(pod)
                .decides(6)
                .loses("a", 7)
                .restarts_operator()
                .setting(retryable, "1")
                .reports("Failed", 8)
        };
        let cases = [
            ("listed", ended(pod("a").exited(42, 5), terminal, "3, 42"), "Failed FailedComponent Workload a 42"),
            ("not listed", ended(pod("a").exited(4, 5), terminal, "3, 42"), "Resetting FailedComponent Workload a 4"),
            ("retryable", ended(pod("a").exited(7, 5), retryable, "1, 7"), "Resetting FailedComponent Workload a 7"),
            ("not retryable", ended(pod("a").exited(2, 5), retryable, "1, 7"), "Failed FailedComponent Workload a 2"),
            (
                "a reboot",
                ended(pod("a").ended(255, "Unknown", 5), retryable, "1"),
                "Resetting FailedComponent NodeFault a 255",
            ),
            (
                "the kubelet's kill",
                ended(over_limit.clone(), retryable, "1"),
                "Resetting FailedComponent Workload a 137",
            ),
            ("its own, from the record", only_recorded(pod("a").exited(2, 5)), "Failed FailedComponent Workload a 2"),
            ("the kubelet's, from the record", only_recorded(over_limit), "Resetting FailedComponent Workload a 137"),
        ];
        assert_verdicts(cases.map(|(case, scene, verdict)| (case, scene, 30, verdict)));
    }

    #[test]
    fn the_end_of_a_captured_log_reaches_the_record_and_the_condition() {
        let log = "step 499 loss 0.123456 lr 0.0003\n".repeat(60) + "RuntimeError: loss is NaN\n";
        let main = json!({"name": "main", "terminationMessagePolicy": "FallbackToLogsOnError"});
        let mut crashed = pod("a").with_gpu().exited(1, 5).saying(&log);
        json_patch::merge(&mut crashed.0["spec"]["containers"][0], &main);
        for (node, note) in [(json!({}), ""), (flagged(), " (the node is flagged autopilot.ibm.com/gpuhealth=EVICT)")] {
            let status = failed([crashed.clone(), pod("b")]).node("a", node).decides(20).decides(35).appwrapper.status;
            let (message, sentence) = (&status.failures[0].message, status.conditions.message("Unhealthy"));
            assert!(message.starts_with("...\nstep") && message.len() <= 1024, "{message}");
            assert!(message.ends_with(&format!("0.0003\nRuntimeError: loss is NaN{note}")), "{message}");
            assert!(sentence.ends_with(&format!("0.0003 | RuntimeError: loss is NaN{note}")), "{sentence}");
            assert!(sentence.len() < 512, "{sentence}");
        }
    }
}
