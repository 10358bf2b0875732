//! The certificate that the servers present. It is swapped between handshakes, so no connection is cut.

use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tracing::info;

use crate::util::crypto;

#[derive(Clone, Debug)]
pub(in crate::runtime) struct ServingCertificate {
    current: watch::Sender<Option<Arc<CertifiedKey>>>,
    /// The CAs that those who call should trust, in PEM.
    pub authorities: watch::Sender<String>,
    expiry: prometheus::IntGauge,
}

impl ServingCertificate {
    pub fn new(expiry: prometheus::IntGauge) -> Self {
        Self { current: watch::Sender::new(None), authorities: watch::Sender::default(), expiry }
    }

    /// Returns once there is a certificate to present.
    pub async fn loaded(&self) {
        let mut changes = self.current.subscribe();
        while changes.borrow_and_update().is_none() && changes.changed().await.is_ok() {}
    }

    /// A TLS configuration that always presents the current certificate.
    pub fn server_config(&self) -> Result<ServerConfig> {
        let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        Ok(builder.with_no_client_auth().with_cert_resolver(Arc::new(self.clone())))
    }

    pub(super) fn publish(&self, authorities: &str) {
        self.authorities.send_if_modified(|old| std::mem::replace(old, authorities.to_owned()) != authorities);
    }

    /// Presents this certificate from now on. After an error the previous one stays.
    pub(super) fn replace(&self, certificate_pem: &str, key_pem: &str) -> Result<()> {
        let next = certified_key(certificate_pem, key_pem)?;
        if self.current.borrow().as_ref().is_some_and(|current| current.cert == next.cert) {
            return Ok(());
        }
        let expires = expiry(next.end_entity_cert()?)?;
        self.expiry.set(expires.timestamp());
        self.current.send_replace(Some(Arc::new(next)));
        info!(%expires, "serving a certificate");
        Ok(())
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.borrow().clone()
    }
}

pub(super) fn certified_key(certificate_pem: &str, key_pem: &str) -> Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(certificate_pem.as_bytes()).collect::<Result<_, _>>();
    let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes()).context("tls.key is not a key in PEM")?;
    CertifiedKey::from_der(chain.context("tls.crt is not PEM")?, key, &crypto())
        .context("tls.crt and tls.key are not a usable pair")
}

pub(super) fn expiry(certificate: &CertificateDer<'_>) -> Result<DateTime<Utc>> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate)?;
    DateTime::from_timestamp(parsed.validity().not_after.timestamp(), 0).context("the expiry date is out of range")
}
