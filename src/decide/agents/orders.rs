//! What an agent is to do with its program. The stored status alone says so.

use crate::api::Time;
use crate::api::status::{Phase, Status};
use crate::api::time_limit::Signal;
use crate::model::agents::protocol::{Millis, Order, Report, Run};
use crate::model::pods::pod::{Pod, Startup};

/// `grace` is for a halt that is not planned.
pub(super) fn order(status: &Status, pod: &Pod, report: &Report, grace: Millis, now: Time) -> Option<Order> {
    pod.attempt.filter(|number| status.attempt.has_pods_of(*number))?;
    let (own, current) = (report.attempt_of(pod)?, status.attempt.number);
    match status.phase {
        // A new leader's cache may lag, and must neither stop nor release a later attempt.
        _ if own > current => Some(Order::Hold),
        _ if status.is_restarting_in_place() => Some(Order::Halt((!status.halts_as_planned()).then_some(grace))),
        Phase::Running if own < current && report.idle => Run::of(status).map(Order::Start),
        Phase::Running => {
            (report.idle || status.attempt.restartable_from.is_some_and(|from| from <= now)).then_some(Order::Hold)
        }
        _ => None,
    }
}

/// A program that starts after the warning was due has nothing to save yet.
pub(super) fn warning(status: &Status, pod: &Pod, now: Time) -> Option<Signal> {
    let (due, ready) = status.time_limit.warns_at.zip(status.attempt.ready_at)?;
    let was_running = matches!(pod.startup, Startup::Started(start) if start.max(ready) < due);
    status.time_limit.signal.filter(|_| status.phase == Phase::Running && was_running && due <= now)
}
