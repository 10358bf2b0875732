//! The endpoint that gives pods their agents. It never refuses one, and the API server goes on if it does not answer.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::api::meta::Key;
use crate::api::names;
use crate::model::agents::injection::inject;
use crate::model::components::affinity::{attract, exclude};
use crate::operator::cluster_io::ClusterIo;
use crate::reconcile::io::Io;
use crate::util::json::text;

/// A larger pod goes without an agent.
const BODY_LIMIT: usize = 512 << 10;

type Injector = (Arc<ClusterIo>, watch::Receiver<String>);

pub(in crate::operator) fn routes(io: Arc<ClusterIo>, authorities: watch::Receiver<String>) -> Router {
    let route = post(answer).layer(DefaultBodyLimit::max(BODY_LIMIT));
    Router::new().route(names::INJECTING_PATH, route).with_state((io, authorities))
}

async fn answer(State((io, authorities)): State<Injector>, Json(review): Json<Value>) -> Json<Value> {
    let (request, mut pod) = (&review["request"], review["request"]["object"].clone());
    let key = Key::new(text(&request["namespace"]), text(&pod["metadata"]["labels"][names::APPWRAPPER_LABEL]));
    let wanted = {
        let world = io.world();
        let job = world.appwrappers.get(&key).filter(|job| !job.status.agent_withdrawn);
        job.zip(world.agents.access.clone()).map(|(job, access)| {
            // A replacement comes from a template that is older than the fault.
            let policy = world.policy(&job.metadata);
            let exclusions = job.status.is_restarting_in_place().then(|| world.exclusions(job, &policy, io.now()));
            (job.clone(), access, policy.progress_pattern, exclusions.unwrap_or_default())
        })
    };
    if let Some((job, access, pattern, exclusions)) = wanted {
        exclude(&mut pod, &exclusions);
        attract(&mut pod, &job.status.attempt.spare_nodes);
        inject(&mut pod, &access, &authorities.borrow(), pattern.as_deref(), &job.status);
    }
    let patch =
        base64::engine::general_purpose::STANDARD.encode(json_patch::diff(&request["object"], &pod).to_string());
    let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
