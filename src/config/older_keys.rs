//! Keys and values that the Go operator or an earlier release had. No other code knows them.

use serde_json::Value;

use super::policy::switch;
use crate::util::json::map_at;

/// The double l is the Go operator's spelling.
const GO_SECTION: &str = "kueueJobReconciller";

/// Gives v0.30's keys their present names. A key that is written under both keeps the value of the present one.
pub(super) fn translate(document: &mut Value) {
    let Some(settings) = document.get_mut("appwrapper").filter(|settings| settings.is_object()) else { return };
    let integrates = &settings["enableKueueIntegrations"];
    let integrates = integrates.as_bool().or_else(|| switch(integrates.as_str()?)) == Some(true);
    let mut section = settings.get_mut(GO_SECTION).and_then(Value::as_object_mut);
    // `PodsReady` is always reported, and Kueue ignores it unless told otherwise.
    let [manages, labels, _] = ["manageJobsWithoutQueueName", "labelKeysToCopy", "waitForPodsReady"]
        .map(|key| Some((key, section.as_mut()?.remove(key)?)));
    if section.is_some_and(|rest| rest.is_empty()) {
        map_at(settings, &[]).remove(GO_SECTION);
    }
    let manages = manages.or(integrates.then(|| ("manageJobsWithoutQueueName", true.into())));
    for (key, value) in manages.into_iter().chain(labels) {
        if let Value::Object(kueue) = map_at(settings, &[]).entry("kueue").or_insert(serde_json::json!({})) {
            kueue.entry(key).or_insert(value);
        }
    }
}

/// Takes out the values that mean nothing any more, and returns them for the warning about unknown keys.
pub(super) fn drop_withdrawn(document: &mut Value) -> Vec<String> {
    let mut dropped = Vec::new();
    let faults = document.pointer_mut("/appwrapper/faultTolerance").and_then(Value::as_object_mut);
    if let Some(faults) = faults.filter(|it| it.get("onPodFailure").is_some_and(|value| value == "resetAfterGrace")) {
        faults.remove("onPodFailure");
        dropped.push("appwrapper.faultTolerance.onPodFailure: resetAfterGrace".into());
    }
    if let Some(Value::Array(rivals)) = document.pointer_mut("/controllerManager/rivalNamespaces") {
        dropped
            .extend(rivals.extract_if(.., |name| name == "*").map(|_| "controllerManager.rivalNamespaces: *".into()));
    }
    dropped
}

#[cfg(test)]
mod tests {
    use crate::config::parse::parse;

    #[test]
    fn the_go_operators_keys_set_the_present_ones() {
        let cases = [
            ("{}", false, 0),
            ("{enableKueueIntegrations: true}", true, 0),
            ("{enableKueueIntegrations: 'true', kueueJobReconciller: {manageJobsWithoutQueueName: false}}", false, 0),
            ("{kueueJobReconciller: {labelKeysToCopy: [team], waitForPodsReady: {enable: true}}}", false, 1),
            ("{enableKueueIntegrations: true, kueue: {manageJobsWithoutQueueName: false}}", false, 0),
        ];
        for (yaml, manages, labels) in cases {
            let parsed = parse(&format!("appwrapper: {yaml}")).unwrap();
            let kueue = parsed.config.appwrapper.kueue;
            let found =
                (kueue.manage_jobs_without_queue_name, kueue.label_keys_to_copy.len(), parsed.unknown_keys.len());
            assert_eq!(found, (manages, labels, 0), "{yaml}");
        }
    }

    #[test]
    fn a_switch_that_is_gone_draws_a_warning_and_changes_nothing() {
        let switches = "waitForNodeFlag: true, honorTerminationGracePeriod: false, waitForObstacles: false, \
                        limitPodsToQuota: false, onPodFailure: resetAfterGrace";
        let yaml = format!(
            "{{appwrapper: {{faultTolerance: {{{switches}}}}}, controllerManager: {{rivalNamespaces: ['*']}}}}"
        );
        let parsed = parse(&yaml).unwrap();
        assert_eq!((parsed.unknown_keys.len(), parsed.config.appwrapper), (6, Default::default()));
        assert!(parsed.config.controller_manager.rival_namespaces.is_empty());
    }
}
