//! The promises, judged against the true state. An error starts with the promise that was broken.

use std::collections::BTreeSet;

use super::cluster::{Cluster, Facts};
use crate::api::status::{Cause, Phase, Status};
use crate::model::kueue::names::{FINALIZER, FINISHED};

pub(super) type Kept = Result<(), String>;

pub(super) fn require(holds: bool, promise: &str) -> Kept {
    if holds { Ok(()) } else { Err(promise.to_owned()) }
}

impl Cluster {
    /// Holds at every moment.
    pub fn check(&self) -> Kept {
        let (appwrapper, pods) = (self.appwrapper.now(), self.pods.now());
        let status = Option::as_ref(&appwrapper).map(|appwrapper| &appwrapper.status);
        if pods.iter().any(|pod| pod.live) {
            require(
                status.is_some_and(|status| status.is_active() && status.phase != Phase::Succeeded),
                "quota covers pods",
            )?;
            let charged =
                self.current_workload().is_some_and(|workload| workload.holds_quota() && !workload.is(FINISHED));
            require(charged || !self.has_kueue, "quota covers pods: the Workload holds none")?;
        }
        let objects = self.objects.now();
        let mut components = BTreeSet::new();
        let mut made = objects.iter().filter_map(|object| self.origins.get(&object.uid));
        require(made.all(|(component, _)| components.insert(component)), "one copy of each component")?;
        let mut attempts = pods
            .iter()
            .map(|pod| &pod.uid)
            .chain(objects.iter().map(|object| &object.uid))
            .filter_map(|uid| self.origins.get(uid));
        require(
            attempts.all(|(_, attempt)| status.is_none_or(|status| status.attempt.number == *attempt)),
            "one copy: attempts overlap",
        )
    }

    /// Judges a status before it is stored.
    pub fn judge(&mut self, old: &Status, new: &Status) -> Kept {
        let charged = |status: &Status| status.resetting_count + status.disruption_count;
        let resets = new.phase == Phase::Resetting && old.phase != Phase::Resetting;
        require(charged(new) - charged(old) == i64::from(resets), "restart anywhere: each reset is counted once")?;
        if new.phase == old.phase {
            return Ok(());
        }
        self.visited.insert(new.phase.name().into());
        match (new.phase, new.failures.last()) {
            (Phase::Resuming, _) => self.facts = Facts::default(),
            (Phase::Succeeded, _) => {
                require(self.facts.finished.contains(&0), "no verdict from a stale cache: it has not succeeded")?
            }
            (Phase::Resetting | Phase::Failed, Some(failure)) => {
                self.visited.insert(format!("{} {}", new.phase.name(), failure.reason));
                let grounded = match failure.reason.as_str() {
                    "CreateFailed" => self.objects.now().iter().any(|object| object.controller.is_none()),
                    "MissingComponent" => self.facts.component_removed,
                    _ => self.facts.harmed,
                };
                require(grounded, &format!("no verdict from a stale cache: {} without cause", failure.reason))?;
                let unjust = resets && failure.cause == Cause::Workload && !self.facts.to_blame;
                require(!unjust, &format!("a disruption is not charged to the job: {}", failure.reason))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Holds once nothing more happens.
    pub fn check_at_rest(&self) -> Kept {
        let appwrapper = self.appwrapper.now();
        let workload_is_done = self.current_workload().is_none_or(|workload| {
            !workload.metadata.has_finalizer(FINALIZER)
                && (workload.is(FINISHED) || !workload.holds_quota() || appwrapper.is_none())
        });
        let rests = Option::as_ref(&appwrapper).is_none_or(|appwrapper| {
            let status = &appwrapper.status;
            let ended = status.is_finished()
                || (status.phase == Phase::Suspended && appwrapper.spec.suspend && !self.has_kueue);
            ended && !status.is_active() && !status.is_deployed() && !appwrapper.metadata.is_deleting()
        });
        require(rests && workload_is_done, "settles: it is stuck")?;
        let nothing_left =
            self.pods.now().is_empty() && self.objects.now().iter().all(|object| object.controller.is_none());
        require(nothing_left, "settles: something has leaked")
    }
}
