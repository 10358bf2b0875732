//! What a pod asks of a node.

use serde_json::Value;

use crate::api::quantity::{Quantity, Resources, resources};
use crate::util::json::items;

pub(crate) fn containers(pod_spec: &Value) -> impl Iterator<Item = &Value> {
    items(&pod_spec["initContainers"]).iter().chain(items(&pod_spec["containers"]))
}

/// A non-zero request or limit of any container counts as use.
pub(crate) fn uses(pod_spec: &Value, resource: &str) -> bool {
    let amounts = containers(pod_spec).flat_map(|container| {
        ["requests", "limits"].map(|bound| Quantity::from_json(&container["resources"][bound][resource]))
    });
    amounts.flatten().any(|amount| amount != Quantity::ZERO)
}

/// The request that the scheduler sees, without overhead: sidecars and pod-level resources count.
pub(crate) fn effective(pod_spec: &Value) -> Resources {
    let (mut running, mut peak) = (Resources::new(), Resources::new());
    for container in items(&pod_spec["initContainers"]) {
        // Only what it asks for itself can reach a new peak while it runs.
        let mut during = requested(container);
        during.iter_mut().for_each(|(name, amount)| *amount = *amount + running.get(name).copied().unwrap_or_default());
        if container["restartPolicy"] == "Always" {
            running.extend(during.clone());
        }
        raise(&mut peak, during);
    }
    for container in items(&pod_spec["containers"]) {
        add(&mut running, &requested(container));
    }
    raise(&mut peak, running);
    // A pod-level limit stands in for a request only where no container asks for that resource.
    let mut total = resources(&pod_spec["resources"]["limits"]);
    total.extend(peak);
    total.extend(resources(&pod_spec["resources"]["requests"]));
    total
}

/// What so many such pods ask for, with their number under `pods`.
pub(crate) fn of_pods(pod_spec: &Value, count: i64) -> Resources {
    let each = effective(pod_spec).into_iter().chain([("pods".into(), Quantity::ONE)]);
    each.map(|(name, amount)| (name, amount * count)).collect()
}

/// A container's requests; a limit stands in for a missing one.
fn requested(container: &Value) -> Resources {
    let mut amounts = resources(&container["resources"]["limits"]);
    amounts.extend(resources(&container["resources"]["requests"]));
    amounts
}

pub(crate) fn add(total: &mut Resources, more: &Resources) {
    for (name, amount) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = *sum + *amount;
    }
}

fn raise(peak: &mut Resources, other: Resources) {
    for (name, amount) in other {
        let highest = peak.entry(name).or_default();
        *highest = amount.max(*highest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn cpu(amount: f64) -> Value {
        json!({"resources": {"limits": {"cpu": amount}}})
    }

    #[test]
    fn a_sidecar_adds_to_everything_that_starts_after_it() {
        let mut sidecar = cpu(1.0);
        sidecar["restartPolicy"] = json!("Always");
        let pod = |init| json!({"initContainers": [sidecar, cpu(init)], "containers": [cpu(2.0), cpu(0.5)]});
        assert_eq!(json!(effective(&pod(1.0))), json!({"cpu": "3500m"}));
        assert_eq!(json!(effective(&pod(4.0))), json!({"cpu": "5"}));
    }

    #[test]
    fn pod_level_resources_win() {
        let pod = json!({"resources": {"requests": {"cpu": 6}, "limits": {"memory": "1Gi"}}, "containers": [cpu(2.0)]});
        assert_eq!(json!(effective(&pod)), json!({"cpu": "6", "memory": "1Gi"}));
    }

    #[test]
    fn asking_for_none_is_not_using() {
        assert!(uses(&json!({"initContainers": [cpu(0.5)]}), "cpu"));
        assert!(!uses(&json!({"containers": [cpu(0.0)]}), "cpu"));
    }
}
