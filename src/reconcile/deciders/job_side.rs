//! Shows the job side its part of the world, or the Workloads that were read live in its place.

use std::sync::Arc;

use super::turn::{Decider, Recovery, Turn};
use crate::api::appwrapper::AppWrapper;
use crate::config::policy::Policy;
use crate::config::settings::Mode;
use crate::decide::kueue::job_side::release_orphans;
use crate::decide::kueue::observation::JobSide;
use crate::decide::kueue::relocation;
use crate::decide::plan::{Event, Gate, Plan, Read};
use crate::model::error::{ApiError, Refusal, Result};
use crate::model::kueue::version::Version;
use crate::model::kueue::workload::Workload;
use crate::model::request::{Collection, Write};
use crate::reconcile::io::Io;
use crate::reconcile::live;

#[derive(Default)]
pub(in crate::reconcile) struct JobSideDecider {
    /// Kueue's trouble must not keep the lifecycle from acting on a fault, so it fails the pass only at its end.
    pub error: Option<ApiError>,
}

impl<I: Io> Decider<I> for JobSideDecider {
    async fn plan(&mut self, turn: &Turn<'_, I>) -> Result<Plan> {
        let Some((appwrapper, policy)) = turn.subject else {
            let kueue = &turn.io.world().kueue;
            let orphans = kueue.workloads.of(turn.key).iter().filter(|_| kueue.mode == Some(Mode::External));
            return Ok(release_orphans(orphans).unwrap_or_default());
        };
        let plan = self.ask(turn, appwrapper, policy, None);
        if !plan.reads.contains(&Read::Workloads) {
            return Ok(plan);
        }
        let live = live::workloads(turn.io, turn.key, appwrapper).await?;
        Ok(self.ask(turn, appwrapper, policy, Some(&live)))
    }

    /// The user is the one who can mend what Kueue finds invalid.
    fn explain(&self, writes: &[Write], error: &ApiError) -> Option<Event> {
        let is_mendable = matches!(error.refusal(), Some(Refusal::BadRequest | Refusal::Forbidden | Refusal::Invalid));
        (is_mendable && writes[0].collection == Collection::Workloads)
            .then(|| Event::warning("WorkloadRefused", format!("Its Workload was refused: {error}")))
    }

    fn recover(&mut self, _: &Turn<'_, I>, error: ApiError) -> Result<Recovery> {
        if self.error.is_some() {
            return Ok(Recovery::GoOn(Box::new(Gate::Closed.into())));
        }
        self.error = Some(error);
        Ok(Recovery::AskAgain)
    }
}

impl JobSideDecider {
    /// The decision parses every template, so it runs unlocked. The AppWrapper is parked, so no change is missed.
    fn ask(
        &self,
        turn: &Turn<impl Io>,
        appwrapper: &AppWrapper,
        policy: &Policy,
        live: Option<&[Arc<Workload>]>,
    ) -> Plan {
        let (key, now, mut world) = (turn.key, turn.io.now(), turn.io.world());
        world.wakeups.parked.insert(key.clone());
        let (kueue, status) = (&world.kueue, &appwrapper.status);
        let workloads = kueue.version.map_or(Vec::new(), |_| live.unwrap_or(kueue.workloads.of(key)).to_vec());
        let (rules, catalog) = (world.rules.clone(), kueue.catalog.clone());
        let pinned_to = relocation::pinned_to(appwrapper, &workloads, world.pods.of(key), &world.fleet);
        let end_of_requeue = status.is_requeued().then(|| policy.end_of_pause(status, &appwrapper.metadata.uid));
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
            policy,
            requeued_until: end_of_requeue.flatten().filter(|end| now < *end),
            now,
        };
        drop(world);
        let is_stuck = self.error.is_some() || appwrapper.unreadable.is_some();
        let plan = if is_stuck { job_side.obey_eviction() } else { job_side.decide() };
        if !plan.parks {
            turn.io.world().wakeups.parked.remove(key);
        }
        plan
    }
}
