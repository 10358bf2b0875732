//! An AppWrapper with a `generateName` gives its components names of their own, so that it can be submitted twice.

use super::findings::Findings;
use crate::api::appwrapper::{AppWrapper, Template};
use crate::model::components::rename::rename;
use crate::util::text::generated_name;

/// The error has the words that may name a component, which would then no longer be found.
fn renamed(submitted: &AppWrapper, name: &str) -> Result<AppWrapper, Vec<String>> {
    let parsed = submitted.spec.components.iter().map(|component| component.template.parse());
    let mut resources = parsed.collect::<Result<Vec<_>, _>>().map_err(|_| Vec::new())?;
    let doubts = rename(&mut resources, submitted.metadata.generate_name.trim_end_matches('-'), name);
    let mut named = submitted.clone();
    named.metadata.name = name.into();
    named
        .spec
        .components
        .iter_mut()
        .zip(&resources)
        .for_each(|(component, resource)| component.template = Template::new(resource));
    if doubts.is_empty() { Ok(named) } else { Err(doubts) }
}

/// The API server would choose the name only after the webhook has seen it.
pub(super) fn named(submitted: &AppWrapper, seed: u64) -> Option<AppWrapper> {
    let metadata = &submitted.metadata;
    let is_due = metadata.name.is_empty() && !metadata.generate_name.is_empty();
    is_due.then(|| renamed(submitted, &generated_name(&metadata.generate_name, seed)).ok())?
}

pub(super) fn check(new: &AppWrapper, findings: &mut Findings) {
    let doubts = (!new.metadata.generate_name.is_empty()).then(|| renamed(new, &new.metadata.name).err()).flatten();
    if let Some((doubt, _)) = doubts.iter().flatten().find_map(|doubt| doubt.split_once(',')) {
        findings
            .warn("metadata.generateName", format!("the components keep their names, as {doubt}, which may be a host"));
    }
}
