//! The modelled operator: the real decisions, carried out by the rules of a real pass.

use std::sync::{Arc, LazyLock};

use super::cluster::{Cluster, UID};
use super::promises::{Kept, require};
use crate::api::appwrapper::AppWrapper;
use crate::api::status::Phase;
use crate::api::{Time, names};
use crate::config::policy::Policy;
use crate::config::settings::{Mode, Settings};
use crate::decide::kueue::job_side::{JobSide, release_orphans};
use crate::decide::kueue::step::{JobPlan, Step, Write};
use crate::decide::lifecycle::decide;
use crate::decide::lifecycle::observation::{CreateError, Creation, Gate, LogEvidence, Observation};
use crate::decide::lifecycle::plan::{Action, Plan, Target};
use crate::model::components::kinds::Kinds;
use crate::model::components::object::Object;
use crate::model::kueue::catalog::Catalog;
use crate::model::kueue::version::Version;
use crate::model::pods::group::PodGroup;

pub(super) static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::default);
static KINDS: LazyLock<Kinds> = LazyLock::new(|| Kinds::new(&[]));

/// Planted to show that the simulation can fail.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bug {
    TrustsItsCaches,
    TrustsItsAppWrapper,
    ForgetsDeadlines,
}

/// Why a pass ended early.
enum Halt {
    /// A write went through, and the operator never learnt of it.
    ReplyLost,
    Broken(String),
}

impl From<String> for Halt {
    fn from(promise: String) -> Self {
        Self::Broken(promise)
    }
}

pub(super) struct Operator {
    bug: Option<Bug>,
    policy: Policy,
    /// How far the caches of the AppWrapper, the objects, the pods and the Workload have read their logs.
    positions: [usize; 4],
    pods: PodGroup,
    pub woken: bool,
    pub timer: Option<Time>,
    /// The pass loses the reply to the write after this many.
    replies_left: usize,
    current: bool,
    creation: Option<Creation>,
}

impl Operator {
    /// A new leader, whose caches are `lag` changes behind.
    pub fn start(cluster: &Cluster, policy: Policy, bug: Option<Bug>, lag: [usize; 4]) -> Self {
        let heads = Self::heads(cluster);
        let positions = [0, 1, 2, 3].map(|cache| heads[cache].saturating_sub(lag[cache]));
        let pods = PodGroup::default().refreshed(cluster.pods.at(positions[2]).to_vec(), cluster.now);
        Self { bug, policy, positions, pods, woken: true, timer: None, replies_left: 0, current: false, creation: None }
    }

    fn heads(cluster: &Cluster) -> [usize; 4] {
        [cluster.appwrapper.head(), cluster.objects.head(), cluster.pods.head(), cluster.workload.head()]
    }

    pub fn lag(&self, cluster: &Cluster) -> [usize; 4] {
        [0, 1, 2, 3].map(|cache| Self::heads(cluster)[cache] - self.positions[cache])
    }

    /// Delivers one watch event to a cache. Returns false if it had none to come.
    pub fn watch(&mut self, cluster: &Cluster, cache: usize) -> bool {
        if self.positions[cache] == Self::heads(cluster)[cache] {
            return false;
        }
        self.positions[cache] += 1;
        if cache == 2 {
            let (before, after) = (cluster.pods.at(self.positions[2] - 1), cluster.pods.at(self.positions[2]));
            before
                .iter()
                .filter(|old| !after.iter().any(|new| new.uid == old.uid))
                .for_each(|old| self.pods.remove(&old.name, cluster.now));
            after
                .iter()
                .filter(|new| !before.iter().any(|old| Arc::ptr_eq(old, new)))
                .for_each(|new| self.pods.insert(new.clone()));
        }
        self.woken = true;
        true
    }

    pub fn is_due(&self, cluster: &Cluster) -> bool {
        self.woken || self.timer.is_some_and(|timer| timer <= cluster.now)
    }

    /// Runs a pass if a watch or a timer asks for one, losing the reply to the write after `replies`.
    pub fn pass(&mut self, cluster: &mut Cluster, replies: usize) -> Kept {
        if !self.is_due(cluster) {
            return Ok(());
        }
        self.woken = false;
        (self.replies_left, self.current, self.creation) = (replies, false, None);
        for _ in 0..32 {
            self.timer = None;
            match self.step(cluster) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(Halt::Broken(promise)) => return Err(promise),
                Err(Halt::ReplyLost) => {
                    self.woken = true;
                    return Ok(());
                }
            }
        }
        Err("quiet at rest: a pass does not end".into())
    }

    fn wrote(&mut self, cluster: &Cluster) -> Result<(), Halt> {
        cluster.check()?;
        self.replies_left = self.replies_left.checked_sub(1).ok_or(Halt::ReplyLost)?;
        Ok(())
    }

    /// Reads the AppWrapper live, and returns whether the cache had been right.
    fn refresh(&mut self, cluster: &Cluster) -> bool {
        self.current = true;
        std::mem::replace(&mut self.positions[0], cluster.appwrapper.head()) == cluster.appwrapper.head()
    }

    fn is_current(&mut self, cluster: &Cluster) -> bool {
        self.current || self.bug == Some(Bug::TrustsItsAppWrapper) || self.refresh(cluster)
    }

    /// A write that is conditional on the resource version.
    fn patch(&mut self, cluster: &mut Cluster, change: impl FnOnce(&mut AppWrapper)) -> Result<bool, Halt> {
        let position = self.positions[0];
        if !self.refresh(cluster) {
            return Ok(false);
        }
        let mut changed = Option::clone(&cluster.appwrapper.now()).expect("the cache holds it and is current");
        let old = changed.status.clone();
        change(&mut changed);
        cluster.judge(&old, &changed.status)?;
        cluster.edit_appwrapper(|stored| *stored = changed);
        self.positions[0] = position;
        self.wrote(cluster)?;
        self.refresh(cluster);
        Ok(true)
    }

    /// Returns whether to decide again.
    fn step(&mut self, cluster: &mut Cluster) -> Result<bool, Halt> {
        let cached = cluster.appwrapper.at(self.positions[0]);
        let job_plan = match (cluster.has_kueue, &*cached) {
            (false, _) => JobPlan::idle(Gate::Open),
            (true, Some(appwrapper)) => self.decide_job_side(cluster, appwrapper),
            (true, None) => release_orphans(cluster.workload.at(self.positions[3]).iter().map(|(_, read)| read))
                .unwrap_or(JobPlan::idle(Gate::Closed)),
        };
        if let Some(step) = job_plan.step {
            if !job_plan.needs_current_appwrapper || self.is_current(cluster) {
                self.take(cluster, step)?;
            }
            return Ok(true);
        }
        let Some(appwrapper) = &*cached else { return Ok(false) };

        let plan = self.decide_lifecycle(cluster, appwrapper, job_plan.gate);
        self.timer = plan.wake.filter(|_| self.bug != Some(Bug::ForgetsDeadlines));
        let changes = plan.status != appwrapper.status;
        let holds = match changes {
            true => self.patch(cluster, |stored| stored.status = plan.status.clone())?,
            false => !plan.actions.iter().any(Action::is_unconditional) || self.is_current(cluster),
        };
        if !holds {
            return Ok(true);
        }
        if self.creation.take().is_some() && plan.status.phase == Phase::Resuming {
            return Ok(false);
        }
        for action in &plan.actions {
            match action {
                Action::Create(components) => self.create(cluster, &plan, components)?,
                Action::Delete { target, force } => self.delete(cluster, target, *force, &plan)?,
                Action::SetFinalizer(present) => {
                    self.patch(cluster, |stored| {
                        stored.metadata.finalizers = stored.metadata.finalizers_with(names::FINALIZER, *present)
                    })?;
                }
                Action::ReadLogs(_) => unreachable!("no history sets a progress timeout"),
            }
        }
        Ok(changes || plan.actions.iter().any(|action| !matches!(action, Action::Delete { .. })))
    }

    fn decide_job_side(&mut self, cluster: &Cluster, appwrapper: &AppWrapper) -> JobPlan {
        let decide = |position: usize, live: bool| {
            let workloads: Vec<_> = cluster.workload.at(position).iter().map(|(_, read)| read.clone()).collect();
            let (mode, version, catalog) = (Some(Mode::External), Version::V1beta2, &Catalog::default());
            JobSide {
                appwrapper,
                workloads: &workloads,
                live,
                mode,
                version,
                catalog,
                settings: &SETTINGS,
                kinds: &KINDS,
                paused: false,
                now: cluster.now,
            }
            .decide()
        };
        let plan = decide(self.positions[3], false);
        if !plan.needs_live_read {
            return plan;
        }
        self.positions[3] = cluster.workload.head();
        decide(self.positions[3], true)
    }

    fn take(&mut self, cluster: &mut Cluster, step: Step) -> Result<(), Halt> {
        let patch = match step {
            Step::Start(infos) => {
                let start = |stored: &mut AppWrapper| {
                    stored.spec.suspend = false;
                    stored
                        .spec
                        .components
                        .iter_mut()
                        .zip(infos)
                        .for_each(|(component, infos)| component.pod_set_infos = infos);
                };
                return self.patch(cluster, start).map(drop);
            }
            Step::Stop => {
                let stop = |stored: &mut AppWrapper| {
                    stored.spec.suspend = true;
                    stored.spec.components.iter_mut().for_each(|component| component.pod_set_infos.clear());
                };
                return self.patch(cluster, stop).map(drop);
            }
            Step::Workload(Write::Create(patch) | Write::Patch { patch, .. } | Write::PatchStatus { patch, .. }) => {
                patch
            }
            other => return Err(format!("only ours: nothing calls for {other:?}").into()),
        };
        // A create has no version, and succeeds only where there is no Workload.
        let stored = cluster.current_workload();
        if patch["metadata"]["resourceVersion"].as_str()
            == stored.as_ref().map(|stored| stored.metadata.resource_version.as_str())
        {
            cluster.visited.extend(patch["status"].get("admission").map(|_| "quota released".into()));
            cluster.patch_workload(&patch);
            self.wrote(cluster)?;
        }
        self.positions[3] = cluster.workload.head();
        Ok(())
    }

    fn decide_lifecycle(&mut self, cluster: &Cluster, appwrapper: &AppWrapper, gate: Gate) -> Plan {
        if appwrapper.status.phase != Phase::Running {
            self.pods.forget_departed();
        }
        let decide_on = |operator: &Self, pods: &PodGroup, objects: &[Object], live: bool| {
            let bare_pods = pods.iter().filter(|pod| pod.controller.as_deref() == Some(UID)).map(Object::from);
            decide(&Observation {
                appwrapper,
                policy: &operator.policy,
                kinds: &KINDS,
                fleet: &cluster.fleet,
                pods,
                objects: &objects.iter().cloned().chain(bare_pods).collect::<Vec<_>>(),
                live,
                gate,
                creation: operator.creation.as_ref(),
                logs: LogEvidence::default(),
                seed: cluster.appwrapper.head() as u64 * 100,
                now: cluster.now,
            })
        };
        let plan =
            decide_on(self, &self.pods, &cluster.objects.at(self.positions[1]), self.bug == Some(Bug::TrustsItsCaches));
        if !plan.needs_live_read {
            return plan;
        }
        // A real pass waits a moment for the watch to say why a pod has gone.
        while appwrapper.status.phase == Phase::Running && self.watch(cluster, 2) {}
        decide_on(self, &self.pods.refreshed(cluster.pods.now().to_vec(), cluster.now), &cluster.objects.now(), true)
    }

    fn create(&mut self, cluster: &mut Cluster, plan: &Plan, components: &[usize]) -> Result<(), Halt> {
        let mut creation = Creation::default();
        for &index in components {
            let component = &plan.status.component_status[index];
            let pods = cluster.pods.now();
            let existing = cluster
                .objects
                .now()
                .iter()
                .cloned()
                .chain(pods.iter().map(|pod| Object::from(&**pod)))
                .find(|object| object.is(component));
            creation.error = match existing {
                Some(existing) => existing.controller.is_none().then_some((index, CreateError::NameTaken)),
                None => {
                    let resuming = Option::as_ref(&cluster.appwrapper.now())
                        .is_some_and(|stored| stored.status.phase == Phase::Resuming);
                    require(resuming, "quota covers pods: a component was created outside Resuming")?;
                    let uid = cluster.new_uid((index, plan.status.attempt.number));
                    match component.is_pod() {
                        true => cluster.add_pod(component.name.clone(), uid, UID),
                        false => cluster.add_object(
                            [&component.api_version, &component.kind, &component.name],
                            uid,
                            Some(UID),
                        ),
                    }
                    self.wrote(cluster).map(|()| None)?
                }
            };
            if creation.error.is_some() {
                break;
            }
            creation.created.push(index);
        }
        self.creation = Some(creation);
        Ok(())
    }

    fn delete(&mut self, cluster: &mut Cluster, target: &Target, force: bool, plan: &Plan) -> Result<(), Halt> {
        let origin =
            cluster.origins.get(&target.uid).ok_or("only ours: it deleted somebody else's object".to_owned())?;
        let exists = cluster.objects.now().iter().any(|object| object.uid == target.uid)
            || cluster.pods.now().iter().any(|pod| pod.uid == target.uid);
        if !exists {
            return Ok(());
        }
        require(
            origin.1 <= plan.status.attempt.number,
            "only ours: it deleted from an attempt that it does not know of",
        )?;
        match (target.kind.as_str(), force) {
            ("Pod", true) => {
                cluster.visited.insert("forced deletion".into());
                cluster.remove_pod(&target.uid);
            }
            ("Pod", false) => cluster.delete_pod(&target.uid, None),
            _ => cluster.remove_object(&target.uid),
        }
        self.wrote(cluster)
    }
}
