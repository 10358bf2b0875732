//! What a queued AppWrapper asks for that Kueue will not honour.

use chrono::TimeDelta;

use super::findings::Findings;
use crate::api::appwrapper::AppWrapper;
use crate::api::duration::GoDuration;
use crate::api::status::Status;
use crate::config::policy::Policy;
use crate::config::settings::Mode;
use crate::model::components::pod_sets::{self, Parsed};
use crate::model::ruleset::Ruleset;
use crate::util::json::items;

pub(super) fn check(appwrapper: &AppWrapper, policy: &Policy, rules: &Ruleset, mode: Mode, findings: &mut Findings) {
    let timeout = rules.settings.kueue.pods_ready_timeout;
    let last_retry = Status { resetting_count: policy.retry_limit, ..Status::default() };
    let pause = if policy.retry_limit > 0 { policy.pause_after(&last_retry) } else { TimeDelta::zero() };
    let mut waits = vec![("the warm-up of an attempt or a stage", policy.warmup_grace), ("a retry pause", pause)];
    waits.extend((mode == Mode::Builtin).then_some(("the debugging hold", policy.deletion_on_failure_grace)));
    for (wait, length) in waits.into_iter().filter(|(_, length)| !timeout.0.is_zero() && *length > timeout.0) {
        let length = GoDuration(length);
        findings.warn_of([format!(
            "{wait} can last {length}, but Kueue evicts a job that is not ready for {timeout} if its waitForPodsReady \
             is on, as it is by default from v0.19"
        )]);
    }

    if let Some(newer) = findings.unknown_fields.first().filter(|_| mode == Mode::Builtin) {
        let problem =
            "is a recent field. If Kueue's built-in integration does not know it, the AppWrapper never starts";
        findings.warn(newer.field.clone(), problem);
    }

    let has_claims = |component: &Parsed| {
        component.pod_templates().any(|(_, pod)| !items(&pod["spec"]["resourceClaims"]).is_empty())
    };
    let components = || pod_sets::parse_all(appwrapper, &rules.kinds).unwrap_or_default();
    if mode == Mode::Builtin && rules.settings.kueue.count_claims && components().iter().any(has_claims) {
        let problem = "its pods have resourceClaims, which Kueue's built-in AppWrapper integration does not count";
        findings.warn("spec.components", problem);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::names::ANNOTATION_PREFIX;

    #[test]
    fn a_wait_that_kueue_would_cut_short_draws_a_warning() {
        let cases = [
            (Mode::Builtin, "retryLimit", "3", None),
            (Mode::External, "warmupGracePeriodDuration", "30m", None),
            (Mode::External, "warmupGracePeriodDuration", "31m", Some("the warm-up")),
            (Mode::External, "retryPausePeriodDuration", "1h", Some("a retry pause")),
            (Mode::External, "retryPauseGrowthFactor", "10", Some("a retry pause")),
            (Mode::External, "deletionOnFailureGracePeriodDuration", "1h", None),
            (Mode::Builtin, "deletionOnFailureGracePeriodDuration", "1h", Some("the debugging hold")),
        ];
        for (mode, name, value, expected) in cases {
            let metadata = json!({"annotations": {format!("{ANNOTATION_PREFIX}{name}"): value}});
            let appwrapper: AppWrapper =
                serde_json::from_value(json!({"metadata": metadata, "spec": {"components": []}})).unwrap();
            let mut findings = Findings::default();
            check(
                &appwrapper,
                &Policy::of_annotations(&appwrapper.metadata.annotations),
                &Ruleset::new(Default::default()),
                mode,
                &mut findings,
            );
            let waits = findings.warnings.iter().filter_map(|warning| warning.split(" can last").next());
            assert_eq!(Vec::from_iter(waits.map(|it| it.split(" of ").next().unwrap())), Vec::from_iter(expected));
        }
    }
}
