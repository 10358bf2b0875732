//! Checks a pod template's spec. Inside a wrapped resource, a misspelt field is otherwise dropped in silence.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::PodSpec;
use serde::Deserialize;
use serde_json::Value;

use super::findings::{Findings, MOST_SHOWN, UnknownField};
use super::limits::LONGEST_LIST;
use crate::api::quantity::Quantity;
use crate::util::json::{items, normalized};
use crate::util::text::one_line;

/// `field` is the path of the spec.
pub(super) fn check(spec: &Value, field: &str, findings: &mut Findings) {
    let field = &one_line(field, 200);
    let spec = normalized(spec);
    let mut note_unknown = |path: serde_ignored::Path| {
        if findings.unknown_fields.len() < LONGEST_LIST {
            let (mut field, mut steps) = (field.clone(), Vec::new());
            spell_out(&path, &mut field, &mut steps);
            findings.unknown_fields.push(UnknownField { field, steps });
        }
    };
    if let Err(error) =
        serde_path_to_error::deserialize::<_, PodSpec>(serde_ignored::Deserializer::new(&spec, &mut note_unknown))
    {
        let problem = error.inner().to_string();
        let hint = if problem.ends_with("expected a string") { "; put the value in quotes" } else { "" };
        findings.refuse(format!("{field}.{}", error.path()), format!("{problem}{hint}"));
    }
    for list in ["initContainers", "containers"] {
        for (index, container) in items(&spec[list]).iter().enumerate() {
            for bound in ["requests", "limits"] {
                for (resource, amount) in container["resources"][bound].as_object().into_iter().flatten() {
                    if Quantity::from_json(amount).is_none_or(|amount| amount < Quantity::ZERO) {
                        let problem = format!("{amount} is not a quantity such as 2, 500m or 16Gi");
                        findings.refuse(format!("{field}.{list}[{index}].resources.{bound}[{resource}]"), problem);
                    }
                }
            }
        }
    }
}

fn spell_out(path: &serde_ignored::Path, field: &mut String, steps: &mut Vec<String>) {
    use serde_ignored::Path;
    match path {
        Path::Root => {}
        Path::Seq { parent, index } => {
            spell_out(parent, field, steps);
            field.push_str(&format!("[{index}]"));
        }
        Path::Map { parent, key } => {
            spell_out(parent, field, steps);
            field.push_str(&format!(".{key}"));
            steps.push(key.clone());
        }
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            spell_out(parent, field, steps)
        }
    }
}

/// The field names in a cluster's OpenAPI document for the core group. The default knows none.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct PodSchema {
    components: Schemas,
}

#[derive(Debug, Default, Deserialize)]
struct Schemas {
    schemas: HashMap<String, Schema>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    properties: HashMap<String, Schema>,
    items: Option<Box<Schema>>,
    all_of: Vec<Schema>,
    #[serde(rename = "$ref")]
    reference: Option<String>,
}

impl PodSchema {
    /// Refuses the fields that the cluster does not know either.
    pub fn judge(&self, findings: &mut Findings) {
        for unknown in std::mem::take(&mut findings.unknown_fields) {
            if findings.refusals.len() >= MOST_SHOWN {
                return;
            }
            let Some((name, parents)) = unknown.steps.split_last() else { continue };
            let root = self.components.schemas.get("io.k8s.api.core.v1.PodSpec");
            let parent = parents.iter().fold(root, |schema, step| self.object_behind(schema?.properties.get(step)?));
            let known: Vec<&str> =
                parent.iter().flat_map(|parent| parent.properties.keys()).map(String::as_str).collect();
            if !known.contains(&name.as_str()) {
                let hint = crate::util::text::nearest(name, known)
                    .map_or("check its spelling and indentation".into(), |near| format!("did you mean {near}?"));
                findings.refuse(unknown.field, format!("unknown field; {hint}"));
            }
        }
    }

    fn object_behind<'a>(&'a self, schema: &'a Schema) -> Option<&'a Schema> {
        match (&schema.reference, schema.items.as_deref().or(schema.all_of.first())) {
            (Some(reference), _) => self.components.schemas.get(reference.rsplit('/').next()?),
            (None, Some(inner)) => self.object_behind(inner),
            (None, None) => Some(schema),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_field_that_only_the_cluster_knows_is_accepted() {
        let schema = json!({"components": {"schemas": {
            "io.k8s.api.core.v1.PodSpec": {"properties": {"containers": {"items": {"allOf": [{"$ref": "#/components/schemas/C"}]}}}},
            "C": {"properties": {"image": {}, "fromTheFuture": {}}},
        }}});
        let mut findings = Findings::default();
        let container = json!({"fromTheFuture": 1, "imag": "x", "env": null, "resources": {"requests": {"cpu": 0.5}}});
        check(&json!({"containers": [container]}), "spec", &mut findings);
        PodSchema::deserialize(schema).unwrap().judge(&mut findings);
        let refusals: Vec<_> =
            findings.refusals.iter().map(|refusal| format!("{}: {}", refusal.field, refusal.problem)).collect();
        assert_eq!(refusals, ["spec.containers[0].imag: unknown field; did you mean image?"]);
    }
}
