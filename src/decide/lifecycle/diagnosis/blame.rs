//! Which pod failed first, and whose fault that was.

use super::evidence::{Evidence, memory};
use crate::api::Time;
use crate::api::status::{Cause, Disruption, Failure, MESSAGE_LIMIT};
use crate::decide::lifecycle::finding::{Finding, Prognosis, disrupted};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::view::View;
use crate::model::nodes::fleet::Fleet;
use crate::model::pods::pod::Pod;
use crate::model::pods::trouble::Trouble;
use crate::util::text::last_lines;

pub(super) const NODE_IS_DEAD: &str = "the node is gone or unreachable";

/// The first sign of trouble in this attempt.
#[derive(Default)]
pub(super) struct Suspect {
    /// Without a reason: that depends on what the trouble leads to.
    pub failure: Failure,
    pub component: Option<usize>,
    /// No retry is allowed.
    pub terminal: bool,
    pub hopeless: bool,
    /// A node flag that is still to come would make it a disruption.
    pub could_be_excused: bool,
    pub resources: Option<Vec<String>>,
}

impl Suspect {
    pub fn is_disruption(&self) -> bool {
        self.failure.cause == Cause::Disruption
    }

    pub fn finding(&self, reason: Reason, prognosis: Prognosis) -> Finding {
        Finding {
            terminal: self.terminal,
            resources: self.resources.clone(),
            ..Finding::new(reason, self.failure.clone(), prognosis)
        }
    }
}

pub(super) fn suspect(view: View, evidence: &Evidence) -> Option<Suspect> {
    let troubles = &evidence.troubles;
    let of_pods = troubles.iter().map(|(pod, trouble)| (failure_of(view, pod, trouble), Some(*pod)));
    let stored = view.status.attempt.first_failure.as_deref();
    let forgotten = stored.filter(|stored| !stored.pod.as_ref().is_some_and(|name| evidence.knows(name)));
    let candidates =
        forgotten.map(|stored| (judged_by_node(view, stored.clone(), None), None)).into_iter().chain(of_pods);
    let (mut failure, pod) = candidates.min_by_key(|(failure, _)| precedence(failure))?;
    if failure.cause == Cause::Workload && !pod.is_some_and(|pod| view.is_replaceable(pod)) {
        failure = hidden_disruption(view, evidence, failure.time).unwrap_or(failure);
    }

    let hopeless = troubles.iter().any(|(_, trouble)| trouble.hopeless);
    let own = troubles.iter().filter(|(pod, trouble)| failure_of(view, pod, trouble).cause == Cause::Workload);
    let stored_code = forgotten.filter(|stored| !stored.exit_code_exempt).and_then(|stored| stored.exit_code.as_ref());
    let mut codes = own.flat_map(|(_, trouble)| &trouble.judged_codes).chain(stored_code);
    let terminal_code = codes.any(|code| view.seen.policy.is_terminal(*code));
    Some(Suspect {
        component: pod.and_then(|pod| pod.component),
        terminal: hopeless || (terminal_code && failure.cause == Cause::Workload),
        hopeless,
        could_be_excused: failure.node.is_some() && pod.is_none_or(|pod| view.seen.fleet.could_excuse(&pod.resources)),
        resources: pod.map(|pod| pod.resources.clone()),
        failure,
    })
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
        exit_code: trouble.exit_code,
        exit_code_exempt: trouble.exit_code.is_some_and(|code| !trouble.judged_codes.contains(&code)),
        ..Failure::default()
    };
    if trouble.hopeless {
        return Failure { node: None, ..failure };
    }
    let cordoned = pod.node.as_ref().and_then(|node| view.seen.fleet.get(node)).is_some_and(|node| node.cordoned);
    match trouble.disruption {
        Some(Disruption::Evicted) if cordoned => failure.excuse(Disruption::Drained),
        Some(disruption) => failure.excuse(disruption),
        // A sweep goes on for hours after a pod has failed, and what befalls that pod's node by then is no excuse.
        None if view.is_replaceable(pod) && !pod.live && view.seen.now - trouble.time > memory(view) => {}
        None => failure = judged_by_node(view, failure, Some(pod)),
    }
    // Somebody's delete is nothing against the node.
    failure.node.take_if(|_| trouble.lost && failure.cause == Cause::Workload);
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
    failure.message = last_lines(&format!("{} ({words})", failure.message), MESSAGE_LIMIT);
    failure
}

/// Earliest first. Within one second: a disruption, a telling exit code, the 1 that bystanders exit with, a deletion.
fn precedence(failure: &Failure) -> (Time, u8) {
    let rank = match failure.exit_code {
        _ if failure.cause == Cause::Disruption => 0,
        Some(1) => 2,
        None if failure.node.is_none() => 3,
        _ => 1,
    };
    (failure.time, rank)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::decide::lifecycle::scene::{Scene, assert_verdicts, job};
    use crate::model::pods::fixtures::{TestPod, pod};

    fn failed(pods: [TestPod; 2]) -> Scene {
        pods.into_iter().fold(Scene::new(job(2), &["a", "b"]), Scene::sees).reports("Failed", 20)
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
