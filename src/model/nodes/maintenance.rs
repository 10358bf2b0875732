//! Maintenance windows. A node's taint keeps every pod off, and a job that will have ended in time tolerates it.

use std::collections::BTreeSet;

use super::avoidance::of_hosts;
use super::departures::MAINTENANCE;
use super::flag::TAINT;
use super::fleet::Fleet;
use crate::api::Time;
use crate::api::appwrapper::Toleration;
use crate::api::status::Status;
use crate::model::components::affinity::Exclusion;

/// For pods that will have gone by that time.
pub(crate) fn tolerations(fleet: &Fleet, end: Option<Time>) -> Vec<Toleration> {
    let later = fleet.departures.maintenances().map(|(_, at)| at).filter(|at| end.is_some_and(|end| end <= *at));
    let tolerate =
        |at: Time| Toleration { key: TAINT.into(), value: at.timestamp().to_string(), ..Toleration::default() };
    BTreeSet::from_iter(later).into_iter().map(tolerate).collect()
}

/// A pod that tolerates every taint would come back to the node that it has been moved off.
pub(crate) fn exclusion(status: &Status, fleet: &Fleet, now: Time) -> Option<Exclusion> {
    status.failures.iter().find(|record| record.reason == MAINTENANCE)?;
    let closed = fleet.departures.maintenances().filter(|(_, at)| *at <= now).map(|(node, _)| node.to_owned());
    of_hosts(&Vec::from_iter(closed), fleet, None)
}
