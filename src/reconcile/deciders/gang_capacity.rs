//! Shows gang capacity its part of the world, reads what it asks for, and makes its placeholders.

use chrono::TimeDelta;
use tracing::warn;

use super::turn::{Decider, Recovery, Turn};
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::config::policy::Policy;
use crate::decide::gang::check::{Request, is_genuine};
use crate::decide::gang::decide::{Findings, Gang, release};
use crate::decide::plan::{Create, Gate, Plan, Read};
use crate::model::error::{ApiError, Result};
use crate::model::kueue::catalog::Kind;
use crate::model::world::World;
use crate::reconcile::io::Io;
use crate::reconcile::{launches, placeholders};
use crate::util::text::one_line;

const REPORT_INTERVAL: TimeDelta = TimeDelta::milliseconds(2500);
const RETRY: TimeDelta = TimeDelta::seconds(2);

pub(in crate::reconcile) struct GangCapacityDecider<'a> {
    /// This time lasts from pass to pass.
    quiet_until: &'a mut Option<Time>,
    findings: Findings,
}

impl<I: Io> Decider<I> for GangCapacityDecider<'_> {
    async fn plan(&mut self, turn: &Turn<'_, I>) -> Result<Plan> {
        let (io, namespace) = (turn.io, turn.key.namespace());
        self.findings.quiet_until = *self.quiet_until;
        let plan = loop {
            let plan = self.ask(turn);
            match plan.reads.iter().find(|read| **read != Read::AppWrapper) {
                Some(Read::Placeholders(reservation)) => {
                    placeholders::refresh(io, namespace, reservation).await?;
                    self.findings.placeholders_are_live = true;
                }
                Some(Read::Launches(waiting)) => {
                    self.findings.explanation = Some(launches::explain(io, namespace, waiting).await)
                }
                _ => break plan,
            }
        };
        // What was read for one plan does not vouch for the next.
        let findings = std::mem::take(&mut self.findings);
        if findings.refusal.is_some() || findings.explanation.is_some() {
            *self.quiet_until = Some(io.now() + REPORT_INTERVAL);
        }
        self.quiet_until.take_if(|_| plan.changes_nothing() && !plan.parks);
        Ok(plan)
    }

    async fn create(&mut self, turn: &Turn<'_, I>, create: Create) -> Result<()> {
        if let (Create::Placeholders(shapes), Some((appwrapper, policy))) = (create, turn.subject) {
            let refusal = placeholders::create(turn.io, turn.rules, appwrapper, policy, shapes).await.err();
            self.findings.refusal = refusal.map(|error| format!("A placeholder cannot be created: {error}"));
        }
        Ok(())
    }

    /// The autoscaler's trouble must not keep the lifecycle from acting on a fault.
    fn recover(&mut self, turn: &Turn<'_, I>, error: ApiError) -> Result<Recovery> {
        warn!(error = one_line(&error.to_string(), 1000), "a gang-capacity step failed; trying again");
        Ok(Recovery::GoOn(Box::new(Plan::from(Gate::AwaitingRoom).waking(turn.io.now() + RETRY))))
    }
}

impl<'a> GangCapacityDecider<'a> {
    pub fn new(quiet_until: &'a mut Option<Time>) -> Self {
        Self { quiet_until, findings: Findings::default() }
    }

    fn ask(&self, turn: &Turn<impl Io>) -> Plan {
        let (key, now, mut world) = (turn.key, turn.io.now(), turn.io.world());
        let plan = match turn.subject {
            _ if !world.rules.settings.autoscaler.gang_capacity.enabled => Plan::default(),
            Some((appwrapper, policy)) if appwrapper.unreadable.is_none() => {
                self.decide(turn, &mut world, appwrapper, policy, now)
            }
            _ => release(&world.reservations, key, &world.fleet, now),
        };
        // Under the same lock, so that no turn can end between the look and the wait.
        if plan.parks {
            world.wakeups.parked.insert(key.clone());
        } else if world.turns.leave(key) {
            world.wakeups.unpark();
        }
        plan
    }

    fn decide(
        &self,
        turn: &Turn<impl Io>,
        world: &mut World,
        appwrapper: &AppWrapper,
        policy: &Policy,
        now: Time,
    ) -> Plan {
        let (catalog, mut workloads) = (&world.kueue.catalog, world.kueue.workloads.of(turn.key).iter());
        let own = workloads.find(|workload| workload.owner().is_some_and(|owner| owner.uid == appwrapper.metadata.uid));
        let mut checks = own.iter().flat_map(|workload| &workload.status.admission_checks);
        if checks.any(|check| catalog.get(Kind::AdmissionCheck, &check.name).is_none()) {
            world.wakeups.parked.insert(turn.key.clone());
        }
        let request = own.map(|workload| Request::new(workload, catalog));
        let gang = Gang {
            key: turn.key,
            appwrapper,
            request: request.as_ref(),
            reservations: &world.reservations,
            is_genuine: &|placeholder| is_genuine(placeholder, world.kueue.workloads.of(&placeholder.owner), catalog),
            pods: world.pods.of(turn.key),
            fleet: &world.fleet,
            kinds: &world.rules.kinds,
            settings: &world.rules.settings.autoscaler.gang_capacity,
            policy,
            findings: &self.findings,
            now,
        };
        gang.decide(&mut world.turns)
    }
}
