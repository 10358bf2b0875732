//! Where an AppWrapper's time has gone. The sums change only in writes that are made anyway.

use chrono::SubsecRound;

use super::Time;
use super::appwrapper::AppWrapper;
use super::meta::Meta;
use super::status::{Failure, Inherited, Phase, Status, TimeSpent, UNHEALTHY};

#[derive(Clone, Copy, Debug, Eq, strum::IntoStaticStr, Ord, PartialEq, PartialOrd)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Activity {
    Queued,
    Starting,
    Running,
    Recovering,
}

impl Activity {
    pub const ALL: [Self; 4] = [Self::Queued, Self::Starting, Self::Running, Self::Recovering];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl TimeSpent {
    pub fn by_activity(self) -> [(Activity, i64); 4] {
        use Activity::*;
        [(Queued, self.queued), (Starting, self.starting), (Running, self.running), (Recovering, self.recovering)]
    }
}

impl AppWrapper {
    /// A status of it, with the sums as of now. A worker counts only its own copy's share, and the manager all of it.
    pub fn accounts(&self, status: &Status, now: Time) -> Status {
        let mut status = status.as_of(&self.metadata, now);
        if let Some(Inherited { attempt, time_spent: before }) =
            status.inherited.take().filter(|_| !self.is_dispatched()).map(|it| *it)
        {
            status.failures.retain(|failure| failure.attempt > attempt);
            let TimeSpent { queued, starting, running, recovering, .. } = &mut status.time_spent;
            for (sum, (_, before)) in [queued, starting, running, recovering].into_iter().zip(before.by_activity()) {
                *sum = sum.saturating_sub(before);
            }
        }
        status
    }

    /// The failures that this cluster has seen. Another's nodes may have the same names.
    pub fn local_failures(&self) -> impl Iterator<Item = &Failure> {
        let inherited = self.status.inherited.as_ref().map(|it| it.attempt);
        self.status.failures.iter().filter(move |it| !self.is_dispatched() && Some(it.attempt) > inherited)
    }
}

impl Status {
    /// None once it has ended.
    pub fn activity(&self) -> Option<Activity> {
        let is_silent = self.attempt.silent_since.is_some();
        let is_troubled = self.attempt.first_failure.is_some() || self.conditions.is_true(UNHEALTHY) || is_silent;
        Some(match self.phase {
            Phase::Succeeded | Phase::Terminating => return None,
            Phase::Failed if !self.is_active() => return None,
            _ if !self.is_active() => Activity::Queued,
            Phase::Running if self.is_ready() && !is_troubled => Activity::Running,
            _ if is_troubled || self.recovering_from().is_some() => Activity::Recovering,
            _ => Activity::Starting,
        })
    }

    /// The last record, until the pods have been ready again.
    fn recovering_from(&self) -> Option<&Failure> {
        self.failures.last().filter(|last| !self.attempt.was_ready || last.attempt == self.attempt.number)
    }

    /// Brings the sums up to the moment at which this status takes over from the stored one.
    pub fn settle_accounts(&mut self, stored: &AppWrapper, now: Time) {
        let (last, last_stored) = (self.failures.last(), stored.status.failures.last());
        let new_record = last.filter(|last| last_stored.is_none_or(|stored| stored.attempt != last.attempt));
        if new_record.is_some() || self.activity() != stored.status.activity() {
            // Work stops when the trouble begins, which may be long before anybody knows.
            let trouble = new_record.or(self.attempt.first_failure.as_deref());
            let began = trouble.map(|trouble| trouble.time).or(self.attempt.silent_since);
            self.book(&stored.status, &stored.metadata, began.map_or(now, |began| began.min(now)));
        }
    }

    /// With the present state's time added to its sums.
    pub fn as_of(&self, metadata: &Meta, now: Time) -> Self {
        let mut status = self.clone();
        status.book(self, metadata, now);
        status
    }

    /// Adds the time up to `end` to what it was doing `during` another status.
    fn book(&mut self, during: &Status, metadata: &Meta, end: Time) {
        let end = end.trunc_subsecs(0);
        // Without sums, it has only just been created or adopted.
        let attempt = &during.attempt;
        let last_change = || attempt.started_at.max(attempt.readiness_changed_at).max(attempt.removed_at);
        let start = during.time_spent.until.or_else(last_change).or(metadata.creation_timestamp).unwrap_or(end);
        let (seconds, spent) = ((end - start).num_seconds().max(0), &mut self.time_spent);
        spent.until = Some(end.max(start));
        let sum = match during.activity() {
            None => return,
            Some(Activity::Queued) => &mut spent.queued,
            Some(Activity::Starting) => &mut spent.starting,
            Some(Activity::Running) => &mut spent.running,
            Some(Activity::Recovering) => {
                let attempt = during.recovering_from().map(|cause| cause.attempt);
                if let Some(cause) = self.failures.iter_mut().rfind(|record| Some(record.attempt) == attempt) {
                    cause.lost_seconds = cause.lost_seconds.saturating_add(seconds);
                }
                &mut spent.recovering
            }
        };
        *sum = sum.saturating_add(seconds);
    }
}
