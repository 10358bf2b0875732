//! A mutation as a JSON patch. It sets only the fields that changed, so whatever our types do not know stays.

use serde_json::{Value, json};

use crate::api::appwrapper::AppWrapper;

pub(crate) fn between(before: &AppWrapper, after: &AppWrapper) -> Vec<Value> {
    let mut operations = Vec::new();
    // A macro, as the fields have different types and only a changed one should be serialized.
    macro_rules! carry {
        ($path:expr, $before:expr, $after:expr) => {
            if $before != $after {
                operations.push(json!({"op": "add", "path": $path, "value": $after}));
            }
        };
    }
    carry!("/metadata/name", before.metadata.name, after.metadata.name);
    carry!("/metadata/labels", before.metadata.labels, after.metadata.labels);
    carry!("/metadata/annotations", before.metadata.annotations, after.metadata.annotations);
    carry!("/metadata/finalizers", before.metadata.finalizers, after.metadata.finalizers);
    carry!("/spec/suspend", before.spec.suspend, after.spec.suspend);
    carry!("/spec/managedBy", before.spec.managed_by, after.spec.managed_by);
    for (index, (before, after)) in before.spec.components.iter().zip(&after.spec.components).enumerate() {
        carry!(format!("/spec/components/{index}/template"), before.template, after.template);
        carry!(format!("/spec/components/{index}/podSets"), before.pod_sets, after.pod_sets);
        carry!(format!("/spec/components/{index}/podSetInfos"), before.pod_set_infos, after.pod_set_infos);
    }
    let added = after.spec.components.iter().skip(before.spec.components.len());
    operations.extend(added.map(|component| json!({"op": "add", "path": "/spec/components/-", "value": component})));
    operations
}
