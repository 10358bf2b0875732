//! A Workload, cut down to what the job side reads. It is only ever patched, so the rest is safe.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::hosts::Hosts;
use super::names;
use super::version::PrioritySource;
use crate::api::appwrapper::PodSetInfo;
use crate::api::condition::Conditions;
use crate::api::meta::{Key, Meta, Owner};
use crate::api::quantity::resources;
use crate::api::{Strings, Time};
use crate::model::components::affinity::REQUIRED;
use crate::model::components::edits;
use crate::model::patch::Patch;
use crate::model::request::{Collection, Write};
use crate::util::json::{items, null_as_default, text};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Workload {
    pub metadata: Meta,
    pub active: bool,
    pub priority: i64,
    pub queue_name: String,
    pub time_limit: Option<i64>,
    pub priority_class: Option<(PrioritySource, String)>,
    pub pod_sets: Vec<PodSetPrint>,
    pub status: Status,
}

/// What Kueue compares of a pod set, as digests, since a queue can hold thousands. What an edit may change is left out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodSetPrint {
    pub name: String,
    pub names_a_topology_level: bool,
    shape: u64,
    /// Tolerations and claims.
    until_admitted: u64,
    required_affinity: u64,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub conditions: Conditions,
    pub admission: Option<Admission>,
    pub admission_checks: Vec<Check>,
    #[serde(alias = "accumulatedPastExexcutionTimeSeconds")]
    pub accumulated_past_execution_time_seconds: i64,
    pub reclaimable_pods: Vec<Reclaimable>,
    /// The worker that MultiKueue has sent it to.
    pub cluster_name: Option<Box<str>>,
}

/// So many pods of the pod set of this name need no quota any more.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Reclaimable {
    pub name: String,
    pub count: i64,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Admission {
    pub cluster_queue: String,
    #[serde(deserialize_with = "null_as_default")]
    pub pod_set_assignments: Vec<Assignment>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Assignment {
    /// By resource.
    pub flavors: Strings,
    pub topology_assignment: Option<Hosts>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Check {
    pub name: String,
    pub state: CheckState,
    pub message: String,
    pub last_transition_time: Option<Time>,
    pub pod_set_updates: Vec<PodSetUpdate>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, strum::Display, PartialEq, Serialize)]
pub(crate) enum CheckState {
    Pending,
    Ready,
    Rejected,
    /// Or a state that a later Kueue adds.
    #[default]
    #[serde(other)]
    Retry,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub(crate) struct PodSetUpdate {
    pub name: String,
    #[serde(flatten)]
    pub additions: PodSetInfo,
}

impl Workload {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        Self::read_with_spec(json).map(|(workload, _)| workload)
    }

    pub fn read_with_spec(json: &str) -> serde_json::Result<(Self, Value)> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            metadata: Meta,
            spec: Value,
            status: Status,
        }
        let Wire { mut metadata, spec, status } = serde_json::from_str(json)?;
        let only =
            |all: Strings, kept: &[&str]| all.into_iter().filter(|(key, _)| kept.contains(&key.as_str())).collect();
        metadata.annotations =
            only(metadata.annotations, &[names::PAUSED_BY_US, names::GATES_ANNOTATION, names::CAPACITY_BACKOFF]);
        metadata.labels = only(metadata.labels, &[crate::api::names::ORIGIN_LABEL]);
        let class = spec["priorityClassRef"]["name"].as_str().or(spec["priorityClassName"].as_str());
        let of_kueue = [&spec["priorityClassRef"]["group"], &spec["priorityClassSource"]]
            .iter()
            .any(|source| text(source).starts_with(names::GROUP));
        let source = if of_kueue { PrioritySource::Workload } else { PrioritySource::Pod };
        let workload = Self {
            // A clone sheds the spare room that decoding leaves in lists.
            metadata: metadata.clone(),
            active: spec["active"] != false,
            priority: spec["priority"].as_i64().unwrap_or(0),
            queue_name: text(&spec["queueName"]).to_owned(),
            time_limit: spec["maximumExecutionTimeSeconds"].as_i64(),
            priority_class: class.filter(|name| !name.is_empty()).map(|name| (source, name.to_owned())),
            pod_sets: items(&spec["podSets"]).iter().map(PodSetPrint::of).collect(),
            status: status.clone(),
        };
        Ok((workload, spec))
    }

    pub fn owner(&self) -> Option<&Owner> {
        self.metadata.owner_references.iter().find(|owner| owner.is_appwrapper())
    }

    pub fn appwrapper(&self) -> Option<Key> {
        self.owner().map(|owner| Key::new(&self.metadata.namespace, &owner.name))
    }

    pub fn is(&self, condition: &str) -> bool {
        self.status.conditions.is_true(condition)
    }

    pub fn holds_quota(&self) -> bool {
        self.is(names::QUOTA_RESERVED)
    }

    /// Kueue has asked for its quota back, and is still waiting.
    pub fn owes_quota(&self) -> bool {
        self.is(names::EVICTED) && self.holds_quota() && !self.is(names::FINISHED)
    }

    /// MultiKueue has given up on the worker that ran it, where its copy may run on.
    pub fn has_lost_its_worker(&self) -> bool {
        self.status.conditions.holding(names::EVICTED).is_some_and(|it| it.message.contains("Admitting remote lost"))
    }

    /// The Workload belongs to some other kind of job, and holds quota while it waits for an admission check.
    pub fn is_foreign_and_awaits_check(&self) -> bool {
        // One with no owner yet may be prebuilt for an AppWrapper.
        let is_foreign = self.owner().is_none() && !self.metadata.owner_references.is_empty();
        let waits = self.status.admission_checks.iter().any(|check| check.state == CheckState::Pending);
        is_foreign && self.holds_quota() && waits
    }

    /// A conditional merge patch.
    pub fn patch(&self, patch: Value) -> Write {
        Write::patch(Collection::Workloads, &self.metadata, Patch::Merge(patch))
    }

    /// None if it does not have Kueue's.
    pub fn drop_finalizer(&self) -> Option<Write> {
        let others = self.metadata.finalizers_with(names::FINALIZER, false);
        self.metadata.has_finalizer(names::FINALIZER).then(|| self.patch(json!({"metadata": {"finalizers": others}})))
    }

    /// Admission adds a flavor's tolerations, so those count only before it. So do claims, which Kueue's own
    /// integration leaves out.
    pub(crate) fn is_equivalent(&self, pod_sets: &[Value], time_limit: Option<i64>) -> bool {
        let agrees = |(stored, wanted): (&PodSetPrint, &Value)| {
            let wanted = PodSetPrint::of(wanted);
            stored.shape == wanted.shape && (self.is(names::ADMITTED) || stored.until_admitted == wanted.until_admitted)
        };
        self.time_limit == time_limit
            && self.pod_sets.len() == pod_sets.len()
            && self.pod_sets.iter().zip(pod_sets).all(agrees)
    }
}

impl PodSetPrint {
    fn of(pod_set: &Value) -> Self {
        let (spec, request) = (&pod_set["template"]["spec"], &pod_set["topologyRequest"]);
        let (count, fixed) = (pod_set["count"].as_i64().unwrap_or(1), edits::skeleton(spec));
        Self {
            name: text(&pod_set["name"]).to_owned(),
            names_a_topology_level: ["required", "preferred", "unconstrained"]
                .iter()
                .any(|level| !request[level].is_null()),
            shape: digest(&[&json!(count), &pod_set["minCount"], &fixed["containers"], &fixed["initContainers"]]),
            until_admitted: digest(&[&spec["tolerations"], &spec["resourceClaims"]]),
            required_affinity: digest(&[&spec["affinity"]["nodeAffinity"][REQUIRED]]),
        }
    }

    pub fn requires_the_nodes_of(&self, affinity: &Value) -> bool {
        self.required_affinity == digest(&[&affinity["nodeAffinity"][REQUIRED]])
    }
}

fn digest(values: &[&Value]) -> u64 {
    let mut hasher = DefaultHasher::new();
    values.iter().for_each(|value| comparable(value).hash(&mut hasher));
    hasher.finish()
}

/// Quantities by value, and null for whatever is empty.
fn comparable(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let members = map.iter().map(|(key, member)| match key.as_str() {
                "requests" | "limits" => (key, comparable(&json!(resources(member)))),
                _ => (key, comparable(member)),
            });
            let members: BTreeMap<_, _> = members.filter(|(_, member)| !member.is_null()).collect();
            if members.is_empty() { Value::Null } else { members.into_iter().collect() }
        }
        Value::Array(list) if !list.is_empty() => list.iter().map(comparable).collect(),
        Value::Array(_) => Value::Null,
        Value::String(text) if text.is_empty() => Value::Null,
        scalar => scalar.clone(),
    }
}
