//! The workspace's own binaries.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{output, progress};

/// Builds a binary, and returns the path that Cargo reports for it.
pub fn build(binary: &str, profile: &str) -> Result<PathBuf> {
    run(binary, profile, &["build", "--workspace"], &[])
}

/// The same for a binary of the main package that needs no library, linked as the Dockerfile links it.
pub fn build_static(binary: &str, profile: &str) -> Result<PathBuf> {
    let linking = ["--", "-C", "target-feature=+crt-static", "-C", "strip=symbols"];
    run(binary, profile, &["rustc", "--locked", "--package", "appwrapper"], &linking)
}

fn run(binary: &str, profile: &str, action: &[&str], for_rustc: &[&str]) -> Result<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(action).args(["--quiet", "--message-format=json-render-diagnostics"]);
    cargo.args(["--profile", profile, "--bin", binary]).args(for_rustc).current_dir(crate::repository());
    // `cargo run` sets these for us. Build scripts that watch them would run again, and their crates be rebuilt.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let messages = progress::during(&format!("building {binary} ({profile})"), || output(&mut cargo))?;
    let messages = serde_json::Deserializer::from_str(&messages).into_iter::<Value>();
    let built = messages.flatten().find_map(|message| message["executable"].as_str().map(PathBuf::from));
    built.with_context(|| format!("cargo built no {binary}"))
}
