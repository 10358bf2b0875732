//! `/metrics`, and who may read it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use tracing::warn;

use crate::operator::metrics::Metrics;
use crate::runtime::client::within;

const PATH: &str = "/metrics";
const REVIEW_DEADLINE: Duration = Duration::from_secs(10);

pub(in crate::runtime) fn open_routes(metrics: Arc<Metrics>) -> Router {
    Router::new().route(PATH, get(async move || ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics.render())))
}

/// Answers only those whom the cluster's RBAC allows to get `/metrics`.
pub(in crate::runtime) fn guarded_routes(metrics: Arc<Metrics>, client: Client) -> Router {
    open_routes(metrics).route_layer(from_fn_with_state(client, guard))
}

enum Access {
    Granted,
    UnknownToken,
    Denied,
}

async fn guard(State(client): State<Client>, request: Request, next: Next) -> Response {
    let access = match bearer_token(&request) {
        Some(token) => within(REVIEW_DEADLINE, review(client, token)).await,
        None => Ok(Access::UnknownToken),
    };
    match access {
        Ok(Access::Granted) => return next.run(request).await,
        Ok(Access::UnknownToken) => (StatusCode::UNAUTHORIZED, "send a bearer token that the cluster accepts\n"),
        Ok(Access::Denied) => (StatusCode::FORBIDDEN, "bind the ClusterRole appwrapper-metrics-reader to this user\n"),
        Err(error) => {
            warn!("cannot check a scraper's rights: {error:#}");
            (StatusCode::SERVICE_UNAVAILABLE, "cannot check the token with the API server\n")
        }
    }
    .into_response()
}

fn bearer_token(request: &Request) -> Option<String> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
}

async fn review(client: Client, token: String) -> Result<Access> {
    let who = TokenReview { spec: TokenReviewSpec { token: Some(token), audiences: None }, ..TokenReview::default() };
    let identity = Api::all(client.clone()).create(&PostParams::default(), &who).await?.status.unwrap_or_default();
    let (Some(true), Some(user)) = (identity.authenticated, identity.user) else { return Ok(Access::UnknownToken) };
    let may = SubjectAccessReview {
        spec: SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(NonResourceAttributes { path: Some(PATH.into()), verb: Some("get".into()) }),
            resource_attributes: None,
        },
        ..SubjectAccessReview::default()
    };
    let verdict = Api::all(client).create(&PostParams::default(), &may).await?.status;
    Ok(if verdict.is_some_and(|verdict| verdict.allowed) { Access::Granted } else { Access::Denied })
}
