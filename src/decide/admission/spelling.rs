//! Slips that would otherwise be taken for a kind that the operator does not know.

use serde_json::Value;

use crate::model::components::kinds::Kinds;
use crate::util::json::text;

/// These kinds are often wrapped and need no profile.
const CORE_KINDS: [&str; 3] = ["ConfigMap", "Secret", "Service"];

/// A hint, if the resource's kind is a known one in the wrong case.
pub(crate) fn of_kind(resource: &Value, kinds: &Kinds) -> Option<String> {
    let (api_version, kind) = (text(&resource["apiVersion"]), text(&resource["kind"]));
    let profiles = kinds.all().iter().filter(|it| it.api_version == api_version).map(|it| it.kind.as_str());
    let mut known = profiles.chain(CORE_KINDS.into_iter().filter(|_| api_version == "v1"));
    let meant = known.find(|known| known.eq_ignore_ascii_case(kind)).filter(|meant| *meant != kind)?;
    Some(format!("{api_version} has no kind {kind}; did you mean {meant}?"))
}
