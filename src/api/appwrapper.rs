//! The AppWrapper and its spec. Doc comments on the serialized types become the CRD's descriptions.
//!
//! Kueue rewrites `spec` through its own types and erases what it does not know, so a new setting is an annotation or
//! configuration, never a field here.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::adopt::adopt;
use super::meta::Meta;
use super::pod_set::PodSet;
use super::status::{Phase, Status};
use super::{Strings, names};
use crate::util::json::{is_default, normalized, null_as_default};
use crate::util::text::one_line;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(crate) struct AppWrapper {
    pub metadata: Meta,
    pub spec: Spec,
    #[serde(deserialize_with = "null_as_default")]
    pub status: Status,
    /// Why its components, and perhaps parts of its status, are missing.
    #[serde(skip)]
    pub unreadable: Option<String>,
}

impl AppWrapper {
    /// Of one that cannot be read, keeps enough to tell its owner, and to tear it down.
    pub fn read(json: &str) -> serde_json::Result<Self> {
        let mut appwrapper = serde_json::from_str(json).or_else(|error| Self::salvage(json, error))?;
        appwrapper.metadata.annotations.remove(names::LAST_APPLIED);
        adopt(&mut appwrapper.status);
        // Decoding leaves spare room in every list. A clone has none, which counts with thousands in the cache.
        Ok(appwrapper.clone())
    }

    fn salvage(json: &str, error: serde_json::Error) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Switches {
            suspend: bool,
            managed_by: Option<String>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Remains {
            spec: Switches,
            status: serde_json::Map<String, Value>,
        }
        let Remains { spec: Switches { suspend, managed_by }, mut status } =
            serde_json::from_str(json).unwrap_or_default();
        status.retain(|field, value| Status::deserialize(json!({field: value})).is_ok());
        Ok(Self {
            metadata: Meta::read(json)?,
            spec: Spec { components: Vec::new(), suspend, managed_by },
            status: Status::deserialize(Value::from(status))?,
            unreadable: Some(one_line(&error.to_string(), 500)),
        })
    }

    pub fn is_ours(&self) -> bool {
        self.spec.managed_by.as_deref().is_none_or(|manager| manager == names::CONTROLLER)
    }

    /// MultiKueue runs a copy of it on another cluster, and brings that one's status back.
    pub fn is_dispatched(&self) -> bool {
        self.spec.managed_by.as_deref() == Some(names::MULTIKUEUE)
    }

    /// The operator answers for its record, though perhaps not for its pods.
    pub fn is_tended(&self) -> bool {
        self.is_ours() || self.is_dispatched()
    }

    /// The reference that makes an object this AppWrapper's.
    pub fn controller_reference(&self) -> Value {
        let mut reference = self.metadata.owner_reference();
        (reference["controller"], reference["blockOwnerDeletion"]) = (true.into(), true.into());
        reference
    }

    /// The phase in which it had ended before it was saved, if it has just been restored from a backup.
    pub fn restored_phase(&self) -> Option<Phase> {
        let recorded = self.metadata.annotations.get(names::FINISHED).filter(|_| self.status.phase == Phase::New)?;
        [Phase::Succeeded, Phase::Failed].into_iter().find(|phase| self.record_of_end(*phase) == *recorded)
    }

    /// The value of [`names::FINISHED`]. It has the name in it, so that a copy under another name runs.
    pub fn record_of_end(&self, phase: Phase) -> String {
        format!("{} {}", self.metadata.name, phase.name())
    }
}

/// The resources to run as one job.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// The wrapped resources, created in this order.
    pub components: Vec<Component>,
    /// While true, none of the wrapped resources may exist. Kueue sets and clears it.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The controller that runs this AppWrapper. Absent means workload.codeflare.dev/appwrapper-controller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<String>,
}

/// One wrapped resource.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Component {
    /// Settings for this component, such as workload.codeflare.dev.appwrapper/auxiliary.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub annotations: Strings,
    /// Where the template's pod templates are, and how many pods each makes. Inferred for known kinds.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub pod_sets: Vec<PodSet>,
    /// What Kueue's admission adds to each pod set.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub pod_set_infos: Vec<PodSetInfo>,
    /// The resource, whole.
    pub template: Template,
}

/// Additions to one pod template.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct PodSetInfo {
    /// Annotations to add.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub annotations: Strings,
    /// Labels to add.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub labels: Strings,
    /// Node selector entries to add.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub node_selector: Strings,
    /// Tolerations to append.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    /// Scheduling gates to add.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub scheduling_gates: Vec<SchedulingGate>,
}

/// A toleration, as in a pod's spec.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Toleration {
    #[serde(skip_serializing_if = "is_default")]
    pub key: String,
    #[serde(skip_serializing_if = "is_default")]
    pub operator: String,
    #[serde(skip_serializing_if = "is_default")]
    pub value: String,
    #[serde(skip_serializing_if = "is_default")]
    pub effect: String,
    #[serde(skip_serializing_if = "is_default")]
    pub toleration_seconds: Option<i64>,
}

/// A scheduling gate, as in a pod's spec.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub(crate) struct SchedulingGate {
    pub name: String,
}

/// A wrapped resource as the text it arrived in: small in the cache, and never the reason that a list fails to decode.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(transparent)]
pub(crate) struct Template(Box<RawValue>);

impl Template {
    pub fn new(value: &Value) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("a JSON value serializes"))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Fails only past serde_json's limits, of which nesting is the one that users can meet.
    pub fn parse(&self) -> Result<Value, String> {
        serde_json::from_str(self.0.get())
            .map_err(|error| format!("cannot be read ({error}); a template may nest 127 levels deep"))
    }

    /// Numbers compare by value, and a null member equals an absent one: a merge patch, such as Kueue's, strips nulls.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        self == other
            || self.parse().is_ok_and(|ours| other.parse().is_ok_and(|theirs| normalized(&ours) == normalized(&theirs)))
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

impl JsonSchema for Template {
    fn schema_name() -> Cow<'static, str> {
        "Template".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "x-kubernetes-embedded-resource": true,
            "x-kubernetes-preserve-unknown-fields": true,
        })
    }
}
