//! The events which alone say that a pod was evicted for its own use of storage.

use std::sync::Arc;

use serde_json::Value;

use super::pod::{Pod, State};
use super::trouble::Trouble;
use crate::util::json::text;

/// The field selector for the kubelets' evictions.
pub(crate) const EVICTIONS: &str = "reason=Evicted,involvedObject.kind=Pod";

/// The pod as interrupted, if one of `evictions` is about it and its status does not show that.
pub(crate) fn reveal_eviction(pod: Arc<Pod>, evictions: &[Value]) -> Arc<Pod> {
    let is_its = |event: &&Value| pod.may_hide_eviction && event["involvedObject"]["uid"] == *pod.uid;
    let Some(event) = evictions.iter().find(is_its) else { return pod };
    let time = text(&event["firstTimestamp"]).parse().unwrap_or(pod.created);
    let message = text(&event["message"]).into();
    let trouble = Trouble { time, lost: true, message, node_is_blameless: true, ..Trouble::default() };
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
}
