//! What happens next and when: the operator's own decision, run forward in time on a cluster that does not change.

use serde::Serialize;

use super::facts::Facts;
use crate::api::Time;
use crate::api::status::{AWAITING_PREDECESSORS, DELETING_RESOURCES, Phase, WAITING_FOR_CAPACITY};
use crate::decide::gang::backoff::end_of_pause;
use crate::decide::lifecycle::forecast::{Forecast, plans_ahead};
use crate::decide::plan::Read;
use crate::model::pods::group::PodGroup;
use crate::plugin::why::{Queueing, said_of_pods, stop_of};

#[derive(Serialize)]
pub(super) struct Next {
    /// Absent where it does not depend on the clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    pub what: String,
}

pub(super) fn next(facts: &Facts) -> Option<Next> {
    let (appwrapper, status) = (&facts.appwrapper, &facts.appwrapper.status);
    let resume = format!("`kubectl appwrapper resume {}` lets it run.", appwrapper.metadata.name);
    let what = match (status.phase, &facts.queueing) {
        _ if !appwrapper.is_ours() || appwrapper.unreadable.is_some() => return None,
        (Phase::New, _) => "If this lasts, `kubectl appwrapper doctor` checks the operator.".into(),
        (Phase::Suspended | Phase::Suspending, _) if facts.policy.paused => resume,
        (Phase::Suspended, _) if status.conditions.is_true(AWAITING_PREDECESSORS) => {
            "It goes on once they have succeeded, and fails if one of them does.".into()
        }
        (Phase::Suspended | Phase::Suspending, Queueing::NotQueued) if appwrapper.spec.suspend => resume,
        (Phase::Suspended | Phase::Suspending, Queueing::NotQueued) => return None,
        (Phase::Suspended | Phase::Suspending, Queueing::Queued(workload)) if !workload.active => {
            let of_requeue =
                || facts.policy.end_of_pause(status, &appwrapper.metadata.uid).filter(|_| status.is_requeued());
            if let Some(end) = end_of_pause(workload).or_else(of_requeue) {
                return Some(Next { at: Some(end), what: "it joins its queue again.".into() });
            }
            let name = &appwrapper.metadata.name;
            let anew = stop_of(appwrapper, &facts.queueing)
                .map(|_| format!(" `kubectl appwrapper rerun {name}` submits it afresh."));
            format!("It stays stopped until its Workload's spec.active is set to true.{}", anew.unwrap_or_default())
        }
        (Phase::Suspended | Phase::Suspending, _) => "It starts once Kueue admits it.".into(),
        (Phase::Resetting, _) if said_of_pods(appwrapper, WAITING_FOR_CAPACITY).is_some() => {
            "It starts again once there is room for every pod.".into()
        }
        (Phase::Resuming, _) => "It runs once every resource exists.".into(),
        (Phase::Terminating, _) => "It goes once its pods have.".into(),
        _ if status.is_finished() && facts.policy.ttl_after_finished.is_some() => return run_forward(facts),
        (Phase::Succeeded | Phase::Failed, _) if !status.is_deployed() => match facts.objects.is_empty() {
            true => "Nothing. Its resources are gone.".into(),
            false => "Nothing. What it keeps goes when the AppWrapper is deleted.".into(),
        },
        (Phase::Succeeded | Phase::Failed, _) if status.conditions.is_true(DELETING_RESOURCES) => {
            "Its resources are being deleted.".into()
        }
        _ if facts.appwrapper.status.is_restarting_in_place() => {
            "The next attempt starts in the same pods, once every program has stopped and any lost pod is replaced."
                .into()
        }
        (Phase::Running, _) if facts.pods.is_none() => return None,
        (Phase::Running | Phase::Resetting | Phase::Succeeded | Phase::Failed, _) => return run_forward(facts),
    };
    Some(Next { at: None, what })
}

fn run_forward(facts: &Facts) -> Option<Next> {
    let none = PodGroup::default();
    // A reset is told as it will go once its pods have gone.
    let (pods, objects) = match facts.appwrapper.status.phase {
        Phase::Resetting => (&none, &[][..]),
        _ => (facts.pods.as_ref().unwrap_or(&none), facts.objects.as_slice()),
    };
    let seen = facts.observation(pods, objects);
    plans_ahead(&seen).find_map(|forecast| {
        if forecast.plan.reads.iter().any(|read| matches!(read, Read::Logs(_))) {
            let timeout = crate::plugin::output::span(facts.policy.progress_timeout?);
            return Some(Next { at: None, what: format!("It counts as hung if no pod logs a line for {timeout}.") });
        }
        Some(Next { at: Some(forecast.at), what: notable(&forecast)? })
    })
}

fn notable(forecast: &Forecast) -> Option<String> {
    let status = forecast.plan.status.as_ref().unwrap_or(&forecast.appwrapper.status);
    let deletes = forecast.plan.writes.iter().any(|write| write.deletes().is_some());
    let own_uid = Some(forecast.appwrapper.metadata.uid.as_str());
    Some(match forecast.phases() {
        _ if forecast.plan.writes.iter().any(|write| write.deletes() == own_uid) => {
            "the AppWrapper is deleted, with all that it keeps.".into()
        }
        (_, to @ (Phase::Failed | Phase::Suspending))
            if status.ends_at().is_some_and(|end| end <= forecast.at) && to != forecast.phases().0 =>
        {
            format!(
                "its time is up, and it {}.",
                if to == Phase::Failed { "fails" } else { "goes to the back of its queue" }
            )
        }
        (Phase::Running, Phase::Resetting) if status.is_requeued() => {
            "it lets go of its pods and tries again later, unless they run by then.".into()
        }
        (Phase::Running, Phase::Resetting) => "it is reset and tried again, unless its pods are well by then.".into(),
        (Phase::Running, Phase::Failed) => "it fails for good, unless its pods are well by then.".into(),
        (Phase::Running, Phase::Running) if deletes && status.component_status.iter().any(|it| it.has_succeeded()) => {
            "the pods that outlast its success are removed.".into()
        }
        (Phase::Resetting, Phase::Resuming) => {
            format!("attempt {} starts, once the old pods are gone.", status.attempt.number)
        }
        (_, Phase::Suspending) => "it is suspended, and its pods are removed.".into(),
        (from, to) if from != to => format!("it turns {}.", to.name()),
        (Phase::Succeeded | Phase::Failed, _)
            if deletes || status.is_deployed() != forecast.appwrapper.status.is_deployed() =>
        {
            "its resources, and their logs, are deleted.".into()
        }
        _ => return None,
    })
}
