//! The two admission endpoints.

pub(crate) mod cluster_checks;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use futures::TryStreamExt;
use http::StatusCode;
use kube::core::admission::{AdmissionResponse, AdmissionReview};
use kube::core::response::{StatusCause, StatusDetails};
use kube::core::{DynamicObject, Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::cluster_io::ClusterIo;
use super::monitors::kueue_mode::PROBE_NAME;
use super::watches::Watches;
use super::webhooks::cluster_checks::{ClusterChecks, User};
use crate::api::appwrapper::AppWrapper;
use crate::api::names;
use crate::config::settings::Mode;
use crate::decide::admission::findings::Findings;
use crate::decide::admission::mutate::{Mutator, Requester};
use crate::decide::admission::{patch, validate};
use crate::decide::kueue::defaults;
use crate::reconcile::io::Io;

/// The API server takes objects of up to 3 MiB, and an update carries two.
const BODY_LIMIT: usize = 7 << 20;
const MOST_REFUSALS_SHOWN: usize = 30;

struct Webhooks {
    io: Arc<ClusterIo>,
    watches: Arc<Watches>,
    checks: ClusterChecks,
}

#[derive(Clone, Copy)]
enum Hook {
    Mutating,
    Validating,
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
    let webhooks = Arc::new(Webhooks { checks: ClusterChecks::new(io.clone()), io, watches });
    let route = |hook| {
        post(move |State(webhooks): State<Arc<Webhooks>>, body: Body| async move { webhooks.serve(hook, body).await })
    };
    Router::new()
        .route("/mutate-workload-codeflare-dev-v1beta2-appwrapper", route(Hook::Mutating))
        .route("/validate-workload-codeflare-dev-v1beta2-appwrapper", route(Hook::Validating))
        .with_state(webhooks)
}

impl Webhooks {
    async fn serve(&self, hook: Hook, body: Body) -> Result<Json<AdmissionReview<DynamicObject>>, Unanswerable> {
        let (metrics, name) =
            (&self.io.metrics, if matches!(hook, Hook::Mutating) { "mutating" } else { "validating" });
        let _timer = metrics.webhook_duration.with_label_values(&[name]).start_timer();
        let count = |result| metrics.webhook_requests.with_label_values(&[name, result]).inc();
        let body = read_body(body).await.inspect_err(|_| count("error"))?;
        let Review { request } = serde_json::from_slice(&body).map_err(|error| {
            count("error");
            unanswerable(StatusCode::BAD_REQUEST, &format!("not an AdmissionReview: {error}"))
        })?;
        // An empty cache would let a queued job through unsuspended.
        self.watches.synced().await;
        let response = self.answer(hook, &request).await;
        count(if response.allowed { "allowed" } else { "refused" });
        Ok(Json(response.into_review()))
    }

    async fn answer(&self, hook: Hook, request: &Request<'_>) -> AdmissionResponse {
        let mut allowed = AdmissionResponse::invalid("");
        (allowed.uid, allowed.allowed, allowed.result) = (request.uid.clone(), true, Status::default());
        let read = |object: &RawValue| {
            serde_path_to_error::deserialize::<_, AppWrapper>(&mut serde_json::Deserializer::from_str(object.get()))
        };
        let (old, mut new) = match (request.old_object.map(read).transpose(), request.object.map(read)) {
            (Ok(old), Some(Ok(new))) => (old, new),
            // What is stored already must stay removable and mendable.
            (Err(_), _) | (_, None) => return allowed,
            (_, Some(Err(error))) => return allowed.deny(format!("the AppWrapper cannot be read: {error}")),
        };
        new.metadata.namespace.clone_from(&request.namespace);
        if request.dry_run && new.metadata.name == PROBE_NAME && self.checks.is_operator(&request.user_info).await {
            return allowed;
        }
        match hook {
            // There may be no spec to patch, and validation has the better words for that.
            Hook::Mutating if new.spec.components.is_empty() => allowed,
            Hook::Mutating => {
                let operations = patch::between(&new, &self.mutate(request, old.as_ref(), &new));
                match serde_json::from_value(operations.into()) {
                    Ok(json_patch::Patch(operations)) if !operations.is_empty() => allowed
                        .clone()
                        .with_patch(json_patch::Patch(operations))
                        .unwrap_or_else(|error| allowed.deny(error)),
                    Ok(_) => allowed,
                    Err(error) => allowed.deny(error),
                }
            }
            Hook::Validating => verdict(allowed, &new, self.validate(request, old.as_ref(), &new).await),
        }
    }

    fn mutate(&self, request: &Request, old: Option<&AppWrapper>, new: &AppWrapper) -> AppWrapper {
        let (rules, user, world) = (&self.io.rules, &request.user_info, self.io.world());
        let field_manager = crate::util::json::text(&request.options["fieldManager"]);
        let mutator = Mutator {
            settings: &rules.settings,
            kinds: &rules.kinds,
            rules: &rules.health,
            mode: world.kueue.mode,
            catalog: &world.kueue.catalog,
            requester: Requester { name: &user.username, uid: &user.uid, field_manager },
        };
        old.map_or_else(|| mutator.on_create(new), |old| mutator.on_update(old, new))
    }

    async fn validate(&self, request: &Request<'_>, old: Option<&AppWrapper>, new: &AppWrapper) -> Findings {
        let mut findings =
            old.map_or_else(|| validate::on_create(new, &self.io.rules.kinds), |old| validate::on_update(old, new));
        if self.io.world().kueue.mode == Some(Mode::External) {
            for (label, problem) in defaults::label_problems(old, new, &self.io.world().kueue.catalog) {
                findings.refuse(format!("metadata.labels[{label}]"), problem);
            }
        }
        self.checks.complete(&mut findings, new, &request.user_info).await;
        findings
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
    let (mut chunks, mut kept) = (body.into_data_stream(), Some(Vec::new()));
    let broken = |error: axum::Error| unanswerable(StatusCode::BAD_REQUEST, &error.to_string());
    while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
        kept = kept.filter(|kept| kept.len() + chunk.len() <= BODY_LIMIT);
        kept.iter_mut().for_each(|kept| kept.extend_from_slice(&chunk));
    }
    kept.ok_or_else(|| {
        let problem = format!(
            "the AppWrapper is too large: its review exceeds {} MiB; move bulky data to a volume or an image",
            BODY_LIMIT >> 20
        );
        unanswerable(StatusCode::PAYLOAD_TOO_LARGE, &problem)
    })
}

fn verdict(mut response: AdmissionResponse, appwrapper: &AppWrapper, findings: Findings) -> AdmissionResponse {
    response.warnings = Some(findings.warnings).filter(|warnings| !warnings.is_empty());
    if findings.refusals.is_empty() {
        return response;
    }
    let shown = findings.refusals.into_iter().take(MOST_REFUSALS_SHOWN);
    let causes: Vec<_> = shown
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
    let (name, group, kind) = (appwrapper.metadata.name.clone(), names::GROUP.into(), names::KIND.into());
    response.result.details =
        Some(StatusDetails { name, group, kind, causes, uid: String::new(), retry_after_seconds: 0 });
    response
}
