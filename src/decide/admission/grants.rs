//! Refusing what a namespace's maxima do not allow. The lifecycle holds to them anyway, and this says so at once.

use serde_json::Value;

use super::findings::Findings;
use crate::api::appwrapper::AppWrapper;
use crate::api::duration::GoDuration;
use crate::api::names::ANNOTATION_PREFIX;
use crate::config::policy::Policy;
use crate::model::components::grace;
use crate::model::components::spares::is_spares;

/// The fields by which a component's own controller retries.
const RETRIES: [&str; 3] = ["backoffLimit", "backoffLimitPerIndex", "maxRestarts"];

/// `granted` is the policy of `new`. Only what has changed is judged, so that a lower maximum blocks no other update.
pub(super) fn check(old: Option<&AppWrapper>, new: &AppWrapper, granted: &Policy, findings: &mut Findings) {
    let (annotations, maxima) = (&new.metadata.annotations, &granted.maxima);
    let asked = Policy::of_annotations(annotations);
    let field_if_new = |name: &str| {
        let key = format!("{ANNOTATION_PREFIX}{name}");
        let value = annotations.get(&key).filter(|value| !value.trim().is_empty())?;
        old.is_none_or(|old| old.metadata.annotations.get(&key) != Some(value))
            .then(|| format!("metadata.annotations[{key}]"))
    };
    let period = |own, most: Option<GoDuration>| most.filter(|most| own > most.0).map(|most| most.to_string());
    let count = |own, most: Option<u32>| most.filter(|most| own > i64::from(*most)).map(|most| most.to_string());
    let excesses = [
        ("timeLimitDuration", period(asked.time_limit.unwrap_or(chrono::TimeDelta::MAX), maxima.time_limit)),
        ("retryLimit", count(asked.retry_limit, maxima.retry_limit)),
        ("disruptionLimit", count(asked.disruption_limit, maxima.disruption_limit)),
        ("retryPausePeriodDuration", period(asked.retry_pause, maxima.retry_pause)),
        ("deletionOnFailureGracePeriodDuration", period(asked.deletion_on_failure_grace, maxima.hold)),
    ];
    for (field, most) in excesses.into_iter().filter_map(|(name, most)| field_if_new(name).zip(most)) {
        findings.refuse(field, above(&most));
    }
    if let Some(field) = field_if_new("notify").filter(|_| granted.notify.is_none()) {
        findings.warn(field, "is no receiver that an admin has opened to this namespace, so nobody is told");
    }

    let seconds = maxima.termination_grace.map(|most| (grace::FIELD, most.0.num_seconds()));
    let retries = maxima.retry_limit.into_iter().flat_map(|most| RETRIES.map(|field| (field, i64::from(most))));
    let bounds = Vec::from_iter(retries.chain(seconds));
    for (index, component) in new.spec.components.iter().enumerate().filter(|_| !bounds.is_empty()) {
        // Spares do no work, so there is nothing to retry until they cease to be spares.
        let was_spares = old.map(|old| old.spec.components.get(index).is_some_and(is_spares));
        let bounds = match (was_spares, is_spares(component)) {
            (None, true) => seconds.as_slice(),
            (None | Some(true), false) => &bounds,
            _ => continue,
        };
        let template = component.template.parse().unwrap_or_default();
        check_fields(&template, &format!("spec.components[{index}].template"), bounds, findings);
    }
}

fn above(most: &str) -> String {
    format!("is above this namespace's maximum of {most}")
}

fn check_fields(value: &Value, at: &str, bounds: &[(&str, i64)], findings: &mut Findings) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        check_fields(item, &format!("{at}[{index}]"), bounds, findings);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        match bounds.iter().find(|(field, most)| key == field && member.as_f64() > Some(*most as f64)) {
            Some((_, most)) => findings.refuse(format!("{at}.{key}"), above(&most.to_string())),
            None if member.is_object() || member.is_array() => {
                check_fields(member, &format!("{at}.{key}"), bounds, findings)
            }
            None => {}
        }
    }
}
