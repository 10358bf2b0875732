//! Keeps the slack ClusterQueue's lending limits true to the nodes.

use serde_json::Value;
use tracing::{info, warn};

use crate::api::meta::Key;
use crate::api::quantity::Quantity;
use crate::client::requests::Result;
use crate::decide::kueue::slack::{self, Line};
use crate::model::kueue::catalog::Kind;
use crate::model::resource::Resource;
use crate::operator::context::Context;
use crate::operator::watches::kueue::Link;
use crate::operator::workers::backoff;

pub(crate) async fn run(context: &Context) {
    let name = context.settings.slack_queue_name.as_str();
    if name.is_empty() || context.nodes.is_none() {
        return;
    }
    let (mut reported, mut failures) = (None, 0);
    loop {
        let link = context.kueue.borrow().link.clone();
        let (problem, pause) = match lines(context, link.as_deref(), name) {
            Err(problem) => (Some(problem.to_owned()), None),
            Ok((link, lines)) => match store(context, link, name, &lines).await {
                Ok(()) => (None, None),
                Err(error) => {
                    (Some(format!("cannot be updated: {error}")), Some(backoff(failures).max(error.retry_after())))
                }
            },
        };
        // A first failure is usually a race with an admin's edit.
        if let Some(problem) = problem.as_ref().filter(|_| problem != reported && (pause.is_none() || failures > 0)) {
            warn!(queue = name, "the slack ClusterQueue {problem}; its lending limits are not being kept");
        }
        if pause.is_none() || failures > 0 {
            reported = problem;
        }
        failures = if pause.is_some() { failures + 1 } else { 0 };
        match pause {
            Some(pause) => tokio::time::sleep(pause).await,
            None => context.index.slack_due.notified().await,
        }
    }
}

fn lines<'a>(context: &Context, link: Option<&'a Link>, name: &str) -> Result<(&'a Link, Vec<Line>), &'static str> {
    let link = link.ok_or("does not exist, as Kueue is not installed")?;
    let state = link.state();
    Ok((link, slack::lines(state.catalog.get(Kind::ClusterQueue, name), &state.catalog, &context.index.world().fleet)?))
}

async fn store(context: &Context, link: &Link, name: &str, lines: &[Line]) -> Result<()> {
    let operations: Vec<Value> = lines.iter().flat_map(|line| line.operations(line.wanted())).collect();
    if !operations.is_empty() {
        let (api_version, plural) = Kind::ClusterQueue.resource(link.version);
        let stored = context
            .cluster
            .patch(&Resource::new(api_version, plural), &Key::cluster_wide(name), operations.into())
            .await?;
        link.catalog[&Kind::ClusterQueue].note(&stored);
    }
    let metrics = &context.metrics;
    metrics.unavailable_capacity.reset();
    metrics.lending_limit.reset();
    for line in lines {
        let lends = |limit: Option<Quantity>| limit.unwrap_or(line.nominal);
        let (limit, labels) = (lends(line.wanted()), [line.flavor.as_str(), line.resource.as_str()]);
        if line.wanted() != line.stored {
            let delta = limit - lends(line.stored);
            info!(queue = name, flavor = line.flavor, resource = line.resource, %limit, %delta, "lendingLimit changed");
        }
        metrics.unavailable_capacity.with_label_values(&labels).set(line.unavailable.as_f64());
        metrics.lending_limit.with_label_values(&labels).set(limit.as_f64());
    }
    Ok(())
}
