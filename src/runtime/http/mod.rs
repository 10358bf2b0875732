//! The three servers: webhooks, metrics and probes.

pub(super) mod metrics;
pub(super) mod probes;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Handle, Server};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::certificates::ServingCertificate;
use crate::config::bind_address::BindAddress;

/// The API server gives up on a webhook after this long anyway.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

/// Opens the port, unless it is turned off.
pub(super) async fn listen(address: &BindAddress) -> Result<Option<TcpListener>> {
    let BindAddress::On { host, port } = address else { return Ok(None) };
    let listener = if host.is_empty() {
        // The first takes IPv4 too; the second is for a kernel without IPv6.
        let wildcards: [SocketAddr; 2] = [(Ipv6Addr::UNSPECIFIED, *port).into(), (Ipv4Addr::UNSPECIFIED, *port).into()];
        TcpListener::bind(wildcards.as_slice()).await
    } else {
        TcpListener::bind(address.to_string()).await
    };
    listener.map(Some).with_context(|| format!("cannot listen on {address}"))
}

pub(super) fn tls(certificate: &ServingCertificate, http2: bool) -> Result<RustlsConfig> {
    let mut config = certificate.server_config()?;
    if http2 {
        config.alpn_protocols.push(b"h2".into());
    }
    config.alpn_protocols.push(b"http/1.1".into());
    Ok(RustlsConfig::from_config(Arc::new(config)))
}

/// Serves until `stop`, then finishes the requests in flight.
pub(super) async fn serve(
    purpose: &'static str,
    listener: TcpListener,
    routes: Router,
    tls: Option<RustlsConfig>,
    stop: CancellationToken,
) -> Result<()> {
    info!(address = %listener.local_addr()?, tls = tls.is_some(), "serving {purpose}");
    let handle = Handle::new();
    let server = Server::<SocketAddr>::from_listener(listener).handle(handle.clone());
    tokio::spawn(async move {
        stop.cancelled().await;
        handle.graceful_shutdown(Some(DRAIN_DEADLINE));
    });
    let routes = routes.into_make_service();
    let outcome = match tls {
        Some(tls) => {
            // A client could otherwise speak HTTP/2 without having negotiated it.
            let offers_http2 = tls.get_inner().alpn_protocols.iter().any(|protocol| protocol == b"h2");
            let server = if offers_http2 { server } else { server.http1_only() };
            server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new())).serve(routes).await
        }
        None => server.http1_only().serve(routes).await,
    };
    outcome.with_context(|| format!("cannot serve {purpose}"))
}
