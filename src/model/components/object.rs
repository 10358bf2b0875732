//! A wrapped resource, cut down to what decisions read.

use serde::Deserialize;
use serde_json::Value;

use super::kinds::{Kinds, Outcome, succeeded_at};
use crate::api::meta::{Key, Meta, group_of};
use crate::api::status::ComponentStatus;
use crate::api::{Time, names};
use crate::model::pods::deletion::Deletion;
use crate::model::pods::pod::Pod;

/// A component's object, or one of its children, which inherit the label.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Object {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub appwrapper: Key,
    /// The UID of its controller.
    pub controller: Option<String>,
    pub deletion: Option<Deletion>,
    pub outcome: Outcome,
    /// When it reported success, if its report says.
    pub succeeded_at: Option<Time>,
}

impl Object {
    /// The items of a list do not say what kind they are, so the caller does.
    pub fn read(json: &str, api_version: &str, kind: &str, kinds: &Kinds) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Wire<'a> {
            metadata: Meta,
            #[serde(borrow)]
            status: Option<&'a serde_json::value::RawValue>,
        }
        let Wire { metadata, status } = serde_json::from_str(json)?;
        let reporting =
            kinds.get(api_version, kind).filter(|profile| !profile.succeeded.is_empty() || !profile.failed.is_empty());
        let report = reporting.zip(status).and_then(|(profile, status)| {
            let status: Value = serde_json::from_str(status.get()).ok()?;
            let resource = Value::from_iter([("status", status)]);
            Some((Outcome::of(&resource, profile), succeeded_at(&resource, profile)))
        });
        let (outcome, succeeded_at) = report.unwrap_or_default();
        Ok(Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            appwrapper: Key::new(&metadata.namespace, metadata.label(names::APPWRAPPER_LABEL).unwrap_or_default()),
            controller: metadata.controller().map(|owner| owner.uid.clone()),
            deletion: Deletion::of(&metadata),
            outcome,
            succeeded_at,
            name: metadata.name,
            uid: metadata.uid,
        })
    }

    pub fn is_of_kind(&self, component: &ComponentStatus) -> bool {
        self.kind == component.kind && group_of(&self.api_version) == group_of(&component.api_version)
    }

    pub fn is(&self, component: &ComponentStatus) -> bool {
        self.name == component.name && self.is_of_kind(component)
    }
}

impl From<&Pod> for Object {
    fn from(pod: &Pod) -> Self {
        Self {
            api_version: "v1".into(),
            kind: "Pod".into(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            appwrapper: pod.appwrapper.clone(),
            controller: pod.controller.clone(),
            deletion: pod.deletion.clone(),
            outcome: Outcome::Open,
            succeeded_at: None,
        }
    }
}
