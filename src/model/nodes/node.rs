//! A node, cut down to what decisions read.

use serde::Deserialize;

use super::flag::{self, Flag};
use super::mark_labels::{HELD, HELD_UNTIL, PREFIX, label_key};
use super::rules::HealthRules;
use crate::api::meta::Meta;
use crate::api::quantity::Resources;
use crate::api::{Strings, Time, names};
use crate::config::node_rules::{Effect, KeyMatch, Rule};
use crate::util::json::null_as_default;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Node {
    pub name: String,
    pub labels: Strings,
    pub cordoned: bool,
    pub not_ready: bool,
    /// Its kubelet has stopped reporting, so nothing confirms that its pods have ended.
    pub unreachable: bool,
    pub deleting: bool,
    /// An autoscaler has begun to empty it.
    pub draining: bool,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub signals: Vec<Signal>,
    pub held_until: Option<Time>,
    /// The flag is among the signals too.
    pub flag: Option<Box<Flag>>,
    /// When an admin last declared it well.
    pub cleared_at: Option<Time>,
    /// Whatever was placed there before this time has stopped, as an admin or a fencing controller says.
    pub down_at: Option<Time>,
    pub written: LastWrite,
}

/// When the API server last changed a node, by its own clock. That alone is no news.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LastWrite(pub Option<Time>);

impl PartialEq for LastWrite {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl LastWrite {
    pub fn of(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Fields {
            metadata: Option<Box<Self>>,
            managed_fields: Vec<Self>,
            time: Option<Time>,
        }
        let metadata = serde_json::from_str::<Fields>(json)?.metadata.unwrap_or_default();
        Ok(Self(metadata.managed_fields.iter().filter_map(|write| write.time).max()))
    }
}

/// A health rule that matches.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Signal {
    /// None means the whole node.
    pub resource: Option<String>,
    pub effect: Effect,
    /// Such as `autopilot.ibm.com/gpuhealth=EVICT`.
    pub source: String,
    pub needs_mark: bool,
    pub by_hand: bool,
}

impl Signal {
    pub fn evicts(&self) -> bool {
        self.effect == Effect::NoExecute
    }

    pub fn concerns(&self, resources: &[String]) -> bool {
        self.resource.as_ref().is_none_or(|resource| resources.contains(resource))
    }
}

/// Such a taint says that an autoscaler has begun to empty the node. The autoscaler may yet change its mind.
pub(crate) fn is_drain_taint(key: &str) -> bool {
    matches!(key, "karpenter.sh/disrupted" | "ToBeDeletedByClusterAutoscaler")
}

impl Node {
    pub fn read(json: &str, rules: &HealthRules) -> serde_json::Result<Self> {
        let wire: Wire = serde_json::from_str(json)?;
        let signal = |rule: &Rule| {
            let source = wire.source_of(rule)?;
            Some(Signal {
                resource: rule.resource.clone(),
                effect: rule.effect,
                source,
                needs_mark: rules.needs_mark(rule),
                by_hand: false,
            })
        };
        let taint = wire.spec.taints.iter().find(|taint| taint.key == flag::TAINT);
        let flag = taint.and_then(|taint| Flag::read(&taint.value, &wire.metadata.annotations));
        let by_hand = flag.as_ref().map(|flag| Signal {
            resource: None,
            effect: flag.effect,
            source: flag.source(),
            needs_mark: flag.effect == Effect::NoExecute,
            by_hand: true,
        });
        let time_in = |annotation| wire.metadata.annotations.get(annotation).and_then(|time| time.parse().ok());
        let ready = wire.status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let tainted = |key: &str| wire.spec.taints.iter().any(|taint| taint.key == key);
        Ok(Self {
            signals: by_hand.into_iter().chain(rules.rules.iter().filter_map(signal)).collect(),
            flag: flag.map(Box::new),
            written: LastWrite::of(json)?,
            cleared_at: time_in(flag::CLEARED),
            down_at: tainted("node.kubernetes.io/out-of-service").then_some(Time::MAX_UTC).or(time_in(flag::DEAD)),
            cordoned: wire.spec.unschedulable,
            not_ready: ready.is_some_and(|ready| ready.status != "True") || tainted("node.kubernetes.io/not-ready"),
            unreachable: ready.is_some_and(|ready| ready.status == "Unknown")
                || tainted("node.kubernetes.io/unreachable"),
            deleting: wire.metadata.is_deleting(),
            draining: wire.spec.taints.iter().any(|taint| is_drain_taint(&taint.key)),
            held_until: time_in(HELD_UNTIL),
            name: wire.metadata.name,
            labels: wire.metadata.labels,
            capacity: wire.status.capacity,
            allocatable: wire.status.allocatable,
        })
    }

    pub fn evicting_signals(&self) -> impl Iterator<Item = &Signal> {
        self.signals.iter().filter(|signal| signal.evicts())
    }

    /// How an admin has closed it to new pods. Completes "a node which".
    pub fn closure(&self) -> Option<String> {
        let flag = self.flag.as_ref().filter(|flag| flag.effect >= Effect::NoSchedule);
        flag.map(|flag| format!("is flagged {}", flag.source())).or(self.cordoned.then(|| "is cordoned".into()))
    }

    pub fn offers(&self, resource: Option<&str>) -> bool {
        resource.is_none_or(|resource| self.capacity.get(resource).is_some_and(|amount| amount.as_f64() > 0.0))
    }

    pub fn marks(&self) -> impl Iterator<Item = (&String, &String)> {
        self.labels.iter().filter(|(key, _)| key.starts_with(PREFIX))
    }

    pub fn is_held(&self, resource: Option<&str>) -> bool {
        self.held_until.is_some() && self.labels.get(&label_key(resource)).is_some_and(|value| value == HELD)
    }

    pub fn hostname(&self) -> &str {
        self.labels.get(names::HOSTNAME_LABEL).unwrap_or(&self.name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    unschedulable: bool,
    #[serde(deserialize_with = "null_as_default")]
    taints: Vec<WireTaint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireTaint {
    key: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    capacity: Resources,
    allocatable: Resources,
    conditions: Vec<WireCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireCondition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

impl Wire {
    /// What on this node matches the rule, as `key=value`.
    fn source_of(&self, rule: &Rule) -> Option<String> {
        let matches = |wanted: &KeyMatch, key: &String, value: &String| {
            (*key == wanted.key && wanted.value.as_ref().is_none_or(|wanted| wanted == value))
                .then(|| format!("{key}={value}"))
        };
        if let Some(label) = &rule.label {
            return matches(label, &label.key, self.metadata.labels.get(&label.key)?);
        }
        if let Some(wanted) = &rule.taint {
            return self.spec.taints.iter().find_map(|taint| matches(wanted, &taint.key, &taint.value));
        }
        let wanted = rule.condition.as_ref()?;
        let found = self.status.conditions.iter().find(|condition| condition.r#type == wanted.r#type)?;
        wanted
            .matches(&found.status, &found.reason, &found.message)
            .then(|| format!("{}={}", found.r#type, found.status))
    }
}
