//! The CRD that this release needs. `UPDATE_GENERATED=1 cargo test crd` rewrites the copy in `crds/`.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::names;
use super::status::Status;
use crate::util::json::items;

/// What an admin does about a CRD that lacks a field.
pub(crate) const INSTALL: &str = "kubectl apply --server-side --force-conflicts -k crds";

pub(crate) fn name() -> String {
    format!("{}.{}", names::PLURAL, names::GROUP)
}

/// The path of a status field that the API server would drop under this CRD. Limits and graces rest on those fields.
pub(crate) fn lacking_field(installed: &Value) -> Option<String> {
    let served = items(&installed["spec"]["versions"]).iter().find(|version| version["name"] == "v1beta2");
    let status = served.and_then(|version| version.pointer("/schema/openAPIV3Schema/properties/status"));
    first_lacking(&schema_of::<Status>(), status.unwrap_or(&Value::Null), "status")
}

fn first_lacking(needed: &Value, declared: &Value, path: &str) -> Option<String> {
    if declared.is_null() {
        return Some(path.to_owned());
    }
    if let Some(item) = needed.get("items") {
        return first_lacking(item, &declared["items"], path);
    }
    let mut fields = needed["properties"].as_object()?.iter();
    fields.find_map(|(name, field)| first_lacking(field, &declared["properties"][name], &format!("{path}.{name}")))
}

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

#[cfg(test)]
pub(crate) fn crd() -> Value {
    use serde_json::json;

    use super::appwrapper::Spec;
    use super::status::{QUOTA_RESERVED, RESOURCES_DEPLOYED, UNHEALTHY};

    let column = |name: &str, r#type: &str, path: &str| json!({"name": name, "type": r#type, "jsonPath": path});
    let condition = |name, r#type| column(name, "string", &format!(".status.conditions[?(@.type==\"{type}\")].status"));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name()},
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

#[cfg(test)]
fn plain_crd<T: JsonSchema>(kind: &str, plural: &str) -> Value {
    use serde_json::json;

    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{}", names::GROUP)},
        "spec": {
            "group": names::GROUP,
            "names": {"kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase()},
            "scope": "Namespaced",
            "versions": [{
                "name": "v1beta2",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema_of::<T>()},
            }],
        },
    })
}

#[test]
fn a_crd_fits_only_if_it_keeps_every_field_of_the_status() {
    let without = |parent: &str, field: &str| {
        let mut crd = crd();
        let at = format!("/spec/versions/0/schema/openAPIV3Schema/properties/status{parent}/properties");
        crd.pointer_mut(&at).and_then(Value::as_object_mut).unwrap().remove(field);
        lacking_field(&crd)
    };
    assert_eq!(lacking_field(&crd()), None);
    assert_eq!(lacking_field(&Value::Null).unwrap(), "status");
    assert_eq!(without("", "attempt").unwrap(), "status.attempt");
    assert_eq!(without("/properties/failures/items", "remedy").unwrap(), "status.failures.remedy");
}

#[test]
fn the_shipped_crds_are_current() {
    use super::{kept_log, record};

    let logs = plain_crd::<kept_log::KeptLog>(kept_log::KIND, kept_log::PLURAL);
    let records = plain_crd::<record::Record>(record::KIND, record::PLURAL);
    for (crd, plural) in [(crd(), names::PLURAL), (logs, kept_log::PLURAL), (records, record::PLURAL)] {
        let yaml = serde_saphyr::to_string(&crd).unwrap();
        assert_eq!(crate::util::yaml::documents(&yaml).unwrap(), [crd]);
        let text = format!("# Generated from src/api. Do not edit.\n{yaml}");
        crate::util::generated::assert_current(&format!("crds/{}_{plural}.yaml", names::GROUP), &text);
    }
}
