//! One random history: an AppWrapper, a run of faults, and then calm.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{Cluster, NODES, UID};
use super::operator::{Bug, Operator, SETTINGS};
use super::promises::{Kept, require};
use crate::api::appwrapper::{AppWrapper, Component};
use crate::api::names::{ANNOTATION_PREFIX, AUXILIARY, FINALIZER};
use crate::api::status::Disruption;
use crate::config::policy::Policy;
use crate::model::kueue::names::QUEUE_LABEL;
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::node::Node;
use crate::model::nodes::rules::HealthRules;
use crate::model::pods::pod::State;

const STEPS: usize = 70;
/// The job side's decision is the slower by far.
const HISTORIES_PER_KUEUE_HISTORY: u64 = 20;
const NO_LOST_REPLY: usize = usize::MAX;

static RULES: LazyLock<Arc<HealthRules>> = LazyLock::new(|| Arc::new(HealthRules::new(&SETTINGS)));

/// Three ways to do the work, then two things to put beside it.
static COMPONENTS: LazyLock<[Component; 5]> = LazyLock::new(|| {
    let pod = json!({"spec": {"containers": []}});
    let job = |metadata: Value| json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"parallelism": 2, "template": pod}});
    let board = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "board"}, "spec": {"template": pod}});
    let components = json!([
        {"template": job(json!({"name": "work"}))},
        {"template": job(json!({"generateName": "work-"}))},
        {"template": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "work"}, "spec": pod["spec"]}},
        {"template": {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "peers"}}},
        {"template": board, "annotations": {AUXILIARY: "true"}},
    ]);
    serde_json::from_value(components).unwrap()
});

struct History {
    random: Rng,
    cluster: Cluster,
    operator: Operator,
    policy: Policy,
    bug: Option<Bug>,
    /// The true state after each change, kept only when a failed history is played again.
    trace: Option<Vec<String>>,
}

/// Returns the states that it passed through, or the promise that it broke.
pub(super) fn run(seed: u64, bug: Option<Bug>) -> Result<BTreeSet<String>, String> {
    let play = |trace| {
        let mut history = History::new(seed, bug, trace);
        ((0..STEPS).try_for_each(|_| history.step()).and_then(|()| history.settle()), history)
    };
    match play(None) {
        (Ok(()), history) => Ok(history.cluster.visited),
        (Err(promise), _) => {
            let (_, mut again) = play(Some(Vec::new()));
            again.note();
            Err(format!("{promise}\n{}", again.trace.unwrap_or_default().join("\n")))
        }
    }
}

fn random_appwrapper(random: &mut Rng, has_kueue: bool) -> AppWrapper {
    let mut appwrapper = AppWrapper::default();
    let (metadata, spec) = (&mut appwrapper.metadata, &mut appwrapper.spec);
    (metadata.namespace, metadata.name, metadata.uid) = ("team".into(), "train".into(), UID.into());
    metadata.finalizers.extend(random.bool().then(|| FINALIZER.to_owned()));
    metadata.labels.extend(has_kueue.then(|| (QUEUE_LABEL.to_owned(), "gpus".to_owned())));
    let settings = [
        ("retryLimit", "1"),
        ("terminalExitCodes", "42"),
        ("retryPausePeriodDuration", "0s"),
        ("failureGracePeriodDuration", "0s"),
        ("deletionOnFailureGracePeriodDuration", "5m"),
    ];
    let chosen = settings.into_iter().filter(|_| random.bool());
    metadata.annotations =
        chosen.map(|(name, value)| (format!("{ANNOTATION_PREFIX}{name}"), value.to_owned())).collect();
    spec.suspend = has_kueue && random.bool();
    spec.components = vec![COMPONENTS[random.usize(..3)].clone()];
    spec.components.extend(COMPONENTS[3..].iter().filter(|_| random.u8(..3) == 0).cloned());
    appwrapper
}

impl History {
    fn new(seed: u64, bug: Option<Bug>, trace: Option<Vec<String>>) -> Self {
        let (mut random, has_kueue) = (Rng::with_seed(seed), seed.is_multiple_of(HISTORIES_PER_KUEUE_HISTORY));
        let appwrapper = random_appwrapper(&mut random, has_kueue);
        let policy = Policy::new(&SETTINGS.fault_tolerance, &appwrapper.metadata.annotations);
        let mut cluster = Cluster::new(appwrapper, Fleet::new(RULES.clone(), true), has_kueue);
        if random.u8(..20) == 0 {
            cluster.add_object(["batch/v1", "Job", "work"], "somebody else's".into(), None);
        }
        let operator = Operator::start(&cluster, policy.clone(), bug, [0; 4]);
        let mut history = Self { random, cluster, operator, policy, bug, trace };
        NODES.into_iter().for_each(|node| history.label(node, "PASS"));
        history
    }

    fn note(&mut self) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{} | caches behind by {:?}", self.cluster, self.operator.lag(&self.cluster)));
            trace.dedup();
        }
    }

    fn label(&mut self, node: &str, health: &str) {
        let json =
            format!(r#"{{"metadata": {{"name": "{node}", "labels": {{"autopilot.ibm.com/gpuhealth": "{health}"}}}}}}"#);
        let read = Arc::new(Node::read(&json, &RULES).unwrap());
        self.operator.woken |= !self.cluster.fleet.update(node, Some(read), self.cluster.now).is_empty();
    }

    fn step(&mut self) -> Kept {
        let (cluster, random) = (&mut self.cluster, &mut self.random);
        match random.u8(..100) {
            0..25 => self.operator.pass(cluster, NO_LOST_REPLY)?,
            25..32 => self.operator.pass(cluster, random.usize(..3))?,
            32..55 => (0..3).for_each(|_| _ = cluster.control(random.usize(..8)) || cluster.admit()),
            55..80 => (0..8).for_each(|_| _ = self.operator.watch(cluster, random.usize(..4))),
            80..83 => {
                self.operator =
                    Operator::start(cluster, self.policy.clone(), self.bug, [0; 4].map(|_| random.usize(..5)));
                // The only word of an eviction may have been in the old process.
                cluster.facts.to_blame |= cluster.facts.harmed;
            }
            83..89 => {
                let seconds = [1, 3, 20, 100, 700][random.usize(..5)];
                self.let_time_pass(TimeDelta::seconds(seconds));
            }
            _ => self.disturb(),
        }
        self.note();
        self.cluster.check()
    }

    fn let_time_pass(&mut self, time: TimeDelta) {
        let cluster = &mut self.cluster;
        let expected = Option::as_ref(&cluster.appwrapper.now())
            .map_or(0, |stored| stored.status.component_status.iter().map(|status| status.expected_pods()).sum());
        let well =
            cluster.pods.now().iter().filter(|pod| matches!(pod.state, State::Running | State::Succeeded)).count();
        // Pods that are late may miss a deadline, and word of an eviction may grow too old to count.
        if (well as i64) < expected || cluster.facts.harmed {
            (cluster.facts.harmed, cluster.facts.to_blame) = (true, true);
        }
        cluster.now += time;
    }

    fn disturb(&mut self) {
        let (cluster, random) = (&mut self.cluster, &mut self.random);
        let running: Vec<_> = cluster.pods.now().iter().filter(|pod| pod.state == State::Running).cloned().collect();
        match (random.u8(..22), random.choice(running)) {
            (0..3, _) => random.choice(cluster.working_pods()).into_iter().for_each(|pod| cluster.end_pod(&pod, 0)),
            (3..7, Some(pod)) => {
                (cluster.facts.harmed, cluster.facts.to_blame) = (true, true);
                cluster.end_pod(&pod, [1, 42][random.usize(..2)]);
            }
            (kind @ 7..10, Some(pod)) => {
                let disruption = (kind > 7).then_some(Disruption::Evicted);
                cluster.facts.harmed = true;
                cluster.facts.to_blame |= disruption.is_none();
                cluster.facts.component_removed |= pod.controller.as_deref() == Some(UID);
                cluster.delete_pod(&pod.uid, disruption);
            }
            (10..12, Some(pod)) => _ = cluster.stubborn.insert(pod.uid.clone()),
            (12..14, Some(pod)) => {
                cluster.facts.harmed = true;
                self.label(pod.node.as_deref().unwrap_or_default(), "EVICT");
            }
            (14, _) => NODES.into_iter().for_each(|node| self.label(node, "PASS")),
            (15..19, _) if cluster.has_kueue && random.u8(..4) > 0 => cluster.preempt(),
            (15..19, _) => cluster.edit_appwrapper(|stored| stored.spec.suspend ^= true),
            (19, _) => {
                let now = cluster.now;
                cluster.edit_appwrapper(|stored| stored.metadata.deletion_timestamp = Some(now));
            }
            (20, _) => {
                if let Some(object) =
                    random.choice(cluster.objects.now().iter()).filter(|object| object.controller.is_some())
                {
                    (cluster.facts.harmed, cluster.facts.to_blame, cluster.facts.component_removed) =
                        (true, true, true);
                    cluster.remove_object(&object.uid);
                }
            }
            _ => {}
        }
    }

    /// No more faults: everybody does what they owe, work ends, and time moves only when nothing else does.
    fn settle(&mut self) -> Kept {
        NODES.into_iter().for_each(|node| self.label(node, "PASS"));
        for _ in 0..200 {
            let mut busy = false;
            while self.cluster.control(0)
                || self.cluster.admit()
                || (0..4).any(|cache| self.operator.watch(&self.cluster, cache))
            {
                busy = true;
                self.cluster.check()?;
            }
            busy |= self.operator.is_due(&self.cluster);
            self.operator.pass(&mut self.cluster, NO_LOST_REPLY)?;
            self.note();
            if busy {
                continue;
            }
            match (self.cluster.working_pods().first(), self.operator.timer) {
                (Some(pod), _) => self.cluster.end_pod(pod, 0),
                (None, Some(timer)) => self.let_time_pass(timer - self.cluster.now),
                (None, None) => return self.cluster.check_at_rest().and_then(|()| self.check_quiet()),
            }
        }
        Err("settles: it never comes to rest".into())
    }

    fn check_quiet(&mut self) -> Kept {
        let mut restarted = Operator::start(&self.cluster, self.policy.clone(), self.bug, [0; 4]);
        restarted.pass(&mut self.cluster, 0)?;
        require(!restarted.woken, "quiet at rest: a restart wrote something")
    }
}
