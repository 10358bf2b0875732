//! The workspace's own binaries, built as they ship unless `SANDBOX_PROFILE` names another Cargo profile.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::Value;

use super::{output, progress};

pub const RELEASE: &str = "release";

pub fn profile() -> String {
    std::env::var("SANDBOX_PROFILE").unwrap_or_else(|_| RELEASE.into())
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub fn own() -> Result<Self> {
        let own = [Self::Amd64, Self::Arm64].into_iter().find(|it| it.processor() == std::env::consts::ARCH);
        own.context("only amd64 and arm64 are built for")
    }

    pub fn name(self) -> &'static str {
        if self == Self::Amd64 { "amd64" } else { "arm64" }
    }

    fn processor(self) -> &'static str {
        if self == Self::Amd64 { "x86_64" } else { "aarch64" }
    }
}

pub fn operator(profile: &str) -> Result<PathBuf> {
    shipped("appwrapper-operator", profile, Architecture::own()?)
}

pub fn plugin(profile: &str) -> Result<PathBuf> {
    shipped("kubectl-appwrapper", profile, Architecture::own()?)
}

/// A program of a release, linked statically as the Dockerfile does. Another architecture needs Debian's GCC for it.
pub fn shipped(binary: &str, profile: &str, architecture: Architecture) -> Result<PathBuf> {
    let (processor, mut action) = (architecture.processor(), vec!["rustc", "--locked", "--package", "appwrapper"]);
    let target = format!("{processor}-unknown-linux-gnu");
    let linker = format!("target.{target}.linker='{processor}-linux-gnu-gcc'");
    if architecture != Architecture::own()? {
        action.extend(["--target", &target, "--config", &linker]);
    }
    run(binary, profile, &action, &["--", "-C", "target-feature=+crt-static"])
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
