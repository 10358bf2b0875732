//! Edits to objects that we model only in part.

use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Patch {
    Merge(Value),
    Json(Vec<Value>),
}

impl Patch {
    /// Makes it fail with a conflict if anybody has written since this resource version.
    pub fn if_still(mut self, version: &str) -> Self {
        match &mut self {
            Self::Merge(patch) => patch["metadata"]["resourceVersion"] = version.into(),
            Self::Json(operations) => {
                operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
            }
        }
        self
    }

    /// As the API server would.
    #[cfg(test)]
    pub fn apply(&self, object: &mut Value) -> Result<(), json_patch::PatchError> {
        match self {
            Self::Merge(patch) => json_patch::merge(object, patch),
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
