//! The labels that the operator puts on nodes.

use crate::config::node_rules::Effect;
use crate::util::text::label_value;

pub(super) const PREFIX: &str = "health.workload.codeflare.dev/";
pub(super) const HELD_UNTIL: &str = "health.workload.codeflare.dev/held-until";
pub(super) const EVICTING: &str = "NoExecute";
pub(super) const HELD: &str = "Held";

pub(super) fn label_key(resource: Option<&str>) -> String {
    format!("{PREFIX}{}", resource.map_or("node".into(), label_value))
}

/// The label values that a rule of this effect makes pods avoid.
pub(super) fn values(effect: Effect) -> Vec<String> {
    let held = (effect == Effect::NoExecute).then(|| HELD.to_owned());
    [<&str>::from(effect).to_owned()].into_iter().chain(held).collect()
}
