//! MultiKueue's workers: whether the manager reaches each, and whether each could run an AppWrapper.

use anyhow::Result;
use serde_json::Value;

use super::finding::{Finding, Level};
use super::{kueue_config, operator};
use crate::model::error::found;
use crate::model::request::Selection;
use crate::model::resource::Resource;
use crate::plugin::session::Session;
use crate::util::json::{items, text};

/// Empty unless this cluster is a manager.
pub(super) async fn check(session: &Session) -> Result<Vec<Finding>> {
    let Some(kueue) = session.discovery.kueue().await? else { return Ok(Vec::new()) };
    let (clusters, all) = (Resource::new(kueue.api_version(), "multikueueclusters"), Selection::default());
    let listed = found(session.cluster.list(&clusters, &all, |json| serde_json::from_str::<Value>(json)).await)?;
    let mut findings = Vec::new();
    for cluster in listed.into_iter().flatten() {
        let finding = Finding::of(worker(session, &cluster).await);
        findings
            .push(Finding { found: format!("{}: {}", text(&cluster["metadata"]["name"]), finding.found), ..finding });
    }
    Ok(findings)
}

async fn worker(manager: &Session, cluster: &Value) -> Result<Finding> {
    let name = text(&cluster["metadata"]["name"]);
    let active =
        items(&cluster["status"]["conditions"]).iter().find(|it| it["type"] == "Active").unwrap_or(&Value::Null);
    if active["status"] != "True" {
        let found = format!("Kueue cannot use it: {}", text(&active["message"]));
        return Ok(Finding::failed(found, "check its kubeconfig, and that this account may watch AppWrappers there"));
    }
    let Some(flags) = manager.flags.in_context(name, &manager.namespace) else {
        let found = format!("Kueue reaches it. With a context named {name}, the worker itself is checked too");
        return Ok(Finding { result: Level::Unknown, ..Finding::ok(found) });
    };
    let worker = Session::open(&flags).await?;
    let kueue = kueue_config::check(&worker, &worker.settings().await).await?;
    let findings = [operator::crd(&worker).await?, operator::leader(&worker).await?].into_iter().chain(kueue);
    let worst = findings.filter(|it| it.mend.is_some()).min_by_key(|it| it.result != Level::Failed);
    Ok(worst.unwrap_or_else(|| Finding::ok("Kueue reaches it, and its operator is at work")))
}
