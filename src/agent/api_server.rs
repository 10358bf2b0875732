//! Asking the API server whether the pod still exists, which it does while the pod's own token is accepted.

use std::fs;
use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::util::crypto;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_DIAL: Duration = Duration::from_secs(2);

pub(super) fn connect(
    address: SocketAddr,
    host: &str,
    authorities: &str,
    patience: Duration,
) -> Result<StreamOwned<ClientConnection, TcpStream>> {
    let socket = TcpStream::connect_timeout(&address, LONGEST_DIAL)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(patience))?;
    socket.set_write_timeout(Some(patience))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities.as_bytes()).flatten());
    let config = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
    Ok(StreamOwned::new(ClientConnection::new(config, host.to_owned().try_into()?)?, socket))
}

/// Every account may read `/api`, and nobody without one.
pub(super) fn accepts_the_pod() -> Result<bool> {
    let (host, port) = (std::env::var("KUBERNETES_SERVICE_HOST")?, std::env::var("KUBERNETES_SERVICE_PORT")?);
    let (address, read) =
        ((host.parse::<IpAddr>()?, port.parse()?).into(), |name| fs::read_to_string(format!("{ACCOUNT}/{name}")));
    let (token, mut stream) = (read("token")?, connect(address, &host, &read("ca.crt")?, PATIENCE)?);
    let request = format!(
        "GET /api HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {}\r\nConnection: close\r\n\r\n",
        token.trim()
    );
    stream.write_all(request.as_bytes())?;
    let mut status = [0; 12];
    stream.read_exact(&mut status)?;
    Ok(status.ends_with(b" 200"))
}
