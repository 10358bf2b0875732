//! The TLS certificate: the operator's own, shared through a Secret, or one that another program provides.

mod credentials;
mod managed;
mod mounted;
mod renewal;
mod serving;
mod webhook_configuration;

use anyhow::Result;
use chrono::Utc;

use crate::config::file::CertManagement;
use credentials::{Credentials, Names};
pub(super) use managed::Manager;
pub(super) use mounted::follow_directory;
pub(super) use serving::ServingCertificate;
pub(super) use webhook_configuration::WebhookConfiguration;

/// Serves a certificate that is stored nowhere, for metrics when the webhooks are off.
pub(super) fn serve_unshared(config: &CertManagement, namespace: &str, serving: &ServingCertificate) -> Result<()> {
    let (names, now) = (Names::new(config, namespace), Utc::now());
    let credentials = Credentials::default().with_new_authority(&names, now)?.with_new_certificate(&names, now)?;
    serving.replace(&credentials.certificate, &credentials.key)
}
