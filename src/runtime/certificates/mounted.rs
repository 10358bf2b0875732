//! A certificate that another program, such as cert-manager, keeps in a directory.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tracing::warn;

use super::serving::ServingCertificate;

const REREAD_PERIOD: Duration = Duration::from_secs(5);

pub(in crate::runtime) async fn follow_directory(directory: PathBuf, serving: ServingCertificate) {
    loop {
        if let Err(error) = load(&directory, &serving) {
            warn!(directory = %directory.display(), "cannot load tls.crt and tls.key: {error:#}");
        }
        tokio::time::sleep(REREAD_PERIOD).await;
    }
}

fn load(directory: &Path, serving: &ServingCertificate) -> Result<()> {
    let chain = read_to_string(directory.join("tls.crt"))?;
    // Some issuers give no `ca.crt`, and end the chain with their own certificate.
    serving.publish(&read_to_string(directory.join("ca.crt")).unwrap_or_else(|_| chain.clone()));
    serving.replace(&chain, &read_to_string(directory.join("tls.key"))?)
}
