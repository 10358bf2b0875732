//! What can be asked of the API server.

use serde_json::Value;

use super::kueue::catalog::Kind;
use super::patch::Patch;
use super::resource::Resource;
use crate::api::meta::{Key, Meta};

/// The objects of one watch.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Collection {
    AppWrappers,
    /// Only pods with an AppWrapper's label are listed.
    Pods,
    Components {
        api_version: String,
        kind: String,
    },
    Placeholders,
    Nodes,
    NodeClaims,
    ResourceSlices,
    Namespaces,
    Workloads,
    Catalog(Kind),
    /// Read now and then, and never cached.
    Unwatched(Resource),
}

impl Collection {
    pub fn of_kind(api_version: &str, kind: &str) -> Self {
        match (api_version, kind) {
            ("v1", "Pod") => Self::Pods,
            _ => Self::Components { api_version: api_version.to_owned(), kind: kind.to_owned() },
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Query {
    Get(Collection, Key),
    List(Collection, Selection),
    /// The timestamp that starts the container's last log line. The line itself may hold secrets.
    LastLogTime {
        pod: Key,
        container: String,
    },
    /// The end of a container's log, or with `previous` of its last run's.
    LogTail {
        pod: Key,
        container: String,
        previous: bool,
        lines: i64,
        most_bytes: i64,
    },
}

/// What is empty does not narrow a list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    pub namespace: String,
    pub labels: String,
    pub fields: String,
    /// For what a tenant can make any number of.
    pub first_page_only: bool,
    pub metadata_only: bool,
}

impl Selection {
    pub fn labelled(namespace: &str, labels: &str) -> Self {
        Self { namespace: namespace.to_owned(), labels: labels.to_owned(), ..Self::default() }
    }

    pub fn by_fields(namespace: &str, fields: &str) -> Self {
        Self { namespace: namespace.to_owned(), fields: fields.to_owned(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Write {
    pub collection: Collection,
    pub key: Key,
    pub verb: Verb,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verb {
    Create(Value),
    Patch(Patch),
    PatchStatus(Patch),
    /// The object with this UID and no other. To `force` is to give it no grace.
    Delete {
        uid: String,
        force: bool,
    },
}

impl Write {
    /// Conditional on the version that it was decided on.
    pub fn patch(collection: Collection, of: &Meta, patch: Patch) -> Self {
        Self { collection, key: of.key(), verb: Verb::Patch(patch.if_still(&of.resource_version)) }
    }

    /// Conditional on the version that it was decided on.
    pub fn patch_status(collection: Collection, of: &Meta, patch: Patch) -> Self {
        Self { collection, key: of.key(), verb: Verb::PatchStatus(patch.if_still(&of.resource_version)) }
    }

    pub fn delete(collection: Collection, key: Key, uid: &str, force: bool) -> Self {
        Self { collection, key, verb: Verb::Delete { uid: uid.to_owned(), force } }
    }

    /// The UID of the object that it deletes.
    pub fn deletes(&self) -> Option<&str> {
        if let Verb::Delete { uid, .. } = &self.verb { Some(uid) } else { None }
    }
}

#[cfg(test)]
impl Verb {
    /// Applies a patch, as the API server would.
    pub fn edit(&self, object: &mut Value) {
        let (Self::Patch(patch) | Self::PatchStatus(patch)) = self else { panic!("{self:?} is no patch") };
        patch.apply(object).unwrap();
    }
}
