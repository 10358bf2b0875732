//! Stands in for the dashboard of every Ray cluster. KubeRay reaches it as its HTTP proxy, and so needs no cluster DNS.
//!
//! A job is `RUNNING` until the test annotates its RayJob with [`STATUS`].

use anyhow::Result;
use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::Uri;
use serde_json::json;

use super::control_plane::ControlPlane;
use crate::host::loopback;

/// What Ray says of the job: a status such as `SUCCEEDED`, and after a space any message.
pub const STATUS: &str = "sandbox.test/ray-job-status";

/// Returns its port.
pub(super) fn start(plane: &ControlPlane) -> Result<u16> {
    let ((listener, port), api) = (loopback::listen()?, plane.api.clone());
    let job_info = move |Path(id): Path<String>, uri: Uri| async move {
        let namespace = uri.host().and_then(|host| host.split('.').nth(1)).unwrap_or_default().to_owned();
        let jobs = tokio::task::spawn_blocking(move || api.list("RayJob", &namespace, "").unwrap_or_default()).await;
        let job = jobs.unwrap_or_default().into_iter().find(|job| job["status"]["jobId"] == id).unwrap_or_default();
        let said = job["metadata"]["annotations"][STATUS].as_str().unwrap_or("RUNNING");
        let (status, message) = said.split_once(' ').unwrap_or((said, ""));
        Json(json!({"submission_id": id, "status": status, "message": message}))
    };
    let routes = Router::new()
        .route("/api/jobs/{id}", get(job_info))
        .route("/api/jobs/{id}/stop", post(async || Json(json!({"stopped": true}))));
    plane.host.tasks.spawn(async move { axum::serve(listener, routes).await.expect("the dashboard keeps running") });
    Ok(port)
}
