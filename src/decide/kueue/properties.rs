//! The job side's promises, from every combination of states that users, Kueue and the lifecycle can leave behind.

use std::sync::Arc;

use serde_json::{Value, json};

use super::observation::JobSide;
use super::relocation::OUTDATED;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::condition::Conditions;
use crate::api::names::HOSTNAME_LABEL;
use crate::config::policy::Policy;
use crate::config::settings::{Mode, Settings};
use crate::decide::plan::{Gate, Plan, Read};
use crate::model::kueue::catalog::Catalog;
use crate::model::kueue::names::{self, ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED, REQUEUED};
use crate::model::kueue::version::Version;
use crate::model::kueue::workload::Workload;
use crate::model::nodes::node::Node;
use crate::model::patch::Patch;
use crate::model::request::{Collection, Verb, Write};
use crate::model::ruleset::Ruleset;
use crate::util::json::text;

const SEEDS: u64 = 300;
/// A pass gives up its turn after as many.
const MOST_STEPS: usize = 16;

#[derive(Debug)]
struct World {
    appwrapper: AppWrapper,
    workloads: Vec<Value>,
    paused: bool,
    /// The host to which every admission pins its pod.
    is_host_flagged: bool,
}

fn conditions(holding: &[(&str, bool)]) -> Conditions {
    let mut conditions = Conditions::default();
    for (condition, holds) in holding {
        conditions.set(condition, *holds, "Preempted", "", Time::default());
    }
    conditions
}

impl World {
    fn queued() -> Self {
        let container = json!({"name": "main", "image": "a", "resources": {"limits": {"nvidia.com/gpu": 1}}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container]}});
        let metadata =
            json!({"name": "aw", "namespace": "team", "uid": "uid", "labels": {names::QUEUE_LABEL: "queue"}});
        let appwrapper = json!({"metadata": metadata, "spec": {"suspend": true, "components": [{"template": pod}]}});
        Self {
            appwrapper: serde_json::from_str(&appwrapper.to_string()).unwrap(),
            workloads: Vec::new(),
            paused: false,
            is_host_flagged: false,
        }
    }

    fn random(seed: u64, rules: &Ruleset) -> Self {
        let (mut rng, mut world) = (fastrand::Rng::with_seed(seed), Self::queued());
        let Some(Write { verb: Verb::Create(made), .. }) = world.decide(Mode::External, rules).writes.pop() else {
            panic!("a queued AppWrapper gets a Workload")
        };
        let mut one_in = |odds| rng.u8(..odds) == 0;
        for index in 0..[!one_in(8), one_in(4)].iter().filter(|exists| **exists).count() {
            let (mut workload, reserved) = (made.clone(), !one_in(4));
            let states = [
                (QUOTA_RESERVED, reserved),
                (ADMITTED, reserved && !one_in(4)),
                (EVICTED, one_in(3)),
                (FINISHED, one_in(10)),
            ];
            let name = format!("workload-{index}");
            let deleted = one_in(10).then(Time::default);
            let pin = json!({"topologyAssignment": {"levels": [HOSTNAME_LABEL], "domains": [{"values": ["host"]}]}});
            let admission = reserved.then(|| json!({"clusterQueue": "team", "podSetAssignments": [pin]}));
            if one_in(3) {
                workload["spec"]["podSets"][0]["template"]["spec"]["affinity"].take();
            }
            let patch = json!({
                "metadata": {"name": name, "uid": name, "deletionTimestamp": deleted},
                "spec": {"active": !one_in(6), "maximumExecutionTimeSeconds": one_in(6).then_some(1)},
                "status": {"conditions": conditions(&states), "admission": admission},
            });
            json_patch::merge(&mut workload, &patch);
            world.workloads.push(workload);
        }
        let (active, failed) = (one_in(2), one_in(6));
        let states = conditions(&[("QuotaReserved", active), ("ResourcesDeployed", active), ("PodsReady", one_in(2))]);
        let phase = [(failed, "Failed"), (active, "Running")].iter().find(|(is, _)| *is).map_or("Suspended", |is| is.1);
        world.appwrapper.status = serde_json::from_value(json!({"phase": phase, "conditions": states})).unwrap();
        world.appwrapper.spec.suspend = one_in(2);
        world.appwrapper.metadata.deletion_timestamp = one_in(10).then(Time::default);
        (world.paused, world.is_host_flagged) = (one_in(6), one_in(4));
        world
    }

    fn read(&self) -> Vec<Arc<Workload>> {
        self.workloads.iter().map(|workload| Arc::new(Workload::read(&workload.to_string()).unwrap())).collect()
    }

    fn decide(&self, mode: Mode, rules: &Ruleset) -> Plan {
        let labels = [("autopilot.ibm.com/gpuhealth".to_owned(), "EVICT".to_owned())].into();
        let flagged = self.is_host_flagged.then(|| Arc::new(Node { name: "host".into(), labels, ..Node::default() }));
        JobSide {
            appwrapper: &self.appwrapper,
            workloads: &self.read(),
            live: false,
            mode: Some(mode),
            version: Version::V1beta2,
            catalog: &Catalog::default(),
            settings: &rules.settings,
            kinds: &rules.kinds,
            exclusions: &rules.health.at_creation,
            pinned_to: flagged.as_slice(),
            parent: None,
            policy: &Policy::of_annotations(
                &[(format!("{}paused", crate::api::names::ANNOTATION_PREFIX), self.paused.to_string())].into(),
            ),
            requeued_until: None,
            now: Time::default(),
        }
        .decide()
    }

    /// As the API server would.
    fn apply(&mut self, write: Write) {
        let named = self.workloads.iter_mut().find(|workload| text(&workload["metadata"]["name"]) == write.key.name());
        match (write.collection, write.verb, named) {
            (Collection::AppWrappers, verb, _) => {
                let mut stored = json!({"metadata": {"resourceVersion": ""}, "spec": self.appwrapper.spec});
                verb.edit(&mut stored);
                self.appwrapper.spec = serde_json::from_str(&stored["spec"].to_string()).unwrap();
            }
            (_, Verb::Create(workload), None) => self.workloads.push(workload),
            (_, Verb::Delete { .. }, Some(workload)) => {
                workload["metadata"]["deletionTimestamp"] = json!(Time::default())
            }
            (_, verb, named) => verb.edit(named.expect("only what exists is written")),
        }
        self.workloads.retain(|workload| {
            workload["metadata"]["deletionTimestamp"].is_null() || workload["metadata"]["finalizers"] != json!([])
        });
    }

    fn is_admitted(&self) -> bool {
        let admits =
            |workload: &Arc<Workload>| workload.is(ADMITTED) && !workload.is(EVICTED) && !workload.is(FINISHED);
        self.read().iter().any(admits)
    }
}

fn sets_suspend(plan: &Plan, suspend: bool) -> bool {
    let wanted = crate::model::patch::add("/spec/suspend", json!(suspend));
    plan.writes
        .iter()
        .any(|write| matches!(&write.verb, Verb::Patch(Patch::Json(operations)) if operations.contains(&wanted)))
}

/// Shows `check` every decision on the way to rest, and requires that it has something to say about some of them.
fn explore(mode: Mode, check: impl Fn(&World, &Plan) -> Option<bool>) {
    let (rules, mut checked) = (Ruleset::new(Settings::default()), 0);
    for seed in 0..SEEDS {
        let mut world = World::random(seed, &rules);
        let rests = (0..MOST_STEPS).any(|_| {
            let plan = world.decide(mode, &rules);
            let verdict = check(&world, &plan);
            assert_ne!(verdict, Some(false), "seed {seed}: {plan:?} in {world:?}");
            checked += usize::from(verdict.is_some());
            plan.writes.into_iter().map(|write| world.apply(write)).count() == 0
        });
        assert!(rests, "seed {seed} never comes to rest: {world:?}");
    }
    assert!(checked >= 10, "only {checked} decisions were of interest");
}

#[test]
fn nothing_starts_without_an_admission_to_a_sound_host() {
    explore(Mode::External, |world, plan| {
        let starts = (plan.gate == Gate::Open && plan.changes_nothing()) || sets_suspend(plan, false);
        starts.then(|| world.is_admitted() && !world.paused && !world.is_host_flagged)
    });
}

#[test]
fn quota_is_released_only_by_an_appwrapper_known_to_be_suspended_and_torn_down() {
    explore(Mode::External, |world, plan| {
        let Verb::PatchStatus(Patch::Merge(patch)) = &plan.writes.first()?.verb else { return None };
        let is_idle = world.appwrapper.spec.suspend && !world.appwrapper.status.is_active();
        patch["status"].get("admission").map(|_| is_idle && plan.reads.contains(&Read::AppWrapper))
    });
}

#[test]
fn a_new_image_keeps_the_workload_and_any_other_difference_recalls_a_copy() {
    let rules = Ruleset::new(Settings::default());
    for (container, is_recalled) in
        [(json!({"image": "a:1", "imagePullPolicy": "IfNotPresent"}), false), (json!({"name": "other"}), true)]
    {
        let mut world = World::queued();
        let creation = world.decide(Mode::External, &rules).writes.remove(0);
        world.apply(creation);
        let workload = &mut world.workloads[0];
        json_patch::merge(&mut workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0], &container);
        let admitted = conditions(&[(QUOTA_RESERVED, true), (ADMITTED, true), ("PodsReady", true)]);
        workload["status"] = json!({"conditions": admitted, "admission": {"clusterQueue": "team"}});
        world.appwrapper.status.conditions = conditions(&[("QuotaReserved", true), ("PodsReady", true)]);
        (world.appwrapper.spec.managed_by, world.appwrapper.spec.suspend) =
            (Some(crate::api::names::MULTIKUEUE.into()), false);
        for _ in 0..2 {
            world.decide(Mode::External, &rules).writes.into_iter().for_each(|write| world.apply(write));
        }
        assert_eq!([world.appwrapper.spec.suspend, world.read()[0].is(EVICTED)], [is_recalled; 2], "{container}");
    }
}

#[test]
fn a_cache_alone_never_stops_a_job_or_deletes_a_workload() {
    explore(Mode::External, |_, plan| {
        let harms = sets_suspend(plan, true) || plan.writes.iter().any(|write| write.deletes().is_some());
        harms.then(|| plan.reads.first() == Some(&Read::Workloads))
    });
}

#[test]
fn at_rest_an_idle_appwrapper_holds_no_quota_that_kueue_asked_back() {
    explore(Mode::External, |world, plan| {
        let owes = |workload: &Arc<Workload>| workload.is(EVICTED) && workload.holds_quota() && !workload.is(FINISHED);
        (plan.changes_nothing() && !world.appwrapper.status.is_active()).then(|| !world.read().iter().any(owes))
    });
}

#[test]
fn at_rest_no_workload_is_pinned_to_a_flagged_host_or_kept_out_of_its_queue() {
    for mode in [Mode::External, Mode::Builtin] {
        explore(mode, |world, plan| {
            let is_stuck = |it: &Arc<Workload>| match it.holds_quota() {
                true => !it.is(EVICTED),
                false => !it.is(REQUEUED) && it.status.conditions.reason(REQUEUED) == OUTDATED,
            };
            let applies = world.is_host_flagged && plan.changes_nothing() && !world.appwrapper.metadata.is_deleting();
            applies.then(|| !world.read().iter().filter(|it| !it.is(FINISHED)).any(is_stuck))
        });
    }
}

#[test]
fn beside_kueues_own_job_side_the_only_write_on_sound_hosts_is_a_pause_once_the_pods_have_gone() {
    explore(Mode::Builtin, |world, plan| {
        let has_pods = world.paused && world.appwrapper.status.is_active();
        let is_pause = |write: &Write| matches!(&write.verb, Verb::Patch(Patch::Merge(patch)) if patch["spec"] == json!({"active": !world.paused}));
        let is_of_interest = !world.is_host_flagged && (has_pods || !plan.writes.is_empty());
        is_of_interest.then(|| plan.writes.iter().all(|write| is_pause(write) && !has_pods))
    });
}
