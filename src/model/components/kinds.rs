//! The kinds that the operator knows, and how it reads their outcome.

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Time, path};
use crate::config::profile::{Profile, Report};
use crate::util::json::{items, text};
use crate::util::text::one_line;

#[derive(Clone, Debug)]
pub(crate) struct Kinds(Vec<Profile>);

impl Kinds {
    /// A configured profile wins over a built-in one.
    pub fn new(configured: &[Profile]) -> Self {
        let documents = crate::util::yaml::documents(include_str!("kinds.yaml")).expect("the built-in kinds are YAML");
        let built_in = Vec::<Profile>::deserialize(&documents[0]).expect("the built-in kinds are profiles");
        Self(configured.iter().cloned().chain(built_in).collect())
    }

    pub fn all(&self) -> &[Profile] {
        &self.0
    }

    pub fn get(&self, api_version: &str, kind: &str) -> Option<&Profile> {
        self.0.iter().find(|profile| profile.kind == kind && profile.api_version == api_version)
    }

    pub fn of(&self, resource: &Value) -> Option<&Profile> {
        self.get(text(&resource["apiVersion"]), text(&resource["kind"]))
    }
}

/// What a resource says of its own end.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Outcome {
    #[default]
    Open,
    Succeeded,
    /// With its controller's words.
    Failed(String),
}

impl Outcome {
    pub fn of(resource: &Value, profile: &Profile) -> Self {
        let first = |reports: &[Report]| reports.iter().find_map(|report| words_if_it_holds(report, resource, 0));
        match (first(&profile.succeeded), first(&profile.failed).or_else(|| first(&profile.do_not_retry))) {
            (Some(_), _) => Self::Succeeded,
            (None, Some(words)) => Self::Failed(one_line(&words, 300)),
            (None, None) => Self::Open,
        }
    }
}

/// When a condition that means success turned true.
pub(crate) fn succeeded_at(resource: &Value, profile: &Profile) -> Option<Time> {
    let mut conditions = profile.succeeded.iter().filter_map(|report| report.condition.as_deref());
    text(&conditions.find_map(|name| true_condition(resource, name))?["lastTransitionTime"]).parse().ok()
}

fn true_condition<'a>(resource: &'a Value, name: &str) -> Option<&'a Value> {
    let mut conditions = items(&resource["status"]["conditions"]).iter();
    conditions.find(|condition| condition["type"] == name && condition["status"] == "True")
}

pub(super) fn holds(report: &Report, resource: &Value) -> bool {
    holds_for_item(report, resource, 0)
}

/// With `[*]` in its paths standing for `index`.
pub(super) fn holds_for_item(report: &Report, resource: &Value, index: usize) -> bool {
    words_if_it_holds(report, resource, index).is_some()
}

fn words_if_it_holds(report: &Report, resource: &Value, index: usize) -> Option<String> {
    let find = |at: &String| path::find(resource, &at.replacen("[*]", &format!("[{index}]"), 1));
    let has_value = |(at, wanted): (&String, &String)| {
        find(at).is_some_and(|found| found.as_str().map_or_else(|| found.to_string(), str::to_owned) == *wanted)
    };
    let number = |at: &String| find(at)?.as_i64();
    let is_present =
        report.present.iter().all(|at| find(at).is_some()) && report.absent.iter().all(|at| find(at).is_none());
    let exceeds = report.exceeds.iter().all(|[more, less]| number(more) > number(less).or(Some(1)));
    if !report.fields.iter().all(has_value) || !is_present || !exceeds {
        return None;
    }
    let source = match &report.condition {
        Some(name) => true_condition(resource, name)?,
        // Volcano has its reason and message one level down.
        None => resource["status"].get("state").filter(|state| state.is_object()).unwrap_or(&resource["status"]),
    };
    let message = report.message_path.as_ref().and_then(find).unwrap_or(&source["message"]);
    let words @ [reason, message] = [text(&source["reason"]), text(message)];
    let has_reason = report.reasons.is_empty() || report.reasons.iter().any(|listed| listed == reason);
    (has_reason && report.message.iter().all(|part| message.contains(part)))
        .then(|| words.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn outcome(api_version: &str, kind: &str, status: Value) -> Outcome {
        Outcome::of(&json!({"status": status}), Kinds::new(&[]).get(api_version, kind).unwrap())
    }

    #[test]
    fn the_built_in_profiles_pass_the_checks_of_configured_ones() {
        for profile in Kinds::new(&[]).0 {
            assert_eq!(profile.validate(), Ok(()), "{}", profile.kind);
        }
    }

    #[test]
    fn only_a_true_condition_is_a_report() {
        let job = |status| {
            let failed = json!({"type": "Failed", "status": status, "reason": "DeadlineExceeded", "message": "late"});
            outcome("batch/v1", "Job", json!({"conditions": [failed]}))
        };
        assert_eq!(job("True"), Outcome::Failed("DeadlineExceeded: late".into()));
        assert_eq!(job("False"), Outcome::Open);
    }

    #[test]
    fn a_volcano_job_has_its_verdict_while_its_pods_still_stop() {
        let (kinds, failed) = (Kinds::new(&[]), || Outcome::Failed("PodFailed: rank 3".into()));
        let profile = kinds.get("batch.volcano.sh/v1alpha1", "Job").unwrap();
        let cases = [
            ("Running", Outcome::Open, false),
            ("Restarting", Outcome::Open, false),
            ("Completing", Outcome::Succeeded, false),
            ("Failed", failed(), false),
            ("Terminating", failed(), true),
            ("Aborting", failed(), true),
        ];
        for (phase, expected, is_final) in cases {
            let job = json!({"status": {"state": {"phase": phase, "reason": "PodFailed", "message": "rank 3"}}});
            let forbids_retry = profile.do_not_retry.iter().any(|report| holds(report, &job));
            assert_eq!((Outcome::of(&job, profile), forbids_retry), (expected, is_final), "{phase}");
        }
    }

    #[test]
    fn a_job_sets_own_deadline_is_final() {
        let kinds = Kinds::new(&[]);
        for (reason, expected) in [("DeadlineExceeded", true), ("FailedJobs", false)] {
            let set = json!({"status": {"conditions": [{"type": "Failed", "status": "True", "reason": reason}]}});
            let profile = kinds.get("jobset.x-k8s.io/v1alpha2", "JobSet").unwrap();
            assert_eq!(profile.do_not_retry.iter().any(|report| holds(report, &set)), expected, "{reason}");
        }
    }

    #[test]
    fn a_complete_ray_job_ends_as_its_job_did() {
        let ray = |deployment, job| {
            outcome("ray.io/v1", "RayJob", json!({"jobDeploymentStatus": deployment, "jobStatus": job}))
        };
        assert_eq!(ray("Complete", "SUCCEEDED"), Outcome::Succeeded);
        assert_eq!(ray("Complete", "FAILED"), Outcome::Failed(String::new()));
        assert_eq!(ray("Complete", "STOPPED"), Outcome::Failed(String::new()));
        assert_eq!(ray("ValidationFailed", ""), Outcome::Failed(String::new()));
        assert_eq!(ray("Running", "FAILED"), Outcome::Open);
        assert_eq!(ray("Retrying", "FAILED"), Outcome::Open);
    }
}
