//! A pod set's request for topology-aware scheduling.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::names;
use crate::api::pod_set::Hints;

const CONSTRAINTS: &str = "slice-required-topology-constraints";

#[derive(Deserialize, Serialize)]
struct Constraint {
    topology: String,
    size: i32,
}

pub(crate) fn is_requested(pod_template: &Value) -> bool {
    request(&pod_template["metadata"]["annotations"], &Hints::new()).is_ok_and(|request| !request.is_null())
}

/// Null if nothing asks for one. An error names the malformed annotation.
pub(super) fn request(pod_annotations: &Value, pod_set_annotations: &Hints) -> Result<Value, String> {
    let given = |name: &str| pod_annotations[format!("kueue.x-k8s.io/podset-{name}")].as_str();
    let malformed = |name: &str, form: &str| format!("the pod annotation kueue.x-k8s.io/podset-{name} must be {form}");
    let mut request = json!({
        "podIndexLabel": pod_set_annotations.get(names::POD_INDEX_LABEL),
        "subGroupIndexLabel": pod_set_annotations.get(names::SUB_GROUP_INDEX_LABEL),
        "subGroupCount": pod_set_annotations.get(names::SUB_GROUP_COUNT).and_then(|count| count.parse::<i32>().ok()),
    });

    let mut levels =
        ["required", "preferred"].into_iter().filter_map(|how| Some((how, given(&format!("{how}-topology"))?)));
    if let Some((how, level)) = levels.next() {
        request[how] = json!(level);
        request["podSetGroupName"] = json!(given("group-name"));
    } else if let Some(flag) = given("unconstrained-topology") {
        request["unconstrained"] = json!(match flag.trim().to_lowercase().as_str() {
            "true" | "t" | "1" => true,
            "false" | "f" | "0" => false,
            _ => return Err(malformed("unconstrained-topology", "\"true\" or \"false\"")),
        });
    }

    if let Some(list) = given(CONSTRAINTS) {
        let constraints = serde_json::from_str::<Vec<Constraint>>(list)
            .ok()
            .filter(|list| (1..=3).contains(&list.len()) && list.iter().all(|it| it.size > 0));
        let constraints = constraints
            .ok_or_else(|| malformed(CONSTRAINTS, "a JSON list of 1 to 3 {topology, size}, each size at least 1"))?;
        request["podsetSliceRequiredTopologyConstraints"] = json!(constraints);
    } else if let (Some(level), Some(size)) = (given("slice-required-topology"), given("slice-size")) {
        request["podSetSliceRequiredTopology"] = json!(level);
        let size = size.trim().parse::<i32>().ok().filter(|size| *size > 0);
        request["podSetSliceSize"] =
            json!(size.ok_or_else(|| malformed("slice-size", "a whole number of at least 1"))?);
    }
    let asks = request.as_object().is_some_and(|members| members.values().any(|member| !member.is_null()));
    Ok(if asks { request } else { Value::Null })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_has_at_least_one_pod() {
        for (size, is_valid) in [(1, true), (0, false), (-2, false)] {
            let plain = [("slice-required-topology", "rack".to_owned()), ("slice-size", size.to_string())];
            let layered = [(CONSTRAINTS, json!([{"topology": "rack", "size": size}]).to_string())];
            for given in [&plain[..], &layered] {
                let annotations = given.iter().map(|(name, value)| (format!("kueue.x-k8s.io/podset-{name}"), &**value));
                assert_eq!(request(&annotations.collect(), &Hints::new()).is_ok(), is_valid, "{given:?}");
            }
        }
    }
}
