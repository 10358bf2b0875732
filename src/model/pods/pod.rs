//! A pod, cut down to what decisions read.

use std::sync::Arc;

use super::deletion::Deletion;
use super::inside::{Agent, Injection, Writers};
use super::trouble::{Restart, Trouble};
use super::wire::{Container, ContainerType, JOB_TRACKING, STOPPED, Wire};
use crate::api::meta::Key;
use crate::api::quantity::{Quantity, Resources};
use crate::api::{Time, names};
use crate::model::store::Identity;

const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";
const JOB_SET_RESTART: &str = "jobset.sigs.k8s.io/restart-attempt";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pod {
    pub name: String,
    pub uid: String,
    /// The AppWrapper whose label it carries.
    pub appwrapper: Key,
    /// Unknown for pods that the Go operator's components make.
    pub component: Option<usize>,
    pub slot: Slot,
    pub attempt: Option<i64>,
    /// How often JobSet had restarted all pods when it made this one.
    pub generation: i64,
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
    /// The resources of which it asks for more than zero, and those that it claims.
    pub resources: Vec<String>,
    pub containers: Vec<String>,
    /// Why it is pending, where that is more than the usual wait.
    pub obstacle: Option<String>,
    pub trouble: Option<Box<Trouble>>,
    /// The resource version in which the watch first showed the trouble. It orders failures within one second.
    pub troubled_in: Option<u64>,
    pub restart: Option<Box<Restart>>,
    pub startup: Startup,
    /// Some container has run, if only an init container.
    pub started: bool,
    /// The pod may have been told to stop, although it looks as if it had ended by itself.
    pub hidden_stop: HiddenStop,
    /// The operator's finalizer is on it.
    pub held: bool,
    /// When its program last said that it is making progress.
    pub heartbeat: Option<Time>,
    /// The pod runs, and passes its readiness probes.
    pub ready: bool,
    /// A container that runs does not pass its readiness probe.
    pub fails_probe: bool,
    /// The operator has begun to evict it.
    pub evicted: bool,
    /// The pod is a spare that may not take a node yet.
    pub is_gated: bool,
    pub partly_done: Option<Box<PartlyDone>>,
    pub injection: Injection,
    pub writers: Writers,
    pub handles: Handles,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HiddenStop {
    RuledOut,
    Possible,
    /// The operator has found one, and has marked the pod.
    Marked,
}

/// A pod's place in its component. A replacement has the slot of the pod before it.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Slot {
    pub pod_set: Option<u16>,
    /// Which of its pod set's Jobs made it.
    pub job: u32,
    /// None if its kind gives pods no index.
    pub index: Option<u32>,
}

/// How far the kubelet has come with a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Startup {
    Unreported,
    /// The kubelet mounts volumes or pulls images.
    Preparing,
    Initializing,
    /// A main container has run, the latest since this time.
    Started(Time),
}

impl Startup {
    fn of(wire: &Wire, placed: Time) -> Self {
        let start = |container: Container| {
            let runs = [&container.status.state.running, &container.status.state.terminated];
            let mut runs = runs.into_iter().chain([&container.status.last_state.terminated]).flatten();
            // The kubelet makes up an end for a container that never ran, and gives it no times.
            let run = runs.find(|run| container.status.state.running.is_some() || run.finished_at.is_some())?;
            Some(run.started_at.unwrap_or(placed))
        };
        let of_type = |r#type| wire.containers().filter(move |container| container.r#type == r#type);
        match of_type(ContainerType::Main).filter_map(start).max() {
            Some(time) => Self::Started(time),
            None if of_type(ContainerType::Init).any(|it| it.status.state.running.is_some()) => Self::Initializing,
            None if wire.containers().next().is_some() => Self::Preparing,
            None => Self::Unreported,
        }
    }
}

/// Some of its containers have succeeded, and keep it Running only because others have not ended.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PartlyDone {
    pub since: Time,
    pub unfinished: Vec<String>,
    /// The pod's Job has counted it.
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
        let mains = || wire.containers().filter(|container| container.r#type == ContainerType::Main);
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
        // The last step of a deletion hides when it began, so an end that it caused looks like an earlier one.
        let was_deleted_unseen = deletion.is_some() && !wire.is_live() && state != State::Lost;
        // An agent turns such an exit 0 into a failure, but cannot say who sent the signal.
        let exited_zero = state == State::Succeeded
            || (deletion.is_none() && !wire.is_live() && ends().any(|end| end.message.starts_with(names::AGENT)));
        let may_be_stopped = was_deleted_unseen || (exited_zero && wire.has_storage_limit_or_probe());
        let hidden_stop = match wire.condition(STOPPED) {
            Some(_) => HiddenStop::Marked,
            None if may_be_stopped && partly_done.is_none() => HiddenStop::Possible,
            None => HiddenStop::RuledOut,
        };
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
        let placed = scheduled.and_then(|scheduled| scheduled.last_transition_time).unwrap_or(created);
        let index = wire.metadata.annotations.get(names::POD_INDEX_LABEL).and_then(|label| wire.metadata.label(label));
        let index = index.or(wire.metadata.annotations.get(COMPLETION_INDEX).map(String::as_str));
        let fails_probe = |container: Container| {
            let has_probe = container.spec.is_some_and(|spec| spec.readiness_probe.is_some());
            has_probe && container.status.state.running.is_some() && !container.status.ready
        };
        Ok(Self {
            slot: Slot {
                pod_set: wire.metadata.annotations.get(names::POD_SET_INDEX).and_then(|index| index.parse().ok()),
                job: wire.metadata.label(JOB_INDEX).and_then(|index| index.parse().ok()).unwrap_or(0),
                index: index.and_then(|index| index.parse().ok()),
            },
            generation: wire.metadata.label(JOB_SET_RESTART).and_then(|count| count.parse().ok()).unwrap_or(0),
            startup: Startup::of(&wire, placed),
            troubled_in: None,
            injection: Injection::of(&wire),
            writers: Writers::of(&wire),
            fails_probe: state == State::Running && wire.containers().any(fails_probe),
            appwrapper: Key::new(
                &wire.metadata.namespace,
                wire.metadata.label(names::APPWRAPPER_LABEL).unwrap_or_default(),
            ),
            component: wire.metadata.annotations.get(names::COMPONENT_INDEX).and_then(|index| index.parse().ok()),
            attempt: wire.metadata.annotations.get(names::ATTEMPT).and_then(|number| number.parse().ok()),
            stamp: wire.metadata.annotations.get(names::OWNER_UID).map(|uid| Identity::of(uid)),
            controller: wire.metadata.controller().map(|owner| owner.uid.clone()),
            placed,
            live: wire.is_live() || (partly_done.is_some() && runs && deletion.is_none()),
            obstacle: (wire.status.phase != "Running" && !wire.is_gated_spare()).then(|| wire.obstacle()).flatten(),
            trouble: trouble.map(Box::new),
            restart: Restart::of(&wire, deletion.as_ref()).map(Box::new),
            heartbeat: wire.metadata.annotations.get(names::HEARTBEAT).and_then(|time| unix_or_rfc3339(time.trim())),
            ready: state == State::Running && wire.condition("Ready").is_some_and(|ready| ready.status == "True"),
            evicted: wire.is_evicted_by_us(),
            is_gated: wire.is_gated_spare(),
            partly_done,
            handles: Handles {
                version: wire.metadata.resource_version.parse().unwrap_or_default(),
                target: wire.status.conditions.iter().position(|condition| condition.r#type == "DisruptionTarget"),
                tracking: wire.metadata.finalizers.iter().position(|finalizer| finalizer == JOB_TRACKING),
            },
            started,
            hidden_stop,
            held: wire.metadata.has_finalizer(names::POD_FINALIZER),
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
        let may_mislead = self.deletion.is_some() && self.hidden_stop != HiddenStop::Marked;
        let Some(earlier) = earlier.filter(|earlier| earlier.uid == self.uid && may_mislead) else { return self };
        let exited_zero = self.state == State::Succeeded || self.is_interrupted();
        let trouble = match earlier.trouble.as_deref() {
            None if earlier.state == State::Succeeded && !self.live => None,
            Some(trouble) if trouble.written_off && self.is_interrupted() => Some(trouble.clone()),
            Some(trouble) if self.is_forced_out() && trouble.lost && exited_zero => {
                Some(trouble.clone().exiting_zero())
            }
            Some(trouble) if self.is_forced_out() || (!trouble.lost && self.state == State::Lost) => {
                Some(trouble.clone())
            }
            _ => return self,
        };
        let Self { state, hidden_stop, .. } = *earlier;
        Arc::new(Self { state, hidden_stop, trouble: trouble.map(Box::new), ..(*self).clone() })
    }

    /// The same pod, marked with when its trouble was first seen. That is not known if it is first seen in a live read.
    pub fn sighted(self: Arc<Self>, earlier: Option<&Self>, is_watched: bool) -> Arc<Self> {
        let first = earlier.filter(|earlier| earlier.uid == self.uid).and_then(|earlier| earlier.troubled_in);
        match first.or(is_watched.then_some(self.handles.version)).filter(|_| self.trouble.is_some()) {
            Some(version) => Arc::new(Self { troubled_in: Some(version), ..(*self).clone() }),
            None => self,
        }
    }

    /// The program has failed, and its agent keeps the container running.
    pub fn holds_exit(&self) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.held)
    }

    /// The pod's work had not begun by then. A pod that has been restarted began long before its latest start.
    pub fn was_still_starting(&self, time: Time) -> bool {
        let has_begun = self.restart.as_ref().is_some_and(|restart| !restart.before_work);
        !has_begun && self.created <= time && !matches!(self.startup, Startup::Started(start) if start <= time)
    }

    /// When it last got further on its way to running.
    pub fn progressed_at(&self) -> Time {
        match self.startup {
            Startup::Started(time) if self.restart.is_none() => time.max(self.placed),
            _ if self.node.is_some() => self.placed,
            _ => self.created,
        }
    }

    pub fn agent(&self) -> Option<&Agent> {
        if let Injection::Done(agent) = &self.injection { Some(agent) } else { None }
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
