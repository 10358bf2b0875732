//! Requests, each with a deadline, and writes only while this replica leads.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, GetParams, ListParams, LogParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::ObjectList;
use serde_json::{Value, json};

use crate::api::meta::Key;
use crate::api::names::FIELD_MANAGER;
use crate::model::resource::{Raw, Resource};

/// Above the 30 s that the API server gives a webhook.
const DEADLINE: Duration = Duration::from_secs(40);
pub(super) const PAGE_SIZE: u32 = 200;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
pub(crate) type WritePermit = Arc<dyn Fn() -> bool + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("the API server did not answer within {DEADLINE:?}")]
    TimedOut,
    #[error("this replica does not lead")]
    NotLeading,
    #[error(transparent)]
    Transport(Box<kube::Error>),
    #[error("cannot build the request: {0}")]
    Request(#[from] kube::core::request::Error),
    #[error("cannot read the API server's answer: {0}")]
    Decode(#[from] serde_json::Error),
}

impl Error {
    /// The HTTP status, or 0 if there was no answer.
    pub fn code(&self) -> u16 {
        if let Self::Refused(status) = self { status.code } else { 0 }
    }

    pub fn retry_after(&self) -> Duration {
        let Self::Refused(status) = self else { return Duration::ZERO };
        let asked = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
        Duration::from_secs(asked.max((status.code == 429).into()).into())
    }
}

/// Turns "not found" into None.
pub(crate) fn found<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.code() == 404 => Ok(None),
        answer => answer.map(Some),
    }
}

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(super) client: kube::Client,
    may_write: WritePermit,
}

type Request = std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl Cluster {
    pub fn new(client: kube::Client, may_write: WritePermit) -> Self {
        Self { client, may_write }
    }

    async fn send(&self, request: Request) -> Result<String> {
        match tokio::time::timeout(DEADLINE, self.client.request_text(request?)).await {
            Ok(Ok(body)) => Ok(body),
            Ok(Err(kube::Error::Api(status))) => Err(Error::Refused(status)),
            Ok(Err(error)) => Err(Error::Transport(Box::new(error))),
            Err(_) => Err(Error::TimedOut),
        }
    }

    async fn write(&self, request: Request) -> Result<Raw> {
        if !(self.may_write)() {
            return Err(Error::NotLeading);
        }
        Ok(serde_json::from_str(&self.send(request).await?)?)
    }

    /// For what is no object, such as discovery.
    pub async fn read_path(&self, path: &str) -> Result<String> {
        self.send(http::Request::get(path).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest)).await
    }

    pub async fn get(&self, resource: &Resource, key: &Key) -> Result<Option<Raw>> {
        let body = found(self.send(resource.requests(key.namespace()).get(key.name(), &GetParams::default())).await)?;
        Ok(body.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// A consistent list, read a page at a time. An empty `namespace` or `labels` does not narrow it.
    pub async fn list<T>(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
        read: impl Fn(&Raw) -> serde_json::Result<T>,
    ) -> Result<Vec<T>> {
        let mut options = ListParams::default().labels(labels).limit(PAGE_SIZE);
        let mut all = Vec::new();
        loop {
            let page: ObjectList<Raw> =
                serde_json::from_str(&self.send(resource.requests(namespace).list(&options)).await?)?;
            all.extend(page.items.iter().map(&read).collect::<Result<Vec<_>, _>>()?);
            options.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if options.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn logs(&self, pod: &Key, options: &LogParams) -> Result<String> {
        self.send(Resource::new("v1", "pods").requests(pod.namespace()).logs(pod.name(), options)).await
    }

    /// Asks the API server a question in the form of a create that stores nothing. Any replica may.
    pub async fn review(&self, api_version: &str, kind: &str, spec: Value) -> Result<Value> {
        let resource = Resource::new(api_version, &format!("{}s", kind.to_lowercase()));
        let review = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
        let body = serde_json::to_vec(&crate::util::json::normalized(&review))?;
        let mut answer: Value =
            serde_json::from_str(&self.send(resource.requests("").create(&PostParams::default(), body)).await?)?;
        Ok(answer["status"].take())
    }

    pub async fn create(&self, resource: &Resource, namespace: &str, object: &Value) -> Result<Raw> {
        self.post(resource, namespace, object, false).await
    }

    /// What a create would store.
    pub async fn dry_run(&self, resource: &Resource, namespace: &str, object: &Value) -> Result<Raw> {
        self.post(resource, namespace, object, true).await
    }

    async fn post(&self, resource: &Resource, namespace: &str, object: &Value, dry_run: bool) -> Result<Raw> {
        let options = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) };
        self.write(resource.requests(namespace).create(&options, serde_json::to_vec(object)?)).await
    }

    /// A list is a JSON patch, and an object a merge patch.
    pub async fn patch(&self, resource: &Resource, key: &Key, patch: Value) -> Result<Raw> {
        self.write(resource.requests(key.namespace()).patch(key.name(), &patch_options(), &typed(patch)?)).await
    }

    pub async fn patch_status(&self, resource: &Resource, key: &Key, patch: Value) -> Result<Raw> {
        let requests = resource.requests(key.namespace());
        self.write(requests.patch_subresource("status", key.name(), &patch_options(), &typed(patch)?)).await
    }

    /// Deletes the object with this UID and no other. Returns what the server says is left of it, if it existed.
    pub async fn delete(&self, resource: &Resource, key: &Key, uid: &str, force: bool) -> Result<Option<Raw>> {
        let options = DeleteParams {
            grace_period_seconds: force.then_some(0),
            preconditions: Some(Preconditions { uid: Some(uid.to_owned()), resource_version: None }),
            ..DeleteParams::background()
        };
        match self.write(resource.requests(key.namespace()).delete(key.name(), &options)).await {
            // Usually a successor has its name. Any other conflict has left it where it was.
            Err(error) if error.code() == 409 => match self.get(resource, key).await? {
                Some(current) if current.uid() == uid => Err(error),
                _ => Ok(None),
            },
            answer => found(answer),
        }
    }
}

fn patch_options() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

fn typed(patch: Value) -> Result<Patch<Value>> {
    Ok(if patch.is_array() { Patch::Json(serde_json::from_value(patch)?) } else { Patch::Merge(patch) })
}
