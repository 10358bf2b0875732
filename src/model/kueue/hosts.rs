//! The hosts to which topology-aware scheduling has pinned a pod set.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::api::names::HOSTNAME_LABEL;
use crate::util::json::{items, text};

/// Empty if the topology's lowest level is wider than a host.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(from = "Value")]
pub(crate) struct Hosts(pub BTreeSet<String>);

impl From<Value> for Hosts {
    fn from(assignment: Value) -> Self {
        let mut hosts = BTreeSet::new();
        if let Some(level) = items(&assignment["levels"]).iter().position(|level| level == HOSTNAME_LABEL) {
            // v1beta1 lists them, and v1beta2 factors out what their names share.
            hosts.extend(items(&assignment["domains"]).iter().map(|domain| text(&domain["values"][level]).to_owned()));
            for values in items(&assignment["slices"]).iter().map(|slice| &slice["valuesPerLevel"][level]) {
                let [prefix, suffix] = ["prefix", "suffix"].map(|part| text(&values["individual"][part]));
                let roots = items(&values["individual"]["roots"]).iter().map(text);
                hosts.extend(roots.map(|root| format!("{prefix}{root}{suffix}")));
                hosts.extend(values["universal"].as_str().map(str::to_owned));
            }
        }
        Self(hosts)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_an_assignment_is_read() {
        let slice = |values: Value| json!({"valuesPerLevel": [values]});
        let several = slice(json!({"individual": {"prefix": "n", "roots": ["1", "2"], "suffix": ".x"}}));
        let slices = json!([several, slice(json!({"universal": "one"}))]);
        let cases = [
            (json!({"levels": [HOSTNAME_LABEL], "slices": slices}), &["n1.x", "n2.x", "one"][..]),
            (json!({"levels": ["rack", HOSTNAME_LABEL], "domains": [{"values": ["r", "a"]}]}), &["a"]),
            (json!({"levels": ["rack"], "slices": slices}), &[]),
        ];
        for (assignment, expected) in cases {
            assert_eq!(Vec::from_iter(Hosts::from(assignment).0), expected);
        }
    }
}
