//! The leader's duties towards nodes: marks, and word of repeat offenders and of held migrations.

use std::collections::BTreeSet;

use tracing::{info, warn};

use crate::api::Time;
use crate::api::meta::Key;
use crate::client::backoff::Backoff;
use crate::decide::plan::Event;
use crate::model::error::Result;
use crate::model::nodes::marks;
use crate::model::patch::Patch;
use crate::model::request::{Collection, Verb, Write};
use crate::model::wakeups::Monitor;
use crate::operator::cluster_io::ClusterIo;
use crate::operator::queue::instant_of;
use crate::reconcile::io::Io;
use crate::reconcile::requests;

/// What has been reported already. Events are for changes, so what a new leader finds gets only a log line.
#[derive(Default)]
struct Reported {
    offenders: BTreeSet<String>,
    held: BTreeSet<Option<String>>,
    emits_events: bool,
}

pub(in crate::operator) async fn run(io: &ClusterIo) {
    let (mut reported, mut backoff) = (Reported::default(), Backoff::default());
    loop {
        let expiry = reported.offenders(io);
        reported.held_migrations(io);
        reported.emits_events = true;
        match mark_nodes(io).await {
            Ok(hold_ends) => {
                backoff = Backoff::default();
                let wake = instant_of(hold_ends.into_iter().chain(expiry).min().unwrap_or(Time::MAX_UTC));
                let _ = tokio::time::timeout_at(wake, io.shared.due(Monitor::Nodes).notified()).await;
            }
            Err(error) if error.suggests_outage() || !error.retry_after().is_zero() => {
                tokio::time::sleep(backoff.after("mark a node", &error)).await;
            }
            Err(error) => {
                let _ = tokio::time::timeout(
                    backoff.after("mark a node", &error),
                    io.shared.due(Monitor::Nodes).notified(),
                )
                .await;
            }
        }
    }
}

/// Returns when the next hold ends.
async fn mark_nodes(io: &ClusterIo) -> Result<Option<Time>> {
    let (patches, hold_ends) = {
        let (fleet, now) = (&io.world().fleet, io.now());
        let patches =
            fleet.nodes().filter_map(|node| Some((Key::cluster_wide(&node.name), marks::patch(node, fleet, now)?)));
        (patches.collect::<Vec<_>>(), fleet.nodes().filter_map(|node| node.held_until).filter(|end| *end > now).min())
    };
    // A node that refuses its mark must not keep the others from theirs.
    let mut outcome = Ok(hold_ends);
    for (key, patch) in patches {
        info!(node = key.name(), labels = %patch["metadata"]["labels"], "marking a node");
        let write = Write { collection: Collection::Nodes, key, verb: Verb::Patch(Patch::Merge(patch)) };
        outcome = requests::attempt(io, &write).await.and(outcome);
    }
    outcome
}

impl Reported {
    /// Returns when the list may next change by itself.
    fn offenders(&mut self, io: &ClusterIo) -> Option<Time> {
        let (world, now) = (io.world(), io.now());
        let offenders = world.witnesses.offenders(&world.fleet, now);
        for offender in offenders.iter().filter(|offender| !self.offenders.contains(&offender.node)) {
            let words = format!(
                "{} AppWrappers failed first on this node within 24 hours; new attempts prefer other nodes",
                offender.witnesses
            );
            self.tell(io, &offender.node, "RepeatOffender", words);
        }
        io.metrics.repeat_offenders.set(offenders.len() as i64);
        self.offenders = offenders.into_iter().map(|offender| offender.node).collect();
        world.witnesses.next_expiry(now)
    }

    fn held_migrations(&mut self, io: &ClusterIo) {
        let world = io.world();
        let held = world.fleet.held_resources();
        for resource in held.symmetric_difference(&self.held) {
            let name = resource.as_deref().unwrap_or("node");
            io.metrics.migrations_held.with_label_values(&[name]).set(held.contains(resource).into());
            match world.fleet.evicting_nodes().next().filter(|_| held.contains(resource)) {
                Some(node) => {
                    let words = format!(
                        "So many nodes are flagged NoExecute for {name} that the health checker is the likelier fault; migrations are held"
                    );
                    self.tell(io, node, "MigrationsHeld", words);
                }
                None => info!(resource = name, "migrations are no longer held"),
            }
        }
        self.held.clone_from(held);
    }

    fn tell(&self, io: &ClusterIo, node: &str, reason: &'static str, words: String) {
        warn!(node, "{words}");
        if self.emits_events {
            io.events.on_node(node, &Event::warning(reason, words));
        }
    }
}
