//! A pod that holds room for one of a gang's.

use std::collections::BTreeMap;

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

/// Each volume can double them.
const MOST_TERMS: usize = 64;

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

    /// Only a finalizer can be keeping it, and that holds no room.
    pub fn is_forced_out(&self) -> bool {
        self.pod.deletion.as_ref().is_some_and(|deletion| deletion.forced)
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
    pub fn stay_near(&mut self, volume: &Value) -> Result<(), String> {
        let reach = items(&volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]);
        if reach.is_empty() {
            return Ok(());
        }
        let required = ["spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
        let terms = list_at(map_at(&mut self.pod, &required), "nodeSelectorTerms");
        let own = if terms.is_empty() { vec![Value::Null] } else { std::mem::take(terms) };
        let both = |a: &Value, b: &Value| {
            let distinct = |key| {
                let all = items(&a[key]).iter().chain(items(&b[key]));
                BTreeMap::from_iter(all.map(|rule| (rule.to_string(), rule.clone()))).into_values().collect::<Value>()
            };
            Value::from_iter(["matchExpressions", "matchFields"].map(|key| (key, distinct(key))))
        };
        // A term that already implies one of the volume's stays as it is.
        let implies = |own: &Value, term: &Value| both(own, term) == both(own, &Value::Null);
        for own in &own {
            let implied = reach.iter().find(|term| implies(own, term));
            for combined in implied.map_or(reach, std::slice::from_ref).iter().map(|term| both(own, term)) {
                if !terms.contains(&combined) {
                    terms.push(combined);
                }
                if terms.len() > MOST_TERMS {
                    return Err(format!("its volumes and affinity make more than {MOST_TERMS} node selector terms"));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_terms_of_many_volumes_do_not_multiply_without_bound() {
        let terms_after = |key: fn(usize) -> String| {
            let mut shape = Shape { names: Vec::new(), pod: json!({}), volume_claims: Vec::new() };
            for volume in 0..30 {
                let terms =
                    ["a", "b"].map(|value| json!({"matchExpressions": [{"key": key(volume), "values": [value]}]}));
                shape.stay_near(&json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}))?;
            }
            Ok::<_, String>(shape.pod.to_string().matches("matchExpressions").count())
        };
        assert_eq!(terms_after(|_| "zone".into()), Ok(2));
        assert!(terms_after(|volume| format!("rack-{volume}")).unwrap_err().contains("more than 64"));
    }
}
