//! Components that Kueue reads before it admits the AppWrapper, such as a ResourceClaimTemplate.

use super::kinds::Kinds;
use crate::api::appwrapper::{AppWrapper, Component};
use crate::api::status::RESOURCES_DEPLOYED;
use crate::config::policy::ComponentPolicy;
use crate::config::profile::Lifetime;

/// A prerequisite is lacking until it has been created.
pub(crate) fn lacking(appwrapper: &AppWrapper, kinds: &Kinds) -> Vec<usize> {
    let is_lacking = |(index, component): &(usize, &Component)| {
        let status = appwrapper.status.component_status.get(*index);
        status.is_none_or(|status| status.pod_sets.is_empty() && !status.conditions.is_true(RESOURCES_DEPLOYED))
            && component.pod_sets.is_empty()
            && ComponentPolicy::new(&component.annotations).lifetime != Some(Lifetime::Attempt)
            && component.template.parse().is_ok_and(|it| kinds.of(&it).is_some_and(|kind| kind.needed_in_queue))
    };
    appwrapper.spec.components.iter().enumerate().filter(is_lacking).map(|(index, _)| index).collect()
}
