//! Karpenter's reasons for a wait, for users who can see neither NodePools nor NodeClaims. They never decide anything.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use crate::api::Time;
use crate::model::gang::placeholder::Placeholder;
use crate::model::nodes::node_claim::{Launch, condition};
use crate::model::nodes::offer::Offer;
use crate::util::json::text;
use crate::util::text::{counted, one_line};

/// Karpenter repeats a NodePool's complaint every minute while it holds.
const FRESH: TimeDelta = TimeDelta::minutes(2);

/// These only look meant for the placeholders; failed ones come first. Karpenter's events would say for whom a node is,
/// but it drops them when it is busy.
pub(crate) fn launches_for<'a>(waiting: &[Arc<Placeholder>], all: impl Iterator<Item = &'a Launch>) -> Vec<Launch> {
    let is_for = |launch: &Launch, held: &Placeholder| {
        launch.began >= held.pod.created && launch.offer.includes(&held.node_selector)
    };
    let mut launches = Vec::from_iter(all.filter(|launch| waiting.iter().any(|held| is_for(launch, held))).cloned());
    launches.sort_by(|a, b| (a.failure.is_none(), &a.name).cmp(&(b.failure.is_none(), &b.name)));
    launches.truncate(waiting.len());
    launches
}

/// `pool` is that of the first launch, or null.
pub(crate) fn of_launches(launches: &[Launch], pool: &Value) -> Option<String> {
    let first = launches.first()?;
    let mut words = match &first.failure {
        Some(failure) => format!("Karpenter cannot launch {}: {}", first.name, one_line(failure, 400)),
        None => format!("Karpenter is launching {}", counted(launches.len() as i64, "node")),
    };
    if condition(pool, "NodeRegistrationHealthy")["status"] == "False" {
        words += &format!("; recent nodes of NodePool {} failed to join the cluster", first.offer.pool());
    }
    Some(words)
}

/// From Karpenter's events on pods: its refusal of one of these, if that is its last word on it.
pub(crate) fn of_refusals(events: &[Value], pod_uids: &BTreeSet<&str>) -> Option<String> {
    let last_word = |uid: &&str| {
        let about_it = events.iter().filter(|event| event["involvedObject"]["uid"] == *uid);
        about_it.max_by_key(|event| text(&event["lastTimestamp"]))
    };
    let refusal = pod_uids.iter().filter_map(last_word).find(|event| event["reason"] == "FailedScheduling")?;
    // Karpenter lists every pool's objection, and only the start of that is shown.
    let mut objections: Vec<_> =
        text(&refusal["message"]).trim_start_matches("Failed to schedule pod, ").split("; ").collect();
    objections.sort_by_key(|objection| (!objection.contains("exceed limits"), *objection));
    objections.dedup();
    Some(format!("Karpenter: {}", one_line(&objections.join("; "), 500)))
}

/// From `NoCompatibleInstanceTypes` events: the name of each pool that can launch nothing, and why.
pub(crate) fn empty_pools(events: &[Value], now: Time) -> BTreeMap<&str, &str> {
    let is_fresh = |event: &&Value| text(&event["lastTimestamp"]).parse().is_ok_and(|at: Time| now - at < FRESH);
    events
        .iter()
        .filter(is_fresh)
        .map(|event| (text(&event["involvedObject"]["name"]), text(&event["message"])))
        .collect()
}

/// None if these placeholders could not use the pool anyway.
pub(crate) fn of_empty_pool(pool: &Value, why: &str, waiting: &[Arc<Placeholder>]) -> Option<String> {
    let offer = Offer::of_pool(pool);
    let matters = !pool.is_null() && waiting.iter().any(|held| !offer.excludes(&held.node_selector));
    matters.then(|| format!("NodePool {}: {why}", offer.pool()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::nodes::node_claim::NodeClaim;

    const NOON: &str = "2030-01-01T12:00:00Z";

    fn waiting_for(pool: &str) -> [Arc<Placeholder>; 2] {
        let pod =
            json!({"metadata": {"creationTimestamp": NOON}, "spec": {"nodeSelector": {"karpenter.sh/nodepool": pool}}});
        [(); 2].map(|()| Arc::new(Placeholder::read(&pod.to_string()).unwrap()))
    }

    fn launch(name: &str, pool: &str, began: &str, reason: &str) -> Launch {
        let metadata = json!({"name": name, "creationTimestamp": began, "labels": {"karpenter.sh/nodepool": pool}});
        let status = json!({"conditions": [{"type": "Launched", "reason": reason, "message": "no"}]});
        *NodeClaim::read(&json!({"metadata": metadata, "status": status}).to_string()).unwrap().launch.unwrap()
    }

    #[test]
    fn a_limit_is_told_first_and_only_while_it_is_the_last_word() {
        let event = |uid, at, reason, message| json!({"involvedObject": {"uid": uid}, "lastTimestamp": at, "reason": reason, "message": message});
        let refusal = |uid| event(uid, "1", "FailedScheduling", "Failed to schedule pod, a taint; types exceed limits");
        let events = [refusal("a"), event("a", "2", "Nominated", "Pod should schedule on: nodeclaim/c"), refusal("b")];
        let words = |uids: &[&str]| of_refusals(&events, &uids.iter().copied().collect());
        assert_eq!(words(&["a", "b"]).unwrap(), "Karpenter: types exceed limits; a taint");
        assert_eq!((words(&["a"]), words(&["z"])), (None, None));
    }

    #[test]
    fn only_the_gangs_own_launches_are_told_and_a_failed_one_first() {
        let mut all = vec![
            launch("earlier", "gpu", "2030-01-01T11:00:00Z", "TooEarly"),
            launch("elsewhere", "cpu", NOON, "NotOurs"),
            launch("a", "gpu", NOON, "Launched"),
        ];
        let words = |all: &[Launch], pool| of_launches(&launches_for(&waiting_for("gpu"), all.iter()), pool).unwrap();
        assert_eq!(words(&all, &Value::Null), "Karpenter is launching 1 node");
        all.push(launch("b", "gpu", NOON, "VCPULimitExceeded"));
        let pool = json!({"status": {"conditions": [{"type": "NodeRegistrationHealthy", "status": "False"}]}});
        assert_eq!(
            words(&all, &pool),
            "Karpenter cannot launch b: VCPULimitExceeded: no; recent nodes of NodePool gpu failed to join the cluster"
        );
    }

    #[test]
    fn an_empty_pool_is_named_only_to_a_gang_that_could_use_it() {
        let words = |wanted| of_empty_pool(&json!({"metadata": {"name": "gpu"}}), "no types", &waiting_for(wanted));
        assert_eq!((words("gpu"), words("cpu")), (Some("NodePool gpu: no types".into()), None));
    }
}
