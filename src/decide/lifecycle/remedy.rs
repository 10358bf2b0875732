//! What to do about a finding, within the grace periods and the budgets.

use super::finding::{Finding, Prognosis};
use crate::api::Time;
use crate::api::status::{Disruption, Failure, Status};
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

    fn is_left(self, policy: &Policy, status: &Status) -> bool {
        match self {
            Self::Retries => status.resetting_count < policy.retry_limit,
            Self::Disruptions => status.disruption_count < policy.disruption_limit,
            Self::Drains => policy.disruption_limit > 0,
        }
    }
}

pub(super) fn remedy(finding: &Finding, policy: &Policy, status: &Status, now: Time) -> Remedy {
    let budget = Budget::paying_for(&finding.failure);
    let affordable = budget.is_left(policy, status);
    let due = match finding.prognosis {
        // A job that cannot be reset has nothing to lose by letting its controller try.
        Prognosis::RankLost if !affordable && !finding.replaceable => return Remedy::Tolerate,
        Prognosis::Final | Prognosis::RankLost => now,
        Prognosis::Excusable { since } => since + policy.node_flag_grace,
        Prognosis::Mendable { since } => since + policy.failure_grace,
        Prognosis::Creating { since } => since + policy.admission_grace,
        Prognosis::Starting { since } => since + policy.warmup_grace,
        Prognosis::Obstructed { since } => since + policy.ceiling,
        Prognosis::Doomed { at } => at,
    };
    let due = due.max(finding.undecided_until);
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
    use crate::config::settings::FaultTolerance;
    use crate::decide::lifecycle::reason::Reason;
    use crate::model::pods::fixtures::at;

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
            (Excusable { since }, 15),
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
    fn a_terminal_failure_waits_for_an_excuse_and_then_fails_with_budget_left() {
        let finding = Finding { prognosis: Excusable { since: at(0) }, ..Finding::fatal(Reason::FoundFailedPods, "") };
        let policy = Policy::new(&FaultTolerance::default(), &Default::default());
        let remedies = [14, 15].map(|second| remedy(&finding, &policy, &Status::default(), at(second)));
        assert_eq!(remedies, [Wait(at(15)), Fail(None)]);
    }
}
