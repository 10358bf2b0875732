//! The wiring: watches feed the world, and workers run the pass on the real cluster.

mod agents;
mod budget;
mod cluster_io;
mod crash_loops;
mod events;
mod fair_line;
mod gpu_time;
mod lanes;
pub(crate) mod metrics;
mod monitors;
mod outbox;
mod queue;
mod shared_world;
mod transitions;
mod uninstall;
mod watches;
mod webhooks;
mod workers;

use std::sync::Arc;

use tokio::sync::watch;

use crate::api::meta::Meta;
use crate::client::requests::{Cluster, WritePermit};
use crate::config::settings::Settings;
use crate::decide::plan::Event;
use crate::model::ruleset::Ruleset;
pub(crate) use agents::{AgentServer, Home};
use cluster_io::ClusterIo;
use metrics::Metrics;
use watches::Watches;

pub(crate) struct Operator {
    io: Arc<ClusterIo>,
    watches: Arc<Watches>,
    namespace: String,
}

impl Operator {
    /// Starts the watches, which every replica needs for its webhooks. No write is made unless `may_write` allows it.
    pub fn start(
        client: kube::Client,
        settings: Settings,
        namespace: String,
        metrics: Arc<Metrics>,
        may_write: WritePermit,
    ) -> Self {
        let io = Arc::new(ClusterIo::new(Cluster::new(client, may_write), Ruleset::new(settings), metrics));
        Self { watches: Arc::new(Watches::start(&io, &namespace)), io, namespace }
    }

    pub async fn synced(&self) {
        self.watches.synced().await;
    }

    /// Tells whether the installed CRD keeps all that the operator stores. It may lead only then.
    pub fn crd_fits(&self) -> watch::Receiver<bool> {
        self.watches.crd_fits.clone()
    }

    /// The settings that `config::reload` holds back must be those that it started with.
    pub fn reconfigure(&self, settings: Settings) {
        self.io.reconfigure(settings);
    }

    /// Its writes are refused unless this replica leads.
    pub fn cluster(&self) -> &Cluster {
        &self.io.cluster
    }

    pub fn tell_of_config_map(&self, config_map: &Meta, event: &Event) {
        self.io.events.on_config_map(config_map, event);
    }

    /// `authorities` are the CAs, in PEM, by which agents know the operator.
    pub fn webhook_routes(&self, authorities: watch::Receiver<String>) -> axum::Router {
        webhooks::routes(self.io.clone(), self.watches.clone())
            .merge(webhooks::pods::routes(self.io.clone(), authorities))
    }

    pub async fn offer_agents(&self, home: Home) {
        agents::keep_access(self.io.clone(), home).await;
    }

    pub fn agent_server(&self, authorities: watch::Receiver<String>) -> AgentServer {
        AgentServer::new(self.io.clone(), authorities)
    }

    /// Does the leader's work until dropped.
    pub async fn lead(&self) {
        self.synced().await;
        let (io, kueue) = (&self.io, &self.watches.kueue);
        tokio::join!(
            workers::run(io),
            io.events.deliver(&io.cluster),
            monitors::kueue_mode::run(io, kueue),
            monitors::nodes::run(io),
            monitors::gpu_time::run(io),
            monitors::kept_logs::run(io),
            monitors::history::run(io),
            monitors::receivers::run(io, &self.namespace),
            monitors::slack_queue::run(io),
            monitors::gang_capacity::run(io, kueue),
        );
    }

    /// Removes what would outlive the operator: finalizers, node marks and lending limits.
    pub async fn uninstall(client: kube::Client, settings: &Settings) -> anyhow::Result<()> {
        let namespace = client.default_namespace().to_owned();
        Ok(uninstall::run(&Cluster::new(client, Arc::new(|| true)), settings, &namespace).await?)
    }
}
