//! A pod's events, which alone say why a volume, a network or a device claim keeps it from starting.

use serde_json::Value;

use super::pod::Pod;
use crate::util::json::text;
use crate::util::text::one_line;

/// The field selector for the warnings about a pod.
pub(crate) fn warnings_about(pod: &Pod) -> String {
    format!("involvedObject.uid={},type=Warning", pod.uid)
}

/// The latest of those since the pod was given a node. Tenants can write events, so it is only ever quoted.
pub(crate) fn latest_warning(warnings: &[Value]) -> Option<String> {
    let on_the_node = warnings.iter().filter(|event| event["reason"] != "FailedScheduling");
    // The kubelet's summary of all volumes follows the event that names the culprit.
    let is_specific = |event: &Value| !text(&event["message"]).starts_with("Unable to attach or mount volumes");
    let latest = on_the_node.max_by_key(|event| (is_specific(event), text(&event["lastTimestamp"])))?;
    Some(one_line(&format!("{}: {}", text(&latest["reason"]), text(&latest["message"])), 500))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
