//! The labels that the nodes of a NodePool or a NodeClaim can have.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::Strings;
use crate::util::json::{items, text};

const POOL_LABEL: &str = "karpenter.sh/nodepool";

/// The possible values, by label. Of a label that is not here, nothing is known.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Offer(BTreeMap<String, Vec<String>>);

impl Offer {
    pub fn of_claim(claim: &Value) -> Self {
        let choices = items(&claim["spec"]["requirements"]).iter().filter(|rule| rule["operator"] == "In");
        let choices = choices.map(|rule| (text(&rule["key"]), items(&rule["values"])));
        let labels = claim["metadata"]["labels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| (key.as_str(), std::slice::from_ref(value)));
        let owned = |values: &[Value]| values.iter().map(|value| text(value).to_owned()).collect();
        Self(choices.chain(labels).map(|(key, values)| (key.to_owned(), owned(values))).collect())
    }

    pub fn of_pool(pool: &Value) -> Self {
        let mut offer = Self::of_claim(&pool["spec"]["template"]);
        offer.0.insert(POOL_LABEL.into(), vec![text(&pool["metadata"]["name"]).to_owned()]);
        offer
    }

    pub fn pool(&self) -> &str {
        self.0.get(POOL_LABEL).and_then(|names| names.first()).map_or("", String::as_str)
    }

    pub fn includes(&self, selector: &Strings) -> bool {
        selector.iter().all(|(key, value)| self.0.get(key).is_some_and(|values| values.contains(value)))
    }

    pub fn excludes(&self, selector: &Strings) -> bool {
        selector.iter().any(|(key, value)| self.0.get(key).is_some_and(|values| !values.contains(value)))
    }
}
