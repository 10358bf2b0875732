//! The check's promises, through random histories of what nodes, the scheduler and Kueue can do to a gang.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::{Value, json};

use super::check::Request;
use super::decide::{Findings, Gang};
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::condition::Conditions;
use crate::api::meta::Key;
use crate::api::status::{Phase, RESOURCES_DEPLOYED};
use crate::config::autoscaler::GangCapacity;
use crate::config::policy::Policy;
use crate::config::settings::Settings;
use crate::decide::plan::{Create, Gate, Plan};
use crate::model::components::kinds::Kinds;
use crate::model::gang::fence::FenceableNode;
use crate::model::gang::placeholder::{Placeholder, Shape};
use crate::model::gang::reservations::Reservations;
use crate::model::gang::turns::Turns;
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::kueue::names::{ADMITTED, QUOTA_RESERVED};
use crate::model::kueue::workload::Workload;
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::rules::HealthRules;
use crate::model::pods::group::PodGroup;
use crate::model::request::{Collection, Write};
use crate::util::json::text;

const SEEDS: u64 = 60;
const EVENTS: usize = 40;
const PODS: usize = 2;
/// A pass gives up its turn after as many.
const MOST_STEPS: usize = 16;

/// What no event changes.
struct Fixed {
    key: Key,
    catalog: Catalog,
    fleet: Fleet,
    kinds: Kinds,
    policy: Policy,
}

struct World<'a> {
    fixed: &'a Fixed,
    seed: u64,
    rng: Rng,
    settings: GangCapacity,
    appwrapper: AppWrapper,
    workload: Value,
    placeholders: BTreeMap<String, Value>,
    nodes: BTreeMap<String, Value>,
    now: Time,
    handed_over: bool,
}

fn site(node: &Value) -> FenceableNode {
    FenceableNode::read(&node.to_string()).unwrap()
}

impl<'a> World<'a> {
    fn new(fixed: &'a Fixed, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let set = json!({"path": "template.spec.template", "replicas": PODS});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"parallelism": PODS, "template": {"spec": {"containers": [{}]}}}});
        let appwrapper = json!({
            "metadata": {"name": fixed.key.name(), "namespace": fixed.key.namespace(), "uid": "a"},
            "spec": {"suspend": true, "components": [{"template": job, "podSets": [set]}]},
            "status": {"phase": "Suspended", "componentStatus": [{"name": "", "kind": "", "apiVersion": "", "podSets": [set]}]},
        });
        let mut world = Self {
            settings: GangCapacity { fence_booting_nodes: rng.bool(), retry_limit: 1, ..GangCapacity::default() },
            appwrapper: serde_json::from_str(&appwrapper.to_string()).unwrap(),
            workload: json!({"metadata": {"uid": "w", "resourceVersion": "1"}, "spec": {"podSets": [{"name": "main"}]}}),
            placeholders: BTreeMap::new(),
            nodes: BTreeMap::new(),
            now: Time::default(),
            handed_over: false,
            fixed,
            seed,
            rng,
        };
        world.set_quota(&[QUOTA_RESERVED]);
        world
    }

    /// As Kueue does, which starts the check afresh for all but an admission.
    fn set_quota(&mut self, holding: &[&str]) {
        let mut conditions = Conditions::default();
        for condition in holding {
            conditions.set(condition, true, "Test", "", self.now);
        }
        let status = &mut self.workload["status"];
        (status["conditions"], status["admission"]) = (json!(conditions), json!({"podSetAssignments": [{}]}));
        if !holding.contains(&ADMITTED) {
            status["admissionChecks"] = json!([{"name": "gang", "state": "Pending"}]);
            (self.appwrapper.spec.suspend, self.appwrapper.status.phase) = (true, Phase::Suspended);
        }
    }

    fn workload(&self) -> Workload {
        Workload::read(&self.workload.to_string()).unwrap()
    }

    fn check_is(&self, state: &str) -> bool {
        self.workload["status"]["admissionChecks"][0]["state"] == state
    }

    fn let_kueue_act(&mut self) {
        let workload = self.workload();
        if self.check_is("Rejected") || !workload.active {
            self.workload["spec"]["active"] = false.into();
            self.set_quota(&[]);
        } else if !workload.holds_quota() {
            self.set_quota(&[QUOTA_RESERVED]);
        } else if self.check_is("Ready") && !workload.is(ADMITTED) {
            self.set_quota(&[QUOTA_RESERVED, ADMITTED]);
            (self.appwrapper.spec.suspend, self.appwrapper.status.phase) = (false, Phase::Resuming);
            self.appwrapper.status.conditions.restart(RESOURCES_DEPLOYED, true, "Resuming", "", self.now);
        }
    }

    fn let_something_happen(&mut self) {
        let node = self.rng.choice(self.nodes.keys()).cloned();
        let placeholder = self.rng.choice(self.placeholders.keys()).cloned();
        match (self.rng.u8(..24), node, placeholder) {
            (0..3, ..) => {
                let name = format!("node-{}", self.rng.u32(..));
                let shield = self.rng.bool().then(|| json!({"karpenter.sh/do-not-disrupt": "theirs"}));
                let annotations = shield.unwrap_or(json!({}));
                let metadata = json!({"name": name, "creationTimestamp": self.now, "annotations": annotations});
                self.nodes.insert(name, json!({"metadata": metadata, "original": annotations}));
            }
            (3, Some(node), _) => {
                self.nodes.entry(node).and_modify(|node| node["metadata"]["deletionTimestamp"] = json!(self.now));
            }
            (4, _, Some(name)) => drop(self.placeholders.remove(&name)),
            (5, ..) => self.now += TimeDelta::minutes(self.rng.i64(1..30)),
            (6, ..) => self.set_quota(&[]),
            (7..18, Some(node), Some(name)) => {
                let pod = self.placeholders.get_mut(&name).unwrap();
                match (pod["metadata"]["deletionTimestamp"].is_null(), pod["spec"]["nodeName"].is_null()) {
                    (false, _) => drop(self.placeholders.remove(&name)),
                    (true, true) => pod["spec"]["nodeName"] = node.into(),
                    (true, false) => pod["status"]["phase"] = "Running".into(),
                }
            }
            _ => self.let_kueue_act(),
        }
    }

    fn decide(&self, findings: &Findings) -> Plan {
        let (Fixed { key, catalog, fleet, kinds, policy }, mut room) = (self.fixed, Reservations::default());
        for (name, pod) in &self.placeholders {
            let held = Arc::new(Placeholder::read(&pod.to_string()).unwrap());
            room.placeholders.entry(key.clone()).or_default().insert(name.clone(), held);
        }
        for site in self.nodes.values().map(site) {
            site.tenant().map(|tenant| room.fences.entry(tenant).or_default().insert(site.name.clone()));
            room.nodes.insert(site.name.clone(), Arc::new(site));
        }
        let gang = Gang {
            key,
            appwrapper: &self.appwrapper,
            request: Some(&Request::new(&Arc::new(self.workload()), catalog)),
            reservations: &room,
            is_genuine: &|_| true,
            pods: &PodGroup::default(),
            fleet,
            kinds,
            settings: &self.settings,
            policy,
            findings,
            now: self.now,
        };
        gang.decide(&mut Turns::default())
    }

    fn staying_node_of(&self, pod: &Value) -> Option<FenceableNode> {
        self.nodes.get(text(&pod["spec"]["nodeName"])).map(site).filter(|site| !site.is_leaving())
    }

    fn create(&mut self, shapes: &[Shape]) {
        for (name, pod) in shapes.iter().flat_map(|shape| shape.names.iter().map(|name| (name, &shape.pod))) {
            let mut pod = pod.clone();
            json_patch::merge(&mut pod, &json!({"metadata": {"name": name, "creationTimestamp": self.now}}));
            assert!(self.placeholders.insert(name.clone(), pod).is_none(), "seed {}: a second copy", self.seed);
        }
    }

    fn write(&mut self, write: &Write) {
        let (name, hands_over) = (write.key.name(), self.appwrapper.status.phase == Phase::Resuming);
        match write.collection {
            Collection::Nodes => write.verb.edit(self.nodes.get_mut(name).unwrap()),
            Collection::Workloads => write.verb.edit(&mut self.workload),
            _ => {
                let site = self.staying_node_of(&self.placeholders[name]).filter(|_| hands_over);
                assert!(site.is_none_or(|site| site.admits("w")), "seed {}: room is given up unfenced", self.seed);
                let metadata = &mut self.placeholders.get_mut(name).unwrap()["metadata"];
                metadata["deletionTimestamp"] = json!(self.now + TimeDelta::seconds(1));
                metadata["deletionGracePeriodSeconds"] = 1.into();
                self.handed_over |= hands_over;
            }
        }
    }

    fn come_to_rest(&mut self) -> Plan {
        let mut findings = Findings::default();
        for _ in 0..MOST_STEPS {
            let plan = self.decide(&findings);
            if !plan.reads.is_empty() {
                (findings.explanation, findings.placeholders_are_live) = (Some(String::new()), true);
                continue;
            }
            if plan.changes_nothing() {
                return plan;
            }
            plan.status.into_iter().for_each(|status| self.appwrapper.status = status);
            plan.writes.iter().for_each(|write| self.write(write));
            if let Some(Create::Placeholders(shapes)) = &plan.create {
                self.create(shapes);
            }
        }
        panic!("seed {}: it never comes to rest", self.seed)
    }

    fn assert_promises(&self, plan: &Plan) {
        let (seed, workload) = (self.seed, self.workload());
        let staying = || self.placeholders.values().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        if self.check_is("Ready") && workload.active && !workload.is(ADMITTED) {
            let has_room = |pod: &&Value| pod["status"]["phase"] == "Running" && self.staying_node_of(pod).is_some();
            assert_eq!(staying().filter(has_room).count(), PODS, "seed {seed}: ready without room");
        }
        if self.appwrapper.status.phase == Phase::Resuming {
            assert_eq!(
                plan.gate == Gate::AwaitingRoom,
                !self.placeholders.is_empty(),
                "seed {seed}: pods beside their placeholders"
            );
        }
        if !workload.holds_quota() || !workload.active {
            let is_as_found =
                |node: &Value| !site(node).admits("w") && node["metadata"]["annotations"] == node["original"];
            assert!(staying().count() == 0 && self.nodes.values().all(is_as_found), "seed {seed}: room without quota");
        }
    }
}

#[test]
fn room_is_held_whole_handed_over_fenced_and_given_back() {
    let (settings, mut catalog) = (Settings::default(), Catalog::default());
    let check = json!({"controllerName": "workload.codeflare.dev/gang-capacity"});
    catalog.update(Kind::AdmissionCheck, &Key::cluster_wide("gang"), Some(Arc::new(check)));
    let fixed = Fixed {
        key: Key::new("team", "train"),
        catalog,
        fleet: Fleet::new(Arc::new(HealthRules::new(&settings)), false),
        kinds: Kinds::new(&[]),
        policy: Policy::new(&settings.fault_tolerance, &Default::default()),
    };
    let hands_over = |seed: &u64| {
        let mut world = World::new(&fixed, *seed);
        for _ in 0..EVENTS {
            let plan = world.come_to_rest();
            world.assert_promises(&plan);
            world.let_something_happen();
        }
        world.handed_over
    };
    let hand_overs = (0..SEEDS).filter(hands_over).count();
    assert!(hand_overs >= 5, "only {hand_overs} histories reach a hand-over");
}
