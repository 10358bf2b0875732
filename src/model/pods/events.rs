//! A pod's events, which alone say why it does not start, or that it was evicted for its own use of storage.

use std::sync::Arc;

use serde_json::Value;

use super::pod::{Pod, State};
use super::trouble::Trouble;
use crate::util::json::text;
use crate::util::text::one_line;

/// The field selector for the warnings about an object.
pub(crate) fn warnings_about(uid: &str) -> String {
    format!("involvedObject.uid={uid},type=Warning")
}

/// The latest of those since the pod was given a node. Tenants can write events, so it is only ever quoted.
pub(crate) fn latest_warning(warnings: &[Value]) -> Option<String> {
    let on_the_node = warnings.iter().filter(|event| event["reason"] != "FailedScheduling");
    // The kubelet's summary of all volumes follows the event that names the culprit.
    let is_specific = |event: &Value| !text(&event["message"]).starts_with("Unable to attach or mount volumes");
    let latest = on_the_node.max_by_key(|event| (is_specific(event), text(&event["lastTimestamp"])))?;
    Some(one_line(&format!("{}: {}", text(&latest["reason"]), text(&latest["message"])), 500))
}

/// The field selector for the kubelets' evictions.
pub(crate) const EVICTIONS: &str = "reason=Evicted,involvedObject.kind=Pod";

/// The pod as interrupted, if one of `evictions` is about it and its status does not show that.
pub(crate) fn reveal_eviction(pod: Arc<Pod>, evictions: &[Value]) -> Arc<Pod> {
    let is_its = |event: &&Value| pod.may_hide_eviction && event["involvedObject"]["uid"] == *pod.uid;
    let Some(event) = evictions.iter().find(is_its) else { return pod };
    let time = text(&event["firstTimestamp"]).parse().unwrap_or(pod.created);
    let trouble = Trouble { time, lost: true, message: text(&event["message"]).into(), ..Trouble::default() };
    Arc::new(Pod { state: State::Lost, trouble: Some(Box::new(trouble.exiting_zero())), ..(*pod).clone() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_eviction_that_only_an_event_shows_is_no_success() {
        let evictions = [json!({"involvedObject": {"uid": "evicted"}, "message": "Usage exceeds the limit"})];
        let scratch = |medium| json!({"volumes": [{"emptyDir": {"sizeLimit": "1Mi", "medium": medium}}]});
        let limited = json!({"containers": [{"resources": {"limits": {"ephemeral-storage": "1Mi"}}}]});
        let cases = [
            ("evicted", scratch(""), true),
            ("evicted", limited, true),
            ("evicted", scratch("Memory"), false),
            ("other", scratch(""), false),
        ];
        for (uid, spec, expected) in cases {
            let pod = json!({"metadata": {"uid": uid}, "spec": spec, "status": {"phase": "Succeeded"}}).to_string();
            assert_eq!(
                reveal_eviction(Arc::new(Pod::read(&pod).unwrap()), &evictions).is_interrupted(),
                expected,
                "{pod}"
            );
        }
    }

    #[test]
    fn the_latest_warning_that_names_a_culprit_is_quoted() {
        let event = |second, reason, message| json!({"reason": reason, "message": message, "lastTimestamp": format!("2030-01-01T00:00:0{second}Z")});
        let secret = event(2, "FailedMount", "secret \"token\"\nnot found");
        let summary = event(3, "FailedMount", "Unable to attach or mount volumes: timed out");
        let cases = [
            (vec![event(1, "FailedScheduling", "no room")], None),
            (vec![secret.clone(), summary.clone()], Some("FailedMount: secret \"token\" not found")),
            (vec![summary], Some("FailedMount: Unable to attach or mount volumes: timed out")),
            (
                vec![event(4, "FailedCreatePodSandBox", "no address"), secret],
                Some("FailedCreatePodSandBox: no address"),
            ),
        ];
        for (events, expected) in cases {
            assert_eq!(latest_warning(&events).as_deref(), expected);
        }
    }
}
