//! Keeps the slack ClusterQueue's lending limits true to the nodes.

use std::time::Duration;

use serde_json::{Value, json};
use tracing::{info, warn};

use crate::api::meta::Key;
use crate::api::names::SLACK_QUEUE;
use crate::api::quantity::Quantity;
use crate::client::backoff::persist;
use crate::decide::kueue::slack::{self, Line};
use crate::model::error::Result;
use crate::model::kueue::catalog::Kind;
use crate::model::patch::Patch;
use crate::model::request::{Collection, Verb, Write};
use crate::model::wakeups::Monitor;
use crate::operator::cluster_io::ClusterIo;
use crate::reconcile::io::Io;
use crate::reconcile::requests;

/// Each write makes Kueue reconsider its whole cohort, so the changes that follow one are gathered for this long.
const WRITE_INTERVAL: Duration = Duration::from_secs(2);

pub(in crate::operator) async fn run(io: &ClusterIo) {
    let mut reported = None;
    loop {
        let rules = io.rules();
        let name = rules.settings.slack_queue_name.as_str();
        let problem = persist("update the slack ClusterQueue", || async {
            let is_kept = !name.is_empty() && rules.settings.autopilot.monitor_nodes;
            clear_former_queues(io, is_kept.then_some(name)).await?;
            match lines(io, name) {
                _ if !is_kept => Ok(None),
                Ok(lines) => store(io, name, &lines).await.map(|()| None),
                Err(problem) => Ok(Some(problem)),
            }
        })
        .await;
        if let Some(problem) = problem.filter(|_| problem != reported) {
            warn!(queue = name, "the slack ClusterQueue {problem}; its lending limits are not being kept");
        }
        reported = problem;
        io.shared.due(Monitor::SlackQueue).notified().await;
    }
}

fn lines(io: &ClusterIo, name: &str) -> Result<Vec<Line>, &'static str> {
    let world = io.world();
    world.kueue.version.ok_or("does not exist, as Kueue is not installed")?;
    slack::lines(world.kueue.catalog.get(Kind::ClusterQueue, name), &world.kueue.catalog, &world.fleet)
}

async fn patch(io: &ClusterIo, queue: &str, patch: Patch) -> Result<()> {
    let (collection, key) = (Collection::Catalog(Kind::ClusterQueue), Key::cluster_wide(queue));
    requests::send(io, &Write { collection, key, verb: Verb::Patch(patch) }).await
}

async fn clear_former_queues(io: &ClusterIo, present: Option<&str>) -> Result<()> {
    let catalog = io.world().kueue.catalog.clone();
    let marked = catalog.all(Kind::ClusterQueue).filter(|(_, queue)| slack::is_marked(queue));
    for (key, queue) in Vec::from_iter(marked.filter(|(key, _)| Some(key.name()) != present)) {
        patch(io, key.name(), Patch::Json(slack::clearing(queue))).await?;
        info!(queue = key.name(), "cleared the lending limits of a former slack queue");
    }
    Ok(())
}

async fn store(io: &ClusterIo, name: &str, lines: &[Line]) -> Result<()> {
    let is_marked = io.world().kueue.catalog.get(Kind::ClusterQueue, name).is_some_and(slack::is_marked);
    if !is_marked && lines.iter().any(|line| line.wanted().is_some()) {
        patch(io, name, Patch::Merge(json!({"metadata": {"annotations": {SLACK_QUEUE: "true"}}}))).await?;
    }
    let operations: Vec<Value> = lines.iter().flat_map(|line| line.operations(line.wanted())).collect();
    if !operations.is_empty() {
        patch(io, name, Patch::Json(operations)).await?;
    }
    let metrics = &io.metrics;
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
    if lines.iter().any(|line| line.wanted() != line.stored) {
        tokio::time::sleep(WRITE_INTERVAL).await;
    }
    Ok(())
}
