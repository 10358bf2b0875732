//! Shows a decider its part of the world, or what was read live in its place, and takes its plan.

use std::ops::DerefMut;
use std::sync::Arc;

use super::io::Io;
use super::live::Snapshot;
use super::logs::Source;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::Phase;
use crate::config::policy::Policy;
use crate::config::settings::Mode;
use crate::decide::gang::check::{Request, is_genuine};
use crate::decide::gang::decide::{Findings, Gang, release};
use crate::decide::kueue::job_side::release_orphans;
use crate::decide::kueue::observation::JobSide;
use crate::decide::kueue::relocation;
use crate::decide::lifecycle;
use crate::decide::lifecycle::observation::{Creation, LogEvidence, Observation};
use crate::decide::plan::{Gate, Plan};
use crate::model::kueue::catalog::Kind;
use crate::model::kueue::names::EVICTED;
use crate::model::kueue::version::Version;
use crate::model::kueue::workload::Workload;
use crate::model::world::World;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Decider {
    JobSide,
    GangCapacity,
    Lifecycle,
}

impl Decider {
    /// Each may close the gate on those after it.
    pub const IN_ORDER: [Self; 3] = [Self::JobSide, Self::GangCapacity, Self::Lifecycle];
}

/// What this pass has read or done that the world does not show.
#[derive(Default)]
pub(super) struct Evidence {
    /// Good until the job side's next plan.
    pub workloads: Option<Vec<Arc<Workload>>>,
    pub job_side_failed: bool,
    pub capacity: Findings,
    /// Good until the lifecycle's next write.
    pub snapshot: Option<Snapshot>,
    pub creation: Option<Creation>,
    pub logs: LogEvidence,
    /// Whose logs that speaks of.
    pub searched: Vec<Source>,
}

pub(super) struct Question<'a> {
    pub key: &'a Key,
    /// None if it is gone.
    pub subject: Option<(&'a AppWrapper, &'a Policy)>,
    pub evidence: &'a Evidence,
    pub gate: Gate,
    pub seed: u64,
    pub now: Time,
}

impl Question<'_> {
    pub fn put_to(&self, decider: Decider, io: &impl Io) -> Plan {
        let mut world = io.world();
        let plan = match (decider, self.subject) {
            // Its objects are all being deleted, which is nobody's failure, and none can be created.
            (_, Some((appwrapper, _)))
                if !appwrapper.metadata.is_deleting() && world.is_terminating(self.key.namespace()) =>
            {
                Plan::default()
            }
            (Decider::JobSide, Some((appwrapper, policy))) => return self.job_side(world, io, appwrapper, policy),
            (Decider::JobSide, None) if world.kueue.mode == Some(Mode::External) => {
                release_orphans(world.kueue.workloads.of(self.key).iter()).unwrap_or_default()
            }
            (Decider::GangCapacity, _) if !world.rules.settings.autoscaler.gang_capacity.enabled => Plan::default(),
            (Decider::GangCapacity, Some((appwrapper, policy))) if appwrapper.unreadable.is_none() => {
                self.gang(&mut world, appwrapper, policy)
            }
            (Decider::GangCapacity, _) => release(&world.reservations, self.key, &world.fleet, self.now),
            (Decider::Lifecycle, Some((appwrapper, policy))) => self.lifecycle(&mut world, appwrapper, policy),
            _ => Plan::default(),
        };
        // Under the same lock, so that no turn can end between the look and the wait.
        if plan.parks {
            world.wakeups.parked.insert(self.key.clone());
        } else if decider == Decider::GangCapacity && world.turns.leave(self.key) {
            world.wakeups.unpark();
        }
        plan
    }

    /// It parses every template, so it lets go of the lock. It is parked meanwhile, so that no change goes unnoticed.
    fn job_side(
        &self,
        mut world: impl DerefMut<Target = World>,
        io: &impl Io,
        appwrapper: &AppWrapper,
        policy: &Policy,
    ) -> Plan {
        world.wakeups.parked.insert(self.key.clone());
        let (kueue, live) = (&world.kueue, self.evidence.workloads.as_deref());
        let workloads = kueue.version.map_or(Vec::new(), |_| live.unwrap_or(kueue.workloads.of(self.key)).to_vec());
        let (rules, catalog) = (world.rules.clone(), kueue.catalog.clone());
        let pinned_to = relocation::pinned_to(appwrapper, &workloads, world.pods.of(self.key), &world.fleet);
        let job_side = JobSide {
            appwrapper,
            workloads: &workloads,
            live: live.is_some() || kueue.version.is_none(),
            mode: kueue.mode,
            version: kueue.version.unwrap_or(Version::V1beta2),
            catalog: &catalog,
            settings: &rules.settings,
            kinds: &rules.kinds,
            exclusions: &rules.health.at_creation,
            pinned_to: &pinned_to,
            parent: world.parent_of(&appwrapper.metadata),
            paused: policy.paused,
            now: self.now,
        };
        drop(world);
        let is_stuck = self.evidence.job_side_failed || appwrapper.unreadable.is_some();
        let plan = if is_stuck { job_side.obey_eviction() } else { job_side.decide() };
        if !plan.parks {
            io.world().wakeups.parked.remove(self.key);
        }
        plan
    }

    fn gang(&self, world: &mut World, appwrapper: &AppWrapper, policy: &Policy) -> Plan {
        let (catalog, mut workloads) = (&world.kueue.catalog, world.kueue.workloads.of(self.key).iter());
        let own = workloads.find(|workload| workload.owner().is_some_and(|owner| owner.uid == appwrapper.metadata.uid));
        let mut checks = own.iter().flat_map(|workload| &workload.status.admission_checks);
        if checks.any(|check| catalog.get(Kind::AdmissionCheck, &check.name).is_none()) {
            world.wakeups.parked.insert(self.key.clone());
        }
        let request = own.map(|workload| Request::new(workload, catalog));
        let gang = Gang {
            key: self.key,
            appwrapper,
            request: request.as_ref(),
            reservations: &world.reservations,
            is_genuine: &|placeholder| is_genuine(placeholder, world.kueue.workloads.of(&placeholder.owner), catalog),
            pods: world.pods.of(self.key),
            fleet: &world.fleet,
            kinds: &world.rules.kinds,
            settings: &world.rules.settings.autoscaler.gang_capacity,
            policy,
            findings: &self.evidence.capacity,
            now: self.now,
        };
        gang.decide(&mut world.turns)
    }

    fn lifecycle(&self, world: &mut World, appwrapper: &AppWrapper, policy: &Policy) -> Plan {
        if !matches!(appwrapper.status.phase, Phase::Resuming | Phase::Running) {
            world.pods.forget_departed(self.key, Some(&appwrapper.status));
        }
        let cached;
        let (pods, objects) = match &self.evidence.snapshot {
            Some(snapshot) => (&snapshot.pods, &snapshot.objects),
            None => {
                cached = world.objects_of(self.key, appwrapper);
                (world.pods.of(self.key), &cached)
            }
        };
        let evicted = world.kueue.workloads.of(self.key).iter().find(|workload| workload.owes_quota());
        lifecycle::decide(&Observation {
            appwrapper,
            policy,
            kinds: &world.rules.kinds,
            fleet: &world.fleet,
            leases: &world.node_leases,
            pods,
            objects,
            live: self.evidence.snapshot.is_some(),
            gate: self.gate,
            eviction: evicted.map(|workload| workload.status.conditions.message(EVICTED)),
            creation: self.evidence.creation.as_ref(),
            logs: self.evidence.logs,
            obstacle: self.evidence.snapshot.as_ref().and_then(|snapshot| snapshot.obstacle.as_ref()),
            steady_since: world.steady_since,
            seed: self.seed,
            now: self.now,
        })
    }
}
