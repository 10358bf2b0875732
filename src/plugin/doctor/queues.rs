//! Kueue's mode and the slack queue.

use anyhow::Result;

use super::finding::{Finding, log_command};
use crate::client::stored_state;
use crate::config::settings::{Mode, Settings};
use crate::decide::kueue::slack;
use crate::model::kueue::catalog::Kind;
use crate::plugin::session::Session;

pub(super) async fn mode(session: &Session, settings: &Settings) -> Result<Finding> {
    let (pinned, installed) = (settings.kueue.mode, session.discovery.kueue().await?.is_some());
    if !installed {
        return Ok(match pinned {
            None | Some(Mode::Off) => Finding::ok("not installed, so AppWrappers start at once, without quota"),
            Some(mode) => Finding::failed(
                format!("not installed, but kueue.mode is {}", mode.name()),
                "install Kueue, or set appwrapper.kueue.mode to auto",
            ),
        });
    }
    let detected = stored_state::mode(&session.cluster, &session.operator_namespace).await?;
    let found = |mode: Mode, meaning| {
        format!("mode {} ({}): {meaning}", mode.name(), if pinned.is_some() { "configured" } else { "detected" })
    };
    Ok(match pinned.or(detected) {
        Some(Mode::External) if settings.enable_kueue_integrations == Some(false) => Finding::failed(
            "Kueue's AppWrapper integration is off, and so is the operator's, so nothing makes Workloads",
            "remove appwrapper.enableKueueIntegrations from the configuration",
        ),
        Some(mode @ Mode::External) => Finding::ok(found(mode, "the operator makes the Workloads")),
        Some(mode @ Mode::Builtin) => Finding::ok(found(mode, "Kueue makes the Workloads")),
        Some(mode @ Mode::Off) => {
            Finding::warning(found(mode, "AppWrappers bypass the installed Kueue"), "set appwrapper.kueue.mode to auto")
        }
        None => Finding::failed(
            "the mode is not known yet, so queued AppWrappers wait",
            format!("see that Kueue runs, or set appwrapper.kueue.mode; read {}", log_command(session)),
        ),
    })
}

pub(super) async fn slack_queue(session: &Session, settings: &Settings) -> Result<Finding> {
    let name = &settings.slack_queue_name;
    if name.is_empty() {
        return Ok(Finding::ok("none is configured"));
    }
    if !settings.autopilot.monitor_nodes {
        return Ok(Finding::failed(
            format!("{name} is not kept, as nodes are not watched"),
            "set appwrapper.autopilot.monitorNodes to true",
        ));
    }
    let (catalog, fleet) = (session.catalog().await?, session.fleet(settings).await?);
    Ok(match slack::lines(catalog.get(Kind::ClusterQueue, name), &catalog, &fleet) {
        Err(problem) => Finding::failed(
            format!("ClusterQueue {name} {problem}"),
            "give it quota and your teams' cohort, or correct appwrapper.slackQueueName",
        ),
        Ok(lines) => match lines.iter().find(|line| line.wanted() != line.stored) {
            None => Finding::ok(format!("{name} lends what the healthy nodes can deliver")),
            Some(line) => Finding::warning(
                format!(
                    "{name} lends {} {}, and should lend {}",
                    line.stored.unwrap_or(line.nominal),
                    line.resource,
                    line.wanted().unwrap_or(line.nominal)
                ),
                format!("keep other tools from writing lendingLimit; read {}", log_command(session)),
            ),
        },
    })
}
