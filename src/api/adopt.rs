//! Turns a status that the Go operator or an earlier release wrote into today's. No other code knows those forms.
//!
//! Earlier operators kept their times in conditions, and the Go operator numbers no attempt. Adopting writes nothing:
//! the result is stored with the next change that is made anyway.

use super::Time;
use super::status::{
    Attempt, DELETING_RESOURCES, FAILED, OBSTRUCTED, PODS_READY, Phase, QUOTA_RESERVED, RESOURCES_DEPLOYED, Remedy,
    STAGED, SUCCEEDED, Status, UNHEALTHY,
};

pub(super) fn adopt(status: &mut Status) {
    let conditions = &status.conditions;
    let since = |condition| conditions.since(condition);
    let true_since = |condition| conditions.holding(condition).map(|it| it.last_transition_time);
    let false_since = |condition| since(condition).filter(|_| !conditions.is_true(condition));
    let (stored, deployed) = (&status.attempt, true_since(RESOURCES_DEPLOYED));
    // After a return to the Go operator, our times are still there but belong to an earlier attempt.
    let is_stale = stored.started_at.is_some() && deployed.is_some() && deployed != stored.started_at;
    if since(QUOTA_RESERVED).is_none() || (stored.started_at.is_some() && !is_stale) {
        return;
    }
    let kept = if is_stale { Attempt::default() } else { stored.clone() };
    let of_components =
        |condition| status.component_status.iter().filter_map(|component| component.conditions.since(condition)).max();
    // The count of retries already includes an attempt that is ending.
    let by_retries = (status.resetting_count + i64::from(status.phase != Phase::Resetting)).max(1);
    let was_ready = kept.was_ready || status.is_ready() || (deployed.is_some() && since(PODS_READY) > deployed);
    let failed_at = (status.phase == Phase::Failed)
        .then(|| since(FAILED).or(false_since(DELETING_RESOURCES)).max(since(UNHEALTHY)))
        .flatten();
    let attempt = Attempt {
        number: if kept.number > 0 { kept.number } else { by_retries.max(stored.number + i64::from(is_stale)) },
        started_at: deployed.or(since(RESOURCES_DEPLOYED)).or(Some(Time::default())),
        progressed_at: of_components(RESOURCES_DEPLOYED).max(of_components(STAGED)).max(since(OBSTRUCTED)),
        was_ready,
        ready_at: kept.ready_at.or(since(PODS_READY).filter(|_| was_ready)),
        readiness_changed_at: since(PODS_READY).filter(|_| was_ready),
        troubled_at: true_since(UNHEALTHY).or(since(UNHEALTHY).filter(|_| status.phase == Phase::Resetting)),
        concluded_at: failed_at.or(of_components(SUCCEEDED)),
        removal_began_at: true_since(DELETING_RESOURCES),
        removed_at: false_since(RESOURCES_DEPLOYED),
        ..kept
    };
    status.finished_at = since(QUOTA_RESERVED).max(since(FAILED)).filter(|_| status.is_finished());
    status.attempt = attempt;
    if let Some(last) = status.failures.last_mut().filter(|_| status.phase == Phase::Failed) {
        last.remedy = Some(Remedy::Fail);
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    fn at(second: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::days(1) + TimeDelta::seconds(second)
    }

    fn of_go(phase: Phase, conditions: &[(&str, bool, i64)]) -> Status {
        let mut status = Status { phase, resetting_count: 1, ..Status::default() };
        for (condition, holds, second) in
            [&[(QUOTA_RESERVED, true, 0), (RESOURCES_DEPLOYED, true, 5)], conditions].concat()
        {
            status.conditions.set(condition, holds, "Any", "", at(second));
        }
        adopt(&mut status);
        status
    }

    #[test]
    fn an_attempt_of_the_go_operator_is_numbered_by_its_retries_and_timed_by_its_conditions() {
        let running = of_go(Phase::Running, &[(PODS_READY, true, 9)]).attempt;
        assert_eq!((running.number, running.started_at, running.ready_at), (2, Some(at(5)), Some(at(9))));
        let starting = of_go(Phase::Running, &[(PODS_READY, false, 5)]).attempt;
        assert_eq!((starting.was_ready, starting.ready_at), (false, None));
        let resetting = of_go(Phase::Resetting, &[(UNHEALTHY, true, 20), (DELETING_RESOURCES, true, 80)]).attempt;
        assert_eq!(
            (resetting.number, resetting.troubled_at, resetting.removal_began_at),
            (1, Some(at(20)), Some(at(80)))
        );
        assert_eq!(of_go(Phase::Succeeded, &[(QUOTA_RESERVED, false, 99)]).finished_at, Some(at(99)));
    }

    #[test]
    fn todays_status_stays_as_it_is_until_the_go_operator_begins_another_attempt() {
        let mut status = of_go(Phase::Running, &[(PODS_READY, true, 9)]);
        (status.attempt.number, status.attempt.troubled_at) = (7, Some(at(30)));
        let before = status.clone();
        adopt(&mut status);
        assert_eq!(status, before);

        status.conditions.restart(RESOURCES_DEPLOYED, true, "Resuming", "", at(500));
        adopt(&mut status);
        let Attempt { number, started_at, troubled_at, .. } = status.attempt;
        assert_eq!((number, started_at, troubled_at), (8, Some(at(500)), None));
    }
}
