//! `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::StatusCode;
use tokio::sync::watch;

use crate::operator::metrics::Metrics;

#[derive(Clone, Copy)]
pub(in crate::runtime) enum Stage {
    AwaitingCertificate,
    AwaitingCrd,
    FillingCaches,
    Ready,
    Draining,
}

/// Neither probe asks the API server: restarting the operator would not end an outage there.
pub(in crate::runtime) fn routes(stage: watch::Receiver<Stage>, metrics: Arc<Metrics>) -> Router {
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness)).with_state((stage, metrics))
}

async fn readiness(
    State((stage, metrics)): State<(watch::Receiver<Stage>, Arc<Metrics>)>,
) -> (StatusCode, &'static str) {
    match *stage.borrow() {
        Stage::AwaitingCertificate => (StatusCode::SERVICE_UNAVAILABLE, "waiting for a certificate\n"),
        Stage::AwaitingCrd => (StatusCode::SERVICE_UNAVAILABLE, "waiting for this release's CRD\n"),
        Stage::FillingCaches => (StatusCode::SERVICE_UNAVAILABLE, "filling the caches\n"),
        Stage::Ready if metrics.is_blind() => (StatusCode::SERVICE_UNAVAILABLE, "may not watch AppWrappers or pods\n"),
        Stage::Ready => (StatusCode::OK, "ok\n"),
        Stage::Draining => (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n"),
    }
}
