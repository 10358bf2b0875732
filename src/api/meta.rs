//! The part of an object's metadata that decisions read.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use super::{Strings, Time, names};

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Meta {
    pub name: String,
    pub generate_name: Box<str>,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: Strings,
    pub annotations: Strings,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl Owner {
    pub fn is_appwrapper(&self) -> bool {
        self.kind == names::KIND && group_of(&self.api_version) == names::GROUP
    }
}

impl Meta {
    /// The metadata of a whole object, whatever the rest of it holds.
    pub fn read(object: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Meta,
        }
        serde_json::from_str(object).map(|Head { metadata }| metadata)
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// MultiKueue has made the object, on a worker cluster.
    pub fn is_workers_copy(&self) -> bool {
        self.label(super::names::ORIGIN_LABEL).is_some()
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// The reference by which an object goes with this AppWrapper, and is none of its components.
    pub fn owner_reference(&self) -> serde_json::Value {
        serde_json::json!({"apiVersion": names::API_VERSION, "kind": names::KIND, "name": self.name, "uid": self.uid})
    }

    /// `finalizers` with or without one.
    pub fn finalizers_with(&self, finalizer: &str, present: bool) -> Vec<String> {
        let others = self.finalizers.iter().filter(|held| *held != finalizer).cloned();
        others.chain(present.then(|| finalizer.to_owned())).collect()
    }
}

/// The API group of an `apiVersion`; "" for the core group.
pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// A namespace and a name, cheap to copy.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    pub fn cluster_wide(name: &str) -> Self {
        Self::new("", name)
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
