//! A node kept for one gang. The taint keeps other pods off it, and the shields keep it while it is empty.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::meta::{Key, Meta};
use crate::api::{Strings, Time};
use crate::model::components::protection::ON_NODES;
use crate::model::nodes::node::is_drain_taint;
use crate::model::nodes::node_claim::condition;
use crate::model::patch::Patch;
use crate::model::request::{Collection, Verb, Write};
use crate::util::json::{items, text};

/// Valued with the Workload's UID.
const TAINT: &str = "workload.codeflare.dev/gang-capacity";
const RECORD: &str = "workload.codeflare.dev/fence";
/// Lets fences be found without reading every node.
pub(crate) const LABEL: &str = "workload.codeflare.dev/fenced";

pub(crate) fn toleration(workload_uid: &str) -> Value {
    json!({"key": TAINT, "operator": "Equal", "value": workload_uid, "effect": "NoSchedule"})
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
struct Record {
    namespace: String,
    appwrapper: String,
    /// The shields that the node did not have already.
    added: Vec<String>,
}

/// A node, cut down to what fencing reads.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FenceableNode {
    pub(crate) name: String,
    version: String,
    pub(crate) created: Option<Time>,
    pub(crate) ready_since: Option<Time>,
    pub(crate) labels: Strings,
    pub(crate) deleting: bool,
    taints: Vec<Value>,
    lacking_shields: Vec<String>,
    record: Option<Record>,
}

impl FenceableNode {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        let node: Value = serde_json::from_str(json)?;
        let (metadata, ready) = (Meta::deserialize(&node["metadata"])?, condition(&node, "Ready"));
        let lacking = ON_NODES.into_iter().filter(|(key, _)| !metadata.annotations.contains_key(*key));
        Ok(Self {
            ready_since: text(&ready["lastTransitionTime"]).parse().ok().filter(|_| ready["status"] == "True"),
            deleting: metadata.is_deleting(),
            taints: items(&node["spec"]["taints"]).to_vec(),
            lacking_shields: lacking.map(|(key, _)| key.to_owned()).collect(),
            record: metadata.annotations.get(RECORD).and_then(|record| serde_json::from_str(record).ok()),
            created: metadata.creation_timestamp,
            name: metadata.name,
            version: metadata.resource_version,
            labels: metadata.labels,
        })
    }

    /// Two fences are alike if they differ by no more than a heartbeat.
    pub fn is_like(&self, other: &Self) -> bool {
        *self == Self { version: self.version.clone(), ..other.clone() }
    }

    /// The AppWrapper that it is fenced for.
    pub fn tenant(&self) -> Option<Key> {
        self.record.as_ref().map(|record| Key::new(&record.namespace, &record.appwrapper))
    }

    pub(crate) fn admits(&self, workload_uid: &str) -> bool {
        self.taints.iter().any(|taint| taint["key"] == TAINT && taint["value"] == workload_uid)
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.deleting || self.taints.iter().any(|taint| is_drain_taint(text(&taint["key"])))
    }

    pub fn raise(&self, gang: &Key, workload_uid: &str) -> Write {
        let record = Record {
            namespace: gang.namespace().into(),
            appwrapper: gang.name().into(),
            added: self.lacking_shields.clone(),
        };
        let mut annotations =
            Value::from_iter(ON_NODES.into_iter().filter(|(key, _)| record.added.iter().any(|added| added == key)));
        annotations[RECORD] = json!(record).to_string().into();
        self.patch(annotations, Some(json!({"key": TAINT, "value": workload_uid, "effect": "NoSchedule"})))
    }

    /// Removes what `raise` added, and nothing else.
    pub fn lift(&self) -> Write {
        let was_added = |key: &&str| self.record.iter().flat_map(|record| &record.added).any(|added| added == key);
        let keys = ON_NODES.into_iter().map(|(key, _)| key).filter(was_added).chain([RECORD]);
        self.patch(keys.map(|key| (key, Value::Null)).collect(), None)
    }

    /// Conditional, since it replaces the whole list of taints.
    fn patch(&self, annotations: Value, taint: Option<Value>) -> Write {
        let labels = json!({LABEL: taint.as_ref().map(|_| "true")});
        let taints: Value = self.taints.iter().filter(|other| other["key"] != TAINT).cloned().chain(taint).collect();
        let patch = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"taints": taints}});
        let verb = Verb::Patch(Patch::Merge(patch).if_still(&self.version));
        Write { collection: Collection::Nodes, key: Key::cluster_wide(&self.name), verb }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lifting_leaves_the_marks_of_others() {
        let shield = json!({"karpenter.sh/do-not-disrupt": "true"});
        let metadata = json!({"resourceVersion": "1", "labels": {"zone": "a"}, "annotations": shield});
        let original = json!({"metadata": metadata, "spec": {"taints": [{"key": "gpu"}]}});
        let (mut node, gang) = (original.clone(), Key::new("team", "train"));
        let site = |node: &Value| FenceableNode::read(&node.to_string()).unwrap();
        site(&original).raise(&gang, "uid").verb.edit(&mut node);
        let fenced = site(&node);
        assert!(fenced.admits("uid") && fenced.lacking_shields.is_empty() && fenced.tenant() == Some(gang));
        fenced.lift().verb.edit(&mut node);
        assert_eq!(node, original);
    }
}
