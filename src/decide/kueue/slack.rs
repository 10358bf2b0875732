//! The slack ClusterQueue, which lends the cohort only as much as the healthy nodes can back.

use jsonptr::PointerBuf;
use serde_json::{Value, json};

use crate::api::names::SLACK_QUEUE;
use crate::api::quantity::{Quantity, Resources};
use crate::model::components::requests;
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::node::Node;
use crate::util::json::{items, text};

/// One resource of one flavor.
#[derive(Debug)]
pub(crate) struct Line {
    pub flavor: String,
    pub resource: String,
    pub nominal: Quantity,
    pub unavailable: Quantity,
    /// The `lendingLimit` that is stored.
    pub stored: Option<Quantity>,
    /// The JSON pointer of the flavor, the resource's position in it, and its quota as it is spelt there.
    place: (String, usize, Value),
}

impl Line {
    pub fn wanted(&self) -> Option<Quantity> {
        (self.unavailable > Quantity::ZERO).then(|| (self.nominal - self.unavailable).max(Quantity::ZERO))
    }

    /// JSON patch operations that store `limit`. They test what they rest on rather than the resource version, which
    /// every admission changes, and leave the rest of the atomic list to its owner.
    pub fn operations(&self, limit: Option<Quantity>) -> Vec<Value> {
        let (flavor, position, nominal) = &self.place;
        let at = |field: &str| format!("{flavor}/resources/{position}/{field}");
        let test = |path: String, value: Value| json!({"op": "test", "path": path, "value": value});
        let change = match limit {
            _ if limit == self.stored => return Vec::new(),
            Some(limit) => json!({"op": "add", "path": at("lendingLimit"), "value": limit}),
            None => json!({"op": "remove", "path": at("lendingLimit")}),
        };
        vec![
            test(format!("{flavor}/name"), json!(self.flavor)),
            test(at("name"), json!(self.resource)),
            test(at("nominalQuota"), nominal.clone()),
            change,
        ]
    }
}

/// The operator has written lending limits to this queue, which must go once it is no longer the slack queue.
pub(crate) fn is_marked(queue: &Value) -> bool {
    !queue[SLACK_QUEUE].is_null()
}

/// The JSON patch operations that remove every lending limit, and the mark.
pub(crate) fn clearing(queue: &Value) -> Vec<Value> {
    let mut paths = Vec::new();
    for (group_index, group) in items(&queue["resourceGroups"]).iter().enumerate() {
        for (flavor_index, flavor) in items(&group["flavors"]).iter().enumerate() {
            let limited =
                items(&flavor["resources"]).iter().enumerate().filter(|(_, it)| !it["lendingLimit"].is_null());
            let flavor = format!("/spec/resourceGroups/{group_index}/flavors/{flavor_index}");
            paths.extend(limited.map(|(position, _)| format!("{flavor}/resources/{position}/lendingLimit")));
        }
    }
    paths.extend(
        is_marked(queue).then(|| PointerBuf::from_tokens(["metadata", "annotations", SLACK_QUEUE]).to_string()),
    );
    paths.into_iter().map(|path| json!({"op": "remove", "path": path})).collect()
}

/// The queue's lines, or why it can have no lending limit.
pub(crate) fn lines(queue: Option<&Value>, catalog: &Catalog, fleet: &Fleet) -> Result<Vec<Line>, &'static str> {
    let queue = queue.ok_or("does not exist")?;
    if text(&queue["cohortName"]).is_empty() && text(&queue["cohort"]).is_empty() {
        return Err("is in no cohort, so it has nobody to lend to");
    }
    if items(&queue["resourceGroups"]).is_empty() {
        return Err("has no resource groups, so it has nothing to lend");
    }
    let unwell = fleet.nodes().map(|node| (node, fleet.unavailable(node)));
    let unwell: Vec<_> = unwell.filter(|(_, amounts)| !amounts.is_empty()).collect();
    let mut lines = Vec::new();
    for (group_index, group) in items(&queue["resourceGroups"]).iter().enumerate() {
        let flavors = items(&group["flavors"]);
        let mut unavailable = vec![Resources::new(); flavors.len()];
        for (node, amounts) in &unwell {
            if let Some(index) = flavor_of(node, flavors, catalog) {
                requests::add(&mut unavailable[index], amounts);
            }
        }
        for (flavor_index, flavor) in flavors.iter().enumerate() {
            lines.extend(items(&flavor["resources"]).iter().enumerate().map(|(position, quota)| Line {
                flavor: text(&flavor["name"]).to_owned(),
                resource: text(&quota["name"]).to_owned(),
                nominal: Quantity::from_json(&quota["nominalQuota"]).unwrap_or_default(),
                unavailable: unavailable[flavor_index].get(text(&quota["name"])).copied().unwrap_or_default(),
                stored: Quantity::from_json(&quota["lendingLimit"]),
                place: (
                    format!("/spec/resourceGroups/{group_index}/flavors/{flavor_index}"),
                    position,
                    quota["nominalQuota"].clone(),
                ),
            }));
        }
    }
    Ok(lines)
}

/// Of the flavors whose labels the node has, the most specific, and of those the first.
fn flavor_of(node: &Node, flavors: &[Value], catalog: &Catalog) -> Option<usize> {
    let matching = flavors.iter().enumerate().filter_map(|(index, flavor)| {
        let labels = catalog.get(Kind::ResourceFlavor, text(&flavor["name"]))?["nodeLabels"].as_object();
        let matches =
            labels.into_iter().flatten().all(|(key, value)| node.labels.get(key).is_some_and(|own| value == own));
        matches.then_some((std::cmp::Reverse(labels.map_or(0, |labels| labels.len())), index))
    });
    matching.min().map(|(_, index)| index)
}
