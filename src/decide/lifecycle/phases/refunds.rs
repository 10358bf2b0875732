//! Correcting a verdict that was given before its root cause had shown.

use super::decision::Decision;
use crate::api::status::{Cause, Failure, UNHEALTHY};
use crate::decide::lifecycle::diagnosis::hindsight::reconsider;
use crate::decide::plan::Event;
use crate::model::wakeups::Priority;

impl Decision<'_> {
    pub(in crate::decide::lifecycle) fn judge_again(&mut self) {
        for index in 0..self.status.failures.len() {
            let record = &self.status.failures[index];
            let Some(provisional) = &record.provisional else { continue };
            match reconsider(self.view(), record, provisional) {
                (Some(corrected), _) => self.correct(index, corrected),
                (None, end) if self.has_passed(end) => self.status.failures[index].provisional = None,
                (None, end) => {
                    // Word of a node wakes only its tenants, and this job may have no pod left there.
                    self.plan.parks = true;
                    self.plan.timers.set(Priority::Routine, end);
                }
            }
        }
    }

    /// The record and the counts change in one write, so no retry is refunded twice.
    fn correct(&mut self, index: usize, mut corrected: Failure) {
        let is_excused = corrected.cause == Cause::Disruption;
        corrected.provisional.take_if(|_| is_excused);
        let wrong = std::mem::replace(&mut self.status.failures[index], corrected.clone());
        self.status.count(&wrong, -1);
        self.status.count(&corrected, 1);
        if corrected.attempt == self.status.attempt.number && self.status.conditions.is_true(UNHEALTHY) {
            self.report_unhealthy(&corrected);
        }
        let reason = if is_excused && wrong.charge().is_some() { "RetryRefunded" } else { "BlameCorrected" };
        let culprit = if is_excused { "the cluster" } else { "another pod" };
        self.emit(Event::normal(reason, format!("Attempt {} was ended by {culprit}: {corrected}", corrected.attempt)));
    }
}

#[cfg(test)]
mod tests;
