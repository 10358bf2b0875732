//! Stops that a pod's status does not show. Only the kubelet's events tell of them, and those last an hour.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::Deserialize;

use super::pod::{Pod, Startup};
use super::wire::StopKind;
use crate::api::Time;
use crate::util::text::one_line;

/// The reasons of the events that tell of one.
pub(crate) const EVENT_REASONS: [&str; 3] = ["Evicted", "Killing", "Unhealthy"];

/// A probe that failed so close to the stop of a deleted pod was its cause.
const NEAR: TimeDelta = TimeDelta::seconds(3);

/// By the UID of each pod whose events have been read, the stop that they show.
pub(crate) type Stops = BTreeMap<String, Option<Stop>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stop {
    pub kind: StopKind,
    pub time: Time,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct KubeletEvent {
    pub involved_object: Involved,
    reason: String,
    message: String,
    last_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Involved {
    pub uid: String,
    field_path: String,
}

/// What stopped the pod's last run, by these events of its own.
pub(crate) fn stop_of<'a>(pod: &Pod, events: impl IntoIterator<Item = &'a KubeletEvent>) -> Option<Stop> {
    let events = Vec::from_iter(events);
    // Where no container is to be started again, the kubelet stops the whole pod and does not say why.
    let probe_before = |stop: &KubeletEvent| {
        let is_fatal = |it: &KubeletEvent| ["Liveness", "Startup"].iter().any(|probe| it.message.starts_with(probe));
        let is_near = |it: &KubeletEvent| {
            it.last_timestamp.zip(stop.last_timestamp).is_some_and(|(probed, stopped)| (stopped - probed).abs() <= NEAR)
        };
        let is_its = |it: &KubeletEvent| it.involved_object.field_path == stop.involved_object.field_path;
        events.iter().find(|it| {
            it.reason == "Unhealthy" && is_fatal(it) && is_its(it) && (pod.deletion.is_none() || is_near(it))
        })
    };
    let read = |event: &&KubeletEvent| {
        let (time, mut words) = (event.last_timestamp.unwrap_or(pod.created), &event.message);
        let is_of_earlier_run =
            pod.restart.is_some() && matches!(pod.startup, Startup::Started(start) if time <= start);
        let kind = match event.reason.as_str() {
            "Evicted" => StopKind::Evicted,
            "Unhealthy" => return None,
            // The kubelet stops a sidecar whenever the work has ended.
            _ if is_of_earlier_run || !event.involved_object.field_path.starts_with("spec.containers") => return None,
            _ if event.message.contains(" probe") => StopKind::ProbeFailed,
            _ if let Some(probe) = probe_before(event) => {
                words = &probe.message;
                StopKind::ProbeFailed
            }
            _ => pod.deletion.as_ref().map(|_| StopKind::Deleted)?,
        };
        Some(Stop { kind, time, message: one_line(words, 600) })
    };
    events.iter().filter_map(read).min_by_key(|stop| stop.kind)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::pods::fixtures::{at, end, pod};
    use crate::model::pods::intervention::mark_stopped;
    use crate::model::pods::pod::State;

    #[test]
    fn only_a_stop_of_the_last_run_of_a_main_container_takes_an_end_from_the_pod() {
        let event = |reason, path: &str, message, second| {
            let about = json!({"fieldPath": format!("spec.{path}{{main}}")});
            let event =
                json!({"involvedObject": about, "reason": reason, "message": message, "lastTimestamp": at(second)});
            KubeletEvent::deserialize(event).unwrap()
        };
        let probe = |path, second| event("Killing", path, "Container main failed liveness probe", second);
        let stopping = || event("Killing", "containers", "Stopping container main", 8);
        let unhealthy = |probe, second| event("Unhealthy", "containers", probe, second);
        let full = || event("Evicted", "", "Usage of EmptyDir volume exceeds the limit", 8);
        let done = || pod("p").exited(0, 9);
        let mut last_run = end(0, "Completed", 9);
        last_run["terminated"]["startedAt"] = json!(at(5));
        let restarted = || pod("p").main("Succeeded", last_run.clone(), end(143, "Error", 5));
        let cases = [
            ("no event", done(), vec![], None),
            (
                "a probe",
                done(),
                vec![probe("containers", 8)],
                Some("ProbeFailed: Container main failed liveness probe"),
            ),
            ("a sidecar's probe", done(), vec![probe("initContainers", 8)], None),
            ("an earlier run's probe", restarted(), vec![probe("containers", 5)], None),
            ("the last run's probe", restarted(), vec![probe("containers", 8)], Some("ProbeFailed")),
            ("an eviction", done().removed(20), vec![stopping(), full()], Some("Evicted: Usage")),
            ("a deletion", done().removed(10), vec![stopping()], Some("it was deleted; it exited 0")),
            ("a deletion and an error", pod("p").exited(1, 9).removed(10), vec![stopping()], Some("it was deleted")),
            (
                "a probe that ends the pod",
                done(),
                vec![unhealthy("Liveness", 7), stopping()],
                Some("ProbeFailed: Live"),
            ),
            ("a readiness probe", done(), vec![unhealthy("Readiness", 7), stopping()], None),
            ("a probe that passed again", done(), vec![unhealthy("Liveness", 2)], None),
            (
                "a later deletion",
                done().removed(10),
                vec![unhealthy("Liveness", 2), stopping()],
                Some("it was deleted"),
            ),
            ("no deletion", done(), vec![stopping()], None),
        ];
        for (case, mut pod, events, words) in cases {
            let before = pod.read();
            stop_of(&before, &events).inspect(|stop| mark_stopped(&before, stop).verb.edit(&mut pod.0));
            let after = pod.read().following(Some(&before));
            assert_eq!(after.state, if words.is_some() { State::Lost } else { State::Succeeded }, "{case}");
            assert!(words.is_none_or(|words| after.trouble.as_ref().unwrap().message.starts_with(words)), "{after:?}");
        }
    }
}
