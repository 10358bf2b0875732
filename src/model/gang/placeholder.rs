//! A pod that holds room for one of a gang's.

use serde::Deserialize;
use serde_json::Value;

use crate::api::Strings;
use crate::api::meta::{Key, Meta};
use crate::model::pods::pod::Pod;
use crate::util::json::{items, list_at, map_at};

/// Its value tells one reservation from another.
pub(crate) const LABEL: &str = "workload.codeflare.dev/placeholder";
pub(crate) const POD_SET_LABEL: &str = "workload.codeflare.dev/placeholder-pod-set";
pub(crate) const FLAVORS: &str = "workload.codeflare.dev/flavors";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Placeholder {
    pub pod: Pod,
    /// With an empty name once it is orphaned.
    pub owner: Key,
    pub(crate) reservation: String,
    pub(crate) flavors: Vec<String>,
    pub(crate) node_selector: Strings,
}

impl Placeholder {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        let pod: Value = serde_json::from_str(json)?;
        let metadata = Meta::deserialize(&pod["metadata"])?;
        let flavors = metadata.annotations.get(FLAVORS).map_or("", String::as_str);
        Ok(Self {
            pod: Pod::read(json)?,
            owner: Key::new(&metadata.namespace, metadata.controller().map_or("", |owner| &owner.name)),
            reservation: metadata.label(LABEL).unwrap_or_default().to_owned(),
            flavors: flavors.split_terminator(',').map(str::to_owned).collect(),
            node_selector: Strings::deserialize(&pod["spec"]["nodeSelector"]).unwrap_or_default(),
        })
    }

    pub fn is_unbound(&self) -> bool {
        self.pod.node.is_none()
    }
}

/// The placeholders of one pod set.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shape {
    pub names: Vec<String>,
    pub pod: Value,
    /// The PersistentVolumeClaims that the real pods mount.
    pub volume_claims: Vec<String>,
}

impl Shape {
    /// Keeps it to the nodes that can reach a PersistentVolume.
    pub fn stay_near(&mut self, volume: &Value) {
        let reach = items(&volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]);
        if reach.is_empty() {
            return;
        }
        let required = ["spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
        let terms = list_at(map_at(&mut self.pod, &required), "nodeSelectorTerms");
        let own = if terms.is_empty() { vec![Value::Null] } else { std::mem::take(terms) };
        let both = |a: &Value, b: &Value| {
            Value::from_iter(
                ["matchExpressions", "matchFields"].map(|key| (key, [items(&a[key]), items(&b[key])].concat())),
            )
        };
        terms.extend(own.iter().flat_map(|own| reach.iter().map(move |term| both(own, term))));
    }
}
