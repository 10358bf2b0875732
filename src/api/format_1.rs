//! What earlier releases stored must open whole.

use serde_json::{Value, json};

use super::appwrapper::AppWrapper;
use super::crd::crd;
use crate::util::json::items;

/// The paths in `value` that the API server would prune under this schema.
fn pruned(value: &Value, schema: &Value, path: &str) -> Vec<String> {
    let of_fields = value.as_object().filter(|_| schema["properties"].is_object()).into_iter().flatten();
    let of_fields = of_fields.flat_map(|(name, field)| match schema["properties"].get(name) {
        Some(schema) => pruned(field, schema, &format!("{path}.{name}")),
        None => vec![format!("{path}.{name}")],
    });
    of_fields.chain(items(value).iter().flat_map(|item| pruned(item, &schema["items"], path))).collect()
}

#[test]
fn every_field_is_read_written_back_and_kept_by_the_crd() {
    let (mut phases, crd) = (Vec::new(), crd());
    for stored in crate::util::yaml::documents(include_str!("testdata/format-1.yaml")).unwrap() {
        let AppWrapper { spec, status, metadata, .. } = serde_json::from_str(&stored.to_string()).unwrap();
        assert_eq!(json!([spec, status]), json!([stored["spec"], stored["status"]]), "{}", metadata.name);
        assert_eq!(pruned(&stored, &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], ""), [""; 0]);
        phases.push(status.phase.name());
    }
    assert_eq!(phases, ["Failed", "Running", "Resetting", "Succeeded", "Suspended"]);
}
