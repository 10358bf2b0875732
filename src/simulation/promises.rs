//! The promises, judged against the true state. An error starts with the promise that was broken.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::cluster::{CLAIMS, Cluster, Facts, appwrapper_of, is_elastic, is_forged, sweep_size};
use super::kueue::uses_quota;
use super::server::Stored;
use super::tenant;
use crate::api::names::{ATTEMPT, OWNER_UID};
use crate::api::status::{Cause, DELETING_RESOURCES, Phase, QUOTA_RESERVED, RESOURCES_DEPLOYED, Status};
use crate::model::kueue::names::{FINALIZER, QUEUE_LABEL};
use crate::model::patch::Patch;
use crate::model::request::{Collection, Verb, Write};
use crate::util::json::{items, text};

pub(super) type Kept = Result<(), String>;

pub(super) fn require(holds: bool, promise: &str) -> Kept {
    if holds { Ok(()) } else { Err(promise.to_owned()) }
}

pub(super) fn status_of(appwrapper: &Stored) -> Status {
    Status::deserialize(&appwrapper["status"]).unwrap_or_default()
}

impl Cluster {
    /// Holds at every moment.
    pub fn check(&self) -> Kept {
        self.broken.clone().map_or(Ok(()), Err)?;
        for pod in self.pods() {
            let appwrapper = self.server.get(&Collection::AppWrappers, &appwrapper_of(&pod));
            let Some(appwrapper) = appwrapper else {
                return require(!pod.is_live(), "quota covers pods: none is left");
            };
            let attempt = text(&pod["metadata"]["annotations"][ATTEMPT]).parse().ok();
            require(attempt == appwrapper["status"]["attempt"]["number"].as_i64(), "one copy: attempts overlap")?;
            if pod.is_live() {
                require(appwrapper.is(QUOTA_RESERVED) && appwrapper.phase() != "Succeeded", "quota covers pods")?;
                let is_queued = appwrapper["metadata"]["labels"][QUEUE_LABEL].is_string();
                let charged = !is_queued || self.workload_of(&appwrapper).is_some_and(|own| uses_quota(&own));
                require(charged, "quota covers pods: the Workload holds none")?;
            }
        }
        let (objects, mut seen) = (self.objects(), BTreeSet::new());
        let mut own = objects.iter().filter_map(|object| Some((object.owner_uid()?, text(&object["kind"]))));
        require(own.all(|component| seen.insert(component)), "one copy of each component")
    }

    /// Judges a write of the operator's that is about to take effect, or to be refused.
    pub fn judge_request(&mut self, write: &Write) -> Kept {
        if !matches!(write.collection, Collection::Pods | Collection::Components { .. }) {
            return Ok(());
        }
        match (&write.verb, self.server.get(&write.collection, &write.key)) {
            (Verb::Create(object), None) => {
                let owner = object["metadata"]["ownerReferences"][0]["uid"].as_str();
                let owner = owner.unwrap_or(text(&object["metadata"]["annotations"][OWNER_UID]));
                let all = self.server.list(&Collection::AppWrappers);
                let is_helper = ["peers", "board"].iter().any(|part| write.key.name().ends_with(part));
                let phase = all.iter().find(|appwrapper| appwrapper.uid() == owner).map_or("", |it| it.phase());
                if is_helper && phase == "Running" {
                    self.reach("helper remade");
                }
                require(
                    phase == "Resuming" || (is_helper && phase == "Running"),
                    "quota covers pods: a component was created outside Resuming",
                )?;
                let placeholders = self.genuine(&Collection::Placeholders);
                require(placeholders.iter().all(|pod| pod.owner_uid() != Some(owner)), "room is handed over first")
            }
            (Verb::Delete { uid, force }, Some(target)) if target.uid() == uid => {
                require(
                    target.owner_uid().is_some() && !is_forged(&target),
                    "only ours: it deleted somebody else's object",
                )?;
                require(write.collection != *CLAIMS, "stored data is kept: it deleted a claim")?;
                if *force {
                    self.reach("forced deletion");
                }
                let appwrapper = self.server.get(&Collection::AppWrappers, &appwrapper_of(&target));
                let is_due = appwrapper.is_none_or(|appwrapper| {
                    let has_succeeded = status_of(&appwrapper).component_status[0].has_succeeded();
                    appwrapper.is(DELETING_RESOURCES) || !appwrapper.is(RESOURCES_DEPLOYED) || has_succeeded
                });
                // A kubelet that stops the pod meanwhile overwrites the operator's mark.
                let mut states = self.server.log(&Collection::Pods).iter().filter(|state| state.uid() == uid);
                let is_replaced = states.any(|state| state.raw.json().contains("EvictionFromFlaggedNode"));
                let is_overdue = *force && target.is_deleting();
                require(is_due || is_replaced || is_overdue, "only ours: it deleted from an attempt that goes on")
            }
            (Verb::PatchStatus(Patch::Merge(_)), Some(job)) => {
                self.reach("work handed over");
                require(job["spec"]["suspend"] == true, "finished work is kept: a Job that runs was handed some")
            }
            (Verb::PatchStatus(Patch::Strategic(mark)), Some(_)) => {
                self.reach("hidden stop found");
                // The server refuses the mark for a successor of the same name.
                let uid = mark["metadata"]["uid"].to_string();
                require(self.stops.iter().any(|event| event.contains(&uid)), "a stop has a cause")
            }
            (Verb::PatchStatus(_), Some(pod)) => {
                self.reach("pod replaced");
                let appwrapper = self.server.get(&Collection::AppWrappers, &appwrapper_of(&pod));
                let is_independent = pod.key.name().contains("board")
                    || appwrapper.is_some_and(|it| sweep_size(&it).is_some() || is_elastic(&it));
                let was_flagged = self.was_flagged(text(&pod["spec"]["nodeName"]));
                require(is_independent && was_flagged, "only ours: it evicted a pod without cause")
            }
            _ => Ok(()),
        }
    }

    /// Judges a status that has just been stored.
    pub fn judge_status(&mut self, before: &Stored, after: &Stored) -> Kept {
        let (old, new) = (status_of(before), status_of(after));
        let resets = new.phase == Phase::Resetting && old.phase != Phase::Resetting;
        let has_new_record =
            new.failures.last().is_some_and(|last| old.failures.last().is_none_or(|it| it.attempt < last.attempt));
        require(!resets || has_new_record, "restart anywhere: each reset is recorded once")?;
        self.judge_budgets(&old, &new, after)?;
        if new.phase == old.phase {
            return Ok(());
        }
        self.reach(new.phase.name());
        let is_name_taken =
            self.objects().iter().any(|object| object.owner_uid().is_none() && object.collection != *CLAIMS);
        let has_claim = self.server.list(&CLAIMS).iter().any(|claim| appwrapper_of(claim) == after.key);
        if has_claim && new.phase == Phase::Resuming {
            self.reach("claim kept");
        }
        let is_own_fault = self.own_faults.contains(&(after.key.clone(), new.attempt.number));
        let facts = self.facts.entry(after.key.clone()).or_default();
        match (new.phase, new.failures.last()) {
            // A claim can be deleted just after the read that found it.
            (Phase::Resuming, _) => {
                let was_removed =
                    facts.component_removed && !has_claim && after["spec"].to_string().contains("VolumeClaim");
                let finished = sweep_size(after).map(|_| std::mem::take(&mut facts.finished)).unwrap_or_default();
                *facts = Facts {
                    component_removed: was_removed,
                    harmed_beyond_flags: was_removed,
                    finished,
                    ..Facts::default()
                }
            }
            (Phase::Succeeded, _) => {
                // An elastic job can do without one of its ranks.
                let ranks = new.component_status[0].expected_pods() as usize - usize::from(is_elastic(after));
                let has_finished = facts.finished.len() >= sweep_size(after).unwrap_or(ranks);
                require(
                    has_finished || (facts.deletion_may_be_unseen && sweep_size(after).is_none()),
                    "no false success",
                )?;
            }
            (Phase::Resetting | Phase::Failed, Some(failure)) => {
                let grounded = match failure.reason.as_str() {
                    "CreateFailed" => is_name_taken || facts.harmed,
                    "MissingComponent" => facts.component_removed,
                    _ => facts.harmed,
                };
                require(
                    grounded,
                    &format!("no verdict from a stale cache: {} without cause ({failure})", failure.reason),
                )?;
                let is_needless =
                    sweep_size(after).is_some() && !facts.harmed_beyond_flags && failure.reason != "CreateFailed";
                require(!is_needless, &format!("finished work is kept: {} for a flag alone", failure.reason))?;
                let is_excusable = facts.has_victim && failure.provisional.is_some();
                let is_deserved =
                    is_own_fault || is_excusable || matches!(&*failure.reason, "MissingComponent" | "CreateFailed");
                let promise = format!("a disruption is not charged to the job: {} ({failure})", failure.reason);
                require(failure.cause != Cause::Workload || is_deserved, &promise)?;
                let is_worn_out = new.disruption_count >= 20;
                require(
                    new.phase != Phase::Failed || !self.has_sound_jobs || is_worn_out,
                    "a sound job does not fail",
                )?;
                if new.is_requeued() {
                    self.reach("requeued");
                }
                self.reach(format!("{} {}", new.phase.name(), failure.reason));
                self.reach(
                    failure.disruption.map_or("Workload".into(), |disruption| String::from(<&str>::from(disruption))),
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// Holds once nothing more happens.
    pub fn check_at_rest(&self) -> Kept {
        for appwrapper in self.server.list(&Collection::AppWrappers) {
            let (status, workload) = (status_of(&appwrapper), self.workload_of(&appwrapper));
            let own_faults = self.own_faults.iter().filter(|(key, _)| *key == appwrapper.key).count() as i64;
            let was_blocked = status.failures.iter().any(|it| it.reason == "CreateFailed");
            require(status.resetting_count <= own_faults || was_blocked, "a sound job is charged no retry")?;
            let is_held =
                workload.as_ref().map_or(self.queue.is_none(), |workload| workload["spec"]["active"] == false);
            // The ill-behaved tenant may wait for ever, but on no quota.
            let has_cause = is_held && appwrapper["spec"]["suspend"] == true;
            let waits =
                status.phase == Phase::Suspended && (has_cause || appwrapper.key.namespace() == tenant::NAMESPACE);
            let is_idle = !status.is_active() && !status.is_deployed() && !appwrapper.is_deleting();
            let has_let_go = workload.is_none_or(|workload| {
                !uses_quota(&workload)
                    && (waits || !items(&workload["metadata"]["finalizers"]).contains(&FINALIZER.into()))
            });
            require((status.is_finished() || waits) && is_idle && has_let_go, "settles: it is stuck")?;
        }
        let [placeholders, workloads, nodes] =
            [Collection::Placeholders, Collection::Workloads, Collection::Nodes].map(|kind| self.genuine(&kind));
        let nothing_left = self.pods().is_empty()
            && placeholders.is_empty()
            && self.objects().iter().all(|object| object.owner_uid().is_none() || object.collection == *CLAIMS)
            && workloads.iter().all(|workload| !workload.is_deleting())
            && nodes.iter().all(|node| items(&node["spec"]["taints"]).is_empty());
        require(nothing_left, "settles: something has leaked")
    }
}
