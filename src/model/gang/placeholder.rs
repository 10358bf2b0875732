//! A pod that holds room for one of a gang's.

use serde::Deserialize;
use serde_json::Value;

use crate::api::Strings;
use crate::api::meta::{Key, Meta};
use crate::model::pods::pod::Pod;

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
