//! Giving up for a while. The answer `Retry` would hand the quota straight back, so the Workload is deactivated.

use chrono::SubsecRound;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check::Request;
use super::decide::Gang;
use crate::api::Time;
use crate::api::condition::Condition;
use crate::api::status::CAPACITY_REJECTED;
use crate::decide::plan::{Event, Plan};
use crate::model::kueue::names::{CAPACITY_BACKOFF, DEACTIVATED_DUE_TO, EVICTED};
use crate::model::kueue::workload::{CheckState, Workload};
use crate::util::text::one_line;

#[derive(Default, Deserialize, Serialize)]
struct Record {
    retries: u32,
    /// Present while it is we who have deactivated it.
    until: Option<Time>,
    why: String,
}

impl Record {
    fn of(workload: &Workload) -> Option<Self> {
        workload.metadata.annotations.get(CAPACITY_BACKOFF).map(|text| serde_json::from_str(text).unwrap_or_default())
    }
}

/// When the operator will reactivate a Workload that it has deactivated.
pub(crate) fn end_of_pause(workload: &Workload) -> Option<Time> {
    Record::of(workload)?.until
}

/// The eviction by which Kueue has stopped a job for good. An admin's deactivation is only a pause, and so is ours.
pub(crate) fn final_eviction(workload: &Workload) -> Option<&Condition> {
    let evicted = workload.status.conditions.holding(EVICTED).filter(|it| it.reason.starts_with(DEACTIVATED_DUE_TO))?;
    // MultiKueue withdraws a worker's copy in this way, and the job goes on.
    let is_withdrawn = evicted.reason.ends_with("EvictedOnManagerCluster");
    (!workload.active && !is_withdrawn && end_of_pause(workload).is_none()).then_some(evicted)
}

fn store(workload: &Workload, record: Option<Record>, active: bool) -> Plan {
    let annotations = json!({CAPACITY_BACKOFF: record.map(|record| json!(record).to_string())});
    workload.patch(json!({"metadata": {"annotations": annotations}, "spec": {"active": active}})).into()
}

impl Gang<'_> {
    pub(super) fn give_up(&self, request: &Request, why: &str) -> Plan {
        let (settings, retries) = (self.settings, Record::of(&request.workload).unwrap_or_default().retries);
        if retries >= settings.retry_limit {
            let tries = u64::from(retries) + 1;
            return self.reject(
                request,
                &format!("No room for the whole gang within {} (try {tries}): {why}", self.timeout()),
            );
        }
        let doubled = settings.backoff.0.checked_mul(1 << retries.min(30));
        let until =
            self.now + doubled.map_or(settings.backoff_ceiling.0, |pause| pause.min(settings.backoff_ceiling.0));
        let record = Record { retries: retries + 1, until: Some(until.trunc_subsecs(0)), why: one_line(why, 800) };
        let event = Event::warning("CapacityTimeout", self.pause_message(&record));
        store(&request.workload, Some(record), false).with_event(event)
    }

    pub(super) fn reject(&self, request: &Request, why: &str) -> Plan {
        // Kueue wipes the check's message as it deactivates the Workload, and the event lasts an hour.
        if let Some(report) = self.report(CAPACITY_REJECTED, why) {
            return report;
        }
        Plan::from_iter(request.answer(CheckState::Rejected, why, self.now))
            .with_event(Event::warning(CAPACITY_REJECTED, why))
    }

    fn pause_message(&self, record: &Record) -> String {
        let (timeout, until) = (self.timeout(), record.until.unwrap_or_default());
        format!("No room for the whole gang within {timeout}, so its quota is released until {until}: {}", record.why)
    }

    /// Reactivates only what it deactivated, and forgets the count once the gang has run or been rejected.
    pub(super) fn follow_backoff(&self, request: &Request) -> Plan {
        let workload = &request.workload;
        let Some(record) = Record::of(workload) else { return Plan::default() };
        match record.until {
            None if !workload.active || self.appwrapper.status.is_ready() => store(workload, None, workload.active),
            None => Plan::default(),
            Some(_) if !workload.active && (workload.holds_quota() || self.policy.paused) => Plan::default(),
            Some(until) if !workload.active && self.now < until => {
                Plan::from_iter(request.answer(CheckState::Pending, &self.pause_message(&record), self.now))
                    .waking(until)
            }
            Some(_) => store(workload, Some(Record { retries: record.retries, ..Record::default() }), true),
        }
    }
}
