//! Programs from the machine's Debian release, unpacked into the cache and not installed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::{cache, output};

/// The root of a tree with these packages, which provide these files.
pub fn unpacked(name: &str, packages: &[&str], files: &[&str]) -> Result<PathBuf> {
    let files: Vec<_> = files.iter().map(PathBuf::from).collect();
    let tree = cache::entry(name, &files, |root| {
        // The machine's own package lists may be stale or absent, and are not ours to update.
        let (lists, downloads) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let apt = |action: &str| {
            let mut apt = Command::new("apt-get");
            apt.arg(format!("-oDir::State::Lists={}", lists.path().display()));
            apt.arg(format!("-oDir::Cache={}", lists.path().join("cache").display()));
            apt.arg(action).current_dir(&downloads);
            apt
        };
        fs::create_dir(lists.path().join("cache"))?;
        output(&mut apt("update"))?;
        output(apt("download").args(packages))?;
        for package in fs::read_dir(&downloads)? {
            output(Command::new("dpkg").arg("--extract").arg(package?.path()).arg(root))?;
        }
        Ok(())
    });
    tree.with_context(|| format!("fetching Debian's {}", packages.join(", ")))
}
