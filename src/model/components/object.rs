//! A wrapped resource, cut down to what decisions read.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::kinds::{Kinds, Outcome, succeeded_at};
use super::pod_sets::RESOLVED;
use super::shape::Shape;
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
    pub created: Time,
    pub deletion: Option<Deletion>,
    pub outcome: Outcome,
    /// When it reported success, if its report says.
    pub succeeded_at: Option<Time>,
    pub shape: Shape,
}

impl Object {
    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(_))
    }

    /// The items of a list do not say what kind they are, so the caller does.
    pub fn read(json: &str, api_version: &str, kind: &str, kinds: &Kinds) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Wire<'a> {
            metadata: Meta,
            #[serde(borrow)]
            spec: Option<&'a RawValue>,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        let Wire { metadata, spec, status } = serde_json::from_str(json)?;
        let report = kinds.get(api_version, kind).map(|profile| {
            let parse = |part: Option<&RawValue>| part.and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok());
            let outline = metadata.annotations.get(names::RESOLVED).and_then(|json| serde_json::from_str(json).ok());
            let own = Some(json!({"annotations": metadata.annotations}));
            let resource = Value::from_iter([
                ("metadata", own),
                ("spec", parse(spec)),
                ("status", parse(status)),
                (RESOLVED, outline),
            ]);
            (Outcome::of(&resource, profile), succeeded_at(&resource, profile), Shape::of(&resource, profile))
        });
        let (outcome, succeeded_at, shape) = report.unwrap_or_default();
        Ok(Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            appwrapper: Key::new(&metadata.namespace, metadata.label(names::APPWRAPPER_LABEL).unwrap_or_default()),
            controller: metadata.controller().map(|owner| owner.uid.clone()),
            created: metadata.creation_timestamp.unwrap_or_default(),
            deletion: Deletion::of(&metadata),
            outcome,
            succeeded_at,
            shape,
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
            created: pod.created,
            deletion: pod.deletion.clone(),
            outcome: Outcome::Open,
            succeeded_at: None,
            shape: Shape::default(),
        }
    }
}
