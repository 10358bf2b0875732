//! A new placement for a gang that Kueue has pinned to a host that it must avoid.
//!
//! A placement lasts as long as the admission, so the Workload is evicted, as Kueue itself does when a node fails.
//! Deactivating it would not do: Kueue gives that quota to the next in the queue at once.

use std::sync::Arc;

use serde_json::Value;

use super::observation::JobSide;
use super::{conditions, projection};
use crate::api::appwrapper::AppWrapper;
use crate::api::status::Phase;
use crate::config::node_rules::Effect;
use crate::config::settings::Mode;
use crate::decide::plan::{Plan, Read};
use crate::model::components::pod_sets::{self, Parsed};
use crate::model::kueue::hosts::Hosts;
use crate::model::kueue::names::{EVICTED, FINISHED, NODE_FAILURES, REQUEUED};
use crate::model::kueue::workload::Workload;
use crate::model::nodes::avoidance;
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::node::Node;
use crate::model::patch::{Patch, add};
use crate::model::pods::group::PodGroup;
use crate::model::request::{Collection, Write};

/// The reason of an eviction after which the Workload stays out of the queue until it has learnt which nodes to avoid.
pub(super) const OUTDATED: &str = "OutdatedAffinity";

/// The lifecycle, not this, decides whether running pods may stay where they are.
pub(crate) fn pinned_to(
    appwrapper: &AppWrapper,
    workloads: &[Arc<Workload>],
    pods: &PodGroup,
    fleet: &Fleet,
) -> Vec<Arc<Node>> {
    let pins = Vec::from_iter(workloads.iter().flat_map(|workload| hosts(workload).flatten()));
    let needs_nodes = match appwrapper.status.phase {
        Phase::New | Phase::Suspended | Phase::Resuming | Phase::Resetting => true,
        Phase::Running => pods.count(|_| true).unschedulable > 0,
        _ => false,
    };
    if pins.is_empty() || !needs_nodes {
        return Vec::new();
    }
    let is_in_use = |node: &Node| appwrapper.status.phase == Phase::Running && pods.on(&node.name).any(|pod| pod.live);
    let is_pinned = |node: &Node| pins.iter().any(|hosts| hosts.0.contains(node.hostname()));
    fleet.nodes().filter(|node| is_pinned(node) && !is_in_use(node)).cloned().collect()
}

/// By pod set.
fn hosts(workload: &Workload) -> impl Iterator<Item = Option<&Hosts>> {
    let assignments = workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
    assignments.map(|assignment| assignment.topology_assignment.as_ref())
}

fn awaits_affinity(workload: &Workload) -> bool {
    !workload.holds_quota() && !workload.is(REQUEUED) && workload.status.conditions.reason(REQUEUED) == OUTDATED
}

impl JobSide<'_> {
    /// No pod may be made under the admission that is being given up.
    pub(super) fn is_relocating(&self) -> bool {
        let mut evicted = self.own_workloads().filter(|workload| workload.owes_quota());
        evicted.any(|workload| matches!(workload.status.conditions.reason(EVICTED), NODE_FAILURES | OUTDATED))
    }

    /// The next write, if one is due.
    pub(super) fn relocate(&self) -> Option<Plan> {
        let is_placed = |own: &Workload| own.holds_quota() && !own.is(EVICTED) && !self.pinned_to.is_empty();
        let workload =
            self.own_workloads().find(|own| !own.is(FINISHED) && (is_placed(own) || awaits_affinity(own)))?;
        if self.mode? == Mode::Off || !self.appwrapper.is_ours() || self.appwrapper.metadata.is_deleting() {
            return None;
        }
        let components = pod_sets::parse_all(self.appwrapper, self.kinds).ok()?;
        let pods = Vec::from_iter(components.iter().flat_map(Parsed::pod_templates).map(|(_, pod)| pod));
        let strictest = [self.exclusions, &[avoidance::of_any_flag()]].concat();
        let wanted = pods.iter().map(|pod| projection::affinity(pod, &strictest)).zip(&workload.pod_sets);
        let outdated = wanted.enumerate().filter(|(_, (affinity, set))| !set.requires_the_nodes_of(affinity));
        let place = |index| format!("/spec/podSets/{index}/template/spec/affinity");
        let updates = Vec::from_iter(outdated.map(|(index, (affinity, _))| add(&place(index), affinity)));
        Some(if workload.holds_quota() {
            let why = self.misplacement(workload, &pods)?;
            let knows_the_rules = (pods.iter().zip(&workload.pod_sets))
                .all(|(pod, set)| set.requires_the_nodes_of(&projection::affinity(pod, self.exclusions)));
            // An admin's flag is a taint, which needs no affinity unless the pods or their flavor tolerate it.
            // A second eviction suggests that they do.
            let is_flagged = self.pinned_to.iter().any(|node| node.flag.is_some());
            let came_back = is_flagged && workload.status.conditions.get(EVICTED).is_some();
            let reason = if updates.is_empty() || (knows_the_rules && !came_back) { NODE_FAILURES } else { OUTDATED };
            let plan = Plan::from(conditions::evict(workload, reason, &why, self.now)).after_reading(Read::AppWrapper);
            plan.announced("Relocating", format!("{why}; asking for a new placement"))
        } else if updates.is_empty() {
            conditions::requeue(workload, OUTDATED, "Its pod sets now avoid unhealthy nodes", self.now).into()
        } else {
            Write::patch(Collection::Workloads, &workload.metadata, Patch::Json(updates)).into()
        })
    }

    fn misplacement(&self, workload: &Workload, pods: &[&Value]) -> Option<String> {
        pods.iter().zip(hosts(workload)).find_map(|(pod, hosts)| {
            let (hosts, exclusions) = (hosts?, Vec::from_iter(self.exclusions.iter().filter(|it| it.concerns(pod))));
            self.pinned_to.iter().filter(|node| hosts.0.contains(node.hostname())).find_map(|node| {
                let label = exclusions.iter().find_map(|exclusion| exclusion.forbids(&node.labels));
                let evicts = node.flag.as_ref().is_some_and(|flag| flag.effect == Effect::NoExecute);
                // Pods may tolerate any other taint, so it counts only once the scheduler has refused one.
                let closed = node.closure().filter(|_| evicts || self.appwrapper.status.phase == Phase::Running);
                let fault = closed.or(label.map(|label| format!("has {label}")))?;
                Some(format!("Kueue placed it on node {}, which {fault}", node.name))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Time;
    use crate::api::condition::Conditions;
    use crate::api::names::HOSTNAME_LABEL;
    use crate::model::kueue::names::QUOTA_RESERVED;
    use crate::model::kueue::version::Version;
    use crate::model::nodes::flag::Flag;
    use crate::model::ruleset::Ruleset;

    /// What is done to a Workload that is pinned to a host with this verdict, given the words that are true of it.
    fn step(verdict: &str, state: &str) -> String {
        let (rules, is) = (Ruleset::new(Default::default()), |word| state.split(' ').any(|it| it == word));
        let container = json!({"resources": {"limits": {"nvidia.com/gpu": u8::from(!is("cpu"))}}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container]}});
        let appwrapper = json!({"metadata": {"uid": "u"}, "spec": {"components": [{"template": pod}]}});
        let mut appwrapper: AppWrapper = serde_json::from_value(appwrapper).unwrap();
        appwrapper.status.phase = if is("refused") { Phase::Running } else { Phase::Resetting };
        let usual = projection::affinity(&pod, &rules.health.at_creation);
        let strictest = projection::affinity(&json!({"spec": {"affinity": usual}}), &[avoidance::of_any_flag()]);
        let affinity = if is("updated") { &strictest } else { &usual };
        let mut conditions = Conditions::default();
        conditions.set(QUOTA_RESERVED, !is("released"), "", "", Time::default());
        if is("again") || is("evicted") {
            conditions.set(EVICTED, is("evicted"), "", "", Time::default());
        }
        conditions.set(REQUEUED, false, if is("by-us") { OUTDATED } else { "Deactivated" }, "", Time::default());
        let pin = json!({"topologyAssignment": {"levels": [HOSTNAME_LABEL], "domains": [{"values": ["a"]}]}});
        let checks = json!([{"name": "room", "state": "Ready"}]);
        let mut stored = json!({
            "metadata": {"resourceVersion": "1", "ownerReferences": [appwrapper.controller_reference()]},
            "spec": {"podSets": [{"template": {"spec": {"affinity": (!is("old")).then_some(affinity)}}}]},
            "status": {"conditions": conditions, "admission": {"podSetAssignments": [pin]}, "admissionChecks": checks},
        });
        let labels = [("autopilot.ibm.com/gpuhealth".to_owned(), verdict.to_owned())].into();
        let flag = Effect::named(verdict)
            .map(|effect| Flag { effect, by: "ann".into(), reason: "fan".into(), at: None }.into());
        let host = Node { name: "a".into(), labels, flag, cordoned: is("cordoned"), ..Node::default() };
        let side = JobSide {
            appwrapper: &appwrapper,
            workloads: &[Arc::new(Workload::read(&stored.to_string()).unwrap())],
            live: false,
            mode: Some(Mode::Builtin),
            version: Version::V1beta2,
            catalog: &Default::default(),
            settings: &rules.settings,
            kinds: &rules.kinds,
            exclusions: &rules.health.at_creation,
            pinned_to: &[Arc::new(host)],
            parent: None,
            policy: &crate::config::policy::Policy::of_annotations(&Default::default()),
            requeued_until: None,
            now: Time::default(),
        };
        let Some(plan) = side.relocate() else { return "nothing".into() };
        plan.writes[0].verb.edit(&mut stored);
        let workload = Workload::read(&stored.to_string()).unwrap();
        if workload.owes_quota() {
            assert_eq!(stored["status"]["admissionChecks"][0]["state"], "Pending");
            return workload.status.conditions.reason(EVICTED).into();
        }
        assert!(workload.pod_sets[0].requires_the_nodes_of(&strictest));
        if workload.is(REQUEUED) { "requeued" } else { "updated" }.into()
    }

    #[test]
    fn only_a_forbidden_host_is_given_up_and_the_next_placement_knows_to_avoid_it() {
        let cases = [
            ("EVICT", "", NODE_FAILURES),
            ("TESTING", "", NODE_FAILURES),
            ("WARN", "", "nothing"),
            ("PASS", "refused", "nothing"),
            ("PASS", "cordoned", "nothing"),
            ("PASS", "cordoned refused", NODE_FAILURES),
            ("EVICT", "cpu", "nothing"),
            ("EVICT", "evicted", "nothing"),
            ("EVICT", "updated", NODE_FAILURES),
            ("NoSchedule", "", "nothing"),
            ("NoSchedule", "refused", NODE_FAILURES),
            ("NoExecute", "cpu", NODE_FAILURES),
            ("NoExecute", "again", OUTDATED),
            ("NoExecute", "again updated", NODE_FAILURES),
            ("EVICT", "old", OUTDATED),
            ("EVICT", "old evicted", "nothing"),
            ("EVICT", "old evicted released by-us", "updated"),
            ("EVICT", "updated evicted released by-us", "requeued"),
            ("EVICT", "evicted released", "nothing"),
        ];
        for (verdict, state, expected) in cases {
            assert_eq!(step(verdict, state), expected, "{verdict} {state}");
        }
    }
}
