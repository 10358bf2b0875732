//! Programs from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{cache, output};

/// The `bin` folder of an environment with these packages, which provide these programs.
pub fn environment(name: &str, packages: &[&str], programs: &[&str]) -> Result<PathBuf> {
    let files: Vec<_> = programs.iter().map(|program| Path::new("bin").join(program)).collect();
    let prefix = cache::entry(name, &files, |prefix| {
        let installer = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find(|installer| output(Command::new(installer).arg("--version")).is_ok())
            .context("install micromamba, mamba or conda, and put it on the PATH")?;
        let options = ["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"];
        output(Command::new(installer).args(options).arg(prefix).args(packages)).map(drop)
    })?;
    Ok(prefix.join("bin"))
}
