//! The record of an AppWrapper that has ended, and the one event that tells of its end.

use super::decision::Decision;
use crate::api::names::FINISHED;
use crate::api::record::{KEPT_FOR, Outcome};
use crate::api::status::{FAILED, SUCCEEDED};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::{Create, Event};
use crate::model::history::end_of;

impl Decision<'_> {
    /// Returns whether that comes first. The annotation that follows it is a tenant's to write too, so a deletion makes
    /// the record once more.
    pub(in crate::decide::lifecycle) fn keep_record(&mut self) -> bool {
        let (seen, metadata, conditions) = (self.seen, &self.seen.appwrapper.metadata, &self.status.conditions);
        let Some((ended_at, outcome)) = end_of(seen.appwrapper) else { return false };
        let is_done = seen.copies.record || (metadata.annotations.contains_key(FINISHED) && !metadata.is_deleting());
        let is_restored = [SUCCEEDED, FAILED].iter().any(|end| conditions.reason(end) == Reason::Restored.name());
        let may_run = self.status.is_active() && seen.appwrapper.is_ours();
        if is_done || is_restored || may_run || self.has_passed(ended_at + KEPT_FOR) {
            return false;
        }
        let event = match outcome {
            Outcome::Failed => {
                Event::warning(FAILED, format!("{}: {}", conditions.reason(FAILED), conditions.message(FAILED)))
            }
            _ => Event::normal(SUCCEEDED, "The workload has succeeded"),
        };
        self.plan.events.extend((!metadata.is_deleting()).then_some(event));
        self.plan.create = Some(Create::Record);
        true
    }
}
