//! Generates the CRD in `crds/`. `UPDATE_GENERATED=1 cargo test crd` rewrites it.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::appwrapper::Spec;
use super::names;
use super::status::{QUOTA_RESERVED, RESOURCES_DEPLOYED, Status, UNHEALTHY};

fn schema_of<T: JsonSchema>() -> Value {
    // The API server prunes a null unless the field is nullable, and would store a default that nobody wrote.
    let plain = RecursiveTransform(|schema: &mut Schema| {
        for keyword in ["nullable", "default", "title", "$schema"] {
            schema.remove(keyword);
        }
    });
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true).with_transform(plain);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

pub(crate) fn crd() -> Value {
    let column = |name: &str, r#type: &str, path: &str| json!({"name": name, "type": r#type, "jsonPath": path});
    let condition = |name, r#type| column(name, "string", &format!(".status.conditions[?(@.type==\"{type}\")].status"));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", names::PLURAL, names::GROUP)},
        "spec": {
            "group": names::GROUP,
            "names": {
                "kind": names::KIND,
                "listKind": "AppWrapperList",
                "plural": names::PLURAL,
                "singular": "appwrapper",
                "shortNames": ["aw"],
            },
            "scope": "Namespaced",
            "versions": [{
                "name": "v1beta2",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Status", "string", ".status.phase"),
                    condition("Quota Reserved", QUOTA_RESERVED),
                    condition("Resources Deployed", RESOURCES_DEPLOYED),
                    condition("Unhealthy", UNHEALTHY),
                    column("Retries", "integer", ".status.resettingCount"),
                    column("Age", "date", ".metadata.creationTimestamp"),
                    {"name": "Last Failure", "type": "string", "jsonPath": ".status.lastFailureReason", "priority": 1},
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "A group of resources that is queued, deployed, watched and retried as one job.",
                    "type": "object",
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object"},
                        "spec": schema_of::<Spec>(),
                        "status": schema_of::<Status>(),
                    },
                }},
            }],
        },
    })
}

#[test]
fn the_shipped_crd_is_current() {
    let yaml = serde_saphyr::to_string(&crd()).unwrap();
    assert_eq!(crate::util::yaml::documents(&yaml).unwrap(), [crd()]);
    let text = format!("# Generated from src/api. Do not edit.\n{yaml}");
    crate::util::generated::assert_current("crds/workload.codeflare.dev_appwrappers.yaml", &text);
}
