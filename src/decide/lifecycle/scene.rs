//! Builds observations for table tests.

use std::sync::Arc;

use serde_json::{Value, json};

use super::observation::{Copies, Creation, LogEvidence, Observation};
use super::{Upkeep, decide, upkeep};
use crate::api::appwrapper::AppWrapper;
use crate::api::condition::Condition;
use crate::api::status::Phase;
use crate::api::{Time, names};
use crate::config::policy::Policy;
use crate::config::settings::{FaultTolerance, Settings};
use crate::decide::agents::reply::Caller;
use crate::decide::plan::{Create, Gate, Plan, Read};
use crate::model::agents::protocol::{Hello, Reply, Report};
use crate::model::agents::table::JobAgents;
use crate::model::components::kinds::Kinds;
use crate::model::components::object::Object;
use crate::model::inquiry::Inquiry;
use crate::model::node_leases::NodeLeases;
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::node::Node;
use crate::model::nodes::rules::HealthRules;
use crate::model::pipeline::Standing;
use crate::model::pods::fixtures::{TestPod, at, pod};
use crate::model::pods::group::PodGroup;
use crate::model::pods::stops::Stops;
use crate::model::request::Write;

/// Indexed, so several pods are a gang.
pub(super) fn job(pods: i64) -> Value {
    let mut job = sweep(pods, pods);
    job["spec"]["completionMode"] = "Indexed".into();
    job
}

/// A Job that is not Indexed.
pub(super) fn sweep(pods: i64, completions: i64) -> Value {
    wrapped("batch/v1", "Job", json!({"parallelism": pods, "completions": completions, "template": pod_template()}))
}

pub(super) fn deployment(pods: i64) -> Value {
    wrapped("apps/v1", "Deployment", json!({"replicas": pods, "template": pod_template()}))
}

pub(super) fn wrapped(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec})
}

pub(super) fn pod_template() -> Value {
    json!({"spec": {"containers": []}})
}

/// An AppWrapper and its surroundings. Every node is well unless it is told otherwise.
pub(super) struct Scene {
    pub appwrapper: AppWrapper,
    pub pods: PodGroup,
    pub agents: JobAgents,
    offers_agents: bool,
    pub logs: LogEvidence,
    /// What a look at the events would find, about whichever pod is asked for.
    pub events: Inquiry,
    /// The seconds at which the events were read.
    pub looks: Vec<i64>,
    inquiry: Option<Inquiry>,
    pub final_eviction: Option<Condition>,
    pub predecessors: Vec<(String, Standing)>,
    pub has_lost_worker: bool,
    pub stops: Stops,
    pub copies: Copies,
    pub gate: Gate,
    pub live: bool,
    pub steady_since: Time,
    pub faults: FaultTolerance,
    leases: NodeLeases,
    /// The last decision's.
    pub plan: Plan,
    /// The writes that would follow the last decision, if it wanted nothing.
    pub upkeep: Vec<Write>,
    /// The pods whose logs were last kept.
    pub logged: Vec<String>,
    /// The kinds whose objects exist outside `Running` too.
    pub lingering: Vec<&'static str>,
    /// The kinds whose objects somebody has deleted.
    pub missing: Vec<&'static str>,
    component_status: Value,
    fleet: Fleet,
    kinds: Kinds,
    now: Time,
}

impl Scene {
    /// Deployed at second 0, with these pods running.
    pub fn new(template: Value, running: &[&str]) -> Self {
        Self::of(&[json!({"template": template})], running)
    }

    /// The pods are the first component's.
    pub fn of(components: &[Value], running: &[&str]) -> Self {
        Self::deployed(components, running.iter().map(|name| pod(name)), false)
    }

    /// The operator offers agents, and has yet to hear from any.
    pub fn with_agents(template: Value, running: impl IntoIterator<Item = TestPod>) -> Self {
        Self::deployed(&[json!({"template": template})], running, true)
    }

    fn deployed(components: &[Value], running: impl IntoIterator<Item = TestPod>, offers_agents: bool) -> Self {
        let metadata = json!({"name": "aw", "uid": "aw", "finalizers": [names::FINALIZER]});
        let appwrapper = json!({"metadata": metadata, "spec": {"components": components}});
        let mut scene = Self {
            appwrapper: serde_json::from_value(appwrapper).unwrap(),
            pods: PodGroup::default(),
            agents: JobAgents::default(),
            offers_agents,
            logs: LogEvidence::default(),
            events: Inquiry::default(),
            looks: Vec::new(),
            inquiry: None,
            final_eviction: None,
            predecessors: Vec::new(),
            has_lost_worker: false,
            stops: Stops::new(),
            copies: Copies::default(),
            gate: Gate::Open,
            live: true,
            steady_since: at(0),
            faults: FaultTolerance::default(),
            leases: NodeLeases::default(),
            plan: Plan::default(),
            upkeep: Vec::new(),
            logged: Vec::new(),
            lingering: Vec::new(),
            missing: Vec::new(),
            component_status: json!({"active": 1}),
            fleet: Fleet::new(Arc::new(HealthRules::new(&Settings::default())), true),
            kinds: Kinds::new(&[]),
            now: at(0),
        };
        for creation in [None, Some(&Creation { created: Vec::from_iter(0..components.len()), ..Creation::default() })]
        {
            scene.decide_with(creation);
        }
        running.into_iter().fold(scene, Self::sees).decides(0)
    }

    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.appwrapper.metadata.annotations.insert(format!("{}{name}", names::ANNOTATION_PREFIX), value.into());
        self
    }

    /// An annotation of the first component.
    pub fn component_setting(mut self, name: &str, value: &str) -> Self {
        let annotations = &mut self.appwrapper.spec.components[0].annotations;
        annotations.insert(format!("{}{name}", names::ANNOTATION_PREFIX), value.into());
        self
    }

    /// The pod after the last plan's patches.
    pub fn patched(&self, mut pod: TestPod) -> TestPod {
        let name = pod.0["metadata"]["name"].clone();
        let patches = self.plan.writes.iter().filter(|write| name == write.key.name() && write.deletes().is_none());
        patches.for_each(|write| write.verb.edit(&mut pod.0));
        pod
    }

    /// The names of what the last plan deletes.
    pub fn deleted(&self) -> Vec<&str> {
        self.plan.writes.iter().filter(|write| write.deletes().is_some()).map(|write| write.key.name()).collect()
    }

    /// The last plan's creates ended like this, at that second.
    pub fn creates(mut self, creation: Creation, second: i64) -> Self {
        self.now = at(second);
        self.decide_with(Some(&creation));
        self
    }

    /// The watch reports this state of a pod.
    pub fn sees(mut self, mut pod: TestPod) -> Self {
        if self.appwrapper.status.component_status[0].is_pod() {
            pod.0["metadata"]["ownerReferences"] = json!([{"uid": "aw", "controller": true}]);
        }
        let pod = pod.read();
        self.pods.insert(pod.clone());
        match pod.node.as_deref().filter(|node| self.fleet.get(node).is_none()) {
            Some(node) => self.node(node, json!({})),
            None => self,
        }
    }

    pub fn loses(mut self, name: &str, second: i64) -> Self {
        self.pods.remove(name, false, at(second));
        self
    }

    pub fn node(mut self, name: &str, mut node: Value) -> Self {
        node["metadata"]["name"] = name.into();
        let node = Node::read(&node.to_string(), self.fleet.rules()).unwrap();
        self.fleet.update(name, Some(Arc::new(node)), self.now);
        self
    }

    /// The Leases are read at that second. These nodes were last heard from at `last`, and all others just now.
    pub fn hears_nothing_from(mut self, silent: &[&str], last: i64, second: i64) -> Self {
        let renewal = |name: &str| (name.to_owned(), at(if silent.contains(&name) { last } else { second }));
        self.leases.update(self.fleet.nodes().map(|node| renewal(&node.name)).collect(), at(second));
        self
    }

    pub fn reports(self, condition: &str, second: i64) -> Self {
        self.has_status(
            json!({"conditions": [{"type": condition, "status": "True", "lastTransitionTime": at(second)}]}),
        )
    }

    pub fn fails_because(self, condition: &str, reason: &str) -> Self {
        self.has_status(json!({"conditions": [{"type": condition, "status": "True", "reason": reason}]}))
    }

    pub fn has_status(self, component_status: Value) -> Self {
        Self { component_status, ..self }
    }

    /// A new operator knows only the status, and the pods that still exist.
    pub fn restarts_operator(mut self) -> Self {
        self.pods = PodGroup::default().refreshed(self.pods.iter().cloned().map(Arc::new), self.now);
        self
    }

    /// Takes one decision at that second, and stores its status.
    pub fn decides(mut self, second: i64) -> Self {
        self.now = at(second);
        self.decide_with(None);
        self
    }

    pub fn decides_at(mut self, now: Time) -> Self {
        self.now = now;
        self.decide_with(None);
        self
    }

    /// The operator's answer to a report of that pod's agent, or None if the pod has gone.
    pub fn answers(&mut self, name: &str, report: Report, now: Time) -> Option<Reply> {
        let (pod, status, pods) = (self.pods.get(name)?, &self.appwrapper.status, &self.pods);
        let kubelet_is_silent = self.fleet.is_dead(pod.node.as_ref()?);
        let caller = Caller {
            pod,
            status,
            pods,
            kubelet_is_silent,
            fences_itself: false,
            restart_grace: 5_000,
            steady_since: self.steady_since,
            now,
        };
        Some(caller.answer(&mut self.agents, &Hello::default(), 1, report).0)
    }

    pub fn hears(mut self, name: &str, report: Report, second: i64) -> Self {
        self.answers(name, report, at(second));
        self
    }

    /// Takes every decision that the timers ask for up to that second, or until the attempt ends.
    pub fn runs_until(mut self, second: i64) -> Self {
        while self.appwrapper.status.phase == Phase::Running && self.now < at(second) {
            let next = self.plan.timers.iter().map(|(_, time)| time).filter(|time| *time > self.now).min();
            self.now = next.unwrap_or(at(second)).min(at(second));
            self.decide_with(None);
        }
        self
    }

    /// The second of the last decision.
    pub fn second(&self) -> i64 {
        (self.now - at(0)).num_seconds()
    }

    /// The phase, and for an attempt that has ended: its reason, whose fault it was, the pod and the exit code.
    pub fn verdict(&self) -> String {
        let status = &self.appwrapper.status;
        let mut words = vec![if status.is_requeued() { "Requeued" } else { status.phase.name() }.to_owned()];
        if let Some(failure) = status.failures.last() {
            words.extend([
                failure.reason.clone(),
                failure.disruption.map_or("Workload".into(), |kind| format!("{kind:?}")),
            ]);
            words.extend(failure.pod.clone().into_iter().chain(failure.exit_code.map(|code| code.to_string())));
        }
        words.join(" ")
    }

    fn decide_with(&mut self, creation: Option<&Creation>) {
        let status = &self.appwrapper.status;
        let deployed = status.component_status.iter().zip(&self.appwrapper.spec.components);
        let deployed = deployed.filter(|(it, _)| status.phase == Phase::Running || self.lingering.contains(&&*it.kind));
        let objects = deployed.filter(|(it, _)| !self.missing.contains(&&*it.kind)).filter_map(|(component, spec)| {
            if component.is_pod() {
                return self.pods.get(&component.name).map(Object::from);
            }
            let metadata = json!({"name": component.name, "uid": component.kind, "creationTimestamp": at(0), "ownerReferences": [{"uid": "aw", "controller": true}]});
            let object = json!({"metadata": metadata, "spec": spec.template.parse().unwrap()["spec"], "status": self.component_status}).to_string();
            Some(Object::read(&object, &component.api_version, &component.kind, &self.kinds).unwrap())
        });
        let seen = Observation {
            appwrapper: &self.appwrapper,
            policy: &Policy::new(&self.faults, &self.appwrapper.metadata.annotations),
            kinds: &self.kinds,
            fleet: &self.fleet,
            leases: &self.leases,
            pods: &self.pods,
            agents: &self.agents,
            offers_agents: self.offers_agents,
            objects: &objects.collect::<Vec<_>>(),
            live: self.live,
            gate: self.gate,
            eviction: None,
            unusable_admission: None,
            final_eviction: self.final_eviction.as_ref(),
            predecessors: &self.predecessors,
            has_lost_worker: self.has_lost_worker,
            stops: &self.stops,
            copies: self.copies,
            creation,
            logs: self.logs,
            inquiry: self.inquiry.as_ref(),
            steady_since: self.steady_since,
            seed: 0,
            now: self.now,
        };
        let (Upkeep::Releases(writes) | Upkeep::Precautions(writes)) = upkeep(&seen);
        (self.plan, self.upkeep) = (decide(&seen), writes);
        if let Some(Create::KeptLog(pods)) = &self.plan.create {
            (self.logged, self.copies.log_of_attempt) = (pods.clone(), Some(self.appwrapper.status.attempt.number));
            return self.decide_with(creation);
        }
        if self.plan.create == Some(Create::Record) {
            self.copies.record = true;
            return self.decide_with(creation);
        }
        if self.plan.reads.contains(&Read::Stands) {
            self.agents.begin_gathering(self.now);
            return self.decide_with(creation);
        }
        let asked = self.plan.reads.iter().find_map(|read| if let Read::Events(pod) = read { Some(pod) } else { None });
        if let Some(pod) = asked {
            let mut found = Inquiry { at: self.now, ..self.events.clone() };
            found.pod.uid = pod.clone().unwrap_or_default();
            self.inquiry = Some(found);
            self.looks.push(self.second());
            assert!(self.looks.len() < 10_000 && !self.looks.ends_with(&[self.second(); 3]), "no look satisfies it");
            // A real clock moves during a read.
            self.now += chrono::TimeDelta::microseconds(1);
            return self.decide_with(creation);
        }
        self.plan.status.iter().for_each(|status| self.appwrapper.status = status.clone());
    }
}

/// Each case is a name, a scene, the second of its last decision, and the verdict.
#[track_caller]
pub(super) fn assert_verdicts(cases: impl IntoIterator<Item = (&'static str, Scene, i64, &'static str)>) {
    let wrong = cases.into_iter().filter_map(|(case, scene, second, expected)| {
        let found = scene.decides(second).verdict();
        (found != expected).then(|| format!("{case}: {found:?}, not {expected:?}"))
    });
    let wrong: Vec<String> = wrong.collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
