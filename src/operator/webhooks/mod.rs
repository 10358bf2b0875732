//! The admission endpoints for AppWrappers.

pub(crate) mod cluster_checks;
mod dry_runs;
pub(super) mod pods;

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use futures::TryStreamExt;
use futures::future::OptionFuture;
use http::StatusCode;
use kube::core::admission::{AdmissionResponse, AdmissionReview};
use kube::core::response::{StatusCause, StatusDetails};
use kube::core::{DynamicObject, Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::cluster_io::ClusterIo;
use super::monitors::kueue_mode::PROBE_NAME;
use super::watches::Watches;
use super::webhooks::cluster_checks::{ClusterChecks, DEADLINE, User};
use super::webhooks::dry_runs::DryRuns;
use crate::api::names;
use crate::config::settings::Mode;
use crate::decide::admission::findings::Findings;
use crate::decide::admission::limits;
use crate::decide::admission::mutate::Requester;
use crate::decide::admission::review::{Hook, Outcome, Reviewer};
use crate::model::components::references::References;
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::kueue::names::DEFAULT_PRIORITY_CLASS;
use crate::reconcile::io::Io;
use crate::reconcile::references;

/// The API server takes objects of up to 3 MiB, and an update carries two.
const BODY_LIMIT: usize = 7 << 20;
/// Larger reviews take turns, which bounds the memory in flight, and leave the other threads to everybody else.
const HEAVY_BYTES: usize = 64 << 10;
const HEAVY_AT_ONCE: usize = 2;

struct Webhooks {
    io: Arc<ClusterIo>,
    watches: Arc<Watches>,
    checks: ClusterChecks,
    dry_runs: DryRuns,
    heavy_turns: Semaphore,
}

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

/// The objects stay text until the UID is known, so that one which cannot be read still gets a proper answer.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    user_info: User,
    #[serde(default)]
    options: Value,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

pub(super) fn routes(io: Arc<ClusterIo>, watches: Arc<Watches>) -> Router {
    let webhooks = Arc::new(Webhooks {
        checks: ClusterChecks::new(io.clone()),
        dry_runs: DryRuns::new(io.clone()),
        io,
        watches,
        heavy_turns: Semaphore::new(HEAVY_AT_ONCE),
    });
    let route = |hook| {
        post(move |State(webhooks): State<Arc<Webhooks>>, body: Body| async move { webhooks.serve(hook, body).await })
    };
    Router::new()
        .route(names::MUTATING_PATH, route(Hook::Mutating))
        .route(names::VALIDATING_PATH, route(Hook::Validating))
        .with_state(webhooks)
}

impl Webhooks {
    async fn serve(&self, hook: Hook, body: Body) -> Result<Json<AdmissionReview<DynamicObject>>, Unanswerable> {
        let (metrics, name) =
            (&self.io.metrics, if matches!(hook, Hook::Mutating) { "mutating" } else { "validating" });
        let _timer = metrics.webhook_duration.with_label_values(&[name]).start_timer();
        let answer = self.answer(hook, body).await;
        let result = answer.as_ref().map_or("error", |answer| if answer.allowed { "allowed" } else { "refused" });
        metrics.webhook_requests.with_label_values(&[name, result]).inc();
        Ok(Json(answer?.into_review()))
    }

    async fn answer(&self, hook: Hook, body: Body) -> Result<AdmissionResponse, Unanswerable> {
        // An empty world would let a queued job through unsuspended.
        self.watches.synced().await;
        let is_heavy = body.size_hint().exact().is_none_or(|size| size > HEAVY_BYTES as u64);
        let turn = OptionFuture::from(is_heavy.then(|| self.heavy_turns.acquire())).await;
        let body = read_body(body).await?;
        let (mut references, deadline) = (References::default(), Instant::now() + DEADLINE);
        let (mode, mut catalog) = {
            let kueue = &self.io.world().kueue;
            (kueue.mode, kueue.catalog.clone())
        };
        let may_default = matches!(hook, Hook::Mutating)
            && mode == Some(Mode::External)
            && catalog.get(Kind::WorkloadPriorityClass, DEFAULT_PRIORITY_CLASS).is_some();
        if may_default && self.dry_runs.kueue_defaults_priority().await {
            Arc::make_mut(&mut catalog).defaults_priority = true;
        }
        let (mut response, user, outcome) = loop {
            let mut judge = || self.judge(hook, &body, mode, &catalog, &mut references);
            let (response, namespace, user, outcome) =
                if is_heavy { tokio::task::block_in_place(judge) } else { judge() }?;
            let read = tokio::time::timeout_at(deadline, references::read(&*self.io, &namespace, &mut references));
            let error = match read.await {
                Ok(Ok(true)) => continue,
                Ok(Ok(false)) => break (response, user, outcome),
                Ok(Err(error)) => error.to_string(),
                Err(late) => late.to_string(),
            };
            let problem = format!("cannot read the runtimes and claims that its templates name ({error}); try again");
            break (response, user, Outcome::Unreadable(problem));
        };
        drop((body, turn));
        (response.allowed, response.result) = (true, Status::default());
        Ok(match outcome {
            _ if user.may_be_probing && self.checks.is_operator(&user).await => response,
            Outcome::Unreadable(problem) => response.deny(problem),
            Outcome::Patch(operations) if operations.is_empty() => response,
            Outcome::Patch(operations) => match serde_json::from_value(operations.into()) {
                Ok(patch) => response.clone().with_patch(patch).unwrap_or_else(|error| response.deny(error)),
                Err(error) => response.deny(error),
            },
            Outcome::Findings(submission, mut findings) => {
                self.checks.complete(&mut findings, &submission, &user).await;
                self.dry_runs.warn(&mut findings, &submission, deadline).await;
                verdict(response, &submission.name, findings)
            }
        })
    }

    fn judge(
        &self,
        hook: Hook,
        body: &[u8],
        mode: Option<Mode>,
        catalog: &Catalog,
        references: &mut References,
    ) -> Result<(AdmissionResponse, String, User, Outcome), Unanswerable> {
        let Review { request } = serde_json::from_slice(body)
            .map_err(|error| unanswerable(StatusCode::BAD_REQUEST, &format!("not an AdmissionReview: {error}")))?;
        let (mut user, object) = (request.user_info, request.object.map_or("", RawValue::get));
        user.may_be_probing = request.dry_run && request.name == PROBE_NAME;
        let field_manager = crate::util::json::text(&request.options["fieldManager"]);
        let reviewer = Reviewer {
            rules: &self.io.rules(),
            mode,
            catalog,
            has_queued_parent: &|child| self.io.world().kueue.parents.has_parent(child),
            policy_of: &|metadata| self.io.world().policy(metadata),
            seed: self.io.random(),
            requester: Requester { name: &user.username, uid: &user.uid, field_manager },
            references,
        };
        let outcome = reviewer.review(hook, &request.namespace, request.old_object.map(RawValue::get), object);
        let mut response = AdmissionResponse::invalid("");
        response.uid = request.uid;
        Ok((response, request.namespace, user, outcome))
    }
}

/// For a review whose UID is not known. The API server passes on the message of a `Status`, and drops plain text.
type Unanswerable = (StatusCode, Json<Value>);

fn unanswerable(code: StatusCode, message: &str) -> Unanswerable {
    let status =
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message});
    (code, Json(status))
}

/// Reads on past the limit, keeping nothing: a sender that is cut off reports a broken connection, not our reason.
async fn read_body(body: Body) -> Result<Vec<u8>, Unanswerable> {
    let mut kept = Vec::with_capacity(body.size_hint().lower().min(BODY_LIMIT as u64) as usize);
    let (mut chunks, mut size) = (body.into_data_stream(), 0);
    let broken = |error: axum::Error| unanswerable(StatusCode::BAD_REQUEST, &error.to_string());
    while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
        size += chunk.len();
        if size <= BODY_LIMIT {
            kept.extend_from_slice(&chunk);
        }
    }
    if size > BODY_LIMIT {
        Err(unanswerable(StatusCode::PAYLOAD_TOO_LARGE, &limits::too_large(size)))
    } else {
        Ok(kept)
    }
}

fn verdict(mut response: AdmissionResponse, name: &str, findings: Findings) -> AdmissionResponse {
    response.warnings = Some(findings.warnings).filter(|warnings| !warnings.is_empty());
    if findings.refusals.is_empty() {
        return response;
    }
    let causes: Vec<_> = findings
        .refusals
        .into_iter()
        .map(|refusal| StatusCause {
            reason: "FieldValueInvalid".into(),
            field: refusal.field,
            message: refusal.problem,
        })
        .collect();
    let lines: Vec<String> = causes.iter().map(|cause| format!("{}: {}", cause.field, cause.message)).collect();
    // As the API server's own validation answers, which kubectl prints one problem to a line.
    let mut response = response.deny(lines.join("; "));
    (response.result.code, response.result.reason) = (422, "Invalid".into());
    let (name, group, kind) = (name.to_owned(), names::GROUP.into(), names::KIND.into());
    response.result.details =
        Some(StatusDetails { name, group, kind, causes, uid: String::new(), retry_after_seconds: 0 });
    response
}
