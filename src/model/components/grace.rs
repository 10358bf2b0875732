//! The time that a job's pods have to stop.

use chrono::TimeDelta;
use serde_json::Value;

use super::kinds::Kinds;
use super::pod_sets::{self, DEFAULT_GRACE_SECONDS};
use crate::api::appwrapper::AppWrapper;
use crate::config::policy::Policy;

pub(crate) const FIELD: &str = "terminationGracePeriodSeconds";

/// In seconds, under its namespace's default and maximum.
pub(crate) fn of_pod(pod_template: &Value, policy: &Policy) -> i64 {
    let [usual, most] = [policy.termination_grace, policy.maxima.termination_grace].map(|it| Some(it?.0.num_seconds()));
    pod_template["spec"][FIELD].as_i64().or(usual).unwrap_or(DEFAULT_GRACE_SECONDS).min(most.unwrap_or(i64::MAX))
}

/// This parses every template.
pub(crate) fn longest(appwrapper: &AppWrapper, kinds: &Kinds, policy: &Policy) -> TimeDelta {
    let components = pod_sets::parse_all(appwrapper, kinds).unwrap_or_default();
    let periods = components.iter().flat_map(|component| component.pod_templates()).map(|(_, pod)| of_pod(pod, policy));
    TimeDelta::seconds(periods.max().unwrap_or(0).clamp(0, i32::MAX.into()))
}
