//! The Workloads of many AppWrappers, kept up to date.

use std::collections::HashMap;
use std::sync::Arc;

use super::session::Session;
use super::why::Queueing;
use crate::api::appwrapper::AppWrapper;
use crate::client::cache::Cache;
use crate::client::watch::Subject;
use crate::model::kueue::names::JOB_UID_LABEL;
use crate::model::kueue::workload::Workload;

/// None without Kueue.
pub(super) struct Queues(Option<(Cache<Workload>, bool)>);

pub(super) struct Workloads {
    /// None without Kueue, and false if they may not be read.
    are_known: Option<bool>,
    by_owner: HashMap<String, Arc<Workload>>,
}

impl Queues {
    /// An empty `namespace` is all.
    pub async fn watch(session: &Session, namespace: &str, only: Option<&AppWrapper>) -> Self {
        let Some(Some(kueue)) = session.optional("Kueue's API", session.discovery.kueue().await) else {
            return Self(None);
        };
        let labels = only.map(|only| format!("{JOB_UID_LABEL}={}", only.metadata.uid)).unwrap_or_default();
        let subject = Subject { namespace: namespace.to_owned(), ..Subject::all(kueue.workloads()).labelled(&labels) };
        let cache = session.watch(subject, Workload::read);
        let are_known = cache.settled().await;
        Self(Some((cache, are_known)))
    }

    pub fn now(&self) -> Workloads {
        let all = self.0.iter().flat_map(|(cache, _)| cache.all());
        Workloads {
            are_known: self.0.as_ref().map(|(_, are_known)| *are_known),
            by_owner: all.filter_map(|workload| Some((workload.owner()?.uid.clone(), workload))).collect(),
        }
    }
}

impl Workloads {
    pub fn of(&self, appwrapper: &AppWrapper) -> Queueing {
        let Some(are_known) = self.are_known else { return Queueing::NotQueued };
        Queueing::new(appwrapper, are_known.then(|| self.by_owner.get(&appwrapper.metadata.uid).cloned()))
    }
}
