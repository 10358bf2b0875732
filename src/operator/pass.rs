//! One pass over one AppWrapper: decide, carry out, and decide again until there is nothing left to do.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::context::{self, Context};
use super::live::Snapshot;
use super::transitions;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::{DELETING_RESOURCES, Phase, Status};
use crate::client::requests::Result;
use crate::config::policy::Policy;
use crate::decide::lifecycle::decide;
use crate::decide::lifecycle::observation::{Creation, Gate, LogEvidence, Observation};
use crate::decide::lifecycle::plan::{Action, Event, Plan};
use crate::model::components::object::Object;
use crate::model::pods::group::PodGroup;
use crate::model::pods::log_search::EmptyLogs;
use crate::model::resource::Raw;

/// More steps than the longest story has. Past it, other AppWrappers get their turn first.
const MOST_STEPS: usize = 16;
/// For components that no watch reports on: their kind may not be watched, or their label was removed.
const UNWATCHED_POLL: TimeDelta = TimeDelta::seconds(3);

/// What is worth keeping from one pass to the next. Losing it costs a request, never an outcome.
#[derive(Default, PartialEq)]
pub(crate) struct Memo {
    pub last_log_activity: Option<Time>,
    pub empty_logs: EmptyLogs,
    pub capacity_quiet_until: Option<Time>,
    /// The last event that described a wait.
    notice: Option<Event>,
    /// A tear-down has had one live look at its components.
    teardown_checked: bool,
    /// The last live read found a component that the cache lacks.
    pub has_unwatched: bool,
}

pub(crate) struct Pass<'a> {
    pub context: &'a Context,
    pub key: &'a Key,
    pub memo: &'a mut Memo,
    /// This pass has read or written the AppWrapper, so the cache is known not to be behind.
    current: bool,
    /// Good until the next action.
    pub snapshot: Option<Snapshot>,
    pub creation: Option<Creation>,
    pub logs_were_silent: bool,
    has_deleted: bool,
    wake: Option<Time>,
}

#[derive(PartialEq)]
pub(crate) enum Flow {
    /// Something changed, so earlier decisions no longer hold.
    Again,
    Done,
}

/// Returns the next deadline.
pub(crate) async fn run(context: &Context, key: &Key, memo: &mut Memo) -> Result<Option<Time>> {
    let mut pass = Pass {
        context,
        key,
        memo,
        current: false,
        snapshot: None,
        creation: None,
        logs_were_silent: false,
        has_deleted: false,
        wake: None,
    };
    // Kueue's trouble must not keep the lifecycle from acting on a fault.
    let mut job_side_error = None;
    for _ in 0..MOST_STEPS {
        pass.wake = None;
        let flow = match context.appwrappers.get(key) {
            None => pass.forget().await?,
            Some(appwrapper) if appwrapper.unreadable.is_some() => pass.tell_unreadable(&appwrapper).await?,
            Some(appwrapper) => {
                let policy = Policy::new(&context.settings.fault_tolerance, &appwrapper.metadata.annotations);
                let gate = match job_side_error {
                    Some(_) => Ok(Some(Gate::Closed)),
                    None => pass.job_side(&appwrapper, &policy).await,
                };
                match gate {
                    Ok(Some(gate)) => match pass.gang_capacity(&appwrapper, &policy, gate).await {
                        Some(gate) => pass.lifecycle(&appwrapper, &policy, gate).await?,
                        None => Flow::Again,
                    },
                    Ok(None) => Flow::Again,
                    Err(error) => {
                        job_side_error = Some(error);
                        Flow::Again
                    }
                }
            }
        };
        if flow == Flow::Done {
            return job_side_error.map_or(Ok(pass.wake), Err);
        }
    }
    Ok(Some(Utc::now() + TimeDelta::milliseconds(250)))
}

impl Pass<'_> {
    pub fn wake_at(&mut self, time: Option<Time>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }

    /// Emits an event that describes a wait, unless it is the one that was emitted last.
    pub fn notice(&mut self, appwrapper: &AppWrapper, event: Option<Event>) {
        if let Some(event) = event.as_ref().filter(|_| self.memo.notice != event) {
            self.context.events.on_appwrapper(appwrapper, event);
        }
        self.memo.notice = event;
    }

    async fn forget(&mut self) -> Result<Flow> {
        *self.memo = Memo::default();
        self.context.index.world().forget_departed(self.key);
        self.release_room().await?;
        self.release_orphans().await
    }

    async fn tell_unreadable(&mut self, appwrapper: &AppWrapper) -> Result<Flow> {
        let problem = appwrapper.unreadable.as_deref().unwrap_or_default();
        let words = format!("This AppWrapper cannot be read, so nothing is done with it. It can be deleted. {problem}");
        self.notice(appwrapper, Some(Event::warning("Unreadable", words)));
        if appwrapper.metadata.is_deleting() && appwrapper.metadata.has_finalizer(crate::api::names::FINALIZER) {
            return self.set_finalizer(appwrapper, false).await;
        }
        Ok(Flow::Done)
    }

    /// Whether `seen` is what the API server holds. A cache can be behind the last leader's writes, or behind one of
    /// our own whose reply was lost.
    pub async fn is_current(&mut self, seen: Option<&AppWrapper>) -> Result<bool> {
        if self.current {
            return Ok(true);
        }
        let latest = self.refresh().await?;
        Ok(latest.as_deref().map(|latest| &latest.metadata.resource_version)
            == seen.map(|seen| &seen.metadata.resource_version))
    }

    async fn refresh(&mut self) -> Result<Option<Arc<AppWrapper>>> {
        let cache = &self.context.appwrappers;
        let held = cache.get(self.key);
        match self.context.cluster.get(&context::appwrappers(), self.key).await? {
            Some(latest) => cache.note(&latest),
            None => cache.forget(self.key, |now_held| held.as_deref() == Some(now_held)),
        }
        self.current = true;
        Ok(cache.get(self.key))
    }

    /// Applies JSON patch operations, on the condition that nobody has written since. Returns whether that held.
    pub async fn patch(&mut self, appwrapper: &AppWrapper, operations: Vec<Value>) -> Result<bool> {
        let answer =
            self.context.cluster.patch(&context::appwrappers(), self.key, conditional(appwrapper, operations)).await;
        self.note_write(answer).await
    }

    pub(crate) async fn write_status(&mut self, appwrapper: &AppWrapper, status: &Status) -> Result<bool> {
        let patch = conditional(appwrapper, vec![json!({"op": "add", "path": "/status", "value": status})]);
        let answer = self.context.cluster.patch_status(&context::appwrappers(), self.key, patch).await;
        self.note_write(answer).await
    }

    async fn note_write(&mut self, answer: Result<Raw>) -> Result<bool> {
        match answer {
            Ok(stored) => {
                self.context.appwrappers.note(&stored);
                self.current = true;
                Ok(true)
            }
            Err(error) if matches!(error.code(), 404 | 409) => self.refresh().await.map(|_| false),
            Err(error) => {
                self.current = false;
                Err(error)
            }
        }
    }

    async fn lifecycle(&mut self, appwrapper: &AppWrapper, policy: &Policy, gate: Gate) -> Result<Flow> {
        let plan = self.plan(appwrapper, policy, gate).await?;
        self.wake_at(plan.wake);
        let mut changed = plan.status != appwrapper.status;
        if changed {
            if !self.write_status(appwrapper, &plan.status).await? {
                return Ok(Flow::Again);
            }
            transitions::record(&self.context.metrics, appwrapper, &plan.status);
            // An older CRD prunes some fields, and a write of those alone changes nothing.
            changed = self.context.appwrappers.get(self.key).is_none_or(|stored| stored.status != appwrapper.status);
        } else if plan.actions.iter().any(Action::is_unconditional) && !self.is_current(Some(appwrapper)).await? {
            return Ok(Flow::Again);
        }
        plan.events.iter().for_each(|event| self.context.events.on_appwrapper(appwrapper, event));
        if self.creation.take().is_some() && plan.status.phase == Phase::Resuming {
            return Ok(Flow::Done);
        }
        if plan.actions.is_empty() {
            return Ok(if changed { Flow::Again } else { Flow::Done });
        }

        let stored = AppWrapper { status: plan.status, ..appwrapper.clone() };
        let deletes = plan.actions.iter().any(|action| matches!(action, Action::Delete { .. }));
        let flow = self.carry_out(&stored, policy, &plan.actions).await?;
        // A second round of deletes would only repeat the first.
        let first_deletes = deletes && !std::mem::replace(&mut self.has_deleted, true);
        Ok(if changed || first_deletes { Flow::Again } else { flow })
    }

    async fn plan(&mut self, appwrapper: &AppWrapper, policy: &Policy, gate: Gate) -> Result<Plan> {
        let status = &appwrapper.status;
        let all_watched = self.context.components.watch_all(self.context, appwrapper).await?;
        let tearing_down = status.conditions.is_true(DELETING_RESOURCES) && appwrapper.is_ours();
        let caches_suffice = all_watched && !self.memo.has_unwatched && (!tearing_down || self.memo.teardown_checked);
        if self.snapshot.is_none() {
            if caches_suffice {
                self.memo.teardown_checked &= tearing_down;
                let plan = self.decide(appwrapper, policy, gate);
                if !plan.needs_live_read {
                    return Ok(plan);
                }
            }
            self.snapshot = Some(self.read_live(appwrapper).await?);
        }
        self.memo.teardown_checked = tearing_down;
        let plan = self.decide(appwrapper, policy, gate);
        let awaits_change = plan.status.phase == Phase::Running || plan.status.conditions.is_true(DELETING_RESOURCES);
        if awaits_change && (!all_watched || self.memo.has_unwatched || plan.status == *status) {
            // What the caches disagree with now, they may never report the end of.
            self.wake_at(Some(Utc::now() + UNWATCHED_POLL));
        }
        Ok(plan)
    }

    fn decide(&self, appwrapper: &AppWrapper, policy: &Policy, gate: Gate) -> Plan {
        let mut world = self.context.index.world();
        if appwrapper.status.phase != Phase::Running {
            world.forget_departed(self.key);
        }
        let (none, cached);
        let (pods, objects): (&PodGroup, &[Object]) = match &self.snapshot {
            Some(snapshot) => (&snapshot.pods, &snapshot.objects),
            None => {
                none = PodGroup::default();
                cached = super::live::cached_objects(&world, self.key, appwrapper);
                (world.pods.get(self.key).unwrap_or(&none), &cached)
            }
        };
        decide(&Observation {
            appwrapper,
            policy,
            kinds: &self.context.kinds,
            fleet: &world.fleet,
            pods,
            objects,
            live: self.snapshot.is_some(),
            gate,
            creation: self.creation.as_ref(),
            logs: LogEvidence { last_activity: self.memo.last_log_activity, all_silent: self.logs_were_silent },
            seed: fastrand::u64(..),
            now: Utc::now(),
        })
    }
}

fn conditional(appwrapper: &AppWrapper, mut operations: Vec<Value>) -> Value {
    operations.push(
        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": appwrapper.metadata.resource_version}),
    );
    operations.into()
}
