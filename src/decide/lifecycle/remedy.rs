//! What to do about a finding, within the grace periods and the budgets.

use super::finding::{Finding, Prognosis};
use crate::api::Time;
use crate::api::status::{Cause, Disruption, Failure, Status};
use crate::config::policy::Policy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Remedy {
    /// Leave it to the component's controller.
    Tolerate,
    /// Ask again then.
    Wait(Time),
    /// Evict the one pod, for its controller to replace. No budget is charged, as no finished work is lost.
    ReplacePod,
    /// Delete everything, start again, and charge that to this budget.
    ResetAll(Budget),
    /// Because this budget is used up, or with None because the failure is terminal.
    Fail(Option<Budget>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Budget {
    Retries,
    Disruptions,
    /// Not counted, so that a rolling upgrade cannot use anything up. Only a disruption limit of 0 forbids them.
    Drains,
}

impl Budget {
    fn paying_for(failure: &Failure) -> Self {
        match failure.disruption {
            None => Self::Retries,
            Some(Disruption::Drained) => Self::Drains,
            Some(_) => Self::Disruptions,
        }
    }

    fn is_left(self, policy: &Policy, status: &Status, now: Time) -> bool {
        match self {
            Self::Retries => policy.used(Cause::Workload, status, now) < policy.retry_limit,
            Self::Disruptions => policy.used(Cause::Disruption, status, now) < policy.disruption_limit,
            Self::Drains => policy.disruption_limit > 0,
        }
    }
}

pub(super) fn remedy(finding: &Finding, policy: &Policy, status: &Status, now: Time) -> Remedy {
    let budget = Budget::paying_for(&finding.failure);
    let affordable = budget.is_left(policy, status, now);
    let excuse_decides = || (affordable && !finding.terminal) != Budget::Disruptions.is_left(policy, status, now);
    let due = match finding.prognosis {
        // A job that cannot be reset has nothing to lose by letting its controller try.
        Prognosis::RankLost if !affordable && !finding.replaceable => return Remedy::Tolerate,
        Prognosis::Final | Prognosis::RankLost => now,
        Prognosis::Excusable { .. } if policy.judges_later(status) && !excuse_decides() => now,
        Prognosis::Excusable { since, within } => since + within,
        Prognosis::Mendable { since } => since + policy.failure_grace,
        Prognosis::Creating { since } => since + policy.admission_grace,
        Prognosis::Starting { since } => since + policy.warmup_grace,
        Prognosis::Obstructed { since } => since + policy.ceiling,
        Prognosis::Doomed { at } => at,
    };
    let mut due = due.max(finding.undecided_until);
    // An earlier retry that may yet be refunded would pay for this one.
    if budget == Budget::Retries && !affordable && !finding.terminal && !finding.replaceable {
        let open = status.failures.iter().filter_map(|record| record.provisional.as_ref());
        due = open.map(|provisional| provisional.since + policy.failure_grace).fold(due, Time::max);
    }
    match (finding.terminal, affordable) {
        _ if now < due => Remedy::Wait(due),
        _ if finding.replaceable => Remedy::ReplacePod,
        (true, _) => Remedy::Fail(None),
        (false, true) => Remedy::ResetAll(budget),
        (false, false) => Remedy::Fail(Some(budget)),
    }
}

#[cfg(test)]
mod tests {
    use Budget::*;
    use Prognosis::*;
    use Remedy::*;

    use super::*;
    use crate::api::status::Provisional;
    use crate::config::settings::FaultTolerance;
    use crate::decide::lifecycle::reason::Reason;
    use crate::model::pods::fixtures::at;

    fn excusable() -> Prognosis {
        Excusable { since: at(0), within: chrono::TimeDelta::seconds(15) }
    }

    fn remedy_at(second: i64, prognosis: Prognosis, disruption: Option<Disruption>, used: (i64, i64, u32)) -> Remedy {
        let (resetting_count, disruption_count, disruption_limit) = used;
        let policy = Policy::new(&FaultTolerance { disruption_limit, ..Default::default() }, &Default::default());
        let finding = Finding::new(Reason::FoundFailedPods, Failure { disruption, ..Failure::default() }, prognosis);
        remedy(&finding, &policy, &Status { resetting_count, disruption_count, ..Status::default() }, at(second))
    }

    #[test]
    fn each_prognosis_has_its_grace() {
        let since = at(0);
        let graces = [
            (excusable(), 15),
            (Mendable { since }, 60),
            (Creating { since }, 60),
            (Starting { since }, 300),
            (Obstructed { since }, 86_400),
            (Doomed { at: at(7) }, 7),
        ];
        for (prognosis, end) in graces {
            let remedies = [end - 1, end].map(|second| remedy_at(second, prognosis, None, (0, 0, 20)));
            assert_eq!(remedies, [Wait(at(end)), ResetAll(Retries)], "{prognosis:?}");
        }
    }

    #[test]
    fn each_cause_draws_on_its_own_budget() {
        let (evicted, drained) = (Some(Disruption::Evicted), Some(Disruption::Drained));
        // Retries used, disruptions used, and the disruption limit.
        let cases = [
            (Final, None, (2, 20, 20), ResetAll(Retries)),
            (Final, None, (3, 0, 20), Fail(Some(Retries))),
            (Final, evicted, (3, 19, 20), ResetAll(Disruptions)),
            (Final, evicted, (0, 20, 20), Fail(Some(Disruptions))),
            (Final, drained, (3, 20, 20), ResetAll(Drains)),
            (Final, drained, (0, 0, 0), Fail(Some(Drains))),
            (RankLost, evicted, (0, 0, 20), ResetAll(Disruptions)),
            (RankLost, evicted, (0, 20, 20), Tolerate),
        ];
        for (prognosis, disruption, used, expected) in cases {
            assert_eq!(remedy_at(0, prognosis, disruption, used), expected, "{prognosis:?} {disruption:?} {used:?}");
        }
    }

    #[test]
    fn the_end_waits_for_a_refund_that_may_come_but_not_beyond_the_failure_grace() {
        let policy = Policy::new(&FaultTolerance::default(), &Default::default());
        let finding = Finding::new(Reason::FoundFailedPods, Failure::default(), Final);
        let cases = [
            (3, true, 6, Wait(at(60))),
            (3, true, 60, Fail(Some(Retries))),
            (3, false, 6, Fail(Some(Retries))),
            (2, true, 6, ResetAll(Retries)),
        ];
        for (resetting_count, is_open, second, expected) in cases {
            let provisional = is_open.then(|| Provisional { since: at(0), resources: None });
            let status = Status {
                resetting_count,
                failures: vec![Failure { provisional, ..Failure::default() }],
                ..Status::default()
            };
            assert_eq!(
                remedy(&finding, &policy, &status, at(second)),
                expected,
                "{resetting_count} {is_open} {second}"
            );
        }
    }

    #[test]
    fn only_an_excuse_that_decides_between_a_retry_and_the_end_is_waited_for() {
        let waits = Wait(at(15));
        // Whether it is terminal, the retries and disruptions used, and the remedy at once and after the grace.
        let cases = [
            (false, (2, 19), [ResetAll(Retries); 2]),
            (false, (3, 19), [waits, Fail(Some(Retries))]),
            (false, (2, 20), [waits, ResetAll(Retries)]),
            (false, (3, 20), [Fail(Some(Retries)); 2]),
            (true, (0, 0), [waits, Fail(None)]),
            (true, (0, 20), [Fail(None); 2]),
        ];
        let policy = Policy::new(&FaultTolerance::default(), &Default::default());
        for (terminal, (resetting_count, disruption_count), expected) in cases {
            let finding = Finding { terminal, ..Finding::fault(Reason::FoundFailedPods, "", excusable()) };
            let mut status = Status { resetting_count, disruption_count, ..Status::default() };
            status.attempt.number = 1;
            assert_eq!([0, 15].map(|second| remedy(&finding, &policy, &status, at(second))), expected, "{status:?}");
        }
    }
}
