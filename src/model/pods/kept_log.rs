//! The end of a failed pod's log, in a ConfigMap that outlasts the pod and goes with the AppWrapper.

use serde_json::{Value, json};

use crate::api::meta::{Key, Meta};
use crate::api::names::{API_VERSION, KIND};
use crate::util::json::{items, text};

/// Attempts take turns at this many ConfigMaps, which bounds what a crash loop can store.
const SLOTS: i64 = 3;
pub(crate) const LONGEST: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub(crate) struct KeptLog {
    pub attempt: i64,
    pub pod: String,
    pub container: String,
    pub log: String,
}

/// With a part of the UID, it is no name that a wrapped resource or an earlier AppWrapper could have.
pub(crate) fn key(appwrapper: &Meta, attempt: i64) -> Key {
    let uid = appwrapper.uid.split('-').next().unwrap_or_default();
    Key::new(&appwrapper.namespace, &format!("{}-log-{uid}-{}", appwrapper.name, attempt.rem_euclid(SLOTS)))
}

impl KeptLog {
    /// None unless it was made for this AppWrapper.
    pub fn read(config_map: &Value, appwrapper: &Meta) -> Option<Self> {
        let (data, owners) = (&config_map["data"], items(&config_map["metadata"]["ownerReferences"]));
        let attempt = text(&data["attempt"]).parse().ok()?;
        let [pod, container, log] = ["pod", "container", "log"].map(|entry| text(&data[entry]).to_owned());
        matches!(owners, [only] if only["uid"] == appwrapper.uid).then_some(Self { attempt, pod, container, log })
    }

    /// The AppWrapper is not its controller, or it would be taken for a component and go with the attempt.
    pub fn config_map(&self, appwrapper: &Meta) -> Value {
        let Self { attempt, pod, container, log } = self;
        let owner = json!({"apiVersion": API_VERSION, "kind": KIND, "name": appwrapper.name, "uid": appwrapper.uid});
        let end = &log[log.ceil_char_boundary(log.len().saturating_sub(LONGEST))..];
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": key(appwrapper, *attempt).name(), "ownerReferences": [owner]},
            "immutable": true,
            "data": {"attempt": attempt.to_string(), "pod": pod, "container": container, "log": end},
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_the_end_of_the_log_and_is_read_only_by_its_owner() {
        let owner = |uid: &str| Meta { name: "train".into(), uid: uid.into(), ..Meta::default() };
        let kept = |log: String| KeptLog { attempt: 4, pod: "a".into(), container: "main".into(), log };
        let stored = kept("é".repeat(LONGEST) + "!").config_map(&owner("ab-cd"));
        assert_eq!(stored["metadata"]["name"], "train-log-ab-1");
        assert_eq!(KeptLog::read(&stored, &owner("ab-cd")), Some(kept("é".repeat(LONGEST / 2 - 1) + "!")));
        assert_eq!(KeptLog::read(&stored, &owner("ab-ef")), None);
    }
}
