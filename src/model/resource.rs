//! Any kind of object, as the JSON text that it arrived in.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::api::meta::{Key, group_of};
use crate::api::{kept_log, names, record};

/// A collection on the API server.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Resource {
    pub api_version: String,
    pub plural: String,
}

impl Resource {
    pub fn new(api_version: &str, plural: &str) -> Self {
        Self { api_version: api_version.to_owned(), plural: plural.to_owned() }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

/// Only the identity is decoded here, so no object's content can fail a list. Each cache then reads what it needs.
#[derive(Clone, Debug)]
pub(crate) struct Raw {
    pub metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl Raw {
    pub fn json(&self) -> &str {
        self.json.get()
    }

    pub fn key(&self) -> Key {
        Key::new(
            self.metadata.namespace.as_deref().unwrap_or_default(),
            self.metadata.name.as_deref().unwrap_or_default(),
        )
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// Versions of one resource are ordered as numbers.
    pub fn version(&self) -> u64 {
        self.metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Head {
            metadata: Identity,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { name, namespace, uid, resource_version } =
            serde_json::from_str::<Head>(json.get()).map_err(de::Error::custom)?.metadata;
        Ok(Self { metadata: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() }, json })
    }
}

pub(crate) fn appwrappers() -> Resource {
    Resource::new(names::API_VERSION, names::PLURAL)
}

pub(crate) fn records() -> Resource {
    Resource::new(names::API_VERSION, record::PLURAL)
}

pub(crate) fn kept_logs() -> Resource {
    Resource::new(names::API_VERSION, kept_log::PLURAL)
}

pub(crate) fn volume_claims() -> Resource {
    Resource::new("v1", "persistentvolumeclaims")
}

pub(crate) fn pods() -> Resource {
    Resource::new("v1", "pods")
}

pub(crate) fn nodes() -> Resource {
    Resource::new("v1", "nodes")
}

pub(crate) fn config_maps() -> Resource {
    Resource::new("v1", "configmaps")
}

pub(crate) fn events() -> Resource {
    Resource::new("v1", "events")
}

pub(crate) fn karpenter(plural: &str) -> Resource {
    Resource::new("karpenter.sh/v1", plural)
}

pub(crate) fn namespaces() -> Resource {
    Resource::new("v1", "namespaces")
}

pub(crate) fn resource_slices() -> Resource {
    Resource::new("resource.k8s.io/v1", "resourceslices")
}
