//! Why a pod has not started, and whose doing that is, from its status and its events.

use serde_json::Value;

use super::pod::{Pod, Startup};
use crate::api::Time;
use crate::util::json::text;
use crate::util::text::one_line;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Holdup {
    /// An image is being pulled, or a volume is on its way.
    UnderWay,
    /// The job names an image, a Secret or a path that is not there, or its init container does not end.
    Job,
    Node,
    Registry,
}

/// How a registry's or the network's trouble reads in a failed pull. Any other failure is the image name's.
const REGISTRY_TROUBLE: [&str; 9] = [
    "timeout",
    "deadline exceeded",
    "connection refused",
    "connection reset",
    "toomanyrequests",
    "Too Many Requests",
    "QPS exceeded",
    "Service Unavailable",
    "Bad Gateway",
];

/// What the events about one pod say. Tenants can write events, so these never decide whether an attempt ends before
/// its warm-up grace.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodEvents {
    pub uid: String,
    /// The kubelet's latest warning, unless it has got past that.
    pub warning: Option<String>,
    /// When an autoscaler last said that a node is coming for it.
    pub node_on_order: Option<Time>,
}

impl PodEvents {
    pub fn read(uid: &str, events: &[Value]) -> Self {
        let time = |event: &Value| text(&event["lastTimestamp"]).parse::<Time>().ok();
        let last = |reasons: &[&str]| {
            events.iter().filter(|event| reasons.contains(&text(&event["reason"]))).filter_map(time).max()
        };
        let pulling_since = last(&["Pulling"]);
        let warnings =
            events.iter().filter(|event| event["type"] == "Warning" && event["reason"] != "FailedScheduling");
        // The kubelet's summary of all volumes follows the event that names the culprit.
        let is_specific = |event: &Value| !text(&event["message"]).starts_with("Unable to attach or mount volumes");
        let latest = warnings.filter(|event| time(event) > pulling_since).max_by_key(|it| (is_specific(it), time(it)));
        Self {
            uid: uid.into(),
            warning: latest.map(|it| one_line(&format!("{}: {}", text(&it["reason"]), text(&it["message"])), 500)),
            node_on_order: last(&["Nominated", "TriggeredScaleUp"]),
        }
    }
}

impl Holdup {
    /// For a pod that has a node.
    pub fn of(pod: &Pod, warning: Option<&str>) -> Self {
        let says = |words: &str, phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        match (pod.obstacle.as_deref(), warning.unwrap_or_default(), pod.startup) {
            (Some(words), ..) if words.contains("no space left on device") => Self::Node,
            (Some(words), ..) if says(words, &REGISTRY_TROUBLE) => Self::Registry,
            (Some(_), ..) | (.., Startup::Initializing) => Self::Job,
            (_, words, _) if says(words, &["FailedAttachVolume", "Unable to attach or mount"]) => Self::UnderWay,
            (_, words, _) if says(words, &["\" not found", "non-existent", "hostPath type check failed"]) => Self::Job,
            (_, words, _) if says(words, &["FailedCreatePodSandBox", "FailedMount", "NetworkNotReady"]) => Self::Node,
            (.., Startup::Unreported) => Self::Node,
            _ => Self::UnderWay,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::pods::fixtures::{at, pod};

    fn event(second: i64, reason: &str, message: &str) -> Value {
        let r#type = if reason.starts_with("Failed") { "Warning" } else { "Normal" };
        json!({"type": r#type, "reason": reason, "message": message, "lastTimestamp": at(second)})
    }

    #[test]
    fn the_latest_warning_that_names_a_culprit_is_quoted_until_the_kubelet_is_past_it() {
        let secret = event(2, "FailedMount", "secret \"token\"\nnot found");
        let summary = event(3, "FailedMount", "Unable to attach or mount volumes: timed out");
        let cases = [
            (vec![event(1, "FailedScheduling", "no room")], None),
            (vec![secret.clone(), summary.clone()], Some("FailedMount: secret \"token\" not found")),
            (vec![summary], Some("FailedMount: Unable to attach or mount volumes: timed out")),
            (vec![event(4, "FailedCreatePodSandBox", "no IP"), secret.clone()], Some("FailedCreatePodSandBox: no IP")),
            (vec![secret, event(4, "Pulling", "Pulling image")], None),
        ];
        for (events, expected) in cases {
            assert_eq!(PodEvents::read("", &events).warning.as_deref(), expected);
        }
    }

    #[test]
    fn a_holdup_is_the_jobs_only_where_something_shows_that() {
        let waiting = |reason, message| pod("a").waiting(reason, message);
        let creating = || waiting("ContainerCreating", "");
        let init = |state: Value| {
            let status = json!({"initContainerStatuses": [{"name": "init", "state": state}]});
            waiting("PodInitializing", "")
                .with(json!({"spec": {"initContainers": [{"name": "init"}]}, "status": status}))
        };
        let cases = [
            (creating(), None, Holdup::UnderWay),
            (creating(), Some("FailedToRetrieveImagePullSecret: Unable to retrieve some"), Holdup::UnderWay),
            (creating(), Some("FailedAttachVolume: Multi-Attach error for volume"), Holdup::UnderWay),
            (init(json!({"terminated": {"finishedAt": at(1)}})), None, Holdup::UnderWay),
            (init(json!({"running": {}})), None, Holdup::Job),
            (creating(), Some("FailedMount: secret \"token\" not found"), Holdup::Job),
            (waiting("ErrImagePull", "manifest unknown"), None, Holdup::Job),
            (waiting("CreateContainerConfigError", "couldn't find key"), None, Holdup::Job),
            (waiting("ImagePullBackOff", "ErrImagePull: dial tcp: i/o timeout"), None, Holdup::Registry),
            (waiting("ErrImagePull", "write: no space left on device"), None, Holdup::Node),
            (creating(), Some("FailedCreatePodSandBox: no IP addresses available"), Holdup::Node),
            (creating().with(json!({"status": {"containerStatuses": null}})), None, Holdup::Node),
        ];
        for (pod, warning, expected) in cases {
            assert_eq!(Holdup::of(&pod.read(), warning), expected, "{} {warning:?}", pod.0["status"]);
        }
    }
}
