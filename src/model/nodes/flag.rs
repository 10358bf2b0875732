//! An admin's own verdict on a node. It is a taint, so the scheduler keeps new pods off with no affinity of ours.

use serde::Serialize;
use serde_json::{Value, json};

use crate::api::{Strings, Time};
use crate::config::node_rules::Effect;
use crate::util::json::items;
use crate::util::text::one_line;

/// Its value is the effect, or else the Unix time at which a maintenance begins.
pub(super) const TAINT: &str = "workload.codeflare.dev/flagged";
const BY: &str = "workload.codeflare.dev/flagged-by";
const REASON: &str = "workload.codeflare.dev/flag-reason";
/// Failures until this time no longer speak against the node.
pub(super) const CLEARED: &str = "workload.codeflare.dev/cleared";
/// An admin has seen at this time that the node is switched off.
pub(crate) const DEAD: &str = "workload.codeflare.dev/dead";
const LONGEST_TEXT: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Flag {
    pub effect: Effect,
    pub by: String,
    pub reason: String,
    /// A maintenance begins then. Until then the node takes jobs that will have ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
}

impl Flag {
    pub(super) fn read(taint_value: &str, annotations: &Strings) -> Option<Self> {
        let said = |key, default| one_line(annotations.get(key).map_or(default, String::as_str), LONGEST_TEXT);
        let at = taint_value.parse().ok().and_then(|seconds| Time::from_timestamp(seconds, 0));
        let effect = at.map(|_| Effect::NoSchedule).or(Effect::named(taint_value))?;
        Some(Self { effect, by: said(BY, "an admin"), reason: said(REASON, "no reason"), at })
    }

    /// Completes "the node is flagged".
    pub fn source(&self) -> String {
        let when = self.at.map(|at| format!("for maintenance from {at} ")).unwrap_or_default();
        format!("{when}by {}: {}", self.by, self.reason)
    }

    fn taint_value(&self) -> Value {
        self.at.map_or(json!(self.effect), |at| at.timestamp().to_string().into())
    }
}

pub(crate) fn is_on(node: &Value) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == TAINT)
}

/// The merge patch that puts a flag on `node`, or with None clears the node.
pub(crate) fn patch(node: &Value, flag: Option<&Flag>, now: Time) -> Value {
    // Kubernetes' own NoExecute would evict every other pod too, and ours one by one.
    let ours = flag
        .map(|flag| json!({"key": TAINT, "value": flag.taint_value(), "effect": flag.effect.min(Effect::NoSchedule)}));
    let others = items(&node["spec"]["taints"]).iter().filter(|taint| taint["key"] != TAINT).cloned();
    let mut annotations = json!({BY: flag.map(|flag| &flag.by), REASON: flag.map(|flag| &flag.reason)});
    if flag.is_none() {
        annotations[CLEARED] = json!(now);
        annotations[DEAD] = Value::Null;
    }
    json!({
        "metadata": {"resourceVersion": node["metadata"]["resourceVersion"], "annotations": annotations},
        "spec": {"taints": Vec::from_iter(others.chain(ours))},
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::Settings;
    use crate::model::nodes::node::Node;
    use crate::model::nodes::rules::HealthRules;

    #[test]
    fn a_flag_replaces_the_last_and_leaves_other_taints_alone() {
        let mut node = json!({"metadata": {"resourceVersion": "1"}, "spec": {"taints": [{"key": "other"}]}});
        let cases = [
            (Some(Effect::NoExecute), json!("NoSchedule")),
            (Some(Effect::PreferNoSchedule), json!("PreferNoSchedule")),
            (None, Value::Null),
        ];
        for (effect, of_taint) in cases {
            let flag = effect.map(|effect| Flag { effect, by: "ann".into(), reason: "fan".into(), at: None });
            let change = patch(&node, flag.as_ref(), Time::UNIX_EPOCH);
            json_patch::merge(&mut node, &change);
            let read = Node::read(&node.to_string(), &HealthRules::new(&Settings::default())).unwrap();
            assert_eq!((read.signals.first().map(|signal| signal.effect), read.flag.map(|it| *it)), (effect, flag));
            assert_eq!(read.cleared_at.is_some(), effect.is_none());
            let taints = &node["spec"]["taints"];
            assert_eq!((&taints[0]["key"], &taints[1]["effect"]), (&json!("other"), &of_taint));
        }
    }
}
