//! Which part of a changed configuration a running operator can take up.

use anyhow::Result;
use serde_json::json;

use super::file::Config;
use super::parse::parse;
use super::settings::Mode;
use crate::util::json::map_at;

/// These choose what is served, what is watched, and who may start a job.
const READ_AT_START: [&str; 9] = [
    "certManagement",
    "controllerManager",
    "webhooksEnabled",
    "appwrapper.agentImage",
    "appwrapper.autopilot.monitorNodes",
    "appwrapper.autoscaler.gangCapacity.enabled",
    "appwrapper.enableKueueIntegrations",
    "appwrapper.kueue.managedJobsNamespaceSelector",
    "appwrapper.kueue.mode",
];

/// `wanted`, but for the keys that need a restart, and those of them that have changed.
pub(crate) fn take_up(running: &Config, wanted: &Config) -> Result<(Config, Vec<&'static str>)> {
    // In that mode, Kueue is watched only for a slack queue's sake.
    let slack_queue = (running.appwrapper.kueue.mode == Some(Mode::Off)).then_some("appwrapper.slackQueueName");
    let (running, mut merged, mut waiting) = (json!(running), json!(wanted), Vec::new());
    for key in READ_AT_START.into_iter().chain(slack_queue) {
        let steps = Vec::from_iter(key.split('.'));
        let (old, last) = (steps.iter().fold(&running, |value, step| &value[step]), steps.len() - 1);
        let new = map_at(&mut merged, &steps[..last]).insert(steps[last].to_owned(), old.clone());
        waiting.extend((new.unwrap_or_default() != *old).then_some(key));
    }
    Ok((parse(&merged.to_string())?.config, waiting))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_needs_a_restart_waits_and_does_not_hold_up_the_others() {
        let config = |text: &str| parse(text).unwrap().config;
        let (off, slack) = ("appwrapper: {kueue: {mode: off}}", "appwrapper: {slackQueueName: a}");
        let cases: [(&str, &str, &str, &[&str]); 5] = [
            ("", slack, slack, &[]),
            ("", "appwrapper: {slackQueueName: a, kueue: {mode: builtin}}", slack, &["appwrapper.kueue.mode"]),
            ("", "webhooksEnabled: false\ncertManagement: {namespace: a}", "", &["certManagement", "webhooksEnabled"]),
            ("", "appwrapper: {enableKueueIntegrations: false}", "", &["appwrapper.enableKueueIntegrations"]),
            (off, "appwrapper: {slackQueueName: a, kueue: {mode: off}}", off, &["appwrapper.slackQueueName"]),
        ];
        for (running, wanted, in_force, waiting) in cases {
            let (merged, keys) = take_up(&config(running), &config(wanted)).unwrap();
            assert_eq!((json!(merged), &keys[..]), (json!(config(in_force)), waiting), "{wanted}");
        }
    }

    #[test]
    fn the_manual_lists_the_keys_that_need_a_restart() {
        let page = include_str!("../../site/src/install.md");
        let section = page.split("## Configuration").nth(1).unwrap().split("| Key |").next().unwrap();
        for key in READ_AT_START {
            assert!(section.contains(&format!("`{}`", key.trim_start_matches("appwrapper."))), "{key}");
        }
    }
}
