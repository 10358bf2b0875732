//! Nodes that are flagged, or are going from under a gang. Shielded pods get no SIGTERM from a drain, so the reset must
//! send it.

use chrono::TimeDelta;

use crate::api::Time;
use crate::api::status::{Disruption, Failure, MESSAGE_LIMIT, Remedy};
use crate::decide::agents::fence::has_witnesses;
use crate::decide::lifecycle::finding::{Finding, disrupted};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::roles::{Fault, Role};
use crate::decide::lifecycle::view::View;
use crate::model::components::protection::can_finish;
use crate::model::components::{grace, pod_sets};
use crate::model::node_leases::Silence;
use crate::model::nodes::departures::{Departure, MAINTENANCE, Urgency};
use crate::model::nodes::fleet::Migration;
use crate::model::pods::pod::Pod;
use crate::util::json::items;
use crate::util::text::one_line;

/// Time for the reset to reach every pod before the first of them must be told to stop.
const MARGIN: TimeDelta = TimeDelta::seconds(30);
/// How long a pod that has gone is still put down to its node's departure.
const MEMORY: TimeDelta = TimeDelta::seconds(15);
/// Shorter than the time for which a cleared signal is remembered.
const RETURN_WINDOW: TimeDelta = TimeDelta::minutes(5);

pub(super) const NODE_IS_SILENT: &str = "the node has stopped renewing its Lease";
pub(super) const AGENT_IS_SILENT: &str = "the pod's agent has fallen silent";

pub(super) struct NodeHealth<'a> {
    pub findings: Vec<Finding>,
    pub leaving: Option<Leaving>,
    pub revisit: Vec<Time>,
    pub doubtful: Vec<&'a Pod>,
}

/// The most pressing departure, as `NodeLeaving` tells it.
pub(in crate::decide::lifecycle) struct Leaving {
    pub reason: Reason,
    pub words: String,
}

pub(super) fn examine<'a>(view: View<'a, '_>) -> NodeHealth<'a> {
    let (mut revisit, mut doubtful) = (Vec::new(), Vec::new());
    let mut findings = migrations(view, &mut revisit);
    let (leaving, is_finite) =
        (pods_on_leaving_nodes(view, &mut revisit), can_finish(view.seen.appwrapper, view.seen.kinds));
    // An autoscaler evicts a service's pods itself, while nobody else would for a maintenance.
    findings.extend(departures(view, leaving.iter().filter(|(it, _)| is_finite || it.reason == MAINTENANCE)));
    if is_finite {
        findings.extend(dead_nodes(view, &mut doubtful).into_iter().chain(lost_rank(view)));
    }
    NodeHealth { findings, leaving: leaving.first().map(|(departure, pod)| notice(departure, pod)), revisit, doubtful }
}

fn migrations(view: View, revisit: &mut Vec<Time>) -> Vec<Finding> {
    let (seen, mut findings) = (view.seen, Vec::new());
    let placed = seen.fleet.evicting_nodes().flat_map(|node| seen.pods.on(node).map(move |pod| (node, pod)));
    for (node, pod) in placed.filter(|(_, pod)| pod.live && view.is_unfinished(pod.component)) {
        match seen.fleet.migration(node, &pod.resources, pod.placed, seen.now) {
            // A replacement could land on an unmarked node too. The mark brings another decision.
            Migration::Now(_) if view.is_replaceable(pod) && seen.fleet.awaits_mark(node, seen.now) => {}
            Migration::Now(signal) => {
                let words = format!("the node is flagged {}", signal.source);
                let failure = disrupted(Disruption::NodeFlagged, pod, seen.now, &words);
                findings.extend(about(view, pod, Reason::AutopilotNoExecute, failure));
            }
            Migration::Undecided(until) => revisit.push(until),
            Migration::No => {}
        }
    }
    findings
}

/// The remedy for a pod whose node is bad. One that is already on its way to being replaced needs none.
fn about(view: View, pod: &Pod, reason: Reason, failure: Failure) -> Option<Finding> {
    let role = view.role_of(pod);
    let remedy = match role.remedy(Fault::BadNode) {
        Remedy::ReplacePod if pod.evicted || is_lost(pod) => return None,
        Remedy::ReplacePod if has_come_back(view, pod) => (role != Role::Auxiliary).then_some(Remedy::Reset)?,
        remedy => remedy,
    };
    Some(Finding::new(reason, failure, remedy))
}

/// The pod is itself a replacement for one on the same bad node. Then its template lacks the affinity that would
/// keep it away, and evictions would never end. A reset renders the template anew, and has a budget.
fn has_come_back(view: View, pod: &Pod) -> bool {
    let (pods, node) = (view.seen.pods, pod.node.as_deref().unwrap_or_default());
    let recovered = view.seen.fleet.cleared_signals(node).iter().map(|(_, at)| *at).max();
    let mut evicted = pods.on(node).chain(pods.departed()).filter(|it| it.evicted && it.node == pod.node);
    evicted.any(|earlier| {
        let went = earlier.trouble.as_ref().map(|trouble| trouble.time);
        went.is_some_and(|went| went < pod.created && pod.created - went < RETURN_WINDOW && recovered < Some(went))
    })
}

/// The most pressing first.
fn pods_on_leaving_nodes<'a>(view: View<'a, '_>, revisit: &mut Vec<Time>) -> Vec<(Departure, &'a Pod)> {
    let (seen, departures) = (view.seen, &view.seen.fleet.departures);
    if departures.is_empty() {
        return Vec::new();
    }
    let mut leaving = Vec::new();
    for pod in seen.pods.iter().chain(seen.pods.departed_since(seen.now - MEMORY)) {
        let matters = (pod.live || is_lost(pod)) && view.is_unfinished(pod.component);
        let Some(node) = pod.node.as_deref().filter(|_| matters) else { continue };
        revisit.extend(departures.notice_due(node));
        leaving.extend(departures.of(node, seen.now).map(|departure| (departure, pod)));
    }
    leaving.sort_by_key(|(departure, _)| departure.urgency);
    leaving
}

fn departures<'a>(view: View, leaving: impl Iterator<Item = &'a (Departure, &'a Pod)>) -> Vec<Finding> {
    let mut grace = None;
    let findings = leaving.filter_map(|(departure, pod)| {
        let due = match departure.urgency {
            Urgency::Notice => return None,
            _ if is_lost(pod) => (!is_drained(view, pod)).then_some(view.seen.now)?,
            Urgency::Now => view.seen.now,
            Urgency::By(end) => end - MARGIN - *grace.get_or_insert_with(|| longest_grace(view)),
            Urgency::Draining => return None,
        };
        let kind = if departure.reason == MAINTENANCE { Disruption::Drained } else { Disruption::Evicted };
        let failure = disrupted(kind, pod, view.seen.now, &format!("the node {}", departure.words));
        let finding = about(view, pod, Reason::Named(departure.reason), failure)?;
        Some(Finding { is_optional: is_lost(pod), ..finding.due_at(due) })
    });
    findings.collect()
}

/// The drain of a cordoned node has a rule of its own.
fn is_drained(view: View, pod: &Pod) -> bool {
    pod.node.as_ref().and_then(|node| view.seen.fleet.get(node)).is_some_and(|node| node.cordoned)
}

pub(in crate::decide::lifecycle) fn longest_grace(view: View) -> TimeDelta {
    grace::longest(view.seen.appwrapper, view.seen.kinds, view.seen.policy)
}

/// Their pods are reported as running until the garbage collector or a taint gets to them, while their peers hang.
fn dead_nodes<'a>(view: View<'a, '_>, doubtful: &mut Vec<&'a Pod>) -> Vec<Finding> {
    let mut tolerates = None;
    let pods = view.pods_on_dead_nodes().filter(|pod| pod.live && view.matters(pod.component));
    let findings = pods.filter_map(|pod| {
        let (time, words) = match view.silence_of(pod) {
            _ if view.seen.fleet.get(pod.node.as_deref()?).is_none() => (view.seen.now, "the node is gone"),
            _ if view.is_replaceable(pod) || *tolerates.get_or_insert_with(|| tolerates_unreachable(view)) => {
                return None;
            }
            Some(Silence::Since(time)) => (time, NODE_IS_SILENT),
            _ => {
                doubtful.push(pod);
                return None;
            }
        };
        let failure = disrupted(Disruption::NodeLost, pod, time, words);
        Some(Finding { is_optional: true, ..about(view, pod, Reason::NodeLost, failure)? })
    });
    findings.collect()
}

/// Neither the operator nor a witness has heard a rank's agent for a whole lease, while most of the gang is heard.
fn lost_rank(view: View) -> Option<Finding> {
    let (supervision, now) = (view.status.attempt.supervision.as_ref()?, view.seen.now);
    view.seen.policy.silent_node_grace?;
    let ranks = || view.heard().filter(|(pod, _)| pod.live && has_witnesses(supervision, pod));
    let witnesses = || supervision.witnesses.iter().filter_map(|uid| view.seen.agents.get(uid));
    let (pod, last) = ranks().find(|(_, heard)| {
        let is_lost = heard.is_lost(now) && heard.report.epoch == Some(supervision.epoch);
        is_lost
            && heard.at >= view.seen.steady_since
            && witnesses().any(|it| it.is_alive(now) && it.has_missed(heard.at))
    })?;
    let most_answer = ranks().filter(|(pod, _)| view.answers(pod)).count() * 2 >= ranks().count() - 1;
    let failure = disrupted(Disruption::NodeLost, pod, last.at, AGENT_IS_SILENT);
    let finding =
        about(view, pod, Reason::NodeLost, failure).filter(|_| most_answer && !tolerates_unreachable(view))?;
    Some(Finding { is_optional: true, ..finding })
}

/// The job's owner has said how long to wait for an unreachable node.
fn tolerates_unreachable(view: View) -> bool {
    let components = pod_sets::parse_all(view.seen.appwrapper, view.seen.kinds).unwrap_or_default();
    let pods = components.iter().flat_map(|component| component.pod_templates());
    let mut tolerations = pods.flat_map(|(_, pod)| items(&pod["spec"]["tolerations"]));
    tolerations.any(|toleration| toleration["key"] == "node.kubernetes.io/unreachable")
}

fn notice(departure: &Departure, pod: &Pod) -> Leaving {
    let outlook = match departure.urgency {
        Urgency::By(deadline) => format!("; its pods must have stopped by {deadline}"),
        _ => String::new(),
    };
    let node = pod.node.as_deref().unwrap_or_default();
    let words = one_line(&format!("node {node} {}{outlook}", departure.words), MESSAGE_LIMIT);
    Leaving { reason: Reason::Named(departure.reason), words }
}

fn is_lost(pod: &Pod) -> bool {
    pod.trouble.as_ref().is_some_and(|trouble| trouble.lost)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::decide::lifecycle::scene::{Scene, assert_verdicts, deployment, job};
    use crate::model::pods::fixtures::{at, pod};

    #[test]
    fn a_job_leaves_a_node_that_is_flagged_or_going() {
        let on = |template, node| Scene::new(template, &["a"]).sees(pod("a").with_gpu()).node("a", node);
        let health = |value| json!({"metadata": {"labels": {"autopilot.ibm.com/gpuhealth": value}}});
        let deleting = || json!({"metadata": {"deletionTimestamp": at(0)}});
        let emptying = || on(job(1), json!({"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler"}]}}));
        let unreachable = || json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        let cut_off = |template| on(template, unreachable()).node("other", json!({}));
        let silent = |template| cut_off(template).hears_nothing_from(&["a"], 5, 60).hears_nothing_from(&["a"], 5, 70);
        let mut tolerant = job(1);
        tolerant["spec"]["template"]["spec"]["tolerations"] = json!([{"key": "node.kubernetes.io/unreachable"}]);
        assert_verdicts([
            ("flagged", on(job(1), health("EVICT")), 9, "Resetting AutopilotNoExecute NodeFlagged a"),
            (
                "flagged, no budget",
                on(job(1), health("EVICT")).setting("retryLimit", "0"),
                9,
                "Failed AutopilotNoExecute NodeFlagged a",
            ),
            ("only under test", on(job(1), health("TESTING")), 9, "Running"),
            ("no GPU", Scene::new(job(1), &["a"]).node("a", health("EVICT")), 9, "Running"),
            ("being deleted", on(job(1), deleting()), 9, "Resetting NodeDeleted Evicted a"),
            ("being deleted under a service", on(deployment(1), deleting()), 9, "Running"),
            ("being emptied", emptying(), 9, "Running"),
            ("unreachable", cut_off(job(1)), 9, "Running"),
            ("and silent", silent(job(1)), 70, "Resetting NodeLost NodeLost a"),
            ("and silent under a service", silent(deployment(1)), 70, "Running"),
            ("and silent, but tolerated", silent(tolerant), 70, "Running"),
            ("emptied", emptying().sees(pod("a").deleted(8)), 9, "Resetting NodeScaledDown Evicted a"),
        ]);
    }

    #[test]
    fn a_job_leaves_at_the_second_of_a_maintenance_with_nothing_to_prompt_it() {
        let begins = at(100).timestamp().to_string();
        let taint = json!({"key": "workload.codeflare.dev/flagged", "value": begins, "effect": "NoSchedule"});
        let told = || Scene::new(job(1), &["a"]).node("a", json!({"spec": {"taints": [taint]}})).decides(9);
        assert_eq!(told().runs_until(99).verdict(), "Running");
        let moved = told().runs_until(200).appwrapper.status;
        assert_eq!((moved.failures[0].time, moved.failures[0].reason.as_str()), (at(100), "NodeMaintenance"));
    }
}
