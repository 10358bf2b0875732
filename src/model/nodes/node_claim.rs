//! A Karpenter NodeClaim, cut down to what it says of its node's coming and going.

use chrono::TimeDelta;
use serde_json::Value;

use super::offer::Offer;
use crate::api::Time;
use crate::api::duration::GoDuration;
use crate::util::json::{items, text};

const DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeClaim {
    /// Empty until it has registered.
    pub node: String,
    pub expiry: Option<Time>,
    pub deleted: Option<Time>,
    /// When the pods that remain are killed, however they are marked.
    pub deadline: Option<Time>,
    /// How it differs from its pool.
    pub drift: Option<String>,
    /// Why Karpenter has chosen to take the node away.
    pub disruption: Option<String>,
    /// Present until its node is ready for pods.
    pub launch: Option<Box<Launch>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Launch {
    pub name: String,
    pub began: Time,
    pub offer: Offer,
    /// The provider's reason and message.
    pub failure: Option<String>,
}

impl Launch {
    fn of(claim: &Value) -> Self {
        let launched = condition(claim, "Launched");
        Self {
            name: text(&claim["metadata"]["name"]).to_owned(),
            began: text(&claim["metadata"]["creationTimestamp"]).parse().unwrap_or_default(),
            offer: Offer::of_claim(claim),
            failure: match text(&launched["reason"]) {
                "" | "Launched" | "AwaitingReconciliation" => None,
                reason => Some(format!("{reason}: {}", text(&launched["message"]))),
            },
        }
    }
}

impl NodeClaim {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        let claim: Value = serde_json::from_str(json)?;
        let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
        let time = |value: &Value| text(value).parse::<Time>().ok();
        let period = |value: &Value| text(value).parse::<GoDuration>().ok().map(|period| period.0);
        let after = |start: Option<Time>, period: Option<TimeDelta>| start?.checked_add_signed(period?);
        let reason = |r#type| {
            let holding = Some(condition(&claim, r#type)).filter(|condition| condition["status"] == "True");
            holding.map(|condition| text(&condition["reason"]).to_owned())
        };
        let deleted = time(&metadata["deletionTimestamp"]);
        Ok(Self {
            node: text(&claim["status"]["nodeName"]).to_owned(),
            expiry: after(time(&metadata["creationTimestamp"]), period(&spec["expireAfter"])),
            // The annotation follows the deletion by a moment.
            deadline: time(&metadata["annotations"][DEADLINE])
                .or(after(deleted, period(&spec["terminationGracePeriod"]))),
            drift: reason("Drifted"),
            disruption: reason("DisruptionReason"),
            launch: (deleted.is_none() && reason("Initialized").is_none()).then(|| Box::new(Launch::of(&claim))),
            deleted,
        })
    }
}

/// Null if the object has no such condition.
pub(crate) fn condition<'a>(object: &'a Value, r#type: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == r#type).unwrap_or(&Value::Null)
}
