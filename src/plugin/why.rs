//! Why an AppWrapper is in its phase, in a sentence.

use std::sync::Arc;

use super::session::Session;
use crate::api::appwrapper::AppWrapper;
use crate::api::duration::GoDuration;
use crate::api::status::{
    AWAITING_FENCE, AWAITING_PREDECESSORS, CAPACITY_REJECTED, Cause, DELETING_RESOURCES, Failure, ONLY_SERVICES_REMAIN,
    PODS_READY, Phase, RESOURCES_DEPLOYED, SILENT, SUCCEEDED, UNHEALTHY, WAITING_FOR_CAPACITY, WAITING_FOR_LEFTOVERS,
};
use crate::config::policy::Policy;
use crate::decide::gang::backoff::{end_of_pause, final_eviction};
use crate::model::kueue::names as kueue;
use crate::model::kueue::names::QUEUE_LABEL;
use crate::model::kueue::workload::{CheckState, Workload};

/// Where an AppWrapper stands with Kueue.
pub(super) enum Queueing {
    NotQueued,
    /// The job names a queue, and its Workload may not be read.
    Hidden,
    /// The job names a queue and has no Workload. The text is the last warning about that.
    Lacking(Option<String>),
    Queued(Arc<Workload>),
}

impl Queueing {
    pub async fn read(session: &Session, appwrapper: &AppWrapper) -> Self {
        let Some(Some(version)) = session.optional("Kueue's API", session.discovery.kueue().await) else {
            return Self::NotQueued;
        };
        let found = session.optional("Kueue's Workloads", session.workload(appwrapper, version).await);
        Self::new(appwrapper, found.map(|found| found.map(Arc::new))).explained(session, appwrapper).await
    }

    /// Where Kueue is installed. `found` is None if Workloads may not be read.
    pub fn new(appwrapper: &AppWrapper, found: Option<Option<Arc<Workload>>>) -> Self {
        match found {
            Some(Some(workload)) => Self::Queued(workload),
            _ if queue_of(appwrapper).is_none() => Self::NotQueued,
            Some(None) => Self::Lacking(None),
            None => Self::Hidden,
        }
    }

    pub async fn explained(self, session: &Session, appwrapper: &AppWrapper) -> Self {
        match self {
            Self::Lacking(_) => Self::Lacking(session.last_warning(&appwrapper.metadata.uid).await),
            other => other,
        }
    }

    /// The worker that MultiKueue has sent it to.
    pub fn cluster(&self) -> Option<&str> {
        self.workload()?.status.cluster_name.as_deref()
    }

    pub fn workload(&self) -> Option<&Workload> {
        if let Self::Queued(workload) = self { Some(workload) } else { None }
    }
}

pub(super) fn queue_of(appwrapper: &AppWrapper) -> Option<&str> {
    appwrapper.metadata.label(QUEUE_LABEL).filter(|queue| !queue.is_empty())
}

pub(super) fn is_paused(appwrapper: &AppWrapper) -> bool {
    Policy::of_annotations(&appwrapper.metadata.annotations).paused
}

/// Why Kueue has stopped it for good, such as `MaximumExecutionTimeExceeded`.
pub(super) fn stop_of<'a>(appwrapper: &AppWrapper, queueing: &'a Queueing) -> Option<&'a str> {
    let workload = queueing.workload().filter(|_| appwrapper.status.phase == Phase::Suspended)?;
    final_eviction(workload)?.reason.strip_prefix(kueue::DEACTIVATED_DUE_TO)
}

/// The API has no phase for a stop, and `Suspended` would promise a start.
pub(super) fn shown_phase(phase: &'static str, is_stopped: bool) -> &'static str {
    if is_stopped { "Stopped" } else { phase }
}

pub(super) fn why(appwrapper: &AppWrapper, queueing: &Queueing) -> String {
    let place = queueing.cluster().map(|cluster| format!("Its cluster is {cluster}")).unwrap_or_default();
    sentences(&[&standing(appwrapper, queueing), &place])
}

fn standing(appwrapper: &AppWrapper, queueing: &Queueing) -> String {
    let (status, conditions) = (&appwrapper.status, &appwrapper.status.conditions);
    if let Some(problem) = &appwrapper.unreadable {
        return sentences(&["The operator cannot read it", problem]);
    }
    if let (Some(manager), false, Phase::New) = (&appwrapper.spec.managed_by, appwrapper.is_ours(), status.phase) {
        return sentences(&[&format!("It is managed by {manager}, which has not reported on it")]);
    }
    let holder =
        conditions.holding(AWAITING_FENCE).or(conditions.holding(DELETING_RESOURCES)).map_or("", |it| &it.message);
    let fault = conditions.message(UNHEALTHY);
    match status.phase {
        Phase::New => sentences(&["The operator has not looked at it yet"]),
        Phase::Suspended | Phase::Suspending | Phase::Resetting if status.is_requeued() && !is_paused(appwrapper) => {
            let cause = status.failures.last().map(ToString::to_string).unwrap_or_default();
            let standing = queueing.workload().filter(|it| it.active && !status.is_active()).map(in_queue);
            sentences(&["It has let go of its pods, and will try again", &cause, &standing.unwrap_or_default(), holder])
        }
        Phase::Suspended => sentences(&[&stopped(appwrapper, queueing)]),
        Phase::Suspending => sentences(&[&stopped(appwrapper, queueing), "Its pods are being removed", holder]),
        Phase::Resuming => {
            let of_components =
                status.component_status.iter().map(|status| status.conditions.message(RESOURCES_DEPLOYED));
            sentences(&["Its resources are being created", of_components.max().unwrap_or_default()])
        }
        Phase::Running if conditions.is_true(UNHEALTHY) => sentences(&[fault]),
        Phase::Running if let Some(it) = conditions.holding(AWAITING_FENCE).or(conditions.holding(SILENT)) => {
            sentences(&[&it.message])
        }
        Phase::Running if let Some(words) = said_of_pods(appwrapper, ONLY_SERVICES_REMAIN) => sentences(&[words]),
        Phase::Running if status.is_serving() => sentences(&["Its pods are ready"]),
        Phase::Running => sentences(&[&not_ready(conditions.message(PODS_READY))]),
        Phase::Resetting => {
            sentences(&[fault, holder, said_of_pods(appwrapper, WAITING_FOR_CAPACITY).unwrap_or_default()])
        }
        Phase::Succeeded => {
            let unusual =
                conditions.holding(SUCCEEDED).filter(|it| it.reason != SUCCEEDED).map_or("", |it| &it.message);
            sentences(&["The workload has succeeded, and its quota is free", unusual, holder])
        }
        Phase::Failed => sentences(&[fault, conditions.message(PODS_READY), holder]),
        Phase::Terminating => sentences(&["It is being deleted", holder]),
    }
}

/// Why an attempt ended, in a word or two.
pub(super) fn cause(failure: &Failure) -> String {
    match (failure.cause, failure.disruption, failure.exit_code) {
        (_, Some(disruption), _) => <&str>::from(disruption).into(),
        (Cause::Workload, _, Some(code)) => format!("exit {code}"),
        (Cause::Workload, ..) => failure.reason.clone(),
        _ if failure.reason != Phase::Suspending.name() => failure.reason.clone(),
        (cause, ..) => <&str>::from(cause).into(),
    }
}

/// The message of the `PodsReady` condition, if it has this reason.
pub(super) fn said_of_pods<'a>(appwrapper: &'a AppWrapper, reason: &str) -> Option<&'a str> {
    let conditions = &appwrapper.status.conditions;
    (conditions.reason(PODS_READY) == reason).then(|| conditions.message(PODS_READY))
}

fn not_ready(obstacle: &str) -> String {
    let plainly = match obstacle.split([' ', ':']).next().unwrap_or_default() {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" => "An image cannot be pulled. ",
        "Unschedulable" => "A pod fits on no node. ",
        "CreateContainerConfigError" | "CreateContainerError" => "A container cannot be created. ",
        _ => "",
    };
    format!("{plainly}{obstacle}")
}

fn stopped(appwrapper: &AppWrapper, queueing: &Queueing) -> String {
    let queue = queue_of(appwrapper).unwrap_or_default();
    match queueing {
        _ if is_paused(appwrapper) => "It is paused".into(),
        _ if let Some(wait) = appwrapper.status.conditions.holding(AWAITING_PREDECESSORS) => wait.message.clone(),
        _ if appwrapper.status.conditions.reason(RESOURCES_DEPLOYED) == WAITING_FOR_LEFTOVERS => {
            appwrapper.status.conditions.message(RESOURCES_DEPLOYED).into()
        }
        Queueing::Queued(workload) => match said_of_pods(appwrapper, CAPACITY_REJECTED) {
            Some(why) if !workload.active && end_of_pause(workload).is_none() => {
                format!("Its Workload {} is deactivated. {why}", workload.metadata.name)
            }
            _ => match (stop_of(appwrapper, queueing), workload.time_limit) {
                (Some("MaximumExecutionTimeExceeded"), Some(limit)) => {
                    format!(
                        "Kueue stopped it for good: it has used up its time limit of {}",
                        GoDuration::seconds(limit)
                    )
                }
                (Some(_), _) => {
                    format!("Kueue stopped it for good: {}", workload.status.conditions.message(kueue::EVICTED))
                }
                (None, _) => in_queue(workload),
            },
        },
        Queueing::Hidden => format!("It waits for queue {queue} to admit it"),
        Queueing::Lacking(warning) => {
            format!("It has no Workload in queue {queue} yet. {}", warning.as_deref().unwrap_or_default())
        }
        Queueing::NotQueued if appwrapper.spec.suspend => "Its spec.suspend is true".into(),
        Queueing::NotQueued => {
            format!("It is about to start. {}", appwrapper.status.conditions.message(RESOURCES_DEPLOYED))
        }
    }
}

fn in_queue(workload: &Workload) -> String {
    let (conditions, queue) = (&workload.status.conditions, &workload.queue_name);
    let evicted = conditions.holding(kueue::EVICTED).map(|evicted| match evicted.reason.as_str() {
        "Preempted" => "Kueue has preempted it".to_owned(),
        // A pause that is over, or that is told below.
        "Deactivated" if !workload.holds_quota() => String::new(),
        _ => format!("Kueue evicted it: {}", evicted.message),
    });
    let evicted = evicted.unwrap_or_default();
    let pending = workload.status.admission_checks.iter().filter(|check| check.state != CheckState::Ready);
    let checks: Vec<String> =
        pending.map(|check| format!("admission check {} is {}: {}", check.name, check.state, check.message)).collect();
    let checks = checks.iter().map(|check| check.trim_end_matches([':', ' '])).collect::<Vec<_>>().join("; ");
    let said = conditions.message(kueue::QUOTA_RESERVED);
    let standing = match (workload.holds_quota(), shortfalls(said).as_slice()) {
        _ if !workload.active && end_of_pause(workload).is_some() => {
            return format!("It has stepped back from queue {queue}, and {checks}");
        }
        _ if !workload.active => format!("Its Workload {} is deactivated", workload.metadata.name),
        (true, _) if !evicted.is_empty() => return evicted,
        (true, _) if !checks.is_empty() => format!("It has quota in queue {queue}, but {checks}"),
        (true, _) => format!("Queue {queue} has admitted it"),
        (false, []) if queue.is_empty() => format!("It names no queue; give it the label {QUEUE_LABEL}"),
        (false, []) if said.is_empty() => format!("It waits its turn in queue {queue}"),
        (false, []) if said.contains("maximum capacity") => {
            format!("It asks for more than queue {queue} can ever give: {said}")
        }
        (false, []) => format!("Queue {queue} has not admitted it: {said}"),
        (false, short) => format!("It is short of {} in queue {queue}", short.join(" and ")),
    };
    sentences(&[&standing, &evicted])
}

/// Kueue words each as "insufficient unused quota for RESOURCE in flavor FLAVOR, AMOUNT more needed".
fn shortfalls(message: &str) -> Vec<String> {
    let read = |clause: &str| {
        let (resource, rest) = clause.split_once(" in flavor ")?;
        let (flavor, rest) = rest.split_once(", ")?;
        Some(format!("{} {resource} (flavor {flavor})", rest.split_once(" more needed")?.0))
    };
    message.split("insufficient unused quota for ").skip(1).filter_map(read).collect()
}

/// The parts that are not empty, each with a capital and a full stop.
pub(super) fn sentences(parts: &[&str]) -> String {
    let parts = parts.iter().map(|part| part.trim_end_matches(['.', ' '])).filter(|part| !part.is_empty());
    let finished = parts.map(|part| {
        let (first, rest) = part.split_at(part.ceil_char_boundary(1));
        format!("{}{rest}.", first.to_uppercase())
    });
    finished.collect::<Vec<_>>().join(" ")
}
