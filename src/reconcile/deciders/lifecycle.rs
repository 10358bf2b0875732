//! Shows the lifecycle its part of the world, or what was read live in its place, and creates its components.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::turn::{Decider, Turn};
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::status::{DELETING_RESOURCES, Phase};
use crate::config::policy::Policy;
use crate::decide::lifecycle;
use crate::decide::lifecycle::observation::{Creation, LogEvidence, Observation};
use crate::decide::plan::{Create, Event, Plan, Read, Replacement};
use crate::model::error::Result;
use crate::model::inquiry::Inquiry;
use crate::model::kueue::names::{EVICTED, FAILED_TO_START, FINISHED};
use crate::model::pods::log_search::EmptyLogs;
use crate::reconcile::io::{Io, Report};
use crate::reconcile::live::{self, Snapshot};
use crate::reconcile::logs::{self, Source};
use crate::reconcile::{components, inquiry, kept_log};

/// For what no watch reports on: its kind may not be watched, or its label was removed.
pub(in crate::reconcile) const UNWATCHED_POLL: TimeDelta = TimeDelta::seconds(3);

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
    /// The attempt whose log has been seen to, while it is torn down.
    kept_log: Option<i64>,
}

pub(in crate::reconcile) struct LifecycleDecider<'a> {
    memory: &'a mut Memory,
    /// A snapshot is good until the next write.
    snapshot: Option<Snapshot>,
    creation: Option<Creation>,
    /// The pods whose logs were all silent at the last search.
    silent: Option<Vec<Source>>,
}

impl<I: Io> Decider<I> for LifecycleDecider<'_> {
    async fn plan(&mut self, turn: &Turn<'_, I>) -> Result<Plan> {
        let Some((appwrapper, policy)) = turn.subject else {
            *self.memory = Memory::default();
            turn.io.world().pods.forget_departed(turn.key, None);
            return Ok(Plan::default());
        };
        let status = &appwrapper.status;
        self.snapshot.take_if(|it| status.phase == Phase::Running && !it.is_for_verdicts);
        let is_current =
            |number| number == status.attempt.number && status.phase == Phase::Running && !status.is_ready();
        self.memory.inquiry.take_if(|last| !is_current(last.1));
        let all_watched = live::watch_components(turn.io, appwrapper).await?;
        self.read_what_no_watch_shows(turn, appwrapper, all_watched).await?;
        if policy.capture_log_tail {
            kept_log::keep(turn.io, appwrapper, &mut self.memory.kept_log).await;
        }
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
        if let (Create::Components(lacking), Some((appwrapper, policy))) = (create, turn.subject) {
            self.creation = Some(components::create(turn.io, turn.rules, appwrapper, policy, &lacking).await?);
        }
        Ok(())
    }
}

impl<'a> LifecycleDecider<'a> {
    pub fn new(memory: &'a mut Memory) -> Self {
        Self { memory, snapshot: None, creation: None, silent: None }
    }

    fn ask(&self, turn: &Turn<impl Io>, appwrapper: &AppWrapper, policy: &Policy) -> Plan {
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
        let own = workloads
            .iter()
            .filter(|it| it.metadata.controller().is_some_and(|owner| owner.uid == appwrapper.metadata.uid));
        let unusable =
            own.filter_map(|it| it.status.conditions.holding(FINISHED)).find(|end| end.reason == FAILED_TO_START);
        let plan = lifecycle::decide(&Observation {
            appwrapper,
            policy,
            kinds: &world.rules.kinds,
            fleet: &world.fleet,
            leases: &world.node_leases,
            pods,
            objects,
            live: self.snapshot.is_some(),
            gate: turn.gate,
            eviction: evicted.map(|workload| workload.status.conditions.message(EVICTED)),
            unusable_admission: unusable.map(|end| end.message.as_str()),
            creation: self.creation.as_ref(),
            logs: LogEvidence { last_activity: self.memory.last_log_activity, all_silent: self.silent.is_some() },
            inquiry: self.memory.inquiry.as_ref().map(|last| &last.0),
            steady_since: world.steady_since,
            seed,
            now,
        });
        if plan.parks {
            world.wakeups.parked.insert(key.clone());
        }
        plan
    }

    async fn read(&mut self, turn: &Turn<'_, impl Io>, read: &Read, appwrapper: &AppWrapper) -> Result<()> {
        let (io, key) = (turn.io, turn.key);
        match read {
            Read::NodeLeases => live::node_leases(io).await,
            Read::Events(pod) => {
                let found = inquiry::inquire(io, turn.rules, appwrapper, self.snapshot.as_ref(), pod.as_deref()).await;
                self.memory.inquiry = Some(Box::new((found, appwrapper.status.attempt.number)));
            }
            Read::Logs(since) => {
                let sources = match &self.snapshot {
                    Some(snapshot) => logs::sources(appwrapper, &snapshot.pods),
                    None => logs::sources(appwrapper, io.world().pods.of(key)),
                };
                let activity = logs::activity(io, key, &sources, *since, &mut self.memory.empty_logs).await;
                self.memory.last_log_activity = activity.max(self.memory.last_log_activity);
                self.silent = activity.is_none().then_some(sources);
            }
            _ => {
                let snapshot = live::snapshot(io, turn.rules, key, appwrapper).await?;
                self.memory.has_unwatched = snapshot.has_unwatched;
                // The cache may have named other pods than those that run.
                self.silent.take_if(|searched| *searched != logs::sources(appwrapper, &snapshot.pods));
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
