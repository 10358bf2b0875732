//! From a kind to the collection that holds it. A kind that is not known is asked for again, so a new CRD just works.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;

use super::requests::Cluster;
use crate::model::error::{Result, found};
use crate::model::kueue::version::Version;
use crate::model::resource::Resource;
use crate::util::lock;
use crate::util::text::is_dns_subdomain;

#[derive(Clone, Debug)]
pub(crate) struct Served {
    pub resource: Resource,
    pub namespaced: bool,
}

pub(crate) struct Discovery {
    cluster: Cluster,
    /// By API version, then kind.
    known: Mutex<HashMap<String, HashMap<String, Served>>>,
    /// A burst of the same question makes one request.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    resources: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    kind: String,
    namespaced: bool,
}

impl Discovery {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, known: Mutex::default(), asking: tokio::sync::Mutex::default() }
    }

    /// None if the cluster has no such kind.
    pub async fn find(&self, api_version: &str, kind: &str) -> Result<Option<Served>> {
        let known = || lock(&self.known).get(api_version).and_then(|kinds| kinds.get(kind).cloned());
        if let Some(served) = known() {
            return Ok(Some(served));
        }
        // The version comes from a user's template and goes into a URL.
        if !api_version.splitn(2, '/').all(is_dns_subdomain) {
            return Ok(None);
        }
        // One slow aggregated API must not hold up the questions about others.
        let _turn = tokio::time::timeout(std::time::Duration::from_secs(1), self.asking.lock()).await;
        if known().is_none() {
            let root = if api_version.contains('/') { "apis" } else { "api" };
            let Some(body) = found(self.cluster.read_path(&format!("/{root}/{api_version}")).await)? else {
                return Ok(None);
            };
            let collections = serde_json::from_str::<Listing>(&body)?
                .resources
                .into_iter()
                .filter(|listed| !listed.name.contains('/'));
            let served = |listed: Listed| {
                (
                    listed.kind,
                    Served { resource: Resource::new(api_version, &listed.name), namespaced: listed.namespaced },
                )
            };
            lock(&self.known).insert(api_version.to_owned(), collections.map(served).collect());
        }
        Ok(known())
    }

    /// The newest version of Kueue's API that the cluster serves now.
    pub async fn kueue(&self) -> Result<Option<Version>> {
        for version in Version::NEWEST_FIRST {
            self.forget(version.api_version());
            if self.find(version.api_version(), "Workload").await?.is_some() {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    /// For when a CRD may have gone.
    pub fn forget(&self, api_version: &str) {
        lock(&self.known).remove(api_version);
    }
}
