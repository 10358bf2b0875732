//! Which nodes are going, why, and by when.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;

use super::node::Node;
use super::node_claim::NodeClaim;
use crate::api::Time;

pub(crate) const MAINTENANCE: &str = "NodeMaintenance";
/// An expiry is reported this long before it falls.
const EXPIRY_NOTICE: TimeDelta = TimeDelta::hours(24);

#[derive(Debug, Default)]
pub(crate) struct Departures {
    /// By node.
    claims: HashMap<String, Arc<NodeClaim>>,
    signs: HashMap<String, Sign>,
}

/// What a Node itself shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sign {
    Tainted,
    Deleting,
    Maintenance(Time),
}

impl Sign {
    pub fn on(node: &Node) -> Option<Self> {
        let maintenance = node.flag.as_ref().and_then(|flag| flag.at).map(Self::Maintenance);
        node.deleting.then_some(Self::Deleting).or(maintenance).or(node.draining.then_some(Self::Tainted))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Departure {
    pub urgency: Urgency,
    pub reason: &'static str,
    /// Completes "the node".
    pub words: String,
}

/// The most pressing comes first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Urgency {
    Now,
    /// Its pods are killed then.
    By(Time),
    /// The node is being emptied, and waits for shielded pods.
    Draining,
    Notice,
}

impl Departures {
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.signs.is_empty()
    }

    pub fn claim_changed(&mut self, old: Option<&Arc<NodeClaim>>, new: Option<&Arc<NodeClaim>>) {
        old.and_then(|old| self.claims.remove(&old.node));
        self.claims.extend(new.filter(|new| !new.node.is_empty()).map(|new| (new.node.clone(), new.clone())));
    }

    /// Returns whether that is news.
    pub fn node_changed(&mut self, node: &str, sign: Option<Sign>) -> bool {
        sign != match sign {
            Some(sign) => self.signs.insert(node.to_owned(), sign),
            None => self.signs.remove(node),
        }
    }

    /// The nodes that an admin has flagged for a maintenance, and when each begins.
    pub fn maintenances(&self) -> impl Iterator<Item = (&str, Time)> {
        self.signs
            .iter()
            .filter_map(|(node, sign)| if let Sign::Maintenance(at) = sign { Some((&**node, *at)) } else { None })
    }

    /// When the node's maintenance begins, or its expiry becomes worth reporting.
    pub fn notice_due(&self, node: &str) -> Option<Time> {
        if let Some(Sign::Maintenance(at)) = self.signs.get(node) {
            return Some(*at);
        }
        self.claims.get(node)?.expiry.map(|expiry| expiry - EXPIRY_NOTICE)
    }

    pub fn of(&self, node: &str, now: Time) -> Option<Departure> {
        let (claim, sign) = (self.claims.get(node), self.signs.get(node));
        if let Some((claim, deleted)) = claim.and_then(|claim| Some((claim, claim.deleted?))) {
            return Some(deletion(claim, deleted));
        }
        if let Some(why) = claim.and_then(|claim| claim.disruption.as_deref()) {
            return Some(voluntary(why, Urgency::Draining));
        }
        let (urgency, reason, words) = match (sign, claim.map(Arc::as_ref)) {
            // With a claim, only the claim's deletion can say why, and Karpenter sees to that at once.
            (Some(Sign::Deleting), None) => (Urgency::Now, "NodeDeleted", "is being deleted".into()),
            (Some(Sign::Maintenance(at)), _) => (
                if now < *at { Urgency::Notice } else { Urgency::Now },
                MAINTENANCE,
                format!("is closed for maintenance from {at}"),
            ),
            (Some(_), _) => (Urgency::Draining, "NodeScaledDown", "is being emptied by an autoscaler".into()),
            (_, Some(NodeClaim { drift: Some(how), .. })) => {
                (Urgency::Notice, "NodeDrifted", format!("no longer matches its NodePool ({how})"))
            }
            (_, Some(NodeClaim { expiry: Some(expiry), .. })) if *expiry - EXPIRY_NOTICE <= now => {
                (Urgency::Notice, "NodeExpiring", format!("expires at {expiry}"))
            }
            _ => return None,
        };
        Some(Departure { urgency, reason, words })
    }
}

fn deletion(claim: &NodeClaim, deleted: Time) -> Departure {
    let planned = claim.deadline.map_or(Urgency::Draining, Urgency::By);
    let (urgency, reason, words) = match &claim.disruption {
        Some(why) => return voluntary(why, planned),
        None if claim.expiry.is_some_and(|expiry| expiry <= deleted) => (planned, "NodeExpired", "has expired"),
        None if claim.deadline.is_some_and(|deadline| deadline <= deleted) => {
            (Urgency::Now, "NodeRepaired", "is being replaced with no grace period, as an unhealthy one is")
        }
        None => (Urgency::Now, "NodeInterrupted", "was interrupted, or its NodeClaim deleted"),
    };
    Departure { urgency, reason, words: words.into() }
}

fn voluntary(why: &str, urgency: Urgency) -> Departure {
    let reason = if why == "Drifted" { "NodeDrifted" } else { "NodeConsolidated" };
    Departure { urgency, reason, words: format!("is being retired by Karpenter ({why})") }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(hour: u32) -> Time {
        format!("2030-01-01T{hour:02}:00:00Z").parse().unwrap()
    }

    /// Of a node that was made at midnight, seen at one o'clock.
    fn departure(mut metadata: Value, spec: Value, disruption: Option<&str>) -> Option<(Urgency, &'static str)> {
        metadata["creationTimestamp"] = json!(at(0));
        let conditions =
            Vec::from_iter(disruption.map(|why| json!({"type": "DisruptionReason", "status": "True", "reason": why})));
        let claim = json!({"metadata": metadata, "spec": spec, "status": {"nodeName": "n", "conditions": conditions}});
        let mut departures = Departures::default();
        departures.claim_changed(None, Some(&Arc::new(NodeClaim::read(&claim.to_string()).unwrap())));
        departures.of("n", at(1)).map(|departure| (departure.urgency, departure.reason))
    }

    #[test]
    fn only_a_near_expiry_is_reported() {
        let expiring = |after| departure(json!({}), json!({"expireAfter": after}), None);
        assert_eq!(["Never", "720h", "20h"].map(expiring), [None, None, Some((Urgency::Notice, "NodeExpiring"))]);
    }

    #[test]
    fn a_planned_deletion_leaves_time_and_any_other_none() {
        let deleted = |spec, why| departure(json!({"deletionTimestamp": at(1)}), spec, why).unwrap();
        let graceful = |expiry| json!({"expireAfter": expiry, "terminationGracePeriod": "2h"});
        assert_eq!(deleted(json!({"expireAfter": "1h"}), None), (Urgency::Draining, "NodeExpired"));
        assert_eq!(deleted(graceful("1h"), None), (Urgency::By(at(3)), "NodeExpired"));
        assert_eq!(deleted(graceful("9h"), Some("Drifted")), (Urgency::By(at(3)), "NodeDrifted"));
        assert_eq!(deleted(graceful("9h"), None), (Urgency::Now, "NodeInterrupted"));
    }

    #[test]
    fn a_deadline_at_the_deletion_is_a_repair() {
        let annotations = json!({"karpenter.sh/nodeclaim-termination-timestamp": at(1)});
        let metadata = json!({"deletionTimestamp": at(1), "annotations": annotations});
        assert_eq!(
            departure(metadata, json!({"terminationGracePeriod": "2h"}), None),
            Some((Urgency::Now, "NodeRepaired"))
        );
    }

    #[test]
    fn a_deleted_node_that_has_a_claim_waits_for_the_claim_to_say_why() {
        let mut departures = Departures::default();
        departures.node_changed("n", Some(Sign::Deleting));
        assert_eq!(departures.of("n", at(1)).unwrap().urgency, Urgency::Now);
        departures.claim_changed(None, Some(&Arc::new(NodeClaim { node: "n".into(), ..NodeClaim::default() })));
        assert_eq!(departures.of("n", at(1)).unwrap().urgency, Urgency::Draining);
    }
}
