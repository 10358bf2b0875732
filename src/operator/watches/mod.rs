//! The watches that feed the world, on every replica.

mod crd;
mod karpenter;
pub(super) mod kueue;
mod slices;

use std::sync::Arc;

use tokio::sync::watch;

use super::cluster_io::ClusterIo;
use crate::client::watch::Watch;
use crate::model::request::Collection;
use crate::model::resource;
use kueue::KueueWatch;

pub(super) struct Watches {
    lasting: Vec<Watch>,
    pub kueue: Arc<KueueWatch>,
    pub crd_fits: watch::Receiver<bool>,
    /// The first look for NodeClaims has been taken. Before it, a node that has expired looks interrupted.
    node_claims_known: watch::Receiver<bool>,
    /// Before it, the circuit breaker would not count nodes whose GPUs go by claim.
    slices_known: watch::Receiver<bool>,
}

impl Watches {
    pub fn start(io: &Arc<ClusterIo>, namespace: &str) -> Self {
        let settings = &io.rules().settings;
        let holds_room = settings.autoscaler.gang_capacity.enabled;
        let wanted = [
            (Collection::AppWrappers, resource::appwrappers(), true),
            (Collection::Pods, resource::pods(), true),
            (Collection::Namespaces, resource::namespaces(), true),
            (Collection::Nodes, resource::nodes(), settings.autopilot.monitor_nodes || holds_room),
            (Collection::Placeholders, resource::pods(), holds_room),
        ];
        let wanted = wanted.into_iter().filter(|(.., is_wanted)| *is_wanted);
        let (report, crd_fits) = watch::channel(false);
        tokio::spawn(crd::follow(io.clone(), report));
        let (report, node_claims_known) = watch::channel(false);
        tokio::spawn(karpenter::follow(io.clone(), report));
        let (report, slices_known) = watch::channel(!settings.autopilot.monitor_nodes);
        if settings.autopilot.monitor_nodes {
            tokio::spawn(slices::follow(io.clone(), report));
        }
        Self {
            lasting: wanted.map(|(collection, resource, _)| io.feed(collection, resource)).collect(),
            kueue: KueueWatch::start(io, namespace),
            crd_fits,
            node_claims_known,
            slices_known,
        }
    }

    /// Returns once the world is filled. Before that, healthy work would look missing.
    pub async fn synced(&self) {
        for watch in &self.lasting {
            watch.synced().await;
        }
        for known in [&self.node_claims_known, &self.slices_known] {
            let _ = known.clone().wait_for(|known| *known).await;
        }
        let _ = self.kueue.found.subscribe().wait_for(Option::is_some).await;
    }
}
