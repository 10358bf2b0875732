//! Adding the spares that an AppWrapper asks for.

use super::findings::Findings;
use crate::api::appwrapper::{AppWrapper, Component};
use crate::api::names::ANNOTATION_PREFIX;
use crate::config::policy::Policy;
use crate::decide::kueue::topology;
use crate::model::components::kinds::Kinds;
use crate::model::components::spares::{self, is_spares};

/// None if it asks for none, or has them already. An error says why it would have no use for them.
pub(super) fn lacking(appwrapper: &AppWrapper, kinds: &Kinds) -> Result<Option<Component>, &'static str> {
    let (policy, components) = (Policy::of_annotations(&appwrapper.metadata.annotations), &appwrapper.spec.components);
    if policy.spares == 0 || components.iter().any(is_spares) {
        return Ok(None);
    }
    match spares::model(components, kinds) {
        _ if !policy.restarts_in_place => Err("only a job with restartInPlace can use them"),
        Some(model) if topology::is_requested(&model) => Err("Kueue itself chooses the nodes of a job with a topology"),
        model => Ok(model.map(|model| spares::component(&model, policy.spares))),
    }
}

pub(super) fn check(old: Option<&AppWrapper>, new: &AppWrapper, kinds: &Kinds, findings: &mut Findings) {
    let key = format!("{ANNOTATION_PREFIX}spares");
    let problem = match old {
        Some(old) if old.metadata.annotations.get(&key) != new.metadata.annotations.get(&key) => {
            Some("their number is part of its quota, and was fixed when it was created")
        }
        Some(_) => None,
        None => lacking(new, kinds).err(),
    };
    problem
        .inspect(|problem| findings.warn(format!("metadata.annotations[{key}]"), format!("has no effect: {problem}")));
}
