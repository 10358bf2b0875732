//! An open connection to the cluster, and the reads that several commands share.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use chrono::Utc;
use clap::Args;
use serde_json::Value;
use tokio::sync::Notify;

use super::connection::Connection;
use crate::api::Strings;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::{Key, Meta};
use crate::api::names::APPWRAPPER_LABEL;
use crate::client::cache::Cache;
use crate::client::discovery::Discovery;
use crate::client::requests::Cluster;
use crate::client::stored_state;
use crate::client::watch::Subject;
use crate::config::parse::{Parsed, parse, parse_config_map};
use crate::config::policy::Policy;
use crate::config::settings::Settings;
use crate::model::error::{self, ApiError, Refusal};
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::kueue::names::JOB_UID_LABEL;
use crate::model::kueue::version::Version;
use crate::model::kueue::workload::Workload;
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::node::Node;
use crate::model::nodes::rules::HealthRules;
use crate::model::nodes::slices::Slice;
use crate::model::pods::pod::Pod;
use crate::model::request::Selection;
use crate::model::resource::resource_slices;
use crate::model::resource::{Resource, appwrappers, events, namespaces, nodes, pods};
use crate::util::text::is_dns_subdomain;

pub(super) const CONFIG_MAP: &str = "appwrapper-operator-config";

#[derive(Args)]
pub(super) struct Name {
    /// The AppWrapper's name
    #[arg(value_parser = name)]
    pub name: String,
}

/// Also takes what `kubectl create -o name` prints.
pub(super) fn name(text: &str) -> Result<String, &'static str> {
    let is_ours = |kind: &str| kind == "aw" || kind.starts_with("appwrapper");
    let name = text.split_once('/').filter(|(kind, _)| is_ours(kind)).map_or(text, |(_, name)| name);
    is_dns_subdomain(name).then(|| name.to_owned()).ok_or("a name has only lower-case letters, digits, '-' and '.'")
}

pub(super) struct Session {
    pub flags: Connection,
    pub client: kube::Client,
    pub cluster: Cluster,
    pub discovery: Discovery,
    pub namespace: String,
    pub operator_namespace: String,
    gaps: RefCell<Vec<String>>,
    changed: Arc<Notify>,
}

impl Session {
    pub async fn open(flags: &Connection) -> Result<Self> {
        let config = flags.config().await?;
        let namespace = flags.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string();
        let client = kube::Client::try_from(config)?;
        let cluster = Cluster::new(client.clone(), Arc::new(|| true));
        // Said once, so that no command takes an absent server for a list of things that it may not read.
        cluster.read_path("/api").await.with_context(|| format!("cannot use the cluster at {server}"))?;
        Ok(Self {
            discovery: Discovery::new(cluster.clone()),
            operator_namespace: flags.operator_namespace.clone(),
            flags: flags.clone(),
            gaps: RefCell::default(),
            changed: Arc::default(),
            client,
            cluster,
            namespace,
        })
    }

    /// The answer, or else a note for [`Self::gaps`] that `what` could not be read.
    pub fn optional<T>(&self, what: &str, answer: Result<T, impl Into<anyhow::Error>>) -> Option<T> {
        let note = |error: anyhow::Error| {
            let (gap, mut gaps) = (format!("{what} ({})", brief(&error)), self.gaps.borrow_mut());
            if !gaps.contains(&gap) {
                gaps.push(gap);
            }
        };
        answer.map_err(Into::into).map_err(note).ok()
    }

    pub fn gaps(&self) -> Vec<String> {
        self.gaps.take()
    }

    /// A cache whose changes end [`Self::next_change`].
    pub fn watch<T: PartialEq + Send + Sync + 'static>(
        &self,
        subject: Subject,
        read: fn(&str) -> serde_json::Result<T>,
    ) -> Cache<T> {
        let changed = self.changed.clone();
        Cache::watch(&self.cluster, subject, read, move |_| changed.notify_one())
    }

    pub async fn next_change(&self) {
        self.changed.notified().await;
    }

    pub async fn appwrapper(&self, Name { name }: &Name) -> Result<AppWrapper> {
        let found = self.cluster.get(&appwrappers(), &Key::new(&self.namespace, name)).await?;
        let found = found.with_context(|| format!("there is no AppWrapper {name} in namespace {}", self.namespace))?;
        Ok(AppWrapper::read(found.json())?)
    }

    /// An empty `namespace` or `labels` does not narrow the list.
    pub async fn appwrappers(&self, namespace: &str, labels: &str) -> Result<Vec<AppWrapper>> {
        let listed = error::found(
            self.cluster.list(&appwrappers(), &Selection::labelled(namespace, labels), AppWrapper::read).await,
        )?;
        listed.context("this cluster does not know AppWrappers; install the operator")
    }

    pub async fn pods(&self, namespace: &str, labels: &str) -> error::Result<Vec<Pod>> {
        self.cluster.list(&pods(), &Selection::labelled(namespace, labels), Pod::read).await
    }

    pub async fn object(&self, api_version: &str, plural: &str, key: &Key) -> error::Result<Option<Value>> {
        let found = self.cluster.get(&Resource::new(api_version, plural), key).await?;
        Ok(found.map(|found| serde_json::from_str(found.json())).transpose()?)
    }

    /// The words of the last warning event about an object.
    pub async fn last_warning(&self, uid: &str) -> Option<String> {
        let warnings = Selection::by_fields(&self.namespace, &format!("involvedObject.uid={uid},type=Warning"));
        let listed = self.cluster.list(&events(), &warnings, |json| serde_json::from_str::<Value>(json)).await;
        Some(self.optional("events", listed)?.last()?["message"].as_str()?.to_owned())
    }

    /// What the ConfigMap says, which the operator may have refused.
    pub async fn wanted_config(&self) -> Result<Parsed> {
        let key = Key::new(&self.operator_namespace, CONFIG_MAP);
        parse_config_map(&self.object("v1", "configmaps", &key).await?.ok_or_else(|| anyhow!("no ConfigMap {key}"))?)
    }

    /// None if no leader has stored it.
    pub async fn config_in_force(&self) -> Result<Option<Parsed>> {
        let stored = stored_state::read(&self.cluster, &self.operator_namespace, stored_state::CONFIGURATION).await?;
        stored.as_deref().map(parse).transpose()
    }

    /// The operator's, or else the defaults.
    pub async fn settings(&self) -> Settings {
        let parsed = match self.config_in_force().await {
            Ok(Some(in_force)) => Ok(in_force),
            _ => self.wanted_config().await,
        };
        let parsed = self.optional("the operator's configuration, so defaults are assumed", parsed);
        parsed.map(|parsed| parsed.config.appwrapper).unwrap_or_default()
    }

    pub async fn workload(&self, appwrapper: &AppWrapper, kueue: Version) -> error::Result<Option<Workload>> {
        let (workloads, metadata) = (kueue.workloads(), &appwrapper.metadata);
        let owned = format!("{JOB_UID_LABEL}={}", metadata.uid);
        Ok(self
            .cluster
            .list(&workloads, &Selection::labelled(&metadata.namespace, &owned), Workload::read)
            .await?
            .pop())
    }

    /// The worker that MultiKueue has sent it to.
    pub async fn cluster_of(&self, appwrapper: &AppWrapper) -> Option<String> {
        let kueue = appwrapper.is_dispatched().then_some(self.discovery.kueue())?.await.ok()??;
        Some(self.workload(appwrapper, kueue).await.ok()??.status.cluster_name?.into())
    }

    /// The session of the worker that has its pods, if another cluster does.
    pub async fn follow(&self, appwrapper: &AppWrapper) -> Result<Option<Self>> {
        let name = &appwrapper.metadata.name;
        if !appwrapper.is_dispatched() {
            return Ok(None);
        }
        anyhow::ensure!(
            !appwrapper.status.is_finished(),
            "{name} has ended, and MultiKueue has removed its pods and logs from their cluster"
        );
        let cluster = self.cluster_of(appwrapper).await.with_context(|| format!("{name} is on no cluster just now"))?;
        let flags = self.flags.in_context(&cluster, &self.namespace).with_context(|| {
            format!("{name} runs on cluster {cluster}; pass that cluster's --context, or name its context {cluster}")
        })?;
        Self::open(&flags).await.map(Some)
    }

    /// Under the defaults and maxima of its namespace, where those may be read.
    pub async fn policy(&self, settings: &Settings, appwrapper: &Meta) -> Policy {
        let mut labels = Strings::new();
        if !settings.policies.is_empty() {
            let found = self.cluster.get(&namespaces(), &Key::cluster_wide(&appwrapper.namespace)).await;
            let found = self.optional("the namespace, so its defaults and maxima may differ", found).flatten();
            labels = found.and_then(|it| Meta::read(it.json()).ok()).unwrap_or_default().labels;
        }
        settings.policy(&appwrapper.annotations, &labels)
    }

    /// The ClusterQueues and their flavors.
    pub async fn catalog(&self) -> Result<Catalog> {
        let kueue = self.discovery.kueue().await?.context("Kueue is not installed")?;
        let mut catalog = Catalog::default();
        for kind in [Kind::ClusterQueue, Kind::ResourceFlavor] {
            let read = |json: &str| Ok((Meta::read(json)?.key(), kind.read(json)?));
            for (key, kept) in self.cluster.list(&kind.resource(kueue), &Selection::default(), read).await? {
                catalog.update(kind, &key, Some(Arc::new(kept)));
            }
        }
        Ok(catalog)
    }

    pub async fn fleet(&self, settings: &Settings) -> error::Result<Fleet> {
        let rules = Arc::new(HealthRules::new(settings));
        let mut fleet = Fleet::new(rules.clone(), settings.autopilot.monitor_nodes);
        // Long ago, or each flag would count as just raised and still settling.
        let seen = Utc::now() - chrono::TimeDelta::hours(1);
        for node in self.cluster.list(&nodes(), &Selection::default(), |json| Node::read(json, &rules)).await? {
            fleet.update(&node.name.clone(), Some(Arc::new(node)), seen);
        }
        let slices = self.cluster.list(&resource_slices(), &Selection::default(), Slice::read).await;
        // Kubernetes before 1.34 has none, and a user may not be allowed to see them.
        slices.unwrap_or_default().iter().for_each(|slice| fleet.slice_changed(None, Some(slice)));
        Ok(fleet)
    }
}

/// Knows no node, and draws no conclusion from that.
pub(super) fn unknown_fleet(settings: &Settings) -> Fleet {
    Fleet::new(Arc::new(HealthRules::new(settings)), false)
}

/// Selects one AppWrapper's pods.
pub(super) fn label_of(appwrapper: &AppWrapper) -> String {
    format!("{APPWRAPPER_LABEL}={}", appwrapper.metadata.name)
}

pub(super) fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| error.is(Refusal::Forbidden))
}

fn brief(error: &anyhow::Error) -> String {
    if is_forbidden(error) { "forbidden".into() } else { crate::plugin::output::describe(error) }
}
