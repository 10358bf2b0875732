//! What happens next and when: the operator's own decision, run forward in time on a cluster that does not change.

use serde::Serialize;

use super::facts::Facts;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::status::{DELETING_RESOURCES, Phase};
use crate::decide::gang::WAITING_FOR_CAPACITY;
use crate::decide::gang::backoff::end_of_pause;
use crate::decide::lifecycle::decide;
use crate::decide::lifecycle::observation::{Gate, LogEvidence, Observation};
use crate::decide::lifecycle::plan::{Action, Plan};
use crate::model::pods::group::PodGroup;
use crate::plugin::why::{Queueing, said_of_pods};

/// More than lie between any two things worth telling.
const MOST_STEPS: usize = 8;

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
        (Phase::Suspended | Phase::Suspending, Queueing::NotQueued) if appwrapper.spec.suspend => resume,
        (Phase::Suspended | Phase::Suspending, Queueing::NotQueued) => return None,
        (Phase::Suspended | Phase::Suspending, Queueing::Queued(workload)) if !workload.active => {
            if let Some(end) = end_of_pause(workload) {
                return Some(Next { at: Some(end), what: "it joins its queue again.".into() });
            }
            "It stays stopped until its Workload's spec.active is set to true.".into()
        }
        (Phase::Suspended | Phase::Suspending, _) => "It starts once Kueue admits it.".into(),
        (Phase::Resetting, _) if said_of_pods(appwrapper, WAITING_FOR_CAPACITY).is_some() => {
            "It starts again once there is room for every pod.".into()
        }
        (Phase::Resuming, _) => "It runs once every resource exists.".into(),
        (Phase::Terminating, _) => "It goes once its pods have.".into(),
        (Phase::Succeeded | Phase::Failed, _) if !status.is_deployed() => "Nothing. Its resources are gone.".into(),
        (Phase::Succeeded | Phase::Failed, _) if status.conditions.is_true(DELETING_RESOURCES) => {
            "Its resources are being deleted.".into()
        }
        (Phase::Running, _) if facts.pods.is_none() => return None,
        (Phase::Running | Phase::Resetting | Phase::Succeeded | Phase::Failed, _) => return run_forward(facts),
    };
    Some(Next { at: None, what })
}

fn run_forward(facts: &Facts) -> Option<Next> {
    let (mut appwrapper, mut now) = (facts.appwrapper.clone(), facts.now);
    let none = PodGroup::default();
    // A reset is told as it will go once its pods have gone.
    let (pods, objects) = match appwrapper.status.phase {
        Phase::Resetting => (&none, &[][..]),
        _ => (facts.pods.as_ref().unwrap_or(&none), facts.objects.as_slice()),
    };
    for _ in 0..MOST_STEPS {
        let plan = decide(&Observation {
            appwrapper: &appwrapper,
            policy: &facts.policy,
            kinds: &facts.kinds,
            fleet: &facts.fleet,
            pods,
            objects,
            live: true,
            gate: if facts.policy.paused { Gate::Paused } else { Gate::Open },
            creation: None,
            logs: LogEvidence::default(),
            seed: 0,
            now,
        });
        if plan.actions.iter().any(|action| matches!(action, Action::ReadLogs(_))) {
            let timeout = crate::plugin::output::span(facts.policy.progress_timeout?);
            return Some(Next { at: None, what: format!("It counts as hung if no pod logs a line for {timeout}.") });
        }
        if let Some(what) = notable(&appwrapper, &plan) {
            return Some(Next { at: Some(now), what });
        }
        if plan.status == appwrapper.status {
            now = plan.wake?;
        }
        appwrapper.status = plan.status;
    }
    None
}

fn notable(before: &AppWrapper, plan: &Plan) -> Option<String> {
    let (status, deletes) = (&plan.status, plan.actions.iter().any(|action| matches!(action, Action::Delete { .. })));
    Some(match (before.status.phase, status.phase) {
        (Phase::Running, Phase::Resetting) => "it is reset and tried again, unless its pods are well by then.".into(),
        (Phase::Running, Phase::Failed) => "it fails for good, unless its pods are well by then.".into(),
        (Phase::Running, Phase::Running) if deletes => "the pods that outlast its success are removed.".into(),
        (Phase::Resetting, Phase::Resuming) => {
            format!("attempt {} starts, once the old pods are gone.", status.attempt_number())
        }
        (_, Phase::Suspending) => "it is suspended, and its pods are removed.".into(),
        (from, to) if from != to => format!("it turns {}.", to.name()),
        (Phase::Succeeded | Phase::Failed, _) if deletes || !status.is_deployed() => {
            "its resources, and their logs, are deleted.".into()
        }
        _ => return None,
    })
}
