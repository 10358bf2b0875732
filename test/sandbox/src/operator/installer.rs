//! Installing the operator as its Deployment, with the commands that the manual gives.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cluster::control_plane::ControlPlane;
use crate::tools;

/// The image that those commands name, less its registry.
pub const IMAGE: &str = concat!("appwrapper-operator:", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub enum Installer {
    Kustomize,
    Helm,
    /// From the files in this folder.
    Release(PathBuf),
}

impl Installer {
    /// The first block of commands under its heading in the manual.
    pub fn commands(&self) -> Result<String> {
        let (heading, folder) = match self {
            Self::Kustomize => ("## With kustomize\n", ".".into()),
            Self::Helm => ("## With Helm\n", ".".into()),
            Self::Release(folder) => ("## From a release\n", folder.to_string_lossy()),
        };
        let page = fs::read_to_string(crate::repository().join("site/src/install.md"))?;
        let block = || page.split_once(heading)?.1.split_once("```sh\n")?.1.split("```").next();
        Ok(format!(
            "cd '{folder}'\n{}",
            block().with_context(|| format!("the manual has no commands under {heading}"))?
        ))
    }
}

/// Runs shell commands in a copy of the repository's manifests, which they may edit.
pub fn run(plane: &ControlPlane, commands: &str) -> Result<()> {
    let (host, copy) = (&plane.host, plane.host.path("repository"));
    fs::create_dir_all(&copy)?;
    tools::output(host.command("cp").args(["-a", "config", "crds"]).arg(&copy).current_dir(crate::repository()))?;
    let mut shell = host.command("/bin/sh");
    shell.env("PATH", tools::program("kubectl")?.with_file_name("")).env("KUBECONFIG", plane.admin_kubeconfig());
    tools::output(shell.args(["-ec", commands]).current_dir(copy)).map(drop)
}
