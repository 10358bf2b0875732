//! The promises about retries: each is charged once, refunded once and for cause, and counted only within the window.

use chrono::TimeDelta;

use super::cluster::Cluster;
use super::promises::{Kept, require, status_of};
use super::server::Stored;
use crate::api::names::ANNOTATION_PREFIX;
use crate::api::status::{Cause, Disruption, Failure, PODS_READY, Phase, Status};
use crate::model::request::Collection;
use crate::util::json::text;

const WINDOW: TimeDelta = TimeDelta::seconds(90);
/// The time that can pass between a decision and its write.
const PASS: TimeDelta = TimeDelta::seconds(20);

impl Cluster {
    /// A health checker finds the fault behind a crash that has just been charged. Returns whether there was one.
    pub fn flag_after_verdict(&mut self) -> bool {
        let is_fresh = |record: &&Failure| {
            record.provisional.as_ref().is_some_and(|open| self.server.now - open.since < TimeDelta::seconds(14))
        };
        let found = self.server.list(&Collection::AppWrappers).into_iter().find_map(|appwrapper| {
            let has_grace = !appwrapper["metadata"]["annotations"].to_string().contains("failureGrace");
            let record = status_of(&appwrapper).failures.last().filter(is_fresh).filter(|_| has_grace)?.clone();
            Some((record.node?, (appwrapper.key.clone(), record.attempt)))
        });
        let Some((node, debt)) = found.filter(|(_, debt)| !self.refunds_owed.contains(debt)) else { return false };
        self.flag(&node, "EVICT");
        self.refunds_owed.push(debt);
        self.reach("refund owed");
        true
    }

    pub fn check_refunds(&mut self) -> Kept {
        std::mem::take(&mut self.refunds_owed).into_iter().try_for_each(|(key, attempt)| {
            let Some(appwrapper) = self.server.get(&Collection::AppWrappers, &key) else { return Ok(()) };
            let is_unpaid = |record: &Failure| record.attempt == attempt && record.cause == Cause::Workload;
            require(!status_of(&appwrapper).failures.iter().any(is_unpaid), "a refund is made: a flag came in time")
        })
    }

    pub fn judge_budgets(&mut self, old: &Status, new: &Status, appwrapper: &Stored) -> Kept {
        let was_own = |record: &Failure| record.cause == Cause::Workload;
        let changed =
            old.failures.iter().filter(|record| was_own(record)).filter_map(|record| {
                new.failures.iter().find(|later| later.attempt == record.attempt && !was_own(later))
            });
        for corrected in changed {
            let node = corrected.node.as_deref().unwrap_or_default();
            let is_told_by_pod = matches!(corrected.disruption, Some(Disruption::NodeFault | Disruption::Evicted));
            require(
                self.was_flagged(node) || self.ailments.ever_dead.contains(node) || is_told_by_pod,
                "a refund has a cause",
            )?;
            self.refunds += 1;
            self.reach("refund");
        }
        let charged = &new.failures[..new.failures.len() - usize::from(new.phase == Phase::Failed)];
        let count = |cause, is_counted: fn(&Failure) -> bool| {
            let on_record = charged.iter().filter(|record| record.cause == cause && is_counted(record)).count();
            (on_record + new.earlier_charges.iter().filter(|charge| charge.cause == cause).count()) as i64
        };
        let on_record = (
            count(Cause::Workload, |_| true),
            count(Cause::Disruption, |record| {
                record.ready_at.is_some() && record.disruption != Some(Disruption::Interrupted)
            }),
        );
        let is_exact = (new.resetting_count, new.disruption_count) == on_record || new.phase == Phase::Terminating;
        require(is_exact, "restart anywhere: the counts are those on record")?;

        let setting = |name| text(&appwrapper["metadata"]["annotations"][format!("{ANNOTATION_PREFIX}{name}")]);
        let limit = setting("retryLimit").parse().unwrap_or(3);
        let window = if setting("retryWindowDuration").is_empty() { TimeDelta::days(1) } else { WINDOW };
        let within = |window| {
            let is_recent = |record: &&Failure| record.recurs || self.server.now - record.time <= window;
            charged
                .iter()
                .filter(|record| was_own(record) && record.attempt < new.attempt.number)
                .filter(is_recent)
                .count()
        };
        if new.phase == Phase::Failed && old.phase != Phase::Failed {
            let is_used_up = new.conditions.message(PODS_READY).starts_with("The retry limit");
            require(!is_used_up || within(window + PASS) >= limit, "only recent failures use up the limit")?;
        } else if new.resetting_count > old.resetting_count {
            require(within(window) < limit, "no retry past the limit")?;
            if new.resetting_count > limit as i64 {
                self.reach("old retry forgiven");
            }
        }
        Ok(())
    }
}
