//! One pass over one AppWrapper: ask each decider, carry out its plan, and start again until none wants anything.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::json;
use tracing::warn;

use super::io::{Io, Report};
use super::observe::{Decider, Evidence, Question};
use super::{components, kept_log, launches, live, logs, placeholders, requests};
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::{DELETING_RESOURCES, Phase, Status};
use crate::config::policy::Policy;
use crate::decide::plan::{Create, Event, Gate, Plan, Read, Replacement, Timers};
use crate::model::error::{ApiError, Refusal, Result};
use crate::model::patch::{Patch, add};
use crate::model::pods::log_search::EmptyLogs;
use crate::model::request::{Collection, Write};
use crate::model::ruleset::Ruleset;
use crate::model::wakeups::Priority;
use crate::util::text::one_line;

/// More steps than the longest story has. Past it, other AppWrappers get their turn first.
const MOST_STEPS: usize = 24;
const NEXT_TURN: TimeDelta = TimeDelta::milliseconds(250);
/// For components that no watch reports on: their kind may not be watched, or their label was removed.
const UNWATCHED_POLL: TimeDelta = TimeDelta::seconds(3);
const CAPACITY_REPORT_INTERVAL: TimeDelta = TimeDelta::milliseconds(2500);
const CAPACITY_RETRY: TimeDelta = TimeDelta::seconds(2);

/// What is worth keeping from one pass to the next. Losing it costs a request, never an outcome.
#[derive(Default, PartialEq)]
pub(crate) struct Memo {
    last_log_activity: Option<Time>,
    empty_logs: EmptyLogs,
    capacity_quiet_until: Option<Time>,
    /// By decider, the last events that described a wait.
    notices: [Vec<Event>; 3],
    /// By UID, the replaced pods that have been reported, and when.
    replacements: BTreeMap<String, Time>,
    /// A tear-down has had one live look at its components.
    teardown_checked: bool,
    /// The last live read found a component that the world lacks.
    has_unwatched: bool,
    /// The attempt whose log has been seen to, while it is torn down.
    kept_log: Option<i64>,
}

struct Pass<'a, I> {
    io: &'a I,
    key: &'a Key,
    memo: &'a mut Memo,
    rules: Arc<Ruleset>,
    evidence: Evidence,
    /// This pass has read or written the AppWrapper, so the world is known not to be behind. It can be behind the
    /// last leader's writes, or behind one of our own whose reply was lost.
    current: bool,
    /// As the deciders so far in this step have left them.
    gate: Gate,
    timers: Timers,
}

/// None if the AppWrapper is gone.
type Subject<'a> = Option<(&'a AppWrapper, &'a Policy)>;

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
    let (evidence, gate, timers) = Default::default();
    let mut pass = Pass { io, key, memo, rules, evidence, current: false, gate, timers };
    if is_blind {
        pass.catch_up().await?;
    }
    let mut job_side_error = None;
    for _ in 0..MOST_STEPS {
        if pass.step(&mut job_side_error).await? == Flow::Done {
            if is_blind && pass.cached().is_some_and(|appwrapper| !appwrapper.status.is_finished()) {
                pass.timers.set(Priority::Routine, io.now() + UNWATCHED_POLL);
            }
            return job_side_error.map_or(Ok(pass.timers), Err);
        }
    }
    pass.timers.set(Priority::Routine, io.now() + NEXT_TURN);
    Ok(pass.timers)
}

impl<I: Io> Pass<'_, I> {
    /// Neither Kueue's trouble nor the autoscaler's may keep the lifecycle from acting on a fault.
    async fn step(&mut self, job_side_error: &mut Option<ApiError>) -> Result<Flow> {
        let appwrapper = self.cached();
        let policy = appwrapper.as_deref().map(|appwrapper| self.rules.policy(appwrapper));
        let subject = appwrapper.as_deref().zip(policy.as_ref());
        if subject.is_none() {
            *self.memo = Memo::default();
            self.io.world().pods.forget_departed(self.key, None);
        }
        (self.gate, self.timers) = Default::default();
        for decider in Decider::IN_ORDER {
            match (self.consult(decider, subject).await, decider) {
                (Ok(Flow::Done), _) => {}
                (Err(_), Decider::JobSide) if job_side_error.is_some() => self.gate = Gate::Closed,
                (Err(error), Decider::JobSide) => {
                    (*job_side_error, self.evidence.job_side_failed) = (Some(error), true);
                    return Ok(Flow::Again);
                }
                (Err(error), Decider::GangCapacity) => {
                    warn!(error = one_line(&error.to_string(), 1000), "a gang-capacity step failed; trying again");
                    self.timers.set(Priority::Routine, self.io.now() + CAPACITY_RETRY);
                    self.gate = self.gate.max(Gate::AwaitingRoom);
                }
                (flow, _) => return flow,
            }
        }
        Ok(Flow::Done)
    }

    /// Does what the watches on AppWrappers and Workloads no longer can.
    async fn catch_up(&mut self) -> Result<()> {
        self.is_current(None).await?;
        let Some(appwrapper) = self.cached() else { return Ok(()) };
        live::workloads(self.io, self.key, &appwrapper).await.map(drop)
    }

    fn cached(&self) -> Option<Arc<AppWrapper>> {
        self.io.world().appwrappers.get(self.key).cloned()
    }

    async fn consult(&mut self, decider: Decider, subject: Subject<'_>) -> Result<Flow> {
        let lifecycle_of = subject.filter(|_| decider == Decider::Lifecycle).map(|(appwrapper, _)| appwrapper);
        let mut all_watched = true;
        if let Some(appwrapper) = lifecycle_of {
            self.evidence.snapshot.take_if(|it| appwrapper.status.phase == Phase::Running && !it.is_for_verdicts);
            all_watched = live::watch_components(self.io, appwrapper).await?;
            self.read_what_no_watch_shows(appwrapper, all_watched).await?;
        }
        if let Some(appwrapper) = lifecycle_of.filter(|_| subject.is_some_and(|(_, policy)| policy.capture_log_tail)) {
            kept_log::keep(self.io, appwrapper, &mut self.memo.kept_log).await;
        }
        let mut plan = self.ask(decider, subject);
        while let Some((read, (appwrapper, _))) = plan.reads.iter().find(|read| **read != Read::AppWrapper).zip(subject)
        {
            self.read(read, appwrapper).await?;
            plan = self.ask(decider, subject);
        }
        self.spend_evidence(decider, &plan);
        if plan.reads.contains(&Read::AppWrapper) && !self.is_current(subject).await? {
            return Ok(Flow::Again);
        }
        self.gate = self.gate.max(plan.gate);
        self.timers.merge(plan.timers);
        if let Some(appwrapper) = lifecycle_of {
            self.poll_if_unwatched(appwrapper, &plan, all_watched);
            self.report_replacements(appwrapper, &plan.replacements);
        }
        match subject {
            Some((appwrapper, policy)) => self.carry_out(decider, plan, appwrapper, policy).await,
            None if plan.changes_nothing() => Ok(Flow::Done),
            None => self.write_all(&plan.writes).await.map(|_| Flow::Again),
        }
    }

    fn ask(&mut self, decider: Decider, subject: Subject) -> Plan {
        self.evidence.logs.last_activity = self.memo.last_log_activity;
        self.evidence.capacity.quiet_until = self.memo.capacity_quiet_until;
        let (key, evidence, gate, seed, now) = (self.key, &self.evidence, self.gate, self.io.random(), self.io.now());
        Question { key, subject, evidence, gate, seed, now }.put_to(decider, self.io)
    }

    async fn read(&mut self, read: &Read, appwrapper: &AppWrapper) -> Result<()> {
        let (io, key, evidence) = (self.io, self.key, &mut self.evidence);
        match read {
            Read::AppWrapper => {}
            Read::Workloads => evidence.workloads = Some(live::workloads(io, key, appwrapper).await?),
            Read::ComponentsAndPods => {
                let snapshot = live::snapshot(io, &self.rules, key, appwrapper).await?;
                self.memo.has_unwatched = snapshot.has_unwatched;
                // The cache may have named other pods than those that run.
                evidence.logs.all_silent =
                    evidence.logs.all_silent && evidence.searched == logs::sources(&snapshot.pods);
                evidence.snapshot = Some(snapshot);
            }
            Read::NodeLeases => live::node_leases(io).await,
            Read::Placeholders(reservation) => {
                placeholders::refresh(io, key.namespace(), reservation).await?;
                evidence.capacity.placeholders_are_live = true;
            }
            Read::Logs(since) => {
                evidence.searched = match &evidence.snapshot {
                    Some(snapshot) => logs::sources(&snapshot.pods),
                    None => logs::sources(io.world().pods.of(key)),
                };
                let activity = logs::activity(io, key, &evidence.searched, *since, &mut self.memo.empty_logs).await;
                self.memo.last_log_activity = activity.max(self.memo.last_log_activity);
                evidence.logs.all_silent = activity.is_none();
            }
            Read::Launches(waiting) => {
                evidence.capacity.explanation = Some(launches::explain(io, key.namespace(), waiting).await);
            }
        }
        Ok(())
    }

    /// What was read for one plan does not vouch for the next.
    fn spend_evidence(&mut self, decider: Decider, plan: &Plan) {
        match decider {
            Decider::JobSide => self.evidence.workloads = None,
            Decider::GangCapacity => {
                let findings = std::mem::take(&mut self.evidence.capacity);
                if findings.refusal.is_some() || findings.explanation.is_some() {
                    self.memo.capacity_quiet_until = Some(self.io.now() + CAPACITY_REPORT_INTERVAL);
                }
                self.memo.capacity_quiet_until.take_if(|_| plan.changes_nothing() && !plan.parks);
            }
            Decider::Lifecycle => {}
        }
    }

    async fn read_what_no_watch_shows(&mut self, appwrapper: &AppWrapper, all_watched: bool) -> Result<()> {
        let tearing_down = appwrapper.status.conditions.is_true(DELETING_RESOURCES) && appwrapper.is_ours();
        let world_suffices = all_watched && !self.memo.has_unwatched && (!tearing_down || self.memo.teardown_checked);
        if !world_suffices && self.evidence.snapshot.is_none() {
            self.read(&Read::ComponentsAndPods, appwrapper).await?;
        }
        self.memo.teardown_checked = tearing_down;
        Ok(())
    }

    /// What the watches disagree with now, they may never report the end of.
    fn poll_if_unwatched(&mut self, appwrapper: &AppWrapper, plan: &Plan, all_watched: bool) {
        let status = plan.status.as_ref().unwrap_or(&appwrapper.status);
        let awaits_change = status.phase == Phase::Running || status.conditions.is_true(DELETING_RESOURCES);
        let in_doubt = !all_watched || self.memo.has_unwatched || plan.status.is_none();
        if self.evidence.snapshot.is_some() && awaits_change && in_doubt {
            self.timers.set(Priority::Routine, self.io.now() + UNWATCHED_POLL);
        }
    }

    /// Whether `seen` is what the API server holds.
    async fn is_current(&mut self, seen: Subject<'_>) -> Result<bool> {
        if !self.current {
            requests::refresh(self.io, &Collection::AppWrappers, self.key).await?;
            self.current = true;
        }
        let version = |appwrapper: &AppWrapper| appwrapper.metadata.resource_version.clone();
        Ok(self.cached().as_deref().map(version) == seen.map(|(seen, _)| version(seen)))
    }

    async fn carry_out(
        &mut self,
        decider: Decider,
        plan: Plan,
        appwrapper: &AppWrapper,
        policy: &Policy,
    ) -> Result<Flow> {
        if plan.changes_nothing() {
            self.evidence.creation.take_if(|_| decider == Decider::Lifecycle);
            self.notice(decider, appwrapper, plan.events);
            return Ok(Flow::Done);
        }
        let Plan { status, writes, create, mut events, .. } = plan;
        let mut flow = if writes.is_empty() && create.is_none() { Flow::Done } else { Flow::Again };
        if let Some(status) = &status {
            if !self.store(appwrapper, status).await? {
                return Ok(Flow::Again);
            }
            self.emit(appwrapper, &std::mem::take(&mut events));
            // An older CRD prunes some fields, and a write of those alone changes nothing.
            if self.cached().is_none_or(|stored| stored.status != appwrapper.status) {
                flow = Flow::Again;
            }
        }
        if decider == Decider::Lifecycle {
            // A create that failed is tried again when its timer says so.
            if self.evidence.creation.take().is_some()
                && status.as_ref().is_some_and(|new| new.phase == Phase::Resuming)
            {
                return Ok(Flow::Done);
            }
            self.evidence.snapshot.take_if(|_| !writes.is_empty() || create.is_some());
        }
        match self.write_all(&writes).await {
            Ok(true) => self.emit(appwrapper, &events),
            Ok(false) => {}
            Err(error) => {
                // The user is the one who can mend what Kueue finds invalid.
                let is_mendable =
                    matches!(error.refusal(), Some(Refusal::BadRequest | Refusal::Forbidden | Refusal::Invalid));
                if is_mendable && decider == Decider::JobSide && writes[0].collection == Collection::Workloads {
                    let words = format!("Its Workload was refused: {error}");
                    self.notice(decider, appwrapper, vec![Event::warning("WorkloadRefused", words)]);
                }
                return Err(error);
            }
        }
        if let Some(create) = create {
            let stored = status.map(|status| AppWrapper { status, ..appwrapper.clone() });
            self.create(create, stored.as_ref().unwrap_or(appwrapper), policy).await?;
        }
        Ok(flow)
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

    async fn create(&mut self, create: Create, appwrapper: &AppWrapper, policy: &Policy) -> Result<()> {
        let (io, rules, evidence) = (self.io, &self.rules, &mut self.evidence);
        match create {
            Create::Components(lacking) => {
                evidence.creation = Some(components::create(io, rules, appwrapper, policy, &lacking).await?);
            }
            Create::Placeholders(shapes) => {
                let refusal = placeholders::create(io, rules, appwrapper, policy, shapes).await.err();
                evidence.capacity.refusal = refusal.map(|error| format!("A placeholder cannot be created: {error}"));
            }
        }
        Ok(())
    }

    fn emit(&self, appwrapper: &AppWrapper, events: &[Event]) {
        events.iter().for_each(|event| self.io.report(appwrapper, Report::Event(event)));
    }

    fn report_replacements(&mut self, appwrapper: &AppWrapper, replacements: &[Replacement]) {
        let now = self.io.now();
        for Replacement { pod_uid, cause, message } in replacements {
            if self.memo.replacements.insert(pod_uid.clone(), now).is_none() {
                self.emit(appwrapper, &[Event::normal("PodReplaced", message)]);
                self.io.report(appwrapper, Report::PodReplaced(*cause));
            }
        }
        self.memo.replacements.retain(|_, listed| now - *listed <= Replacement::NEWS_FOR);
    }

    /// Emits events that describe a wait, unless they are the ones that were emitted last.
    fn notice(&mut self, decider: Decider, appwrapper: &AppWrapper, events: Vec<Event>) {
        if self.memo.notices[decider as usize] != events {
            self.emit(appwrapper, &events);
            self.memo.notices[decider as usize] = events;
        }
    }
}
