//! Who pays for a remedy, and how it climbs when a fault repeats or a budget is used up.

use super::finding::Finding;
use crate::api::Time;
use crate::api::status::{Cause, Remedy, Status};
use crate::config::policy::Policy;

/// After so many disruptions in a row that left it no stable run, a job lets go of its quota for a while.
const QUICK_DISRUPTIONS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ruling {
    /// The finding is to be made again then.
    Wait(Time),
    Apply(Remedy),
    /// The workload fails, since the limit for this cause is used up.
    UsedUp(Cause),
}

/// `has_run` says whether any pod of the attempt has, since a disruption limit of 0 only forbids running twice.
pub(super) fn rule(finding: &Finding, policy: &Policy, status: &Status, has_run: bool, now: Time) -> Ruling {
    let Finding { failure, remedy, .. } = finding;
    let is_left = |cause, limit| policy.used(cause, status, now) < limit;
    let may_be_disrupted = is_left(Cause::Disruption, policy.disruption_limit);
    let is_affordable = match failure.charge().map(|charge| charge.cause) {
        _ if *remedy < Remedy::Reset => true,
        Some(Cause::Workload) => is_left(Cause::Workload, policy.retry_limit),
        Some(_) => may_be_disrupted,
        None => policy.disruption_limit > 0 || !has_run,
    };
    // Where the job goes on either way, the verdict is given at once and corrected later.
    let excuse_decides = (is_affordable && *remedy != Remedy::Fail) != may_be_disrupted;
    let excuse_ends = status.attempt.troubled_at.zip(finding.excusable_for).map(|(since, within)| since + within);
    let mut due = finding.due.max(excuse_ends.filter(|_| excuse_decides).unwrap_or_default());
    // An earlier retry that may yet be refunded would pay for this one.
    if failure.cause == Cause::Workload && !is_affordable && *remedy != Remedy::Fail {
        let open = status.failures.iter().filter_map(|record| record.provisional.as_ref());
        due = open.map(|provisional| provisional.since + policy.failure_grace).fold(due, Time::max);
    }
    let is_quick = policy.is_quick_disruption(failure);
    match remedy {
        _ if finding.is_optional && !is_affordable => Ruling::Apply(Remedy::Ignore),
        _ if now < due => Ruling::Wait(due),
        Remedy::Reset | Remedy::Requeue if !is_affordable => Ruling::UsedUp(failure.cause),
        Remedy::Reset if is_quick && policy.quick_disruptions(status) >= QUICK_DISRUPTIONS => {
            Ruling::Apply(Remedy::Requeue)
        }
        remedy => Ruling::Apply(*remedy),
    }
}

#[cfg(test)]
mod tests {
    use Remedy::*;
    use Ruling::*;
    use chrono::TimeDelta;

    use super::*;
    use crate::api::status::{Disruption, Failure, Provisional};
    use crate::config::settings::FaultTolerance;
    use crate::decide::lifecycle::reason::Reason;
    use crate::model::pods::fixtures::at;

    fn policy(disruption_limit: u32) -> Policy {
        Policy::new(&FaultTolerance { disruption_limit, ..Default::default() }, &Default::default())
    }

    fn finding(remedy: Remedy, disruption: Option<Disruption>, was_ready: bool) -> Finding {
        let mut failure = Failure { time: at(0), ready_at: was_ready.then_some(at(-5)), ..Failure::default() };
        disruption.inspect(|disruption| failure.excuse(*disruption));
        Finding::new(Reason::FoundFailedPods, failure, remedy)
    }

    fn having_used(resetting_count: i64, disruption_count: i64) -> Status {
        let mut status = Status { resetting_count, disruption_count, ..Status::default() };
        status.attempt.troubled_at = Some(at(0));
        status
    }

    #[test]
    fn each_cause_draws_on_its_own_budget_and_what_interrupts_no_work_on_none() {
        let (evicted, drained) = (Some(Disruption::Evicted), Some(Disruption::Drained));
        let optional = || Finding { is_optional: true, ..finding(Reset, evicted, true) };
        // Retries used, disruptions used, the disruption limit, and whether a pod has run.
        let cases = [
            (finding(Reset, None, true), (2, 20, 20, true), Apply(Reset)),
            (finding(Reset, None, true), (3, 0, 20, true), UsedUp(Cause::Workload)),
            (finding(Reset, evicted, true), (3, 19, 20, true), Apply(Reset)),
            (finding(Reset, evicted, true), (0, 20, 20, true), UsedUp(Cause::Disruption)),
            (finding(Reset, drained, true), (3, 20, 20, true), Apply(Reset)),
            (finding(Reset, drained, true), (0, 0, 0, true), UsedUp(Cause::Disruption)),
            (finding(Reset, evicted, false), (3, 20, 20, true), Apply(Reset)),
            (finding(Requeue, evicted, false), (0, 0, 0, false), Apply(Requeue)),
            (finding(Requeue, evicted, false), (0, 0, 0, true), UsedUp(Cause::Disruption)),
            (finding(ReplacePod, evicted, true), (3, 0, 0, true), Apply(ReplacePod)),
            (optional(), (0, 0, 20, true), Apply(Reset)),
            (optional(), (0, 20, 20, true), Apply(Ignore)),
        ];
        for (finding, (retries, disruptions, limit, has_run), expected) in cases {
            let ruling = rule(&finding, &policy(limit), &having_used(retries, disruptions), has_run, at(0));
            assert_eq!(ruling, expected, "{finding:?} {retries} {disruptions} {limit}");
        }
    }

    #[test]
    fn the_third_quick_disruption_in_a_row_is_a_requeue() {
        let (quick, mut status) = (finding(Reset, Some(Disruption::NodeFault), true), Status::default());
        let rulings = [(); 3].map(|()| {
            let ruling = rule(&quick, &policy(20), &status, true, at(0));
            status.add_record(quick.failure.clone());
            ruling
        });
        assert_eq!(rulings, [Apply(Reset), Apply(Reset), Apply(Requeue)]);
        let after_work = Finding { failure: Failure { time: at(55), ..quick.failure.clone() }, ..quick };
        assert_eq!(rule(&after_work, &policy(20), &status, true, at(55)), Apply(Reset));
    }

    #[test]
    fn the_end_waits_for_a_refund_that_may_come_but_not_beyond_the_failure_grace() {
        let used_up = UsedUp(Cause::Workload);
        let cases =
            [(3, true, 6, Wait(at(60))), (3, true, 60, used_up), (3, false, 6, used_up), (2, true, 6, Apply(Reset))];
        for (retries, is_open, second, expected) in cases {
            let provisional = is_open.then(|| Provisional { since: at(0), resources: None });
            let failures = vec![Failure { time: at(0), provisional, ..Failure::default() }];
            let status = Status { failures, ..having_used(retries, 0) };
            let ruling = rule(&finding(Reset, None, true), &policy(20), &status, true, at(second));
            assert_eq!(ruling, expected, "{retries} {is_open} {second}");
        }
    }

    #[test]
    fn only_an_excuse_that_decides_between_a_retry_and_the_end_is_waited_for() {
        let (waits, used_up) = (Wait(at(15)), UsedUp(Cause::Workload));
        // The remedy, the retries and disruptions used, and the ruling at once and after the grace.
        let cases = [
            (Reset, (2, 19), [Apply(Reset); 2]),
            (Reset, (3, 19), [waits, used_up]),
            (Reset, (2, 20), [waits, Apply(Reset)]),
            (Reset, (3, 20), [used_up; 2]),
            (Fail, (0, 0), [waits, Apply(Fail)]),
            (Fail, (0, 20), [Apply(Fail); 2]),
        ];
        for (remedy, (retries, disruptions), expected) in cases {
            let finding = Finding { excusable_for: Some(TimeDelta::seconds(15)), ..finding(remedy, None, true) };
            let status = having_used(retries, disruptions);
            assert_eq!(
                [0, 15].map(|second| rule(&finding, &policy(20), &status, true, at(second))),
                expected,
                "{status:?}"
            );
        }
    }
}
