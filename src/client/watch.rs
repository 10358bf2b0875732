//! A list and then a watch, kept up through every failure.

use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::backoff::{self, Backoff};
use super::requests::{Cluster, PAGE_SIZE};
use crate::api::meta::Key;
use crate::model::error::{ApiError, Refusal};
use crate::model::resource::{Raw, Resource};
use crate::model::store::Update;

/// The client has no read timeout, so a list could otherwise hang for ever.
const PAGE_DEADLINE: Duration = Duration::from_secs(90);

/// What to watch.
pub(crate) struct Subject {
    pub resource: Resource,
    /// "" is all.
    pub namespace: String,
    pub options: watcher::Config,
    /// Each change of this starts a new list.
    pub relists: Option<watch::Receiver<()>>,
}

impl Subject {
    pub fn all(resource: Resource) -> Self {
        Self {
            resource,
            namespace: String::new(),
            options: watcher::Config::default().page_size(PAGE_SIZE),
            relists: None,
        }
    }

    pub fn crd(name: &str) -> Self {
        Self::all(Resource::new("apiextensions.k8s.io/v1", "customresourcedefinitions")).only(&Key::cluster_wide(name))
    }

    /// "" is any.
    pub fn labelled(self, label: &str) -> Self {
        if label.is_empty() { self } else { Self { options: self.options.labels(label), ..self } }
    }

    pub fn only(self, key: &Key) -> Self {
        Self {
            namespace: key.namespace().to_owned(),
            options: self.options.fields(&format!("metadata.name={}", key.name())),
            ..self
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Listing,
    /// The first list has failed at least once.
    Refused,
    Synced,
}

/// Dropping it ends the watch.
pub(crate) struct Watch {
    progress: watch::Receiver<Progress>,
    _stop: DropGuard,
}

/// Why a watch is down, and until when at the latest.
pub(crate) struct Interruption {
    pub error: ApiError,
    pub pause: Duration,
    /// Several tries in a row have failed, so this is more than a dropped connection.
    pub is_persistent: bool,
}

type Sink = Box<dyn Fn(Result<Update, Interruption>) + Send + Sync>;

impl Watch {
    pub fn start(
        cluster: &Cluster,
        subject: Subject,
        sink: impl Fn(Result<Update, Interruption>) + Send + Sync + 'static,
    ) -> Self {
        let ((report, progress), stop) = (watch::channel(Progress::Listing), CancellationToken::new());
        let feed = follow(cluster.client.clone(), subject, report, Box::new(sink));
        tokio::spawn(stop.clone().run_until_cancelled_owned(feed));
        Self { progress, _stop: stop.drop_guard() }
    }

    pub async fn synced(&self) {
        let _ = self.progress.clone().wait_for(|progress| *progress == Progress::Synced).await;
    }

    /// Waits for the first list to end, one way or the other. Returns whether it succeeded.
    pub async fn settled(&self) -> bool {
        let mut progress = self.progress.clone();
        progress.wait_for(|progress| *progress != Progress::Listing).await.is_ok_and(|now| *now == Progress::Synced)
    }
}

async fn follow(client: kube::Client, subject: Subject, progress: watch::Sender<Progress>, sink: Sink) {
    let api = match subject.namespace.as_str() {
        "" => kube::Api::<Raw>::all_with(client, &subject.resource),
        namespace => kube::Api::namespaced_with(client, namespace, &subject.resource),
    };
    let (open, task) = (
        || watcher::watcher(api.clone(), subject.options.clone()).boxed(),
        format!("watch {}", subject.resource.plural),
    );
    let (mut events, mut listing, mut backoff, mut last_failure) = (open(), true, Backoff::default(), Instant::now());
    let mut relists = subject.relists.clone();
    loop {
        let next = tokio::select! {
            next = tokio::time::timeout(if listing { PAGE_DEADLINE } else { Duration::MAX }, events.next()) => next,
            Some(()) = async { relists.as_mut()?.changed().await.ok() } => Ok(None),
        };
        match next {
            Ok(Some(Ok(event))) => {
                listing = matches!(event, Event::Init | Event::InitApply(_));
                sink(Ok(match &event {
                    Event::Init => Update::ListBegan,
                    Event::InitApply(object) => Update::Listed(object),
                    Event::InitDone => Update::ListEnded,
                    Event::Apply(object) => Update::Watched(object),
                    Event::Delete(object) => Update::Deleted(object),
                }));
                if matches!(event, Event::InitDone) {
                    progress.send_replace(Progress::Synced);
                }
            }
            Ok(Some(Err(error))) => {
                // A watch that reconnects says nothing, so only a quiet spell shows that it has.
                if std::mem::replace(&mut last_failure, Instant::now()).elapsed() > backoff::LONGEST * 2 {
                    backoff = Backoff::default();
                }
                progress.send_if_modified(|progress| {
                    *progress == Progress::Listing && std::mem::replace(progress, Progress::Refused) != *progress
                });
                let error = cause_of(error);
                // Only a list shows that the right is back.
                if error.is(Refusal::Forbidden) {
                    events = open();
                }
                let pause = backoff.after(&task, &error);
                sink(Err(Interruption { error, pause, is_persistent: backoff.is_persistent() }));
                tokio::time::sleep(pause).await;
            }
            Ok(None) | Err(_) => events = open(),
        }
    }
}

fn cause_of(error: watcher::Error) -> ApiError {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => kube::Error::Api(status).into(),
        NoResourceVersion => ApiError::Unanswered(error.to_string()),
    }
}
