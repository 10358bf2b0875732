//! How long a component lasts.

use super::kinds::Kinds;
use crate::api::appwrapper::AppWrapper;
use crate::config::policy::ComponentPolicy;
use crate::config::profile::Lifetime;

/// What makes pods goes with each attempt, as no quota would cover it afterwards.
pub(crate) fn lifetime_of(appwrapper: &AppWrapper, index: usize, kinds: &Kinds) -> Lifetime {
    let status = appwrapper.status.component_status.get(index).filter(|it| it.pod_sets.is_empty() && !it.is_pod());
    let Some((status, component)) = status.zip(appwrapper.spec.components.get(index)) else { return Lifetime::Attempt };
    let of_kind = kinds.get(&status.api_version, &status.kind).map(|profile| profile.lifetime);
    ComponentPolicy::new(&component.annotations).lifetime.or(of_kind).unwrap_or_default()
}
