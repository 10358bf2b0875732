//! Everything that the lifecycle's decision reads.

use serde::Deserialize;
use serde_json::Value;

use super::pod::{Deletion, Pod};
use super::pod_group::PodGroup;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::{Key, Meta, group_of};
use crate::api::policy::Policy;
use crate::api::status::ComponentStatus;
use crate::api::{Time, names};
use crate::nodes::fleet::Fleet;
use crate::workload::kinds::{Kinds, Outcome};

pub(crate) struct Observation<'a> {
    pub appwrapper: &'a AppWrapper,
    pub policy: &'a Policy,
    pub kinds: &'a Kinds,
    pub fleet: &'a Fleet,
    pub pods: &'a PodGroup,
    /// Objects that carry the AppWrapper's label or a component's name. Not all of them are its own.
    pub objects: &'a [Object],
    /// Whether `pods` and `objects` were read from the API server just now, and not from a cache.
    pub live: bool,
    pub gate: Gate,
    /// The result of the `Create` that the last plan asked for.
    pub creation: Option<&'a Creation>,
    pub logs: LogEvidence,
    /// For generated names.
    pub seed: u64,
    pub now: Time,
}

/// What Kueue allows, beyond `spec.suspend`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Gate {
    Open,
    /// Nothing may start; what runs may go on.
    Closed,
    /// Not even a reset may start again, until the gang has room.
    AwaitingRoom,
    /// Nothing may run.
    Paused,
}

/// A component's object, or one of its children, which inherit the label.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Object {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub appwrapper: Key,
    /// The UID of its controller.
    pub controller: Option<String>,
    pub deletion: Option<Deletion>,
    pub outcome: Outcome,
}

impl Object {
    /// The items of a list do not say what kind they are, so the caller does.
    pub fn read(json: &str, api_version: &str, kind: &str, kinds: &Kinds) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Wire<'a> {
            metadata: Meta,
            #[serde(borrow)]
            status: Option<&'a serde_json::value::RawValue>,
        }
        let Wire { metadata, status } = serde_json::from_str(json)?;
        let reporting =
            kinds.get(api_version, kind).filter(|profile| !profile.succeeded.is_empty() || !profile.failed.is_empty());
        let outcome = reporting.zip(status).and_then(|(profile, status)| {
            let status: Value = serde_json::from_str(status.get()).ok()?;
            Some(Outcome::of(&Value::from_iter([("status", status)]), profile))
        });
        Ok(Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            appwrapper: Key::new(&metadata.namespace, metadata.label(names::APPWRAPPER_LABEL).unwrap_or_default()),
            controller: metadata.controller().map(|owner| owner.uid.clone()),
            deletion: Deletion::of(&metadata),
            outcome: outcome.unwrap_or_default(),
            name: metadata.name,
            uid: metadata.uid,
        })
    }

    pub fn is_of_kind(&self, component: &ComponentStatus) -> bool {
        self.kind == component.kind && group_of(&self.api_version) == group_of(&component.api_version)
    }

    pub fn is(&self, component: &ComponentStatus) -> bool {
        self.name == component.name && self.is_of_kind(component)
    }
}

impl From<&Pod> for Object {
    fn from(pod: &Pod) -> Self {
        Self {
            api_version: "v1".into(),
            kind: "Pod".into(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            appwrapper: pod.appwrapper.clone(),
            controller: pod.controller.clone(),
            deletion: pod.deletion.clone(),
            outcome: Outcome::Open,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Creation {
    /// The components that exist now and are ours.
    pub created: Vec<usize>,
    /// The component at which creating stopped.
    pub error: Option<(usize, CreateError)>,
}

#[derive(Clone, Debug)]
pub(crate) enum CreateError {
    Fatal(String),
    NameTaken,
    Transient(String),
    /// Kueue's webhook is down, which is not the job's fault however long it lasts.
    KueueDown(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LogEvidence {
    /// When a pod last showed life, as far as is known.
    pub last_activity: Option<Time>,
    /// Every log was read for this decision, and none showed life. A read that finds life stops early, so however old
    /// that sign has grown since, it says nothing of the other pods.
    pub all_silent: bool,
}
