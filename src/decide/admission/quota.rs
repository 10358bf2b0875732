//! A job that its queue could not admit even if it were empty. An admin may yet change the queue, so this only warns.

use serde_json::Value;

use super::findings::Findings;
use crate::api::appwrapper::AppWrapper;
use crate::api::quantity::Quantity;
use crate::model::components::kinds::Kinds;
use crate::model::components::pod_sets;
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::kueue::names::QUEUE_LABEL;
use crate::util::json::{items, text};

pub(super) fn check(appwrapper: &AppWrapper, kinds: &Kinds, catalog: &Catalog, findings: &mut Findings) {
    let metadata = &appwrapper.metadata;
    let local = metadata.label(QUEUE_LABEL).and_then(|name| catalog.local_queue(&metadata.namespace, name));
    let Some(name) = local.map(|local| text(&local["clusterQueue"])) else { return };
    let Some(queue) = catalog.get(Kind::ClusterQueue, name) else { return };
    for (resource, amount) in pod_sets::demand(appwrapper, kinds) {
        if let Some(most) = most_of(queue, &resource).filter(|most| amount > *most) {
            let problem = format!("asks for {amount} {resource}, but the ClusterQueue {name} can give at most {most}");
            findings.warn("spec.components", problem);
        }
    }
}

/// None if the queue may borrow without limit, or does not list the resource, which Kueue may be set to ignore.
fn most_of(queue: &Value, resource: &str) -> Option<Quantity> {
    let has_cohort = ["cohortName", "cohort"].iter().any(|field| !text(&queue[field]).is_empty());
    let flavors = items(&queue["resourceGroups"]).iter().flat_map(|group| items(&group["flavors"]));
    let quotas = flavors.flat_map(|flavor| items(&flavor["resources"])).filter(|quota| quota["name"] == resource);
    let each = quotas.map(|quota| {
        let borrowed = if has_cohort { Quantity::from_json(&quota["borrowingLimit"])? } else { Quantity::ZERO };
        Some(Quantity::from_json(&quota["nominalQuota"])? + borrowed)
    });
    each.reduce(|sum, more| Some(sum? + more?))?
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_queue_can_give_its_flavors_quotas_and_what_it_may_borrow() {
        let flavor =
            |limit: Option<&str>| json!({"resources": [{"name": "gpu", "nominalQuota": "8", "borrowingLimit": limit}]});
        let cases = [
            (None, vec![flavor(None)], "gpu", Some(8)),
            (None, vec![flavor(None), flavor(None)], "gpu", Some(16)),
            (None, vec![flavor(None)], "cpu", None),
            (Some("all"), vec![flavor(Some("4"))], "gpu", Some(12)),
            (Some("all"), vec![flavor(Some("4")), flavor(None)], "gpu", None),
        ];
        for (cohort, flavors, resource, expected) in cases {
            let queue = json!({"cohortName": cohort, "resourceGroups": [{"flavors": flavors}]});
            assert_eq!(most_of(&queue, resource), expected.map(|count| Quantity::ONE * count), "{queue}");
        }
    }
}
