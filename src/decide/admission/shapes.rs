//! Settings of a component that cannot do what their author expects.

use serde_json::Value;

use super::findings::Findings;
use crate::api::appwrapper::Component;
use crate::api::path;
use crate::api::pod_set::PodSet;
use crate::config::pod_failure::OnPodFailure;
use crate::config::policy::ComponentPolicy;
use crate::config::profile::{Lifetime, Profile};
use crate::model::components::pod_sets;
use crate::util::json::text;

pub(super) fn check(
    field: &str,
    component: &Component,
    resource: &Value,
    profile: Option<&Profile>,
    pod_sets: &[PodSet],
    findings: &mut Findings,
) {
    let (policy, annotations) = (ComponentPolicy::new(&component.annotations), format!("{field}.annotations"));
    let size = pod_sets.iter().map(PodSet::count).fold(0, i64::saturating_add);
    let is_core = |kind: &str| resource["apiVersion"] == "v1" && resource["kind"] == kind;
    if policy.lifetime.is_some_and(|lifetime| lifetime != Lifetime::Attempt) && !pod_sets.is_empty() {
        findings.refuse(
            &annotations,
            "a component that makes pods cannot outlive an attempt, as no quota would cover them",
        );
    }
    if policy.min_pods > Some(size) {
        findings.warn(&annotations, format!("minPods is more than the component's {size} pods, so it needs them all"));
    }
    if policy.on_pod_failure == Some(OnPodFailure::Replace) && is_core("Pod") {
        findings.warn(&annotations, "onPodFailure is replace, but nothing replaces a bare Pod");
    }
    if is_core("Secret") {
        findings.warn(format!("{field}.template"), "is a Secret, so whoever can read the AppWrapper can read it");
    }
    let Some(profile) = profile else { return };
    let length = text(&resource["metadata"]["name"]).len();
    if let Some(longest) = profile.longest_name.filter(|longest| length > *longest) {
        let problem = format!("has {length} characters; a {} runs only with at most {longest}", profile.kind);
        findings.warn(format!("{field}.template.metadata.name"), problem);
    }
    if let Some(at) = profile.suspend_path.as_ref().filter(|at| path::find(resource, at) == Some(&Value::Bool(true))) {
        findings.warn(format!("{field}.{at}"), "is ignored; to keep it from running, suspend the AppWrapper");
    }
    if let Some(extent) = pod_sets::extents(resource, profile).find(|it| it.maximum > it.count || it.is_unbounded) {
        let (count, maximum) = (extent.count, extent.maximum);
        let problem = match extent.is_unbounded {
            true => format!("may scale without limit, but quota covers {count} pods; state its maximum"),
            false => format!("may scale to {maximum} pods, but quota covers {count}; set its replicas to the maximum"),
        };
        findings.warn(format!("{field}.{}", extent.path), problem);
    }
}
