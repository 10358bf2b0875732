//! Objects that templates name, and that say which pods and devices those stand for.
//!
//! Work that needs one asks for it here, and is done again once whatever was lacking has been read.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::appwrapper::Component;
use crate::api::meta::{Key, group_of};
use crate::model::resource::Resource;

const TRAINER: &str = "trainer.kubeflow.org/v1alpha1";
const DEVICES: &str = "resource.k8s.io/v1";
/// Each costs a request. Any more count as missing.
const MOST_REFERENCES: usize = 32;

#[derive(Clone, Copy, Debug, Eq, strum::IntoStaticStr, Ord, PartialEq, PartialOrd)]
pub(crate) enum Kind {
    ClusterTrainingRuntime,
    TrainingRuntime,
    ResourceClaimTemplate,
    ResourceClaim,
    CustomResourceDefinition,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Reference {
    pub kind: Kind,
    pub name: String,
}

impl Reference {
    pub fn resource(&self) -> Resource {
        let api_version = match self.kind {
            Kind::ClusterTrainingRuntime | Kind::TrainingRuntime => TRAINER,
            Kind::ResourceClaimTemplate | Kind::ResourceClaim => DEVICES,
            Kind::CustomResourceDefinition => "apiextensions.k8s.io/v1",
        };
        Resource::new(api_version, &format!("{}s", self.kind.name()).to_lowercase())
    }

    pub fn key(&self, namespace: &str) -> Key {
        let is_cluster_wide = matches!(self.kind, Kind::ClusterTrainingRuntime | Kind::CustomResourceDefinition);
        Key::new(if is_cluster_wide { "" } else { namespace }, &self.name)
    }

    pub fn among(&self, components: &[Component]) -> Option<Value> {
        let (kind, resource) = (self.kind.name(), self.resource());
        let likely = components.iter().filter(|component| component.template.text().contains(&format!("\"{kind}\"")));
        likely.filter_map(|component| component.template.parse().ok()).find(|it| {
            let group = it["apiVersion"].as_str().map(group_of);
            it["kind"] == kind && it["metadata"]["name"] == self.name && group == Some(resource.group())
        })
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "the {} {:?}", self.kind.name(), self.name)
    }
}

/// None until it has been read, and null if it does not exist.
#[derive(Default)]
pub(crate) struct References(BTreeMap<Reference, Option<Value>>);

impl References {
    /// One of the AppWrapper's own `components` comes before the cluster's.
    pub(super) fn get(&mut self, reference: Reference, components: &[Component]) -> Option<&Value> {
        if self.0.len() >= MOST_REFERENCES && !self.0.contains_key(&reference) {
            return None;
        }
        let object = self.0.entry(reference).or_insert_with_key(|reference| reference.among(components));
        object.as_ref().filter(|object| !object.is_null())
    }

    /// Makes `object` stand for whatever the reference names.
    pub fn supply(&mut self, reference: Reference, object: Value) {
        self.0.insert(reference, Some(object));
    }

    pub fn unread(&mut self) -> impl Iterator<Item = (&Reference, &mut Option<Value>)> {
        self.0.iter_mut().filter(|(_, object)| object.is_none())
    }
}
