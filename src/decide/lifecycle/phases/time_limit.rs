//! When an admission ends. That is stored, so an admin's new default or maximum cuts no running job short.

use chrono::SubsecRound;

use super::decision::Decision;
use crate::api::names::ANNOTATION_PREFIX;
use crate::api::status::QUOTA_RESERVED;
use crate::api::time_limit::TimeLimit;
use crate::util::text::one_line;

impl Decision<'_> {
    fn asked(&self) -> String {
        let annotations = &self.seen.appwrapper.metadata.annotations;
        let written =
            ["timeLimitDuration", "timeLimitSignal"].map(|name| annotations.get(&format!("{ANNOTATION_PREFIX}{name}")));
        Vec::from_iter(written.into_iter().flatten().map(|text| one_line(text, 64))).join(" ")
    }

    /// The time runs from the admission, through every reset.
    pub(super) fn set_time_limit(&mut self) {
        let policy = self.seen.policy;
        let admitted_at = self.status.conditions.since(QUOTA_RESERVED);
        let ends_at = admitted_at.zip(policy.time_limit).map(|(start, limit)| (start + limit).trunc_subsecs(0));
        let warning = ends_at.zip(policy.time_limit_signal.0);
        self.status.time_limit = TimeLimit {
            asked: self.asked(),
            warns_at: warning.map(|(end, (_, lead))| (end - lead).trunc_subsecs(0)),
            signal: warning.map(|(_, (signal, _))| signal),
            ends_at,
        };
    }

    /// Asks for a decision when the time is up.
    pub(super) fn is_out_of_time(&mut self) -> bool {
        if self.status.is_active() && self.status.time_limit.asked != self.asked() {
            self.set_time_limit();
        }
        self.status.ends_at().inspect(|end| self.wake_at(*end)).is_some_and(|end| self.has_passed(end))
    }
}
