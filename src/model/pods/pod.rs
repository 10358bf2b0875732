//! A pod, cut down to what decisions read.

use std::sync::Arc;

use super::deletion::Deletion;
use super::trouble::{Restart, Trouble};
use super::wire::{Container, JOB_TRACKING, Role, Wire};
use crate::api::meta::Key;
use crate::api::quantity::{Quantity, Resources};
use crate::api::{Time, names};
use crate::model::store::Identity;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pod {
    pub name: String,
    pub uid: String,
    /// The AppWrapper whose label it carries.
    pub appwrapper: Key,
    /// Unknown for pods that the Go operator's components make.
    pub component: Option<usize>,
    pub attempt: Option<i64>,
    /// The AppWrapper that it says it was made for.
    pub stamp: Option<Identity>,
    /// The UID of its controller. An AppWrapper's means that the pod is itself a component.
    pub controller: Option<String>,
    pub node: Option<String>,
    pub created: Time,
    /// When it was given its node.
    pub placed: Time,
    pub deletion: Option<Deletion>,
    /// Neither Succeeded nor Failed, or only marked as Succeeded, so it may hold resources.
    pub live: bool,
    pub state: State,
    /// Those of which it asks for more than zero, and those that it claims.
    pub resources: Vec<String>,
    pub containers: Vec<String>,
    /// Why it is pending, where that is more than the usual wait.
    pub obstacle: Option<String>,
    pub trouble: Option<Box<Trouble>>,
    pub restart: Option<Box<Restart>>,
    /// Some container has run, if only an init container.
    pub started: bool,
    /// A container exited 0, although one of its processes was killed for lack of memory.
    pub hides_oom_kill: bool,
    /// It looks like a success, as it would if it had exited 0 when evicted for passing its own storage limit.
    pub may_hide_eviction: bool,
    /// When its program last said that it is making progress.
    pub heartbeat: Option<Time>,
    /// It runs, and passes its readiness probes.
    pub ready: bool,
    /// The operator has begun to evict it.
    pub evicted: bool,
    pub partly_done: Option<Box<PartlyDone>>,
    pub handles: Handles,
}

/// Some of its containers have succeeded, and keep it Running only because others have not ended.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PartlyDone {
    pub since: Time,
    pub unfinished: Vec<String>,
    /// Its Job has counted it.
    pub is_counted: bool,
}

/// What a patch of the pod needs. A change in these is no news, so they hold only just after a live read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handles {
    pub version: u64,
    /// The place of `DisruptionTarget` among its conditions.
    pub target: Option<usize>,
    /// The place of its Job's finalizer.
    pub tracking: Option<usize>,
}

impl PartialEq for Handles {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl PartlyDone {
    fn of(wire: &Wire) -> Option<Self> {
        let mains = || wire.containers().filter(|container| container.role == Role::Main);
        let end = |container: &Container| {
            container.status.state.terminated.as_ref().filter(|end| end.exit_code == 0)?.finished_at
        };
        let since = mains().filter_map(|container| end(&container)).max()?;
        let unfinished = Vec::from_iter(mains().filter(|it| end(it).is_none()).map(|it| it.status.name.clone()));
        let stays_down = ["Never", "OnFailure"].contains(&wire.spec.restart_policy.as_str());
        (stays_down && !unfinished.is_empty()).then_some(Self { since, unfinished, is_counted: wire.is_untracked() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Pending,
    Unschedulable,
    Running,
    Succeeded,
    /// Whatever its phase says: a crash loop leaves a pod Running.
    Failed,
    /// Told to stop before it ended by itself.
    Lost,
}

impl Pod {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        let wire: Wire = serde_json::from_str(json)?;
        let deletion = Deletion::of(&wire.metadata);
        let trouble = Trouble::of(&wire, deletion.as_ref());
        let scheduled = wire.condition("PodScheduled");
        let unschedulable = scheduled.is_some_and(|scheduled| scheduled.reason == "Unschedulable");
        let state = match (&trouble, wire.status.phase.as_str()) {
            (Some(trouble), _) if trouble.lost => State::Lost,
            (Some(_), _) => State::Failed,
            (None, "Succeeded") => State::Succeeded,
            (None, "Running") => State::Running,
            (None, _) if unschedulable => State::Unschedulable,
            (None, _) => State::Pending,
        };
        let partly_done =
            matches!(state, State::Running | State::Succeeded).then(|| PartlyDone::of(&wire).map(Box::new)).flatten();
        let runs = wire.containers().any(|container| container.status.state.running.is_some());
        let ends = || wire.containers().filter_map(|container| container.status.state.terminated.as_ref());
        let started = wire.containers().any(|container| container.status.state.running.is_some())
            || ends().any(|end| end.finished_at.is_some());
        let hides_oom_kill = ends().any(|end| end.exit_code == 0 && end.reason == "OOMKilled");
        let created = wire.metadata.creation_timestamp.unwrap_or_default();
        let amounts = wire
            .spec
            .init_containers
            .iter()
            .chain(&wire.spec.containers)
            .flat_map(|container| container.resources.requests.iter().chain(&container.resources.limits));
        let mut resources: Vec<_> =
            amounts.filter(|(_, amount)| **amount != Quantity::ZERO).map(|(name, _)| name.clone()).collect();
        let claimed = wire.metadata.annotations.get(names::CLAIMED_DEVICES);
        resources.extend(
            claimed.and_then(|json| serde_json::from_str::<Resources>(json).ok()).unwrap_or_default().into_keys(),
        );
        resources.sort();
        resources.dedup();
        Ok(Self {
            appwrapper: Key::new(
                &wire.metadata.namespace,
                wire.metadata.label(names::APPWRAPPER_LABEL).unwrap_or_default(),
            ),
            component: wire.metadata.annotations.get(names::COMPONENT_INDEX).and_then(|index| index.parse().ok()),
            attempt: wire.metadata.annotations.get(names::ATTEMPT).and_then(|number| number.parse().ok()),
            stamp: wire.metadata.annotations.get(names::OWNER_UID).map(|uid| Identity::of(uid)),
            controller: wire.metadata.controller().map(|owner| owner.uid.clone()),
            placed: scheduled.and_then(|scheduled| scheduled.last_transition_time).unwrap_or(created),
            may_hide_eviction: state == State::Succeeded && wire.has_storage_limit(),
            live: wire.is_live() || (partly_done.is_some() && runs && deletion.is_none()),
            obstacle: matches!(state, State::Pending | State::Unschedulable).then(|| wire.obstacle()).flatten(),
            trouble: trouble.map(Box::new),
            restart: Restart::of(&wire, deletion.as_ref()).map(Box::new),
            heartbeat: wire.metadata.annotations.get(names::HEARTBEAT).and_then(|time| unix_or_rfc3339(time.trim())),
            ready: state == State::Running && wire.condition("Ready").is_some_and(|ready| ready.status == "True"),
            evicted: wire.is_evicted_by_us(),
            partly_done,
            handles: Handles {
                version: wire.metadata.resource_version.parse().unwrap_or_default(),
                target: wire.status.conditions.iter().position(|condition| condition.r#type == "DisruptionTarget"),
                tracking: wire.metadata.finalizers.iter().position(|finalizer| finalizer == JOB_TRACKING),
            },
            started,
            hides_oom_kill,
            containers: wire.spec.containers.into_iter().map(|container| container.name).collect(),
            node: wire.spec.node_name.filter(|node| !node.is_empty()),
            name: wire.metadata.name,
            uid: wire.metadata.uid,
            created,
            deletion,
            state,
            resources,
        })
    }

    /// The last step of a deletion hides when it began, and an eviction marks even a pod that has long finished. So
    /// a pod's earlier state may know better what was cause and what effect.
    pub fn following(self: Arc<Self>, earlier: Option<&Self>) -> Arc<Self> {
        let Some(earlier) = earlier.filter(|earlier| earlier.uid == self.uid && self.deletion.is_some()) else {
            return self;
        };
        let exited_zero = self.state == State::Succeeded || self.is_interrupted();
        let trouble = match earlier.trouble.as_deref() {
            None if earlier.state == State::Succeeded && !self.live => None,
            Some(trouble) if trouble.written_off && self.is_interrupted() => Some(trouble.clone()),
            Some(trouble) if self.is_forced_out() && trouble.lost && exited_zero => {
                Some(trouble.clone().exiting_zero())
            }
            Some(trouble) if self.is_forced_out() => Some(trouble.clone()),
            _ => return self,
        };
        Arc::new(Self { state: earlier.state, trouble: trouble.map(Box::new), ..(*self).clone() })
    }

    pub fn is_interrupted(&self) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.interrupted)
    }

    pub fn is_forced_out(&self) -> bool {
        self.deletion.as_ref().is_some_and(|deletion| deletion.forced)
    }

    pub fn has_run(&self) -> bool {
        self.started || matches!(self.state, State::Running | State::Succeeded)
    }
}

fn unix_or_rfc3339(time: &str) -> Option<Time> {
    time.parse().map_or_else(|_| time.parse().ok(), |seconds: f64| Time::from_timestamp(seconds as i64, 0))
}
