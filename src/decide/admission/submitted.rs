//! Recognising a manifest that is applied again, though it lacks what was added to it.
//!
//! An annotation holds two digests for each component: as it was submitted, and as it was stored. They do not depend on
//! the configuration, so they hold after it has changed.

use ring::digest::{SHA256, digest};
use serde_json::json;

use crate::api::appwrapper::{AppWrapper, Component};
use crate::api::names::SUBMITTED;
use crate::util::json::normalized;

fn digest_of(component: &Component) -> String {
    let form = json!([component.template.parse().ok(), component.pod_sets, component.pod_set_infos]);
    crate::util::text::hex(&digest(&SHA256, normalized(&form).to_string().as_bytes()).as_ref()[..8])
}

fn recorded(appwrapper: &AppWrapper, index: usize) -> Option<(&str, &str)> {
    appwrapper.metadata.annotations.get(SUBMITTED)?.split(',').nth(index)?.split_once(':')
}

/// The annotation's value. A webhook that is called a second time sees its own work, and keeps the first record.
pub(super) fn record(submitted: &AppWrapper, stored: &[Component]) -> String {
    let entries = submitted.spec.components.iter().zip(stored).enumerate().map(|(index, (before, after))| {
        let seen = digest_of(before);
        let first =
            recorded(submitted, index).filter(|(_, stored)| *stored == seen).map_or(seen.as_str(), |(first, _)| first);
        format!("{first}:{}", if before == after { seen.clone() } else { digest_of(after) })
    });
    entries.collect::<Vec<_>>().join(",")
}

pub(super) fn was_submitted_as(stored: &AppWrapper, index: usize, component: &Component) -> bool {
    recorded(stored, index).is_some_and(|(submitted, _)| submitted == digest_of(component))
}
