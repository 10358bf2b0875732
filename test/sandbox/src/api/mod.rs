//! A client for the API server that speaks JSON and finds resources by kind.
//!
//! A kind is written `Job`, or `batch/v1/Job` where that is ambiguous. The namespace is ignored for a
//! cluster-scoped kind, and an empty one lists all namespaces.

mod discovery;
mod transport;
pub(crate) mod watch;

use std::sync::Arc;

use discovery::Resource;
use serde_json::{Value, json};
pub use transport::ApiError;
pub(crate) use transport::{Transport, lines};

use crate::background::{Lock, block_on};
use crate::json::text;
use crate::object::Object;

pub type Answer<T = Value> = Result<T, ApiError>;

pub(crate) const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

#[derive(Clone)]
pub struct Api {
    pub(crate) transport: Transport,
    resources: Arc<Lock<Vec<Resource>>>,
}

impl Api {
    pub(crate) fn new(transport: Transport) -> Self {
        Self { transport, resources: Arc::default() }
    }

    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Answer<Option<Value>> {
        match self.request("GET", &self.path(kind, namespace, name)?, None) {
            Err(error) if error.code == 404 => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub fn list(&self, kind: &str, namespace: &str, label_selector: &str) -> Answer<Vec<Value>> {
        let resource = self.resource(kind)?;
        let path = format!("{}?labelSelector={label_selector}", resource.collection(namespace));
        Ok(watch::listed_objects(self.request("GET", &path, None)?))
    }

    pub fn create(&self, object: &Value) -> Answer {
        self.request("POST", &self.collection_of(object)?, Some(object))
    }

    /// What a create would store.
    pub fn dry_run(&self, object: &Value) -> Answer {
        self.request("POST", &format!("{}?dryRun=All", self.collection_of(object)?), Some(object))
    }

    /// A forced server-side apply.
    pub fn apply(&self, object: &Value) -> Answer {
        let path = format!("{}?fieldManager=sandbox&force=true", self.path_of(object)?);
        block_on(self.transport.json("PATCH", &path, "application/apply-patch+yaml", Some(object)))
    }

    /// A merge patch, or a JSON patch if `patch` is a list.
    pub fn patch(&self, kind: &str, namespace: &str, name: &str, patch: &Value) -> Answer {
        let content_type = if patch.is_array() { "application/json-patch+json" } else { MERGE_PATCH };
        block_on(self.transport.json("PATCH", &self.path(kind, namespace, name)?, content_type, Some(patch)))
    }

    /// Merges `status` into the object's status.
    pub fn patch_status(&self, kind: &str, namespace: &str, name: &str, status: &Value) -> Answer {
        self.patch(kind, namespace, &format!("{name}/status"), &json!({"status": status}))
    }

    /// Deletes with background propagation, as kubectl does.
    pub fn delete(&self, kind: &str, namespace: &str, name: &str) -> Answer {
        self.request("DELETE", &self.path(kind, namespace, name)?, Some(&json!({"propagationPolicy": "Background"})))
    }

    pub fn delete_all(&self, kind: &str, namespace: &str, label_selector: &str) -> Answer {
        let path = format!("{}?labelSelector={label_selector}", self.collection(kind, namespace)?);
        self.request("DELETE", &path, Some(&json!({"propagationPolicy": "Background"})))
    }

    /// Any other request. An answer that is not JSON, such as a pod's log, comes back as a string.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Answer {
        block_on(self.transport.json(method, path, JSON, body))
    }

    /// The log of a pod's only container.
    pub fn log(&self, namespace: &str, pod: &str) -> Answer<String> {
        let log = self.request("GET", &format!("{}/log", self.path("Pod", namespace, pod)?), None)?;
        Ok(log.as_str().map_or_else(|| log.to_string(), String::from))
    }

    /// A bearer token of a ServiceAccount.
    pub fn token(&self, namespace: &str, account: &str) -> Answer<String> {
        const YEAR_IN_SECONDS: u32 = 365 * 24 * 3600;
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let issued = self.request("POST", &path, Some(&json!({"spec": {"expirationSeconds": YEAR_IN_SECONDS}})))?;
        Ok(text(&issued["status"]["token"]).to_owned())
    }

    pub fn collection(&self, kind: &str, namespace: &str) -> Answer<String> {
        Ok(self.resource(kind)?.collection(namespace))
    }

    pub fn path(&self, kind: &str, namespace: &str, name: &str) -> Answer<String> {
        Ok(format!("{}/{name}", self.collection(kind, namespace)?))
    }

    pub(crate) fn path_of(&self, object: &Value) -> Answer<String> {
        Ok(format!("{}/{}", self.collection_of(object)?, object.name()))
    }

    fn collection_of(&self, object: &Value) -> Answer<String> {
        self.collection(&format!("{}/{}", text(&object["apiVersion"]), object.kind()), object.namespace())
    }

    fn resource(&self, kind: &str) -> Answer<Resource> {
        let known = || self.resources.lock().iter().find(|resource| resource.is(kind)).cloned();
        if let Some(resource) = known() {
            return Ok(resource);
        }
        let served = block_on(discovery::served_resources(&self.transport))?;
        *self.resources.lock() = served;
        known().ok_or_else(|| ApiError { code: 404, message: format!("the cluster has no kind {kind}") })
    }
}
