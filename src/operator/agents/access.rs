//! Learning the operator's own image and address, which each pod with an agent is given.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tracing::warn;

use crate::api::meta::Key;
use crate::model::agents::injection::Access;
use crate::model::resource::Resource;
use crate::operator::cluster_io::ClusterIo;
use crate::reconcile::io::Io;
use crate::util::json::{items, text};

const PORT_NAME: &str = "agents";
const RETRY: Duration = Duration::from_secs(60);

/// The operator's own pod, and the Service of its webhooks.
pub(crate) struct Home {
    pub pod: Key,
    pub service: Key,
    /// An address that stands in for the Service's.
    pub address: Option<SocketAddr>,
}

/// Tries once before it returns, so that no attempt begins in doubt, and then in the background until it has learnt them.
pub(in crate::operator) async fn keep_access(io: Arc<ClusterIo>, home: Home) {
    if let Err(error) = learn(&io, &home).await {
        warn!("pods get no agents: {error:#}");
        tokio::spawn(async move {
            while io.world().agents.access.is_none() {
                tokio::time::sleep(RETRY).await;
                let _ = learn(&io, &home).await;
            }
        });
    }
}

async fn learn(io: &ClusterIo, Home { pod, service, address }: &Home) -> Result<()> {
    let get = async |plural: &str, key: &Key| -> Result<Value> {
        let found = io.cluster.get(&Resource::new("v1", plural), key).await?;
        Ok(serde_json::from_str(found.with_context(|| format!("{key} is not among the {plural}"))?.json())?)
    };
    let mut image = io.rules().settings.agent_image.clone();
    if image.is_empty() {
        let pod = get("pods", pod).await.context("set agentImage, as the operator's own image is not known")?;
        let containers = items(&pod["spec"]["containers"]);
        let own = containers.iter().find(|container| container["name"] == "manager").or(containers.first());
        image = own.map(|container| text(&container["image"])).unwrap_or_default().to_owned();
    }
    let address = match address {
        Some(address) => *address,
        None => address_of(&get("services", service).await?)
            .with_context(|| format!("the Service {service} lacks a cluster IP or a port named {PORT_NAME}"))?,
    };
    let host = format!("{}.{}.svc", service.name(), service.namespace());
    io.world().agents.access = Some(Arc::new(Access { image, address, host }));
    Ok(())
}

fn address_of(service: &Value) -> Option<SocketAddr> {
    let port = items(&service["spec"]["ports"]).iter().find(|port| port["name"] == PORT_NAME)?["port"].as_u64()?;
    Some((text(&service["spec"]["clusterIP"]).parse::<IpAddr>().ok()?, port.try_into().ok()?).into())
}
