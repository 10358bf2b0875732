//! The wiring: watches feed the decisions, and their plans are carried out.

mod actions;
mod context;
mod events;
mod gang_lookups;
mod gang_room;
mod gang_steps;
mod index;
mod job_steps;
mod live;
pub(crate) mod metrics;
pub(crate) mod monitors;
mod pass;
mod queue;
mod transitions;
mod uninstall;
pub(crate) mod watches;
mod webhooks;
mod workers;

use std::sync::Arc;

use crate::client::requests::{Cluster, WritePermit};
use crate::config::settings::Settings;
use crate::operator::metrics::Metrics;
use crate::operator::monitors::{gang_capacity, kueue_mode, nodes, slack_queue};
use crate::operator::watches::{karpenter, kueue};
use context::Context;
pub(crate) use context::read_appwrapper;
pub(crate) use monitors::kueue_mode::StoredMode;

pub(crate) struct Operator(Arc<Context>);

impl Operator {
    /// Starts the watches, which every replica needs for its webhooks. No write is made unless `may_write` allows it.
    pub fn start(
        client: kube::Client,
        settings: Settings,
        namespace: String,
        metrics: Arc<Metrics>,
        may_write: WritePermit,
    ) -> Self {
        let context = Arc::new(Context::new(Cluster::new(client, may_write), settings, &namespace, metrics));
        tokio::spawn(kueue::follow(context.clone()));
        tokio::spawn(karpenter::follow(context.clone()));
        Self(context)
    }

    /// Returns once the caches are filled. Before that, healthy work would look missing.
    pub async fn synced(&self) {
        self.0.synced().await;
    }

    pub fn webhook_routes(&self) -> axum::Router {
        webhooks::routes(self.0.clone())
    }

    /// Does the leader's work until dropped.
    pub async fn lead(&self) {
        self.synced().await;
        let context = &self.0;
        tokio::join!(
            workers::run(context),
            context.events.deliver(&context.cluster),
            kueue_mode::probe_as_needed(context),
            nodes::run(context),
            slack_queue::run(context),
            gang_capacity::run(context),
        );
    }

    /// Removes what would outlive the operator: finalizers, node marks and lending limits.
    pub async fn uninstall(client: kube::Client, settings: &Settings) -> anyhow::Result<()> {
        let namespace = client.default_namespace().to_owned();
        Ok(uninstall::run(&Cluster::new(client, Arc::new(|| true)), settings, &namespace).await?)
    }
}
