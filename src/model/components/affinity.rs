//! Keeping pods off nodes, by node affinity.

use serde_json::{Value, json};

use super::devices;
use crate::api::Strings;
use crate::api::names::HOSTNAME_LABEL;
use crate::util::json::{items, list_at, map_at, text};

/// As the key of a preference, it stands for the node's own name. Such a preference adds to any other.
pub(crate) const NODE_NAME: &str = "metadata.name";

/// Nodes with this label are to be avoided.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Exclusion {
    /// Only pods that use this resource; None means all pods.
    pub resource: Option<String>,
    pub key: String,
    /// Empty means any value.
    pub values: Vec<String>,
    /// A preference of this weight; None is a requirement.
    pub weight: Option<i32>,
}

impl Exclusion {
    pub fn concerns(&self, pod_template: &Value) -> bool {
        // The kubelet would refuse a pod that names its node and also rules that node out, again and again.
        let is_pinned = self.key == HOSTNAME_LABEL && pod_template["spec"]["nodeName"].is_string();
        !is_pinned && self.resource.as_deref().is_none_or(|resource| devices::is_used(pod_template, resource))
    }

    /// The label by which it forbids a node that has these, as `key=value`.
    pub fn forbids(&self, labels: &Strings) -> Option<String> {
        let value = labels.get(&self.key).filter(|value| self.values.is_empty() || self.values.contains(value))?;
        self.weight.is_none().then(|| format!("{}={value}", self.key))
    }
}

/// Adds to the pod template the exclusions that concern it and that it lacks.
pub(crate) fn exclude(pod_template: &mut Value, exclusions: &[Exclusion]) {
    for exclusion in exclusions {
        if exclusion.concerns(pod_template) {
            let spec = &mut pod_template["spec"];
            match exclusion.weight {
                None => require(spec, exclusion),
                Some(weight) if exclusion.key == NODE_NAME => prefer_by_name(spec, "NotIn", &exclusion.values, weight),
                Some(weight) => prefer(spec, exclusion, weight),
            }
        }
    }
}

/// Makes the pod prefer the nodes of these names.
pub(crate) fn attract(pod: &mut Value, nodes: &[String]) {
    prefer_by_name(&mut pod["spec"], "In", nodes, 100);
}

fn prefer_by_name(spec: &mut Value, operator: &str, nodes: &[String], weight: i32) {
    // A field can be compared with only one value.
    for node in nodes {
        let preference = json!({"matchFields": [{"key": NODE_NAME, "operator": operator, "values": [node]}]});
        let term = json!({"weight": weight, "preference": preference});
        let terms = list_at(map_at(spec, &["affinity", "nodeAffinity"]), PREFERRED);
        if !terms.contains(&term) {
            terms.push(term);
        }
    }
}

pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Terms are alternatives, so each one needs the expression.
fn require(spec: &mut Value, exclusion: &Exclusion) {
    let terms = list_at(map_at(spec, &["affinity", "nodeAffinity", REQUIRED]), "nodeSelectorTerms");
    if terms.is_empty() {
        terms.push(json!({}));
    }
    for term in terms {
        if let Some(expression) = missing_expression(items(&term["matchExpressions"]).iter(), exclusion) {
            list_at(map_at(term, &[]), "matchExpressions").push(expression);
        }
    }
}

fn prefer(spec: &mut Value, exclusion: &Exclusion, weight: i32) {
    let terms = items(&spec["affinity"]["nodeAffinity"][PREFERRED]);
    let present = terms.iter().flat_map(|term| items(&term["preference"]["matchExpressions"]));
    if let Some(expression) = missing_expression(present, exclusion) {
        let term = json!({"weight": weight, "preference": {"matchExpressions": [expression]}});
        list_at(map_at(spec, &["affinity", "nodeAffinity"]), PREFERRED).push(term);
    }
}

fn missing_expression<'a>(present: impl Iterator<Item = &'a Value>, exclusion: &Exclusion) -> Option<Value> {
    let mut values: Vec<&str> = exclusion.values.iter().map(String::as_str).collect();
    for expression in present.filter(|expression| expression["key"] == exclusion.key) {
        let listed = |value: &&str| items(&expression["values"]).iter().any(|item| item == value);
        match text(&expression["operator"]) {
            "DoesNotExist" => return None,
            "NotIn" => values.retain(|value| !listed(value)),
            "In" => values.retain(listed),
            _ => {}
        }
    }
    if exclusion.values.is_empty() {
        return Some(json!({"key": exclusion.key, "operator": "DoesNotExist"}));
    }
    (!values.is_empty()).then(|| json!({"key": exclusion.key, "operator": "NotIn", "values": values}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exclusions() -> Vec<Exclusion> {
        let exclusion = |values: &[&str], weight| Exclusion {
            resource: Some("gpu".into()),
            key: "health".into(),
            values: values.iter().map(|value| value.to_string()).collect(),
            weight,
        };
        let by_name = Exclusion { key: NODE_NAME.into(), ..exclusion(&["a"], Some(100)) };
        vec![exclusion(&["ERR", "EVICT"], None), exclusion(&["WARN"], Some(50)), by_name]
    }

    fn pod(gpus: u32, affinity: Value) -> Value {
        json!({"spec": {"affinity": affinity, "containers": [{"resources": {"limits": {"gpu": gpus}}}]}})
    }

    fn not_in(key: &str, values: &[&str]) -> Value {
        json!({"key": key, "operator": "NotIn", "values": values})
    }

    #[test]
    fn every_term_gets_what_it_lacks_once() {
        let terms =
            json!([{"matchExpressions": [not_in("zone", &["a"])]}, {"matchExpressions": [not_in("health", &["ERR"])]}]);
        let mut pod = pod(1, json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}));
        exclude(&mut pod, &exclusions());
        exclude(&mut pod, &exclusions());
        let expected = json!({
            REQUIRED: {"nodeSelectorTerms": [
                {"matchExpressions": [not_in("zone", &["a"]), not_in("health", &["ERR", "EVICT"])]},
                {"matchExpressions": [not_in("health", &["ERR"]), not_in("health", &["EVICT"])]},
            ]},
            PREFERRED: [
                {"weight": 50, "preference": {"matchExpressions": [not_in("health", &["WARN"])]}},
                {"weight": 100, "preference": {"matchFields": [not_in(NODE_NAME, &["a"])]}},
            ],
        });
        assert_eq!(pod["spec"]["affinity"]["nodeAffinity"], expected);
    }

    #[test]
    fn a_pod_without_the_resource_is_left_alone() {
        let mut unchanged = pod(0, Value::Null);
        exclude(&mut unchanged, &exclusions());
        assert_eq!(unchanged, pod(0, Value::Null));
    }
}
