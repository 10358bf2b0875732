//! Placeholders carry none of their pods' labels, so rules about a gang's own pods must be restated for them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Strings;
use crate::model::gang::placeholder::{LABEL, POD_SET_LABEL};
use crate::util::json::{items, list_at, map_at, text};

const LISTS: [(&str, &str); 2] = [
    ("requiredDuringSchedulingIgnoredDuringExecution", ""),
    ("preferredDuringSchedulingIgnoredDuringExecution", "/podAffinityTerm"),
];

pub(super) struct Peers<'a> {
    pub reservation: &'a str,
    pub namespace: &'a str,
    /// The pods of each set will have these.
    pub labels: &'a [Strings],
}

impl Peers<'_> {
    /// `spec` is that of the pod set at `own`.
    pub fn restate(&self, spec: &mut Value, own: usize) {
        self.restate_list(spec.get_mut("topologySpreadConstraints"), "", own, false);
        for (list, term_at) in LISTS {
            self.restate_list(spec.pointer_mut(&format!("/affinity/podAffinity/{list}")), term_at, own, false);
            // An anti-affinity may be meant for other jobs' pods too.
            self.restate_list(spec.pointer_mut(&format!("/affinity/podAntiAffinity/{list}")), term_at, own, true);
        }
    }

    fn restate_list(&self, rules: Option<&mut Value>, term_at: &str, own: usize, keeps_original: bool) {
        let Some(rules) = rules.and_then(Value::as_array_mut) else { return };
        let mut originals = Vec::new();
        for rule in rules.iter_mut() {
            let Some(term) = rule.pointer_mut(term_at).filter(|term| term["labelSelector"].is_object()) else {
                continue;
            };
            spell_out_label_keys(term, &self.labels[own]);
            let Some(selector) = self.selector_of_placeholders(term) else { continue };
            originals.extend(keeps_original.then(|| rule.clone()));
            rule.pointer_mut(term_at).into_iter().for_each(|term| term["labelSelector"] = selector.clone());
        }
        rules.extend(originals);
    }

    /// None if the term selects none of the gang's pods.
    fn selector_of_placeholders(&self, term: &Value) -> Option<Value> {
        let namespaces = items(&term["namespaces"]);
        let looks_here = namespaces.is_empty()
            || namespaces.iter().any(|name| name == self.namespace)
            || term["namespaceSelector"].is_object();
        let selector = Selector::try_from(LabelSelector::deserialize(&term["labelSelector"]).ok()?).ok()?;
        let selected = (0..self.labels.len()).filter(|set| looks_here && selector.matches(&self.labels[*set]));
        let sets: Vec<String> = selected.map(|set| set.to_string()).collect();
        let among = json!({"key": POD_SET_LABEL, "operator": "In", "values": sets});
        (!sets.is_empty()).then(|| json!({"matchLabels": {LABEL: self.reservation}, "matchExpressions": [among]}))
    }
}

/// Does what the API server would, had the placeholder these labels.
fn spell_out_label_keys(term: &mut Value, labels: &Strings) {
    for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        let keys = map_at(term, &[]).remove(field).unwrap_or_default();
        for (key, value) in items(&keys).iter().filter_map(|key| labels.get_key_value(text(key))) {
            let expression = json!({"key": key, "operator": operator, "values": [value]});
            list_at(map_at(term, &["labelSelector"]), "matchExpressions").push(expression);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restated(mut spec: Value) -> Value {
        let labels =
            ["master", "worker"].map(|role| Strings::from([("app".into(), "a".into()), ("role".into(), role.into())]));
        Peers { reservation: "r", namespace: "team", labels: &labels }.restate(&mut spec, 1);
        spec
    }

    fn term(app: &str) -> Value {
        json!({"labelSelector": {"matchLabels": {"app": app}}})
    }

    fn of_sets(sets: &[&str]) -> Value {
        json!({"matchLabels": {LABEL: "r"}, "matchExpressions": [{"key": POD_SET_LABEL, "operator": "In", "values": sets}]})
    }

    #[test]
    fn only_rules_about_the_gang_itself_change() {
        let rules = |together: Value, apart: Value| json!({"affinity": {"podAffinity": {LISTS[0].0: together}, "podAntiAffinity": {LISTS[0].0: apart}}});
        let own = json!({"labelSelector": of_sets(&["0", "1"])});
        assert_eq!(
            restated(rules(json!([term("a"), term("cache")]), json!([term("a")]))),
            rules(json!([own, term("cache")]), json!([own, term("a")]))
        );
    }

    #[test]
    fn a_spread_keeps_its_label_keys_and_policies() {
        let mut spread = json!({"matchLabelKeys": ["role", "absent"], "nodeTaintsPolicy": "Honor"});
        json_patch::merge(&mut spread, &term("a"));
        assert_eq!(
            restated(json!({"topologySpreadConstraints": [spread]}))["topologySpreadConstraints"],
            json!([{"labelSelector": of_sets(&["1"]), "nodeTaintsPolicy": "Honor"}])
        );
    }
}
