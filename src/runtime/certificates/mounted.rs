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
    serving.replace(&read_to_string(directory.join("tls.crt"))?, &read_to_string(directory.join("tls.key"))?)
}
