//! The marks that keep Karpenter and cluster-autoscaler from taking a node away.

use serde_json::Value;

use super::kinds::Kinds;
use crate::api::appwrapper::AppWrapper;
use crate::api::path;
use crate::api::pod_set::PodSet;
use crate::config::policy::ComponentPolicy;
use crate::util::json::map_at;

const DO_NOT_DISRUPT: (&str, &str) = ("karpenter.sh/do-not-disrupt", "true");
pub(crate) const ON_PODS: [(&str, &str); 2] =
    [DO_NOT_DISRUPT, ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")];
pub(crate) const ON_NODES: [(&str, &str); 2] =
    [DO_NOT_DISRUPT, ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true")];

pub(crate) fn is_auxiliary(appwrapper: &AppWrapper, component: usize) -> bool {
    appwrapper.spec.components.get(component).is_some_and(|it| ComponentPolicy::new(&it.annotations).auxiliary)
}

/// Only what ends by itself is shielded: a shielded service would block node upgrades for ever.
pub(crate) fn can_finish(appwrapper: &AppWrapper, kinds: &Kinds) -> bool {
    appwrapper.status.component_status.iter().enumerate().all(|(index, status)| {
        status.pod_sets.is_empty()
            || is_auxiliary(appwrapper, index)
            || kinds.get(&status.api_version, &status.kind).is_none_or(|profile| !profile.never_ends)
    })
}

/// Marks a component's pods, except where its author has set a value.
pub(super) fn shield(resource: &mut Value, pod_sets: &[PodSet]) {
    for pod_set in pod_sets {
        let Ok(pod) = path::pod_template_mut(resource, &pod_set.path) else { continue };
        for (key, value) in ON_PODS {
            map_at(pod, &["metadata", "annotations"]).entry(key).or_insert(value.into());
        }
    }
}
