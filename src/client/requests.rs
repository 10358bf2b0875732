//! Requests, each with a deadline, and writes only while this replica leads.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use futures::AsyncReadExt;
use kube::api::{DeleteParams, GetParams, ListParams, LogParams, ObjectMeta, PatchParams, PostParams, Preconditions};
use kube::core::ObjectList;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::meta::{Key, Meta};
use crate::api::names::FIELD_MANAGER;
use crate::model::error::{ApiError, Refusal, Result, found};
use crate::model::patch::Patch;
use crate::model::request::{Selection, Verb};
use crate::model::resource::{Raw, Resource};

/// Above the 30 s that the API server gives a webhook.
const DEADLINE: Duration = Duration::from_secs(40);
pub(super) const PAGE_SIZE: u32 = 200;

pub(crate) type WritePermit = Arc<dyn Fn() -> bool + Send + Sync>;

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
        within_deadline(request, async |request| Ok(self.client.request_text(request).await?)).await
    }

    async fn send_write(&self, request: Request) -> Result<Raw> {
        if !(self.may_write)() {
            return Err(ApiError::NotLeading);
        }
        Ok(serde_json::from_str(&self.send(request).await?)?)
    }

    pub fn may_write(&self) -> bool {
        (self.may_write)()
    }

    /// For what is no object, such as discovery.
    pub async fn read_path(&self, path: &str) -> Result<String> {
        self.send(http::Request::get(path).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest)).await
    }

    pub async fn get(&self, resource: &Resource, key: &Key) -> Result<Option<Raw>> {
        let body = found(self.send(resource.requests(key.namespace()).get(key.name(), &GetParams::default())).await)?;
        Ok(body.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// A consistent list, read a page at a time.
    pub async fn list<T>(
        &self,
        resource: &Resource,
        selection: &Selection,
        read: impl Fn(&str) -> serde_json::Result<T>,
    ) -> Result<Vec<T>> {
        let mut options = ListParams::default().labels(&selection.labels).fields(&selection.fields).limit(PAGE_SIZE);
        let mut all = Vec::new();
        loop {
            let requests = resource.requests(&selection.namespace);
            let request =
                if selection.metadata_only { requests.list_metadata(&options) } else { requests.list(&options) };
            let page: ObjectList<Raw> = serde_json::from_str(&self.send(request).await?)?;
            all.extend(page.items.iter().map(|item| read(item.json())).collect::<Result<Vec<_>, _>>()?);
            options.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if options.continue_token.is_none() || selection.first_page_only {
                return Ok(all);
            }
        }
    }

    /// The metadata of the first objects of a namespace, in the order of their names, and how many there are in all.
    pub async fn first(&self, resource: &Resource, namespace: &str, count: u32) -> Result<(Vec<Meta>, usize)> {
        let request = resource.requests(namespace).list_metadata(&ListParams::default().limit(count));
        let page: ObjectList<Raw> = serde_json::from_str(&self.send(request).await?)?;
        let all = page.items.len() + page.metadata.remaining_item_count.and_then(|it| it.try_into().ok()).unwrap_or(0);
        Ok((page.items.iter().map(|item| Meta::read(item.json())).collect::<Result<_, _>>()?, all))
    }

    /// A program may log any bytes, and a limit may cut a character in two.
    pub async fn logs(&self, pod: &Key, options: &LogParams) -> Result<String> {
        let request = Resource::new("v1", "pods").requests(pod.namespace()).logs(pod.name(), options);
        let read = async |request| {
            let (mut log, mut bytes) = (std::pin::pin!(self.client.request_stream(request).await?), Vec::new());
            log.read_to_end(&mut bytes).await.map_err(|error| ApiError::Unanswered(error.to_string()))?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        within_deadline(request, read).await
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
        let request = resource.requests(namespace).create(&options, serde_json::to_vec(object)?);
        // A dry run changes nothing, so a replica that does not lead may make one.
        if dry_run { Ok(serde_json::from_str(&self.send(request).await?)?) } else { self.send_write(request).await }
    }

    pub async fn patch(&self, resource: &Resource, key: &Key, patch: &Patch) -> Result<Raw> {
        self.send_write(resource.requests(key.namespace()).patch(key.name(), &patch_options(), &typed(patch)?)).await
    }

    pub async fn patch_status(&self, resource: &Resource, key: &Key, patch: &Patch) -> Result<Raw> {
        let requests = resource.requests(key.namespace());
        self.send_write(requests.patch_subresource("status", key.name(), &patch_options(), &typed(patch)?)).await
    }

    /// Deletes the object with this UID and no other. Returns what the server says is left of it, if it existed.
    pub async fn delete(&self, resource: &Resource, key: &Key, uid: &str, force: bool) -> Result<Option<Raw>> {
        // Only in the foreground do the children go while a finalizer holds their owner.
        let takes_children = force && resource.plural != "pods";
        let options = DeleteParams {
            grace_period_seconds: force.then_some(0),
            preconditions: Some(Preconditions { uid: Some(uid.to_owned()), resource_version: None }),
            ..if takes_children { DeleteParams::foreground() } else { DeleteParams::background() }
        };
        match self.send_write(resource.requests(key.namespace()).delete(key.name(), &options)).await {
            // Usually a successor has its name. Any other conflict has left it where it was.
            Err(error) if error.is(Refusal::Conflict) => match self.get(resource, key).await? {
                Some(current) if current.uid() == uid => Err(error),
                _ => Ok(None),
            },
            answer => found(answer),
        }
    }

    /// Returns the reply, which is None only for a delete of what did not exist.
    pub async fn write(&self, resource: &Resource, key: &Key, verb: &Verb) -> Result<Option<Raw>> {
        match verb {
            Verb::Create(object) => self.create(resource, key.namespace(), object).await.map(Some),
            Verb::Patch(patch) => self.patch(resource, key, patch).await.map(Some),
            Verb::PatchStatus(patch) => self.patch_status(resource, key, patch).await.map(Some),
            Verb::Delete { uid, force } => self.delete(resource, key, uid, *force).await,
        }
    }
}

async fn within_deadline<F: Future<Output = Result<String>>>(
    request: Request,
    send: impl FnOnce(http::Request<Vec<u8>>) -> F,
) -> Result<String> {
    let request = request.map_err(|error| ApiError::Unanswered(format!("cannot build the request: {error}")))?;
    let late = |_| ApiError::Unanswered(format!("the API server did not answer within {DEADLINE:?}"));
    tokio::time::timeout(DEADLINE, send(request)).await.map_err(late)?
}

fn patch_options() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

fn typed(patch: &Patch) -> Result<kube::api::Patch<&Value>> {
    Ok(match patch {
        Patch::Merge(patch) => kube::api::Patch::Merge(patch),
        Patch::Strategic(patch) => kube::api::Patch::Strategic(patch),
        Patch::Json(operations) => {
            let operations = operations.iter().map(json_patch::PatchOperation::deserialize);
            kube::api::Patch::Json(json_patch::Patch(operations.collect::<Result<_, _>>()?))
        }
    })
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else { return Self::Unanswered(error.to_string()) };
        let refusal = match status.code {
            400 => Refusal::BadRequest,
            403 => Refusal::Forbidden,
            404 => Refusal::NotFound,
            409 if status.reason == "AlreadyExists" => Refusal::AlreadyExists,
            409 => Refusal::Conflict,
            413 => Refusal::TooLarge,
            422 if status.message.contains("no new finalizers can be added") => Refusal::Conflict,
            422 => Refusal::Invalid,
            429 => Refusal::TooManyRequests,
            500 if ["request is too large", "larger than max"].iter().any(|words| status.message.contains(words)) => {
                Refusal::TooLarge
            }
            500.. => Refusal::ServerError,
            _ => Refusal::Other,
        };
        let asked = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
        let retry_after = Duration::from_secs(asked.max((refusal == Refusal::TooManyRequests).into()).into());
        Self::Refused { refusal, message: status.message, retry_after }
    }
}

impl Resource {
    /// Builds requests, and escapes the names in them. "" is no namespace.
    fn requests(&self, namespace: &str) -> kube::core::Request {
        kube::core::Request::new(<Raw as kube::Resource>::url_path(
            self,
            Some(namespace).filter(|name| !name.is_empty()),
        ))
    }
}

impl kube::Resource for Raw {
    type DynamicType = Resource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &Resource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn group(resource: &Resource) -> Cow<'_, str> {
        resource.group().into()
    }

    fn version(resource: &Resource) -> Cow<'_, str> {
        resource.api_version.rsplit('/').next().unwrap_or_default().into()
    }

    fn plural(resource: &Resource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
