//! The turns of the decision that a real cluster cannot be made to take on cue.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::check::Request;
use super::decide::{Findings, Gang};
use crate::api::meta::Key;
use crate::api::names::ANNOTATION_PREFIX;
use crate::api::{Strings, Time};
use crate::config::autoscaler::GangCapacity;
use crate::config::policy::Policy;
use crate::config::settings::Settings;
use crate::decide::plan::{Create, Plan};
use crate::model::components::kinds::Kinds;
use crate::model::gang::fence::FenceableNode;
use crate::model::gang::placeholder::Placeholder;
use crate::model::gang::reservations::Reservations;
use crate::model::gang::turns::Turns;
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::kueue::names::CAPACITY_BACKOFF;
use crate::model::kueue::workload::Workload;
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::rules::HealthRules;
use crate::model::patch::Patch;
use crate::model::pods::group::PodGroup;
use crate::model::request::Verb;

const START: &str = "2030-01-01T00:00:00Z";

/// A gang of one pod that has just been given quota.
struct Case {
    workload: Value,
    reservations: Reservations,
    findings: Findings,
    annotations: Strings,
    minutes: i64,
}

fn key() -> Key {
    Key::new("team", "train")
}

impl Case {
    fn new() -> Self {
        let reserved = json!({"type": "QuotaReserved", "status": "True", "reason": "R", "message": "", "lastTransitionTime": START});
        let status = json!({
            "conditions": [reserved],
            "admission": {"podSetAssignments": [{}]},
            "admissionChecks": [{"name": "gang", "state": "Pending"}],
        });
        let workload = json!({"metadata": {"uid": "w"}, "spec": {"podSets": [{"name": "main"}]}, "status": status});
        Self {
            workload,
            reservations: Reservations::default(),
            findings: Findings::default(),
            annotations: Strings::new(),
            minutes: 0,
        }
    }

    fn decide(&self) -> Plan {
        let container = json!({"image": "secret", "resources": {"limits": {"cpu": 2}}, "ports": [{"containerPort": 1}, {"containerPort": 2, "hostPort": 2}]});
        let spec = json!({"serviceAccountName": "trainer", "containers": [container]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"app": "a"}}, "spec": spec});
        let appwrapper =
            json!({"metadata": {"name": "train", "uid": "a"}, "spec": {"components": [{"template": pod}]}});
        let mut catalog = Catalog::default();
        let check = json!({"controllerName": "workload.codeflare.dev/gang-capacity"});
        catalog.update(Kind::AdmissionCheck, &Key::cluster_wide("gang"), Some(Arc::new(check)));
        let gang = Gang {
            key: &key(),
            appwrapper: &serde_json::from_value(appwrapper).unwrap(),
            request: Some(&Request::new(&Arc::new(Workload::read(&self.workload.to_string()).unwrap()), &catalog)),
            reservations: &self.reservations,
            is_genuine: &|_| true,
            pods: &PodGroup::default(),
            fleet: &Fleet::new(Arc::new(HealthRules::new(&Settings::default())), false),
            kinds: &Kinds::new(&[]),
            settings: &GangCapacity { fence_booting_nodes: true, ..GangCapacity::default() },
            policy: &Policy::new(&Settings::default().fault_tolerance, &self.annotations),
            findings: &self.findings,
            now: START.parse::<Time>().unwrap() + TimeDelta::minutes(self.minutes),
        };
        gang.decide(&mut Turns::default())
    }

    fn wanted_placeholder(&self) -> Value {
        let Some(Create::Placeholders(mut shapes)) = self.decide().create else { panic!("nothing is created") };
        let mut pod = shapes[0].pod.take();
        json_patch::merge(&mut pod, &json!({"metadata": {"name": shapes[0].names[0], "creationTimestamp": START}}));
        pod
    }

    fn with_placeholder(mut self, changes: Value) -> Self {
        let mut pod = self.wanted_placeholder();
        json_patch::merge(&mut pod, &changes);
        let held = Placeholder::read(&pod.to_string()).unwrap();
        self.reservations.placeholders.entry(key()).or_default().insert(held.pod.name.clone(), Arc::new(held));
        self
    }

    fn with_node(mut self, name: &str, created: &str, taints: Value) -> Self {
        let node = json!({"metadata": {"name": name, "creationTimestamp": created}, "spec": {"taints": taints}});
        self.reservations.nodes.insert(name.into(), Arc::new(FenceableNode::read(&node.to_string()).unwrap()));
        self
    }

    fn written(&self) -> Value {
        match self.decide().writes.pop().map(|write| write.verb) {
            Some(Verb::Patch(Patch::Merge(patch))) => patch,
            Some(Verb::PatchStatus(Patch::Json(patch))) => json!([patch[0]["value"], patch[1]["value"]]),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_placeholder_has_the_pods_needs_and_none_of_its_powers() {
    let pod = Case::new().wanted_placeholder();
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["resources"]["requests"], json!({"cpu": "2"}));
    assert_eq!(container["ports"], json!([{"containerPort": 2, "hostPort": 2}]));
    assert!(
        ["secret", "trainer", "\"app\"", "codeflare.dev/appwrapper\""]
            .iter()
            .all(|word| !pod.to_string().contains(word))
    );
}

#[test]
fn room_on_a_node_that_is_being_emptied_takes_readiness_back() {
    let running = json!({"spec": {"nodeName": "n"}, "status": {"phase": "Running"}});
    let case = Case::new().with_placeholder(running).with_node("n", START, json!([]));
    assert_eq!(case.written()[0], "Ready");
    let mut case = case.with_node("n", START, json!([{"key": "karpenter.sh/disrupted"}]));
    case.workload["status"]["admissionChecks"][0]["state"] = "Ready".into();
    assert_eq!(case.written()[0], "Pending");
}

#[test]
fn a_failed_placeholder_is_replaced() {
    let case = Case::new().with_placeholder(json!({"status": {"phase": "Failed"}}));
    assert!(case.decide().writes[0].deletes().is_some());
}

#[test]
fn no_more_new_nodes_are_fenced_than_placeholders_wait() {
    let case = Case::new().with_placeholder(json!({})).with_node("old", "2029-01-01T00:00:00Z", json!([]));
    let case = case.with_node("x", START, json!([])).with_node("y", START, json!([]));
    assert_eq!(Vec::from_iter(case.decide().writes.iter().map(|write| write.key.name())), ["x"]);
}

#[test]
fn a_refusal_is_shown_and_times_out_with_a_growing_pause() {
    let mut case = Case::new();
    case.findings.refusal = Some("exceeded quota".into());
    assert!(case.written()[1].as_str().unwrap().ends_with("0/1 pods have room. exceeded quota"));
    case.minutes = 20;
    case.workload["metadata"]["annotations"] = json!({CAPACITY_BACKOFF: r#"{"retries": 2, "why": ""}"#});
    let patch = case.written();
    assert!(patch["spec"]["active"] == false && patch.to_string().contains("2030-01-01T00:24:00Z"), "{patch}");
}

#[test]
fn an_annotation_can_only_shorten_the_wait() {
    for (asked, deadline) in [("5m", "00:05:00"), ("5h", "00:20:00"), ("0s", "00:20:00")] {
        let mut case = Case::new();
        case.findings.refusal = Some("exceeded quota".into());
        case.annotations.insert(format!("{ANNOTATION_PREFIX}capacityTimeoutDuration"), asked.into());
        assert!(case.written()[1].as_str().unwrap().contains(deadline), "{asked}: {}", case.written());
    }
}

#[test]
fn a_workload_that_somebody_else_deactivated_stays_so() {
    let mut case = Case::new();
    case.workload["spec"]["active"] = false.into();
    assert!(case.decide().changes_nothing());
}

#[test]
fn pods_that_kueue_has_placed_need_no_placeholder() {
    let mut case = Case::new();
    case.workload["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"] = json!({});
    assert_eq!(case.written()[0], "Ready");
}
