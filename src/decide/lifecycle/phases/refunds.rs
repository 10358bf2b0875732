//! Correcting a verdict that was given before a node's fault had shown.

use super::decision::Decision;
use crate::api::status::{FAILED, Failure, UNHEALTHY};
use crate::decide::lifecycle::diagnosis::hindsight::{Hindsight, reconsider};
use crate::decide::plan::Event;
use crate::model::wakeups::Priority;

impl Decision<'_> {
    pub(in crate::decide::lifecycle) fn judge_again(&mut self) {
        for index in 0..self.status.failures.len() {
            let record = &self.status.failures[index];
            match record.provisional.as_ref().map(|provisional| reconsider(self.view(), record, provisional)) {
                Some(Hindsight::Excused(corrected)) => self.correct(index, *corrected),
                Some(Hindsight::OpenUntil(end)) => {
                    // It may have no pod left on the node that word comes of.
                    self.plan.parks = true;
                    self.plan.timers.set(Priority::Routine, end);
                }
                Some(Hindsight::Stands) => self.status.failures[index].provisional = None,
                None => {}
            }
        }
    }

    /// The record and the counts change in one write, so no retry is refunded twice.
    fn correct(&mut self, index: usize, corrected: Failure) {
        let is_last = index + 1 == self.status.failures.len();
        let was_charged = !(is_last && self.status.conditions.is_true(FAILED));
        if was_charged {
            self.status.resetting_count -= 1;
            self.status.disruption_count += 1;
        }
        if corrected.attempt == self.status.attempt_number() && self.status.conditions.is_true(UNHEALTHY) {
            self.report_unhealthy(&corrected);
        }
        let reason = if was_charged { "RetryRefunded" } else { "BlameCorrected" };
        self.emit(Event::normal(reason, format!("Attempt {} was ended by a node: {corrected}", corrected.attempt)));
        self.status.failures[index] = Failure { provisional: None, ..corrected };
    }
}

#[cfg(test)]
mod tests;
