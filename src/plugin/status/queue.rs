//! What Kueue says of a job beyond its own Workload: its place in the queue, and who preempted it.

use serde::Serialize;
use serde_json::Value;

use crate::model::error::found;
use crate::model::kueue::names::JOB_UID_LABEL;
use crate::model::kueue::version::Version;
use crate::model::kueue::workload::Workload;
use crate::model::request::Selection;
use crate::plugin::session::Session;
use crate::util::json::items;
use crate::util::text::{is_dns_label, is_dns_subdomain};

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Preemptor {
    /// Such as `AppWrapper team/urgent`. Absent if it is gone, or its Workload may not be read.
    job: Option<String>,
    job_uid: String,
    cluster_queue: String,
    reason: String,
}

impl Preemptor {
    /// Kueue keeps its words after the next admission, behind "Previously: ".
    fn read(message: &str) -> Option<Self> {
        let (job_uid, rest) = message.split_once("JobUID: ")?.1.split_once(") due to ")?;
        let (reason, paths) = rest.split_once("; preemptor path: ").unwrap_or((rest, ""));
        let cluster_queue = paths.split(';').next()?.rsplit('/').next()?;
        Some(Self { job: None, job_uid: job_uid.into(), cluster_queue: cluster_queue.into(), reason: reason.into() })
    }

    pub fn words(&self) -> String {
        let queue = Some(&self.cluster_queue).filter(|it| !it.is_empty()).map(|it| format!(" in ClusterQueue {it}"));
        format!("{}{}, due to {}", self.job.as_deref().unwrap_or("a job"), queue.unwrap_or_default(), self.reason)
    }
}

pub(super) async fn preemptor(session: &Session, kueue: Version, workload: &Workload) -> Option<Preemptor> {
    let mut preemptor = Preemptor::read(workload.status.conditions.message("Preempted"))?;
    let labels = format!("{JOB_UID_LABEL}={}", preemptor.job_uid);
    // Another team's namespace is not for a member to see, and that is no gap in the report.
    for namespace in [session.namespace.as_str(), ""].into_iter().filter(|_| is_dns_label(&preemptor.job_uid)) {
        let listed =
            session.cluster.list(&kueue.workloads(), &Selection::labelled(namespace, &labels), Workload::read).await;
        let Some(Workload { metadata, .. }) = listed.unwrap_or_default().pop() else { continue };
        preemptor.job = metadata.controller().map(|job| format!("{} {}/{}", job.kind, metadata.namespace, job.name));
        break;
    }
    Some(preemptor)
}

/// Among all that wait for its ClusterQueue, from 1. Only Kueue's visibility API knows it.
pub(super) async fn place(session: &Session, kueue: Version, workload: &Workload) -> Option<i64> {
    let (namespace, queue) = (&workload.metadata.namespace, &workload.queue_name);
    if workload.holds_quota() || !workload.active || workload.is("Finished") || !is_dns_subdomain(queue) {
        return None;
    }
    let api = kueue.api_version();
    let path = format!("/apis/visibility.{api}/namespaces/{namespace}/localqueues/{queue}/pendingworkloads");
    let answer = session.optional("its place in the queue", found(session.cluster.read_path(&path).await))??;
    let pending: Value = serde_json::from_str(&answer).ok()?;
    let own = items(&pending["items"]).iter().find(|item| item["metadata"]["name"] == workload.metadata.name)?;
    own["positionInClusterQueue"].as_i64()?.checked_add(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kueues_words_name_the_queue_and_the_reason() {
        let start = "Preempted to accommodate a workload (UID: 1, JobUID: 2) due to reclamation within the cohort";
        let cases = [
            (format!("{start}; preemptor path: /all/a; preemptee path: /all/b"), Some("a job in ClusterQueue a")),
            (format!("Previously: {start}"), Some("a job")),
            (String::new(), None),
        ];
        for (message, who) in cases {
            let expected = who.map(|who| format!("{who}, due to reclamation within the cohort"));
            assert_eq!(Preemptor::read(&message).as_ref().map(Preemptor::words), expected);
        }
    }
}
