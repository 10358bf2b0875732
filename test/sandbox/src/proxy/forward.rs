//! The path of one request through the proxy.

use std::io;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use serde_json::Value;

use super::{Call, Fault, Shared, Write, status, watches};

pub async fn handle(State(proxy): State<Arc<Shared>>, request: Request) -> Response {
    forward(&proxy, request).await.unwrap_or_else(|_| broken_connection())
}

async fn forward(proxy: &Shared, request: Request) -> anyhow::Result<Response> {
    let call = Call::parse(request.method(), request.uri());
    if proxy.hidden.lock().iter().any(|hidden| hidden.covers(request.uri().path())) {
        return refusal(404);
    }
    let (mut head, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await?;
    let credentials = head.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()).unwrap_or_default();
    let sender = proxy.replicas.lock().get(credentials).and_then(|replica| replica.upgrade());

    // A test that stages the failure of a write does not mean the webhook's trial of it.
    let is_trial = call.resource != "appwrappers" && head.uri.query().is_some_and(|query| query.contains("dryRun="));
    let fault = if is_trial { None } else { proxy.rules.fault(&call, false) };
    match fault {
        Some(Fault::Refuse(code)) => return refusal(code),
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        _ => {}
    }
    for header in [HOST, ACCEPT_ENCODING, TRANSFER_ENCODING] {
        head.headers.remove(header);
    }
    let response = proxy.upstream.send(Request::from_parts(head, body.to_vec())).await?;
    if is_trial {
        return Ok(response);
    }
    if call.is_write() {
        proxy.writes.lock().push(Write {
            call: call.clone(),
            code: response.status().as_u16(),
            pid: sender.as_ref().map(|replica| replica.pid()),
            body: String::from_utf8_lossy(&body).into_owned(),
        });
    }

    match fault.or_else(|| response.status().is_success().then(|| proxy.rules.fault(&call, true))?) {
        Some(Fault::KillOperator) => {
            sender.inspect(|replica| replica.kill());
            Ok(broken_connection())
        }
        Some(Fault::DropReply) => Ok(broken_connection()),
        _ if !response.status().is_success() => Ok(response),
        _ if call.verb == "watch" => Ok(response.map(|events| watches::relay(proxy, call, events))),
        _ if call.resource.is_empty() => without_hidden_versions(proxy, response).await,
        _ => Ok(response),
    }
}

async fn without_hidden_versions(proxy: &Shared, response: Response) -> anyhow::Result<Response> {
    let hidden = proxy.hidden.lock().clone();
    if hidden.is_empty() {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let mut document: Value = serde_json::from_slice(&to_bytes(body, usize::MAX).await?)?;
    hidden.iter().for_each(|version| version.erase_from(&mut document));
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(TRANSFER_ENCODING);
    Ok(Response::from_parts(head, document.to_string().into()))
}

fn refusal(code: u16) -> anyhow::Result<Response> {
    Ok((StatusCode::from_u16(code)?, Json(status(code))).into_response())
}

/// A body that fails makes the server close the connection.
fn broken_connection() -> Response {
    let failure = Err::<Vec<u8>, _>(io::Error::from(io::ErrorKind::ConnectionReset));
    (StatusCode::BAD_GATEWAY, Body::from_stream(futures::stream::iter([failure]))).into_response()
}
