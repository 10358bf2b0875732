//! The entry to the decision.

use super::held_exits::with_held_exits;
use super::observation::Observation;
use super::ownership::own_pods;
use super::phases::Decision;
use crate::api::status::Phase;
use crate::decide::plan::Plan;

/// Takes at most one step between phases, so that each is stored and seen.
pub(crate) fn decide(seen: &Observation) -> Plan {
    let own_pods = own_pods(seen);
    let seen = &Observation { pods: own_pods.as_ref().unwrap_or(seen.pods), ..*seen };
    let with_held_exits = with_held_exits(seen);
    let seen = &Observation { pods: with_held_exits.as_ref().unwrap_or(seen.pods), ..*seen };
    let (appwrapper, mut decision) = (seen.appwrapper, Decision::new(seen));
    if appwrapper.is_ours() && appwrapper.unreadable.is_none() {
        decision.judge_again();
    }
    match appwrapper.status.phase {
        _ if let Some(problem) = &appwrapper.unreadable => decision.unreadable(problem),
        _ if !appwrapper.is_tended() => decision.set_finalizer(false),
        _ if decision.keep_record() => {}
        _ if appwrapper.is_dispatched() => decision.dispatched(),
        _ if appwrapper.metadata.is_deleting() => decision.terminating(),
        _ if decision.keep_log() => {}
        Phase::New if decision.take_over_record() => {}
        Phase::New | Phase::Suspended => decision.suspended(),
        Phase::Resuming | Phase::Resetting | Phase::Suspending if decision.cut_short() => {}
        Phase::Resuming => decision.resuming(),
        Phase::Running => decision.running(),
        Phase::Resetting => decision.resetting(),
        // Terminating without a deletion is a status restored from a backup.
        Phase::Suspending | Phase::Terminating => decision.suspending(),
        Phase::Succeeded | Phase::Failed if decision.expire() => {}
        Phase::Succeeded => decision.succeeded(),
        Phase::Failed => decision.failed(),
    }
    decision.report_writers();
    decision.into_plan()
}
