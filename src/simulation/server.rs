//! The modelled API server: the true state, and a log of it for watches to lag behind.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use chrono::{SubsecRound, TimeDelta};
use serde_json::{Value, json};

use crate::api::Time;
use crate::api::meta::Key;
use crate::model::error::{ApiError, Refusal, Result};
use crate::model::patch::Patch;
use crate::model::request::{Collection, Verb, Write};
use crate::model::resource::Raw;
use crate::util::json::{items, text};

const POD_GRACE_SECONDS: i64 = 30;

/// One version of an object.
pub(super) struct Stored {
    pub collection: Collection,
    pub key: Key,
    pub raw: Raw,
    /// This is its last state.
    pub deleted: bool,
    value: Value,
}

impl Deref for Stored {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl Stored {
    pub fn uid(&self) -> &str {
        self.raw.uid()
    }

    pub fn owner_uid(&self) -> Option<&str> {
        self["metadata"]["ownerReferences"][0]["uid"].as_str()
    }

    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        items(&self["metadata"]["finalizers"]).iter().any(|held| held == finalizer)
    }

    pub fn is(&self, condition: &str) -> bool {
        items(&self["status"]["conditions"]).iter().any(|held| held["type"] == condition && held["status"] == "True")
    }

    pub fn phase(&self) -> &str {
        text(&self["status"]["phase"])
    }

    /// For a pod.
    pub fn is_live(&self) -> bool {
        !matches!(self.phase(), "Succeeded" | "Failed")
    }
}

#[derive(Default)]
struct Table {
    objects: BTreeMap<Key, Rc<Stored>>,
    log: Vec<Rc<Stored>>,
}

pub(super) struct Server {
    pub now: Time,
    version: u64,
    tables: HashMap<Collection, Table>,
}

pub(super) fn refused(refusal: Refusal) -> ApiError {
    ApiError::Refused { refusal, message: format!("{refusal:?}"), retry_after: Duration::ZERO }
}

impl Server {
    pub fn new() -> Self {
        Self { now: Time::UNIX_EPOCH + TimeDelta::days(1), version: 0, tables: HashMap::new() }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Stored times are whole seconds.
    pub fn stamp(&self) -> Value {
        json!(self.now.trunc_subsecs(0))
    }

    pub fn get(&self, collection: &Collection, key: &Key) -> Option<Rc<Stored>> {
        self.tables.get(collection)?.objects.get(key).cloned()
    }

    pub fn list(&self, collection: &Collection) -> Vec<Rc<Stored>> {
        self.tables.get(collection).map_or(Vec::new(), |table| table.objects.values().cloned().collect())
    }

    pub fn log(&self, collection: &Collection) -> &[Rc<Stored>] {
        self.tables.get(collection).map_or(&[], |table| &table.log)
    }

    pub fn create(&mut self, collection: &Collection, key: &Key, mut object: Value) -> Result<Rc<Stored>> {
        if self.get(collection, key).is_some() {
            return Err(refused(Refusal::AlreadyExists));
        }
        let uid = format!("uid-{}", self.version + 1);
        let given =
            json!({"namespace": key.namespace(), "name": key.name(), "uid": uid, "creationTimestamp": self.stamp()});
        json_patch::merge(&mut object, &json!({"metadata": given}));
        Ok(self.commit(collection, key, object))
    }

    /// A merge patch by somebody who is never behind.
    pub fn merge(&mut self, object: &Stored, patch: Value) {
        let Some(latest) = self.get(&object.collection, &object.key) else { return };
        let mut changed = latest.value.clone();
        json_patch::merge(&mut changed, &patch);
        if changed != latest.value {
            self.commit(&object.collection, &object.key, changed);
        }
    }

    /// Only a live pod on a node gets a grace period.
    pub fn delete(&mut self, object: &Stored, force: bool) {
        let is_graceful = !force && object["spec"]["nodeName"].is_string() && object.is_live();
        if !object.is_deleting() || force {
            let grace = if is_graceful { POD_GRACE_SECONDS } else { 0 };
            let end = self.now.trunc_subsecs(0) + TimeDelta::seconds(grace);
            self.merge(object, json!({"metadata": {"deletionTimestamp": end, "deletionGracePeriodSeconds": grace}}));
        }
    }

    pub fn write(&mut self, Write { collection, key, verb }: &Write) -> Result<Option<Raw>> {
        let stored = match (verb, self.get(collection, key)) {
            (Verb::Create(object), _) => self.create(collection, key, object.clone())?,
            (Verb::Delete { uid, force }, Some(stored)) if stored.uid() == uid => {
                self.delete(&stored, *force);
                let Some(left) = self.get(collection, key) else { return Ok(None) };
                left
            }
            (Verb::Delete { .. }, _) => return Ok(None),
            (_, None) => return Err(refused(Refusal::NotFound)),
            (Verb::Patch(patch) | Verb::PatchStatus(patch), Some(stored)) => {
                let mut changed = stored.value.clone();
                patch.apply(&mut changed).map_err(|_| refused(Refusal::Invalid))?;
                if changed["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"] {
                    return Err(refused(Refusal::Conflict));
                }
                let is_new = |finalizer: &Value| !stored.has_finalizer(text(finalizer));
                let is_of_another =
                    matches!(patch, Patch::Strategic(patch) if patch["metadata"]["uid"] != stored.uid());
                if is_of_another
                    || (stored.is_deleting() && items(&changed["metadata"]["finalizers"]).iter().any(is_new))
                {
                    return Err(refused(Refusal::Conflict));
                }
                if changed == stored.value { stored } else { self.commit(collection, key, changed) }
            }
        };
        Ok(Some(stored.raw.clone()))
    }

    /// An object that is being deleted goes once neither a finalizer nor a grace period holds it.
    fn commit(&mut self, collection: &Collection, key: &Key, mut value: Value) -> Rc<Stored> {
        self.version += 1;
        let metadata = &mut value["metadata"];
        metadata["resourceVersion"] = self.version.to_string().into();
        let metadata = &*metadata;
        let deleted = metadata["deletionGracePeriodSeconds"] == 0 && items(&metadata["finalizers"]).is_empty();
        let raw = serde_json::from_str(&value.to_string()).unwrap();
        let stored = Rc::new(Stored { collection: collection.clone(), key: key.clone(), raw, deleted, value });
        let table = self.tables.entry(collection.clone()).or_default();
        table.log.push(stored.clone());
        match deleted {
            true => table.objects.remove(key),
            false => table.objects.insert(key.clone(), stored.clone()),
        };
        stored
    }
}
