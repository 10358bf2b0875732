//! The programs under test, which are the ones that ship. `SANDBOX_PROFILE=dev` takes the test build's own instead.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use sandbox::tools::{cargo, output};

pub fn operator() -> &'static Path {
    static BUILT: OnceLock<Result<PathBuf>> = OnceLock::new();
    build_once(&BUILT, cargo::operator, env!("CARGO_BIN_EXE_appwrapper-operator"))
}

pub fn plugin() -> &'static Path {
    static BUILT: OnceLock<Result<PathBuf>> = OnceLock::new();
    build_once(&BUILT, cargo::plugin, env!("CARGO_BIN_EXE_kubectl-appwrapper"))
}

fn build_once(
    built: &'static OnceLock<Result<PathBuf>>,
    build: fn(&str) -> Result<PathBuf>,
    own: &str,
) -> &'static Path {
    let built = built.get_or_init(|| match cargo::profile().as_str() {
        "dev" => Ok(own.into()),
        profile => build(profile),
    });
    built.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

#[test]
fn the_release_build_compiles_recursive_functions_correctly() {
    let canary = cargo::tool("canary", cargo::RELEASE).unwrap();
    let said = output(&mut std::process::Command::new(canary)).unwrap();
    assert_eq!(said, "outer.inner=x\n", "RUSTFLAGS, if set, must repeat the flag in .cargo/config.toml");
}
