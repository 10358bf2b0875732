//! One pass over one AppWrapper: ask each decider, carry out its plan, and start again until none wants anything.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::json;

use super::deciders::gang_capacity::GangCapacityDecider;
use super::deciders::job_side::JobSideDecider;
use super::deciders::lifecycle::{self, LifecycleDecider, UNWATCHED_POLL};
use super::deciders::{Decider, Recovery, Subject, Turn};
use super::io::{Io, Report};
use super::{live, requests};
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::Status;
use crate::decide::plan::{Event, Gate, Plan, Read, Timers};
use crate::model::error::{Refusal, Result};
use crate::model::patch::{Patch, add};
use crate::model::request::{Collection, Write};
use crate::model::ruleset::Ruleset;
use crate::model::wakeups::Priority;

/// More steps than the longest story has. Past it, other AppWrappers get their turn first.
const MOST_STEPS: usize = 24;
const NEXT_TURN: TimeDelta = TimeDelta::milliseconds(250);

/// What is worth keeping from one pass to the next. Losing it costs a request, never an outcome.
#[derive(Default, PartialEq)]
pub(crate) struct Memo {
    gang_capacity: Option<Time>,
    lifecycle: lifecycle::Memory,
    /// By decider, the last events that described a wait.
    notices: [Vec<Event>; 3],
}

struct Pass<'a, I> {
    io: &'a I,
    key: &'a Key,
    rules: &'a Ruleset,
    /// This pass has read or written the AppWrapper, so the world is known not to be behind. It can be behind the
    /// last leader's writes, or behind one of our own whose reply was lost.
    current: bool,
    /// The deciders so far in this step have left the gate and the timers so.
    gate: Gate,
    timers: Timers,
}

#[derive(PartialEq)]
enum Flow {
    /// Something changed, so earlier decisions no longer hold.
    Again,
    Done,
}

/// Returns the next deadlines.
pub(crate) async fn run(io: &impl Io, key: &Key, memo: &mut Memo) -> Result<Timers> {
    let (rules, is_blind) = {
        let mut world = io.world();
        world.wakeups.parked.remove(key);
        (
            world.rules.clone(),
            [Collection::AppWrappers, Collection::Workloads].iter().any(|it| world.stale.contains(it)),
        )
    };
    let mut pass = Pass { io, key, rules: &rules, current: false, gate: Gate::default(), timers: Timers::default() };
    if is_blind {
        pass.catch_up().await?;
    }
    let mut job_side = JobSideDecider::default();
    let mut gang_capacity = GangCapacityDecider::new(&mut memo.gang_capacity);
    let mut lifecycle = LifecycleDecider::new(&mut memo.lifecycle);
    let [first, second, third] = &mut memo.notices;
    for _ in 0..MOST_STEPS {
        let appwrapper = pass.cached();
        let policy = appwrapper.as_deref().map(|appwrapper| io.world().policy(&appwrapper.metadata));
        let subject = appwrapper.as_deref().zip(policy.as_ref());
        (pass.gate, pass.timers) = Default::default();
        // A namespace's objects are all deleted with it, which is nobody's failure, and none can be created. Its
        // pods go before the AppWrapper does, so they must be let go as if it had gone.
        let is_doomed =
            subject.is_some_and(|(it, _)| !it.metadata.is_deleting() && io.world().is_terminating(key.namespace()));
        // Each decider may close the gate on those after it.
        let is_done = (is_doomed
            || (pass.give_turn(&mut job_side, subject, first).await? == Flow::Done
                && pass.give_turn(&mut gang_capacity, subject, second).await? == Flow::Done))
            && pass.give_turn(&mut lifecycle, subject.filter(|_| !is_doomed), third).await? == Flow::Done;
        if is_done {
            if is_blind && pass.cached().is_some_and(|appwrapper| !appwrapper.status.is_finished()) {
                pass.timers.set(Priority::Routine, io.now() + UNWATCHED_POLL);
            }
            return job_side.error.map_or(Ok(pass.timers), Err);
        }
    }
    pass.timers.set(Priority::Routine, io.now() + NEXT_TURN);
    Ok(pass.timers)
}

impl<I: Io> Pass<'_, I> {
    /// Does what the watches on AppWrappers and Workloads no longer can.
    async fn catch_up(&mut self) -> Result<()> {
        self.is_current(None).await?;
        let Some(appwrapper) = self.cached() else { return Ok(()) };
        live::workloads(self.io, self.key, &appwrapper).await.map(drop)
    }

    fn cached(&self) -> Option<Arc<AppWrapper>> {
        self.io.world().appwrappers.get(self.key).cloned()
    }

    async fn give_turn(
        &mut self,
        decider: &mut impl Decider<I>,
        subject: Subject<'_>,
        notices: &mut Vec<Event>,
    ) -> Result<Flow> {
        let turn = Turn { io: self.io, key: self.key, rules: self.rules, subject, gate: self.gate };
        match self.consult(decider, &turn, notices).await {
            Ok(flow) => Ok(flow),
            Err(error) => match decider.recover(&turn, error)? {
                Recovery::AskAgain => Ok(Flow::Again),
                Recovery::GoOn(plan) => {
                    self.heed(&plan);
                    Ok(Flow::Done)
                }
            },
        }
    }

    fn heed(&mut self, plan: &Plan) {
        self.gate = self.gate.max(plan.gate);
        self.timers.merge(plan.timers);
    }

    async fn consult(
        &mut self,
        decider: &mut impl Decider<I>,
        turn: &Turn<'_, I>,
        notices: &mut Vec<Event>,
    ) -> Result<Flow> {
        let mut plan = decider.plan(turn).await?;
        if plan.reads.contains(&Read::AppWrapper) && !self.is_current(turn.subject).await? {
            return Ok(Flow::Again);
        }
        self.heed(&plan);
        let Some((appwrapper, policy)) = turn.subject else {
            notices.clear();
            return if plan.changes_nothing() {
                Ok(Flow::Done)
            } else {
                self.write_all(&plan.writes).await.map(|_| Flow::Again)
            };
        };
        if plan.changes_nothing() {
            decider.stored(&plan);
            self.notice(notices, appwrapper, plan.events);
            return Ok(Flow::Done);
        }
        let mut events = std::mem::take(&mut plan.events);
        if let Some(status) = &plan.status {
            if !self.store(appwrapper, status).await? {
                return Ok(Flow::Again);
            }
            self.emit(appwrapper, &std::mem::take(&mut events));
        }
        if !decider.stored(&plan) {
            return Ok(Flow::Done);
        }
        let went_through = self.write_all(&plan.writes).await.inspect_err(|error| {
            decider
                .explain(&plan.writes, error)
                .into_iter()
                .for_each(|event| self.notice(notices, appwrapper, vec![event]));
        })?;
        // A status that was too large is stored abridged, which may be what was there already.
        let is_news = !plan.writes.is_empty()
            || plan.create.is_some()
            || self.cached().is_none_or(|it| it.status != appwrapper.status);
        if went_through {
            self.emit(appwrapper, &events);
        }
        if let Some(create) = plan.create {
            let stored = plan.status.map(|status| AppWrapper { status, ..appwrapper.clone() });
            decider
                .create(&Turn { subject: Some((stored.as_ref().unwrap_or(appwrapper), policy)), ..*turn }, create)
                .await?;
        }
        Ok(if is_news { Flow::Again } else { Flow::Done })
    }

    /// Returns whether `seen` is what the API server holds.
    async fn is_current(&mut self, seen: Subject<'_>) -> Result<bool> {
        if !self.current {
            requests::refresh(self.io, &Collection::AppWrappers, self.key).await?;
            self.current = true;
        }
        let version = |appwrapper: &AppWrapper| appwrapper.metadata.resource_version.clone();
        Ok(self.cached().as_deref().map(version) == seen.map(|(seen, _)| version(seen)))
    }

    /// Returns false if somebody else wrote first.
    async fn store(&mut self, appwrapper: &AppWrapper, status: &Status) -> Result<bool> {
        let write = |status: &Status| {
            let patch = Patch::Json(vec![add("/status", json!(status))]);
            [Write::patch_status(Collection::AppWrappers, &appwrapper.metadata, patch)]
        };
        let stored = match self.write_all(&write(status)).await {
            Err(error) if error.is(Refusal::TooLarge) => self.write_all(&write(&status.abridged())).await?,
            outcome => outcome?,
        };
        if stored {
            self.io.report(appwrapper, Report::Stored(status));
        }
        Ok(stored)
    }

    /// Returns whether nobody else wrote first.
    async fn write_all(&mut self, writes: &[Write]) -> Result<bool> {
        let attempts = writes.iter().map(|write| requests::attempt(self.io, write)).collect();
        let outcome = requests::side_by_side(attempts).await;
        if writes.iter().any(|write| write.collection == Collection::AppWrappers) {
            self.current = outcome.is_ok();
        }
        Ok(outcome?.into_iter().all(|went_through| went_through))
    }

    fn emit(&self, appwrapper: &AppWrapper, events: &[Event]) {
        events.iter().for_each(|event| self.io.report(appwrapper, Report::Event(event)));
    }

    /// Emits events that describe a wait, unless they are the ones that were emitted last.
    fn notice(&self, last: &mut Vec<Event>, appwrapper: &AppWrapper, events: Vec<Event>) {
        if *last != events {
            self.emit(appwrapper, &events);
            *last = events;
        }
    }
}
