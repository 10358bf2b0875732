//! What the webhooks learn by dry runs. No submission is refused for an answer, or for the lack of one.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout, timeout_at};

use crate::client::trials;
use crate::decide::admission::findings::Findings;
use crate::decide::admission::review::Submission;
use crate::model::error::Refusal;
use crate::model::kueue::names::PRIORITY_LABEL;
use crate::model::resource::Resource;
use crate::operator::budget::{Budgets, Limit};
use crate::operator::cluster_io::ClusterIo;
use crate::operator::monitors::kueue_mode::PROBE_NAME;

/// Past this, a namespace's submissions go untried, so that a burst does not double the API server's load.
const TRIED: Limit = Limit { at_once: 4, in_a_second: 5 };
const PATIENCE: Duration = Duration::from_secs(3);
const TRUSTED_FOR: Duration = Duration::from_secs(10);

pub(super) struct DryRuns {
    io: Arc<ClusterIo>,
    budgets: Mutex<Budgets>,
    /// The answer, and until when it is trusted.
    defaults_priority: Mutex<(bool, Instant)>,
}

impl DryRuns {
    pub fn new(io: Arc<ClusterIo>) -> Self {
        Self { io, budgets: Mutex::default(), defaults_priority: Mutex::new((false, Instant::now())) }
    }

    /// Warns of what the cluster would refuse. The submitter's right to create each kind must have been checked.
    pub async fn warn(&self, findings: &mut Findings, submission: &Submission, deadline: Instant) {
        let (Submission { namespace, trials, .. }, now) = (submission, Instant::now());
        if trials.components.is_empty() || !findings.refusals.is_empty() {
            return;
        }
        let Some(_ticket) = self.budgets.lock().await.admit(Some(namespace.clone()), TRIED, now.into_std()) else {
            return;
        };
        let answers = futures::future::join(
            trials::objections(&self.io.cluster, &self.io.discovery, namespace, trials),
            trials::excesses(&self.io.cluster, namespace, trials),
        );
        let Ok((objections, excesses)) = timeout_at(deadline.min(now + PATIENCE), answers).await else { return };
        for objection in objections {
            // A missing right has its own warning, and a webhook with side effects takes no dry run.
            let is_beside =
                ["cannot create resource", "dry run"].iter().any(|it| objection.error.to_string().contains(it));
            if matches!(objection.error.refusal(), Some(Refusal::Invalid | Refusal::Forbidden | Refusal::BadRequest))
                && !is_beside
            {
                findings.warn(&objection.field, &objection);
            }
        }
        excesses.into_iter().flatten().for_each(|words| findings.warn("spec.components", words));
    }

    /// Whether Kueue gives unlabelled jobs its default priority class. That is a feature gate, which only a Job shows.
    pub async fn kueue_defaults_priority(&self) -> bool {
        let mut kept = self.defaults_priority.lock().await;
        if kept.1 <= Instant::now() {
            let pod = json!({"restartPolicy": "Never", "containers": [{"name": "probe", "image": "probe"}]});
            let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": PROBE_NAME}, "spec": {"template": {"spec": pod}}});
            let jobs = Resource::new("batch/v1", "jobs");
            let answer =
                timeout(PATIENCE, self.io.cluster.dry_run(&jobs, "default", &job)).await.ok().and_then(Result::ok);
            let answer = answer.and_then(|job| serde_json::from_str::<Value>(job.json()).ok());
            *kept = (
                answer.map_or(kept.0, |job| job["metadata"]["labels"][PRIORITY_LABEL].is_string()),
                Instant::now() + TRUSTED_FOR,
            );
        }
        kept.0
    }
}
