//! The AppWrapperLog. Logs may hold secrets, so they have a kind of their own, which no other right lets anybody read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::meta::{Key, Meta};
use super::names::API_VERSION;
use crate::util::json::{items, text};

pub(crate) const KIND: &str = "AppWrapperLog";
pub(crate) const PLURAL: &str = "appwrapperlogs";

/// The ends of the pods' logs, from an attempt that ended without success.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct KeptLog {
    /// The attempt's number.
    pub attempt: i64,
    /// The blamed pod comes first, if its log could be read.
    pub pods: Vec<PodLog>,
}

/// The end of one container's log.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct PodLog {
    pub pod: String,
    pub container: String,
    pub log: String,
}

/// A part of the UID keeps the name apart from those of an earlier AppWrapper's logs.
fn stem(appwrapper: &Meta) -> &str {
    appwrapper.uid.split('-').next().unwrap_or_default()
}

impl KeptLog {
    pub fn key(appwrapper: &Meta, attempt: i64) -> Key {
        Key::new(&appwrapper.namespace, &format!("{}-{}-{attempt}", appwrapper.name, stem(appwrapper)))
    }

    pub fn object(&self, appwrapper: &Meta) -> Value {
        let mut object = json!(self);
        (object["apiVersion"], object["kind"]) = (API_VERSION.into(), KIND.into());
        let name = Self::key(appwrapper, self.attempt);
        object["metadata"] = json!({"name": name.name(), "ownerReferences": [appwrapper.owner_reference()]});
        object
    }

    /// Formats 1 and 2 kept one log in a ConfigMap, and their attempts took turns at three names.
    pub fn config_map_key(appwrapper: &Meta, attempt: i64) -> Key {
        let name = format!("{}-log-{}-{}", appwrapper.name, stem(appwrapper), attempt.rem_euclid(3));
        Key::new(&appwrapper.namespace, &name)
    }

    /// Returns None unless the ConfigMap was made for this AppWrapper.
    pub fn from_config_map(config_map: &Value, appwrapper: &Meta) -> Option<Self> {
        let (data, owners) = (&config_map["data"], items(&config_map["metadata"]["ownerReferences"]));
        let kept = Self { attempt: text(&data["attempt"]).parse().ok()?, pods: vec![PodLog::deserialize(data).ok()?] };
        matches!(owners, [only] if only["uid"] == appwrapper.uid).then_some(kept)
    }
}
