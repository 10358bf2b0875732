//! Edits to objects that we model only in part.

use serde_json::{Value, json};

pub(crate) const FINALIZERS_TO_DROP: &str = "$deleteFromPrimitiveList/finalizers";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Patch {
    Merge(Value),
    Json(Vec<Value>),
    /// For a pod. Its finalizers and conditions are merged, so the patch needs no resource version.
    Strategic(Value),
}

impl Patch {
    /// Makes it fail with a conflict if anybody has written since this resource version.
    pub fn if_still(mut self, version: &str) -> Self {
        match &mut self {
            Self::Merge(patch) | Self::Strategic(patch) => patch["metadata"]["resourceVersion"] = version.into(),
            Self::Json(operations) => {
                operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
            }
        }
        self
    }

    /// As the API server would.
    #[cfg(test)]
    pub fn apply(&self, object: &mut Value) -> Result<(), json_patch::PatchError> {
        use crate::util::json::items;

        match self {
            Self::Merge(patch) => json_patch::merge(object, patch),
            Self::Strategic(patch) => {
                let metadata = &patch["metadata"];
                let held = items(&object["metadata"]["finalizers"]).iter().chain(items(&metadata["finalizers"]));
                let mut kept =
                    Vec::from_iter(held.filter(|it| !items(&metadata[FINALIZERS_TO_DROP]).contains(it)).cloned());
                kept.dedup();
                object["metadata"]["finalizers"] = kept.into();
                let conditions = [&*object, patch].map(|it| items(&it["status"]["conditions"])).concat();
                json_patch::merge(object, &json!({"status": {"conditions": conditions}}));
            }
            Self::Json(operations) => {
                let json_patch::Patch(operations) = serde_json::from_value(operations.clone().into()).unwrap();
                json_patch::patch(object, &operations)?;
            }
        }
        Ok(())
    }
}

/// The JSON patch operation that sets a member, whether or not it is there.
pub(crate) fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}
