//! The workspace's own binaries, built as they ship unless `SANDBOX_PROFILE` names another Cargo profile.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{output, progress};

pub const RELEASE: &str = "release";

pub fn profile() -> String {
    std::env::var("SANDBOX_PROFILE").unwrap_or_else(|_| RELEASE.into())
}

pub fn operator(profile: &str) -> Result<PathBuf> {
    of_image("appwrapper-operator", profile)
}

/// A program of the image, linked as the Dockerfile links it.
pub fn of_image(binary: &str, profile: &str) -> Result<PathBuf> {
    run(binary, profile, &["rustc", "--locked", "--package", "appwrapper"], &["--", "-C", "target-feature=+crt-static"])
}

/// The plugin, with the features that `cargo install` gives its dependencies.
pub fn plugin(profile: &str) -> Result<PathBuf> {
    run("kubectl-appwrapper", profile, &["build", "--locked", "--package", "appwrapper"], &[])
}

/// A program that only tests and the benchmark run.
pub fn tool(binary: &str, profile: &str) -> Result<PathBuf> {
    run(binary, profile, &["build", "--locked", "--workspace"], &[])
}

/// Returns the path that Cargo reports for the binary.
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
