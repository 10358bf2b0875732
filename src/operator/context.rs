//! What all parts of the operator share.

use std::sync::Arc;

use tokio::sync::watch;

use super::events::Events;
use super::gang_room::Gangs;
use super::index::Index;
use super::metrics::Metrics;
use super::monitors::kueue_mode::StoredMode;
use super::watches::components::Components;
use super::watches::kueue::Standing;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Meta;
use crate::api::names;
use crate::client::cache::{Cache, Subject};
use crate::client::discovery::Discovery;
use crate::client::requests::Cluster;
use crate::config::settings::Settings;
use crate::model::components::kinds::Kinds;
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::node::Node;
use crate::model::nodes::rules::HealthRules;
use crate::model::pods::pod::Pod;
pub(crate) use crate::model::resource::{appwrappers, nodes, pods};

pub(crate) struct Context {
    pub cluster: Cluster,
    pub discovery: Discovery,
    pub settings: Settings,
    pub kinds: Arc<Kinds>,
    pub rules: Arc<HealthRules>,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    pub index: Arc<Index>,
    pub appwrappers: Cache<AppWrapper>,
    /// Only those with our label.
    pub pods: Cache<Pod>,
    /// None unless `monitorNodes` is on.
    pub nodes: Option<Cache<Node>>,
    /// None unless gang capacity is on.
    pub gangs: Option<Gangs>,
    pub components: Components,
    pub stored_mode: StoredMode,
    pub kueue: watch::Sender<Standing>,
    /// The first look for NodeClaims has been taken. Before it, a node that has expired looks interrupted.
    pub claims_known: watch::Sender<bool>,
}

impl Context {
    pub fn new(cluster: Cluster, settings: Settings, namespace: &str, metrics: Arc<Metrics>) -> Self {
        let rules = Arc::new(HealthRules::new(&settings));
        let monitored = settings.autopilot.monitor_nodes;
        let index = Arc::new(Index::new(Fleet::new(rules.clone(), monitored), metrics.clone()));
        let counted = |subject: Subject, kind| subject.counted(metrics.cached_objects.with_label_values(&[kind]));
        let (for_appwrappers, for_pods, for_nodes, node_rules) =
            (index.clone(), index.clone(), index.clone(), rules.clone());
        Self {
            appwrappers: Cache::watch(
                &cluster,
                counted(Subject::all(appwrappers()), names::KIND),
                read_appwrapper,
                move |change| {
                    for_appwrappers.appwrapper_changed(&change);
                },
            ),
            pods: Cache::watch(
                &cluster,
                counted(Subject::all(pods()).labelled(names::APPWRAPPER_LABEL), "Pod"),
                Pod::read,
                move |change| {
                    for_pods.pod_changed(&change);
                },
            ),
            nodes: monitored.then(|| {
                let read = move |json: &str| Node::read(json, &node_rules);
                Cache::watch(&cluster, counted(Subject::all(nodes()), "Node"), read, move |change| {
                    for_nodes.node_changed(&change)
                })
            }),
            gangs: settings.autoscaler.gang_capacity.enabled.then(|| Gangs::watch(&cluster, &index)),
            components: Components::default(),
            stored_mode: StoredMode::watch(&cluster, namespace, index.clone()),
            kueue: watch::Sender::default(),
            claims_known: watch::Sender::default(),
            discovery: Discovery::new(cluster.clone()),
            kinds: Arc::new(Kinds::new(&settings.kinds)),
            events: Events::new(),
            cluster,
            settings,
            rules,
            metrics,
            index,
        }
    }

    pub async fn synced(&self) {
        self.appwrappers.synced().await;
        self.pods.synced().await;
        if let Some(nodes) = &self.nodes {
            nodes.synced().await;
        }
        if let Some(gangs) = &self.gangs {
            gangs.synced().await;
        }
        let _ = self.claims_known.subscribe().wait_for(|known| *known).await;
        let _ = self.kueue.subscribe().wait_for(|standing| standing.looked).await;
    }
}

/// Keeps the metadata of one that cannot be read, so that its owner can be told and can still delete it.
pub(crate) fn read_appwrapper(json: &str) -> serde_json::Result<AppWrapper> {
    let mut appwrapper = serde_json::from_str(json).or_else(|error| {
        let metadata = Meta::read(json)?;
        Ok(AppWrapper { metadata, unreadable: Some(error.to_string()), ..AppWrapper::default() })
    })?;
    appwrapper.metadata.annotations.remove(names::LAST_APPLIED);
    // Decoding leaves spare room in every list. A clone has none, which counts with thousands in the cache.
    Ok(appwrapper.clone())
}
