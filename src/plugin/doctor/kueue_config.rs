//! Kueue's release and configuration, and each setting in it that would break wrapped jobs.

use anyhow::Result;
use serde_json::Value;

use super::finding::{Finding, Level};
use crate::api::duration::GoDuration;
use crate::api::meta::{Key, group_of};
use crate::client::stored_state;
use crate::config::profile::Profile;
use crate::config::settings::{Mode, Settings};
use crate::model::components::kinds::Kinds;
use crate::plugin::session::Session;
use crate::util::json::{items, text};

const DEPLOYMENT: &str = "kueue-controller-manager";
const CONFIG_MAP: &str = "kueue-manager-config";
const AS_EXTERNAL: &str = "AppWrapper.v1beta2.workload.codeflare.dev";

/// What is known of the installed Kueue.
struct Kueue {
    config: Value,
    /// The 17 of v0.17.8, if the image's tag says it.
    minor: Option<u32>,
    /// The manager's arguments, which may set feature gates too.
    arguments: String,
}

/// None where Kueue has no part in AppWrappers.
pub(super) async fn check(session: &Session, settings: &Settings) -> Result<Option<Finding>> {
    if session.discovery.kueue().await?.is_none() {
        return Ok(None);
    }
    let detected = stored_state::mode(&session.cluster, &session.operator_namespace).await?;
    let Some(mode) = settings.kueue.mode.or(detected).filter(|mode| *mode != Mode::Off) else { return Ok(None) };
    let Some(kueue) = read(session).await? else {
        let found = format!("there is no ConfigMap {CONFIG_MAP} beside Kueue, so its settings are not checked");
        return Ok(Some(Finding { result: Level::Unknown, ..Finding::ok(found) }));
    };
    let (kinds, mut served) = (Kinds::new(&settings.kinds), Vec::new());
    for profile in kinds.all().iter().filter(|profile| !profile.pod_sets.is_empty()) {
        served.extend(session.discovery.find(&profile.api_version, &profile.kind).await?.map(|_| profile));
    }
    let (found, mends): (Vec<_>, Vec<_>) = kueue.problems(mode, settings, &served).into_iter().unzip();
    let release = kueue.minor.map_or("an unknown release".into(), |minor| format!("v0.{minor}"));
    Ok(Some(match found.is_empty() {
        true => Finding::ok(format!("{release}; no setting is in the way")),
        false => Finding::warning(format!("{release}; {}", found.join("; ")), mends.join("; ")),
    }))
}

async fn read(session: &Session) -> Result<Option<Kueue>> {
    let webhooks = Key::cluster_wide("kueue-validating-webhook-configuration");
    let webhooks = session.object("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", &webhooks);
    let webhooks = webhooks.await?.unwrap_or_default();
    let namespace = webhooks["webhooks"][0]["clientConfig"]["service"]["namespace"].as_str().unwrap_or("kueue-system");
    let Some(map) = session.object("v1", "configmaps", &Key::new(namespace, CONFIG_MAP)).await? else {
        return Ok(None);
    };
    let config = crate::util::yaml::documents(text(&map["data"]["controller_manager_config.yaml"]))?;
    let deployment = session.object("apps/v1", "deployments", &Key::new(namespace, DEPLOYMENT)).await?;
    let manager = &deployment.unwrap_or_default()["spec"]["template"]["spec"]["containers"][0];
    let minor = text(&manager["image"]).split_once(":v0.").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    Ok(Some(Kueue {
        config: config.into_iter().next().unwrap_or_default(),
        minor,
        arguments: manager["args"].to_string(),
    }))
}

impl Kueue {
    fn has_gate(&self, gate: &str, on_from: u32) -> bool {
        let given = [true, false].into_iter().find(|on| self.arguments.contains(&format!("{gate}={on}")));
        given.or(self.config["featureGates"][gate].as_bool()).unwrap_or(self.minor >= Some(on_from))
    }

    fn knows(&self, profile: &Profile) -> bool {
        let (group, integrations) = (group_of(&profile.api_version), &self.config["integrations"]);
        let own = match (profile.api_version.as_str(), profile.kind.to_lowercase()) {
            ("v1" | "apps/v1", _) => return true,
            // Kueue's MPIJob is that of v2beta1.
            ("kubeflow.org/v1", kind) if kind == "mpijob" => String::new(),
            (_, kind) => format!("{group}/{kind}"),
        };
        items(&integrations["frameworks"]).contains(&own.into())
            || items(&integrations["externalFrameworks"]).contains(&as_external(profile).into())
    }

    /// Each is what would go wrong, and how to mend it.
    fn problems(&self, mode: Mode, settings: &Settings, served: &[&Profile]) -> Vec<(String, String)> {
        let (config, ours, is_external) = (&self.config, &settings.kueue, mode == Mode::External);
        let lists = |at: &str, name: &str| config.pointer(at).is_some_and(|list| items(list).contains(&name.into()));
        let strangers = Vec::from_iter(served.iter().filter(|it| !self.knows(it)).map(|it| as_external(it))).join(", ");
        let (takes_all, waits) = (config["manageJobsWithoutQueueName"] == true, &config["waitForPodsReady"]);
        let timeout = text(&waits["timeout"]).parse::<GoDuration>().ok().filter(|_| waits["enable"] != false);
        let is_unforeseen = |it: &GoDuration| ours.pods_ready_timeout.0.is_zero() || it.0 < ours.pods_ready_timeout.0;
        let remote = items(&config["multiKueue"]["externalFrameworks"]).iter().any(|it| it["name"] == AS_EXTERNAL);
        let rules: [(bool, &str, &str); 8] = [
            (
                is_external && !lists("/integrations/externalFrameworks", AS_EXTERNAL),
                "it does not know AppWrappers as owners, so it may queue what they wrap a second time",
                &format!("add {AS_EXTERNAL} to integrations.externalFrameworks"),
            ),
            (
                lists("/integrations/frameworks", "pod") && !strangers.is_empty(),
                &format!("it would queue the pods of {strangers} a second time wherever it has a default queue"),
                "add those to integrations.externalFrameworks, and let Kueue read them",
            ),
            (
                is_external && takes_all && !ours.manage_jobs_without_queue_name,
                "it manages jobs without a queue, but an AppWrapper without one starts at once",
                "set appwrapper.kueue.manageJobsWithoutQueueName",
            ),
            (
                takes_all && lists("/integrations/frameworks", "ray.io/raycluster"),
                "it manages jobs without a queue, and so refuses a wrapped Ray cluster that autoscales",
                "take ray.io/raycluster out of integrations.frameworks, and list it as external",
            ),
            (
                timeout.as_ref().is_some_and(is_unforeseen),
                "its waitForPodsReady evicts sooner than the webhook's warnings assume",
                "set appwrapper.kueue.podsReadyTimeout to its timeout",
            ),
            (
                !is_external && self.has_gate("FinishOrphanedWorkloads", 18),
                "it frees a deleted AppWrapper's quota while the pods still stop",
                "turn its feature gate FinishOrphanedWorkloads off, or use external mode",
            ),
            (
                is_external && self.has_gate("WorkloadPriorityClassDefaulting", 20),
                "it gives other jobs the WorkloadPriorityClass named default, and AppWrappers none",
                "label AppWrappers with kueue.x-k8s.io/priority-class, or use built-in mode",
            ),
            (
                is_external && config["multiKueue"].is_object() && !remote,
                "MultiKueue has no adapter for AppWrappers",
                &format!("add {AS_EXTERNAL} to multiKueue.externalFrameworks"),
            ),
        ];
        rules.into_iter().filter(|(holds, ..)| *holds).map(|(_, found, mend)| (found.into(), mend.into())).collect()
    }
}

/// As in `Job.v1alpha1.batch.volcano.sh`.
fn as_external(profile: &Profile) -> String {
    let (group, version) = profile.api_version.split_once('/').unwrap_or_default();
    format!("{}.{version}.{group}", profile.kind)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_setting_that_would_break_a_wrapped_job_is_named() {
        use Mode::{Builtin, External};
        let kinds = Kinds::new(&[]);
        let served = ["batch/v1", "batch.volcano.sh/v1alpha1"].map(|version| kinds.get(version, "Job").unwrap());
        let frameworks =
            |own: &[&str], others: &[&str]| json!({"integrations": {"frameworks": own, "externalFrameworks": others}});
        let ray = json!({"manageJobsWithoutQueueName": true, "integrations": {"frameworks": ["ray.io/raycluster"]}});
        let cases = [
            (External, 19, json!({}), None),
            (External, 17, frameworks(&[], &[]), Some("does not know AppWrappers")),
            (
                Builtin,
                17,
                frameworks(&["pod", "batch/job"], &[]),
                Some("pods of Job.v1alpha1.batch.volcano.sh a second"),
            ),
            (Builtin, 17, frameworks(&["pod", "batch/job"], &["Job.v1alpha1.batch.volcano.sh"]), None),
            (External, 17, json!({"manageJobsWithoutQueueName": true}), Some("starts at once")),
            (Builtin, 17, ray, Some("autoscales")),
            (Builtin, 17, json!({"waitForPodsReady": {"timeout": "5m"}}), Some("evicts sooner")),
            (Builtin, 17, json!({"waitForPodsReady": {"timeout": "30m"}}), None),
            (Builtin, 18, json!({}), Some("frees a deleted")),
            (Builtin, 18, json!({"featureGates": {"FinishOrphanedWorkloads": false}}), None),
            (External, 20, json!({}), Some("named default")),
            (External, 17, json!({"multiKueue": {"gcInterval": "1m"}}), Some("no adapter")),
            (External, 17, json!({"multiKueue": {"externalFrameworks": [{"name": AS_EXTERNAL}]}}), None),
        ];
        for (mode, minor, change, expected) in cases {
            let mut config = frameworks(&["batch/job"], &[AS_EXTERNAL]);
            json_patch::merge(&mut config, &change);
            let kueue = Kueue { config, minor: Some(minor), arguments: String::new() };
            let found = kueue.problems(mode, &Settings::default(), &served);
            let is_right = found.iter().zip(expected).all(|((found, _), words)| found.contains(words));
            assert!(is_right && found.len() == expected.iter().count(), "{change}: {found:?}");
        }
    }
}
