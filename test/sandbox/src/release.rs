//! The files of a release: images, the plugin's archives with a Krew manifest, the chart, `install.yaml` and checksums.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};

use crate::image;
use crate::tools::cargo::{self, Architecture};
use crate::tools::{self, output};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PLUGIN: &str = "kubectl-appwrapper";

#[derive(Args)]
pub struct Release {
    /// The repository to which you will push the image, as in registry.example.com/appwrapper-operator
    #[arg(long, value_name = "NAME")]
    pub repository: String,
    /// The address under which you will publish the files
    #[arg(long)]
    pub url: String,
    #[arg(long, value_delimiter = ',', default_value = "amd64,arm64")]
    pub architectures: Vec<Architecture>,
    /// A new folder for the files
    #[arg(long, default_value = "target/dist")]
    pub folder: PathBuf,
}

impl Release {
    pub fn build(&self, profile: &str) -> Result<()> {
        fs::create_dir(&self.folder).with_context(|| format!("creating {}", self.folder.display()))?;
        let platforms = self.architectures.iter().map(|architecture| self.build_for(*architecture, profile));
        let krew = json!({
            "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
            "kind": "Plugin",
            "metadata": {"name": "appwrapper"},
            "spec": {
                "version": format!("v{VERSION}"),
                "homepage": self.url,
                "shortDescription": "Wrap, run and explain AppWrappers",
                "platforms": platforms.collect::<Result<Value>>()?,
            },
        });
        fs::write(self.folder.join("appwrapper.yaml"), serde_saphyr::to_string(&krew)?)?;
        self.write_manifests()?;
        output(Command::new("sh").args(["-ec", "sha256sum -- * >SHA256SUMS"]).current_dir(&self.folder)).map(drop)
    }

    /// Returns Krew's entry for the plugin's archive.
    fn build_for(&self, architecture: Architecture, profile: &str) -> Result<Value> {
        let name = architecture.name();
        let image = self.folder.join(format!("appwrapper-operator-linux-{name}.tar"));
        image::write_operator(profile, architecture, &image)?;

        let (plugin, file) = (cargo::shipped(PLUGIN, profile, architecture)?, format!("{PLUGIN}-linux-{name}.tar.gz"));
        let mut tar = Command::new("tar");
        tar.args(["--owner=0", "--group=0", "-czf"]).arg(self.folder.join(&file));
        output(
            tar.arg("-C").arg(plugin.with_file_name("")).args([PLUGIN, "-C"]).arg(crate::repository()).arg("LICENSE"),
        )?;
        Ok(json!({
            "selector": {"matchLabels": {"os": "linux", "arch": name}},
            "uri": format!("{}/{file}", self.url.trim_end_matches('/')),
            "sha256": image::sha256(&fs::read(self.folder.join(&file))?),
            "bin": PLUGIN,
        }))
    }

    /// Both name the released image, so they are made from an edited copy.
    fn write_manifests(&self) -> Result<()> {
        let copy = tempfile::tempdir()?;
        output(Command::new("cp").args(["-a", "config", "crds"]).arg(copy.path()).current_dir(crate::repository()))?;
        let run = |program: &str, folder: &Path, arguments: &[&str]| {
            output(Command::new(tools::program(program)?).args(arguments).current_dir(folder))
        };
        let (default, chart) = (copy.path().join("config/default"), copy.path().join("config/helm"));
        let image = format!("appwrapper-operator={}:{VERSION}", self.repository);
        run("kustomize", &default, &["edit", "set", "image", &image])?;
        fs::write(self.folder.join("install.yaml"), run("kustomize", &default, &["build"])?)?;

        let (values, repository) = (chart.join("values.yaml"), format!("repository: {}", json!(self.repository)));
        fs::write(&values, fs::read_to_string(&values)?.replace("repository: appwrapper-operator", &repository))?;
        run("helm", &self.folder, &["package", &chart.to_string_lossy()]).map(drop)
    }
}
