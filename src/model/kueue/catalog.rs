//! The small objects that admins write and the job side looks up: queues, flavors and classes.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::version::Version;
use crate::api::meta::Key;
use crate::api::names::MULTIKUEUE;
use crate::api::names::SLACK_QUEUE;
use crate::model::components::pod_sets::MOST_POD_SETS;
use crate::model::resource::Resource;
use crate::util::json::{items, map_at, text};

/// OpenShift annotates a namespace with its users, as in `1000680000/10000`.
const UID_RANGE: &str = "openshift.io/sa.scc.uid-range";

#[derive(Clone, Copy, Debug, strum::Display, Eq, Hash, strum::IntoStaticStr, PartialEq)]
pub(crate) enum Kind {
    LocalQueue,
    ClusterQueue,
    ResourceFlavor,
    AdmissionCheck,
    WorkloadPriorityClass,
    PriorityClass,
    RuntimeClass,
    Namespace,
}

impl Kind {
    /// Namespaces are watched with or without Kueue.
    pub const WATCHED_WITH_KUEUE: [Self; 7] = [
        Self::LocalQueue,
        Self::ClusterQueue,
        Self::ResourceFlavor,
        Self::AdmissionCheck,
        Self::WorkloadPriorityClass,
        Self::PriorityClass,
        Self::RuntimeClass,
    ];

    pub fn resource(self, kueue: Version) -> Resource {
        let (api_version, plural) = match self {
            Self::LocalQueue => (kueue.api_version(), "localqueues"),
            Self::ClusterQueue => (kueue.api_version(), "clusterqueues"),
            Self::ResourceFlavor => (kueue.api_version(), "resourceflavors"),
            Self::AdmissionCheck => (kueue.api_version(), "admissionchecks"),
            Self::WorkloadPriorityClass => (kueue.api_version(), "workloadpriorityclasses"),
            Self::PriorityClass => ("scheduling.k8s.io/v1", "priorityclasses"),
            Self::RuntimeClass => ("node.k8s.io/v1", "runtimeclasses"),
            Self::Namespace => ("v1", "namespaces"),
        };
        Resource::new(api_version, plural)
    }

    /// The part of an object that is kept. A queue's status changes with every admission, and is not in it.
    pub fn read(self, json: &str) -> serde_json::Result<Value> {
        let object: Value = serde_json::from_str(json)?;
        Ok(match self {
            Self::WorkloadPriorityClass | Self::PriorityClass => {
                json!({"value": object["value"], "globalDefault": object["globalDefault"]})
            }
            Self::RuntimeClass => object["overhead"]["podFixed"].clone(),
            Self::Namespace => {
                let mut labels = object["metadata"]["labels"].clone();
                let range = object["metadata"]["annotations"].get(UID_RANGE);
                map_at(&mut labels, &[]).extend(range.map(|range| (UID_RANGE.into(), range.clone())));
                labels
            }
            Self::ClusterQueue if object["metadata"]["annotations"][SLACK_QUEUE].is_string() => {
                let mut spec = object["spec"].clone();
                map_at(&mut spec, &[]).insert(SLACK_QUEUE.into(), true.into());
                spec
            }
            _ => object["spec"].clone(),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    objects: HashMap<Kind, HashMap<Key, Arc<Value>>>,
    /// As the Workload CRD states it.
    pub pod_set_limit: Option<usize>,
    /// Kueue gives its own kinds of job the default WorkloadPriorityClass. Only the webhook asks.
    pub defaults_priority: bool,
}

impl Catalog {
    pub fn update(&mut self, kind: Kind, key: &Key, kept: Option<Arc<Value>>) {
        let objects = self.objects.entry(kind).or_default();
        match kept {
            Some(kept) => objects.insert(key.clone(), kept),
            None => objects.remove(key),
        };
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&kind)?.get(&Key::cluster_wide(name)).map(Arc::as_ref)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Value)> {
        self.objects.get(&kind).into_iter().flatten().map(|(key, kept)| (key, kept.as_ref()))
    }

    /// OpenShift refuses a pod whose user is outside its namespace's range, of which this is the first.
    pub fn first_user(&self, namespace: &str) -> Option<u32> {
        text(&self.get(Kind::Namespace, namespace)?[UID_RANGE]).split(['/', '-']).next()?.parse().ok()
    }

    /// Of one Workload. Every Kueue takes 8.
    pub fn most_pod_sets(&self) -> usize {
        self.pod_set_limit.unwrap_or(8).min(MOST_POD_SETS)
    }

    pub fn local_queue(&self, namespace: &str, name: &str) -> Option<&Value> {
        self.objects.get(&Kind::LocalQueue)?.get(&Key::new(namespace, name)).map(Arc::as_ref)
    }

    /// Jobs in such a LocalQueue are sent to other clusters.
    pub fn leads_to_multikueue(&self, namespace: &str, queue: &str) -> bool {
        let cluster_queue = self
            .local_queue(namespace, queue)
            .and_then(|local| self.get(Kind::ClusterQueue, text(&local["clusterQueue"])));
        cluster_queue.is_some_and(|queue| {
            let by_strategy =
                items(&queue["admissionChecksStrategy"]["admissionChecks"]).iter().map(|rule| &rule["name"]);
            let mut checks = by_strategy
                .chain(items(&queue["admissionChecks"]))
                .filter_map(|name| self.get(Kind::AdmissionCheck, text(name)));
            checks.any(|check| check["controllerName"] == MULTIKUEUE)
        })
    }
}
