//! Shows the lifecycle its part of the world, or what was read live in its place, and creates its components.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::turn::{Decider, Recovery, Turn};
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::names;
use crate::api::status::{DELETING_RESOURCES, Phase};
use crate::config::policy::Policy;
use crate::decide::gang::backoff::final_eviction;
use crate::decide::lifecycle::observation::{Copies, Creation, LogEvidence, Observation};
use crate::decide::lifecycle::{self, Upkeep};
use crate::decide::plan::{Create, Event, Plan, Read, Replacement};
use crate::model::error::{ApiError, Refusal, Result};
use crate::model::inquiry::Inquiry;
use crate::model::kueue::names::{EVICTED, FAILED_TO_START, FINISHED};
use crate::model::pipeline::{self, Outcomes};
use crate::model::pods::intervention::release;
use crate::model::pods::log_search::EmptyLogs;
use crate::model::pods::stops::{Stops, stop_of};
use crate::model::request::Write;
use crate::model::world::World;
use crate::reconcile::io::{Io, Report};
use crate::reconcile::live::{self, Snapshot};
use crate::reconcile::logs::{self, Source};
use crate::reconcile::{components, history, inquiry, kept_log, runtimes, stops};

/// For what no watch reports on: its kind may not be watched, or its label was removed.
pub(in crate::reconcile) const UNWATCHED_POLL: TimeDelta = TimeDelta::seconds(3);

const AFTER_REFUSAL: TimeDelta = TimeDelta::minutes(1);

/// More than any decision needs. A read may make no request, so one that never satisfied it would stop every pass.
const MOST_READS: usize = 12;

/// What lasts from pass to pass.
#[derive(Default, PartialEq)]
pub(in crate::reconcile) struct Memory {
    last_log_activity: Option<Time>,
    empty_logs: EmptyLogs,
    /// The last one, and the number of its attempt.
    inquiry: Option<Box<(Inquiry, i64)>>,
    /// By UID, the replaced pods that have been reported, and when.
    replacements: BTreeMap<String, Time>,
    /// A tear-down has had one live look at its components.
    teardown_checked: bool,
    /// The last live read found a component that the world lacks.
    has_unwatched: bool,
    copies: Copies,
    stops: Stops,
    /// A policy that refuses a finalizer would refuse it again at once.
    no_precautions_until: Option<Time>,
}

pub(in crate::reconcile) struct LifecycleDecider<'a> {
    memory: &'a mut Memory,
    /// A snapshot is good until the next write.
    snapshot: Option<Snapshot>,
    creation: Option<Creation>,
    /// The pods whose logs were all silent at the last search.
    silent: Option<Vec<Source>>,
    /// A predecessor may come and go between two passes, so this is good for one.
    history: Outcomes,
    /// The writes of the last plan, if they were only upkeep.
    upkeep: Option<Upkeep>,
}

impl<I: Io> Decider<I> for LifecycleDecider<'_> {
    async fn plan(&mut self, turn: &Turn<'_, I>) -> Result<Plan> {
        let Some((appwrapper, policy)) = turn.subject else {
            *self.memory = Memory::default();
            let mut world = turn.io.world();
            world.pods.forget_departed(turn.key, None);
            let releases = Upkeep::Releases(lifecycle::release_all(world.pods.of(turn.key)));
            let mut plan = self.with_upkeep(Plan::default(), releases, turn, &mut world);
            plan.reads.retain(|_| !world.is_terminating(turn.key.namespace()));
            return Ok(plan);
        };
        let status = &appwrapper.status;
        self.memory.copies.log_of_attempt.take_if(|_| !status.is_deployed());
        self.memory.copies.runtimes &= status.attempt.number == 0;
        let is_unmarked =
            status.finished_at.is_some() && !appwrapper.metadata.annotations.contains_key(names::FINISHED);
        self.memory.copies.record &= is_unmarked || appwrapper.metadata.is_deleting();
        self.memory.stops.retain(|_, _| status.is_active());
        self.snapshot.take_if(|it| status.phase == Phase::Running && !it.is_for_verdicts);
        let is_current =
            |number| number == status.attempt.number && status.phase == Phase::Running && !status.is_ready();
        self.memory.inquiry.take_if(|last| !is_current(last.1));
        let all_watched = live::watch_components(turn.io, appwrapper).await?;
        self.read_what_no_watch_shows(turn, appwrapper, all_watched).await?;
        let mut plan = self.ask(turn, appwrapper, policy);
        for reads in 0.. {
            let Some(read) = plan.reads.iter().find(|read| **read != Read::AppWrapper) else { break };
            if reads == MOST_READS {
                return Ok(Plan::default().waking(turn.io.now() + UNWATCHED_POLL));
            }
            self.read(turn, read, appwrapper).await?;
            plan = self.ask(turn, appwrapper, policy);
        }
        self.report_replacements(turn.io, appwrapper, &plan.replacements);
        // What the watches disagree with now, they may never report the end of.
        let status = plan.status.as_ref().unwrap_or(status);
        let awaits_change = status.phase == Phase::Running || status.conditions.is_true(DELETING_RESOURCES);
        let in_doubt = !all_watched || self.memory.has_unwatched || plan.status.is_none();
        let polls = self.snapshot.is_some() && awaits_change && in_doubt;
        Ok(plan.waking(polls.then(|| turn.io.now() + UNWATCHED_POLL)))
    }

    fn stored(&mut self, plan: &Plan) -> bool {
        self.snapshot.take_if(|_| !plan.writes.is_empty() || plan.create.is_some());
        // A create that failed is tried again when its timer says so.
        !(self.creation.take().is_some() && plan.status.as_ref().is_some_and(|new| new.phase == Phase::Resuming))
    }

    async fn create(&mut self, turn: &Turn<'_, I>, create: Create) -> Result<()> {
        let (io, Some((appwrapper, policy))) = (turn.io, turn.subject) else { return Ok(()) };
        match create {
            Create::Components(lacking) => {
                self.creation = Some(components::create(io, turn.rules, appwrapper, policy, &lacking).await?);
            }
            Create::KeptLog(pods) => {
                self.memory.copies.log_of_attempt = Some(appwrapper.status.attempt.number);
                kept_log::keep(io, appwrapper, &pods).await;
            }
            Create::Runtimes(components) => {
                self.memory.copies.runtimes = true;
                for index in components {
                    let job = appwrapper.spec.components[index].template.parse().unwrap_or_default();
                    // The first attempt tries again, and then tells the owner of what is amiss.
                    let _ = runtimes::copy_of(io, appwrapper, index, &job).await;
                }
            }
            Create::Record => {
                history::keep(io, appwrapper, policy, &turn.rules.kinds).await?;
                self.memory.copies.record = true;
            }
            Create::Placeholders(_) => {}
        }
        Ok(())
    }

    fn explain(&self, _: &[Write], error: &ApiError) -> Option<Event> {
        let is_refused = matches!(error.refusal(), Some(Refusal::BadRequest | Refusal::Forbidden | Refusal::Invalid));
        (is_refused && self.upkeep.is_some()).then(|| Event::warning("UpkeepRefused", error.to_string()))
    }

    /// Upkeep that fails must not cost the job its deadlines.
    fn recover(&mut self, turn: &Turn<'_, I>, error: ApiError) -> Result<Recovery> {
        let retry = match self.upkeep.take() {
            None => return Err(error),
            Some(Upkeep::Precautions(_)) if error.refusal().is_some() && !error.suggests_outage() => {
                *self.memory.no_precautions_until.insert(turn.io.now() + AFTER_REFUSAL)
            }
            Some(_) => turn.io.now() + UNWATCHED_POLL,
        };
        Ok(Recovery::GoOn(Box::new(Plan::default().waking(retry))))
    }
}

impl<'a> LifecycleDecider<'a> {
    pub fn new(memory: &'a mut Memory) -> Self {
        Self { memory, snapshot: None, creation: None, silent: None, history: Outcomes::new(), upkeep: None }
    }

    fn with_upkeep(&mut self, mut plan: Plan, upkeep: Upkeep, turn: &Turn<impl Io>, world: &mut World) -> Plan {
        let (now, strays) = (turn.io.now(), world.pods.strays.remove(turn.key));
        let upkeep =
            strays.map_or(upkeep, |pods| Upkeep::Releases(pods.iter().map(|it| release(it, true, false)).collect()));
        self.memory.no_precautions_until.take_if(|until| *until <= now);
        // A webhook can undo a write without refusing it.
        if self.upkeep.take().is_some_and(|last| last == upkeep) {
            return plan.waking(*self.memory.no_precautions_until.insert(now + AFTER_REFUSAL));
        }
        match &upkeep {
            Upkeep::Releases(writes) | Upkeep::Precautions(writes) if writes.is_empty() => return plan,
            Upkeep::Precautions(_) if let Some(until) = self.memory.no_precautions_until => return plan.waking(until),
            Upkeep::Precautions(writes) => plan.writes.clone_from(writes),
            Upkeep::Releases(writes) => (plan.writes, plan.reads) = (writes.clone(), vec![Read::AppWrapper]),
        }
        self.upkeep = Some(upkeep);
        Plan { events: Vec::new(), ..plan }
    }

    fn ask(&mut self, turn: &Turn<impl Io>, appwrapper: &AppWrapper, policy: &Policy) -> Plan {
        let (key, seed, now, mut world) = (turn.key, turn.io.random(), turn.io.now(), turn.io.world());
        if !matches!(appwrapper.status.phase, Phase::Resuming | Phase::Running) {
            world.pods.forget_departed(key, Some(&appwrapper.status));
        }
        let cached;
        let (pods, objects) = match &self.snapshot {
            Some(snapshot) => (&snapshot.pods, &snapshot.objects),
            None => {
                cached = world.objects_of(key, appwrapper);
                (world.pods.of(key), &cached)
            }
        };
        let workloads = world.kueue.workloads.of(key);
        let evicted = workloads.iter().find(|workload| workload.owes_quota());
        let own = || workloads.iter().filter(|it| it.owner().is_some_and(|owner| owner.uid == appwrapper.metadata.uid));
        let unusable =
            own().filter_map(|it| it.status.conditions.holding(FINISHED)).find(|end| end.reason == FAILED_TO_START);
        let seen = Observation {
            appwrapper,
            policy,
            kinds: &world.rules.kinds,
            fleet: &world.fleet,
            leases: &world.node_leases,
            pods,
            agents: world.agents.of(key),
            offers_agents: world.agents.access.is_some(),
            objects,
            live: self.snapshot.is_some(),
            gate: turn.gate,
            eviction: evicted.map(|workload| workload.status.conditions.message(EVICTED)),
            unusable_admission: unusable.map(|end| end.message.as_str()),
            final_eviction: own().find_map(|workload| final_eviction(workload)),
            predecessors: &pipeline::predecessors(appwrapper, &world.appwrappers, &self.history),
            has_lost_worker: own().any(|workload| workload.has_lost_its_worker()),
            stops: &self.memory.stops,
            copies: self.memory.copies,
            creation: self.creation.as_ref(),
            logs: LogEvidence { last_activity: self.memory.last_log_activity, all_silent: self.silent.is_some() },
            inquiry: self.memory.inquiry.as_ref().map(|last| &last.0),
            steady_since: world.steady_since,
            seed,
            now,
        };
        let plan = lifecycle::decide(&seen);
        // Both rest on one look at the pods, so no pod is let go whose end the decision has not seen.
        let upkeep = (plan.changes_nothing() && plan.reads.is_empty()).then(|| lifecycle::upkeep(&seen));
        if plan.parks {
            world.wakeups.parked.insert(key.clone());
        }
        let Some(upkeep) = upkeep else {
            self.upkeep = None;
            return plan;
        };
        self.with_upkeep(plan, upkeep, turn, &mut world)
    }

    async fn read(&mut self, turn: &Turn<'_, impl Io>, read: &Read, appwrapper: &AppWrapper) -> Result<()> {
        let (io, key) = (turn.io, turn.key);
        match read {
            Read::NodeLeases => live::node_leases(io).await,
            Read::Events(pod) => {
                let found = inquiry::inquire(io, turn.rules, appwrapper, self.snapshot.as_ref(), pod.as_deref()).await;
                self.memory.inquiry = Some(Box::new((found, appwrapper.status.attempt.number)));
            }
            Read::Stops(uids) => {
                let (events, world) = (stops::events(io, key.namespace(), uids).await?, io.world());
                let pods = self.snapshot.as_ref().map_or(world.pods.of(key), |snapshot| &snapshot.pods);
                let known = pods.iter().filter_map(|pod| {
                    let found = events.get(&pod.uid).map(|events| stop_of(pod, events));
                    Some((pod.uid.clone(), found.or_else(|| self.memory.stops.get(&pod.uid).cloned())?))
                });
                self.memory.stops = known.collect();
            }
            Read::History(names) => self.history.extend(history::outcomes(io, key.namespace(), names).await?),
            Read::Stands => io.world().agents.of_mut(key).into_iter().for_each(|it| it.begin_gathering(io.now())),
            Read::Logs(since) => {
                let sources = logs::sources(io, appwrapper, self.snapshot.as_ref().map(|it| &it.pods));
                let activity = logs::activity(io, key, &sources, *since, &mut self.memory.empty_logs).await;
                self.memory.last_log_activity = activity.max(self.memory.last_log_activity);
                self.silent = activity.is_none().then_some(sources);
            }
            _ => {
                let snapshot = live::snapshot(io, turn.rules, key, appwrapper).await?;
                self.memory.has_unwatched = snapshot.has_unwatched;
                // The cache may have named other pods than those that run.
                self.silent.take_if(|searched| *searched != logs::sources(io, appwrapper, Some(&snapshot.pods)));
                self.snapshot = Some(snapshot);
            }
        }
        Ok(())
    }

    async fn read_what_no_watch_shows(
        &mut self,
        turn: &Turn<'_, impl Io>,
        appwrapper: &AppWrapper,
        all_watched: bool,
    ) -> Result<()> {
        let tearing_down = appwrapper.status.conditions.is_true(DELETING_RESOURCES) && appwrapper.is_ours();
        let world_suffices =
            all_watched && !self.memory.has_unwatched && (!tearing_down || self.memory.teardown_checked);
        if !world_suffices && self.snapshot.is_none() {
            self.read(turn, &Read::ComponentsAndPods, appwrapper).await?;
        }
        self.memory.teardown_checked = tearing_down;
        Ok(())
    }

    fn report_replacements(&mut self, io: &impl Io, appwrapper: &AppWrapper, replacements: &[Replacement]) {
        let now = io.now();
        for Replacement { pod_uid, cause, message } in replacements {
            if self.memory.replacements.insert(pod_uid.clone(), now).is_none() {
                io.report(appwrapper, Report::Event(&Event::normal("PodReplaced", message)));
                io.report(appwrapper, Report::PodReplaced(*cause));
            }
        }
        self.memory.replacements.retain(|_, listed| now - *listed <= Replacement::NEWS_FOR);
    }
}
