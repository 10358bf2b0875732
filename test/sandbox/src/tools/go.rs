//! Controllers built from the Go modules pinned under `tools/`, with the manifests that those modules ship.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{cache, conda, kustomize, output};
use crate::object::Object;

const MANIFESTS: &str = "manifests.json";
/// Any recent Go fetches this one as a module. `.ci/run` names the same.
const TOOLCHAIN: &str = "go1.27.3";

pub struct Controller {
    pub name: &'static str,
    /// The folder under `tools/` whose `go.mod` pins it.
    pinned_in: &'static str,
    module: &'static str,
    package: &'static str,
    manifests: Source,
}

/// Paths within the module.
enum Source {
    Kustomization(&'static str),
    /// Each is built by itself, as the overlay that joins them would fetch others.
    Kustomizations(&'static [&'static str]),
    Files(&'static [&'static str]),
}

pub const KUEUE: Controller = Controller {
    name: "kueue",
    pinned_in: "scheduling",
    module: "sigs.k8s.io/kueue",
    package: "sigs.k8s.io/kueue/cmd/kueue",
    manifests: Source::Kustomization("config/default"),
};

pub const KARPENTER: Controller = Controller {
    name: "karpenter",
    pinned_in: "scheduling",
    module: "sigs.k8s.io/karpenter",
    package: "./karpenter",
    manifests: Source::Files(&[
        "pkg/apis/crds/karpenter.sh_nodepools.yaml",
        "pkg/apis/crds/karpenter.sh_nodeclaims.yaml",
        "kwok/apis/crds/karpenter.kwok.sh_kwoknodeclasses.yaml",
    ]),
};

pub const PYTORCH_JOB: Controller = Controller {
    name: "pytorchjob",
    pinned_in: "training",
    module: "github.com/kubeflow/training-operator",
    package: "./pytorchjob",
    manifests: Source::Kustomization("manifests/overlays/standalone"),
};

pub const JOB_SET: Controller = Controller {
    name: "jobset",
    pinned_in: "stack",
    module: "sigs.k8s.io/jobset",
    package: "sigs.k8s.io/jobset",
    manifests: Source::Kustomization("config/default"),
};

pub const TRAINER: Controller = Controller {
    name: "trainer",
    pinned_in: "stack",
    module: "github.com/kubeflow/trainer/v2",
    package: "github.com/kubeflow/trainer/v2/cmd/trainer-controller-manager",
    manifests: Source::Kustomizations(&[
        "manifests/base/crds",
        "manifests/base/rbac",
        "manifests/base/webhook",
        "manifests/base/runtimes",
    ]),
};

pub const MPI_JOB: Controller = Controller {
    name: "mpijob",
    pinned_in: "stack",
    module: "github.com/kubeflow/mpi-operator",
    package: "./mpijob",
    manifests: Source::Kustomization("manifests/overlays/standalone"),
};

pub const LEADER_WORKER_SET: Controller = Controller {
    name: "lws",
    pinned_in: "stack",
    module: "sigs.k8s.io/lws",
    package: "sigs.k8s.io/lws/cmd",
    manifests: Source::Kustomization("config/default"),
};

pub const KUBERAY: Controller = Controller {
    name: "kuberay",
    pinned_in: "stack",
    module: "github.com/ray-project/kuberay/ray-operator",
    package: "github.com/ray-project/kuberay/ray-operator",
    manifests: Source::Kustomization("config/default"),
};

pub const VOLCANO_WEBHOOKS: Controller = Controller {
    name: "volcano-webhooks",
    pinned_in: "volcano",
    module: "volcano.sh/volcano",
    package: "volcano.sh/volcano/cmd/webhook-manager",
    manifests: Source::Files(&["installer/volcano-development.yaml"]),
};

pub const VOLCANO_SCHEDULER: Controller = Controller {
    name: "volcano-scheduler",
    package: "volcano.sh/volcano/cmd/scheduler",
    manifests: Source::Files(&[]),
    ..VOLCANO_WEBHOOKS
};

pub const VOLCANO_JOB: Controller = Controller {
    name: "volcano-controllers",
    package: "volcano.sh/volcano/cmd/controller-manager",
    ..VOLCANO_SCHEDULER
};

pub struct Installed {
    pub binary: PathBuf,
    pub manifests: Vec<Value>,
}

impl Controller {
    pub fn install(&self) -> Result<Installed> {
        let files = [self.name.into(), MANIFESTS.into()];
        let folder = cache::entry(&self.cache_key()?, &files, |folder| self.build(folder))?;
        let manifests = serde_json::from_slice(&fs::read(folder.join(MANIFESTS))?)?;
        Ok(Installed { binary: folder.join(self.name), manifests })
    }

    fn pins(&self) -> PathBuf {
        crate::repository().join("test/sandbox/tools").join(self.pinned_in)
    }

    /// The name and version, and a hash of the main program where that is our own.
    fn cache_key(&self) -> Result<String> {
        let pins = fs::read_to_string(self.pins().join("go.mod"))?;
        let version = pins
            .lines()
            .map(|line| line.trim().trim_start_matches("require "))
            .find_map(|line| line.strip_prefix(self.module)?.strip_prefix(' ')?.split(' ').next())
            .with_context(|| format!("go.mod does not pin {}", self.module))?;
        let mut key = format!("{}-{version}", self.name);
        if self.package.starts_with('.') {
            let mut hasher = DefaultHasher::new();
            fs::read(self.pins().join(self.package).join("main.go"))?.hash(&mut hasher);
            key += &format!("-{:x}", hasher.finish());
        }
        Ok(key)
    }

    fn build(&self, folder: &Path) -> Result<()> {
        let compiler = compiler()?;
        let go = || {
            let mut command = Command::new(&compiler);
            command.current_dir(self.pins()).env("GOTOOLCHAIN", TOOLCHAIN);
            // The compiler spends much of its time otherwise on collecting garbage, and on debug data that is stripped.
            command.env("GOGC", "400").env("GOFLAGS", "-gcflags=all=-dwarf=false");
            command
        };
        fs::create_dir_all(folder)?;
        let build = ["build", "-buildvcs=false", "-ldflags=-s -w", "-o"];
        output(go().args(build).arg(folder.join(self.name)).arg(self.package))?;

        let module = output(go().args(["list", "-m", "-f", "{{.Dir}}", self.module]))?;
        let mut manifests = self.manifests.read(Path::new(module.trim()))?;
        manifests.iter_mut().filter(|object| object.kind() == "CustomResourceDefinition").for_each(drop_descriptions);
        Ok(fs::write(folder.join(MANIFESTS), serde_json::to_vec(&manifests)?)?)
    }
}

/// The machine's Go if it can fetch the toolchain, else conda-forge's.
fn compiler() -> Result<PathBuf> {
    let version = output(Command::new("go").env("GOTOOLCHAIN", TOOLCHAIN).arg("version"));
    if version.is_ok_and(|version| version.contains(TOOLCHAIN)) {
        return Ok("go".into());
    }
    let environment = conda::environment("go-1.26", &["go-nocgo=1.26"], &["go"]);
    Ok(environment.context("installing Go; or else put Go 1.21 or later on the PATH")?.join("go"))
}

impl Source {
    fn read(&self, module: &Path) -> Result<Vec<Value>> {
        match self {
            Self::Kustomization(folder) => kustomize(&module.join(folder)),
            Self::Kustomizations(folders) => {
                Ok(folders.iter().map(|folder| kustomize(&module.join(folder))).collect::<Result<Vec<_>>>()?.concat())
            }
            Self::Files(files) => {
                let read = |file| crate::json::from_yaml(&fs::read_to_string(module.join(file))?);
                Ok(files.iter().map(read).collect::<Result<Vec<_>>>()?.concat())
            }
        }
    }
}

/// Descriptions are most of a CRD's size, and so of the time that the API server takes to load it.
fn drop_descriptions(schema: &mut Value) {
    match schema {
        Value::Object(members) => {
            members.retain(|key, value| key != "description" || !value.is_string());
            members.values_mut().for_each(drop_descriptions);
        }
        Value::Array(elements) => elements.iter_mut().for_each(drop_descriptions),
        _ => {}
    }
}
