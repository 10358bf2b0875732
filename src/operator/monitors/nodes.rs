//! The leader's duties towards nodes: marks, and word of repeat offenders and of held migrations.

use std::collections::BTreeSet;

use chrono::Utc;
use tokio::time::Instant;
use tracing::{info, warn};

use crate::api::Time;
use crate::api::meta::Key;
use crate::client::requests::{Result, found};
use crate::decide::lifecycle::plan::Event;
use crate::model::nodes::marks;
use crate::operator::context::{self, Context};
use crate::operator::workers::{backoff, instant_of};

/// What has been reported already. Events are for changes, so what a new leader finds gets only a log line.
#[derive(Default)]
struct Reported {
    offenders: BTreeSet<String>,
    held: BTreeSet<Option<String>>,
    emits_events: bool,
}

pub(crate) async fn run(context: &Context) {
    let (mut reported, mut failures) = (Reported::default(), 0);
    loop {
        let expiry = reported.offenders(context);
        reported.held_migrations(context);
        reported.emits_events = true;
        let wake = match mark_nodes(context).await {
            Ok(hold_ends) => {
                failures = 0;
                instant_of(hold_ends.into_iter().chain(expiry).min().unwrap_or(Time::MAX_UTC))
            }
            Err(error) => {
                failures += 1;
                warn!(%error, "cannot mark a node; trying again");
                tokio::time::sleep(backoff(failures).max(error.retry_after())).await;
                Instant::now()
            }
        };
        let _ = tokio::time::timeout_at(wake, context.index.node_monitor_due.notified()).await;
    }
}

/// Returns when the next hold ends.
async fn mark_nodes(context: &Context) -> Result<Option<Time>> {
    let Some(cache) = &context.nodes else { return Ok(None) };
    let (patches, hold_ends) = {
        let (world, now) = (context.index.world(), Utc::now());
        let patches = world
            .fleet
            .nodes()
            .filter_map(|node| Some((Key::cluster_wide(&node.name), marks::patch(node, &world.fleet, now)?)));
        (
            patches.collect::<Vec<_>>(),
            world.fleet.nodes().filter_map(|node| node.held_until).filter(|end| *end > now).min(),
        )
    };
    for (node, patch) in patches {
        info!(node = node.name(), labels = %patch["metadata"]["labels"], "marking a node");
        found(context.cluster.patch(&context::nodes(), &node, patch).await)?.inspect(|stored| cache.note(stored));
    }
    Ok(hold_ends)
}

impl Reported {
    /// Returns when the list may next change by itself.
    fn offenders(&mut self, context: &Context) -> Option<Time> {
        let (world, now) = (context.index.world(), Utc::now());
        let offenders = world.witnesses.offenders(&world.fleet, now);
        for offender in offenders.iter().filter(|offender| !self.offenders.contains(&offender.node)) {
            let words = format!(
                "{} AppWrappers failed first on this node within 24 hours; new attempts prefer other nodes",
                offender.witnesses
            );
            self.tell(context, &offender.node, "RepeatOffender", words);
        }
        context.metrics.repeat_offenders.set(offenders.len() as i64);
        self.offenders = offenders.into_iter().map(|offender| offender.node).collect();
        world.witnesses.next_expiry(now)
    }

    fn held_migrations(&mut self, context: &Context) {
        let world = context.index.world();
        let held = world.fleet.held_resources();
        for resource in held.symmetric_difference(&self.held) {
            let name = resource.as_deref().unwrap_or("node");
            context.metrics.migrations_held.with_label_values(&[name]).set(held.contains(resource).into());
            match world.fleet.evicting_nodes().next().filter(|_| held.contains(resource)) {
                Some(node) => {
                    let words = format!(
                        "So many nodes are flagged NoExecute for {name} that the health checker is the likelier fault; migrations are held"
                    );
                    self.tell(context, node, "MigrationsHeld", words);
                }
                None => info!(resource = name, "migrations are no longer held"),
            }
        }
        self.held.clone_from(held);
    }

    fn tell(&self, context: &Context, node: &str, reason: &'static str, words: String) {
        warn!(node, "{words}");
        if self.emits_events {
            context.events.on_node(node, &Event::warning(reason, words));
        }
    }
}
