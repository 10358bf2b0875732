//! The programs that a cluster runs. Each is installed into the user's cache folder when first needed.

mod cache;
pub mod cargo;
mod conda;
pub mod debian;
pub(crate) mod go;
mod progress;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const PROGRAMS: [&str; 7] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kustomize", "helm"];
const PACKAGES: [&str; 5] =
    ["etcd", "kubernetes-server=1.34", "kubernetes-client=1.34", "kustomize", "kubernetes-helm"];
const UTILITIES: [&str; 2] = ["lua", "openssl"];

/// The path of etcd, a Kubernetes server, kubectl, kustomize or helm.
pub fn program(name: &str) -> Result<PathBuf> {
    let folder = match std::env::var_os("SANDBOX_TOOLS") {
        Some(folder) => std::path::absolute(folder)?,
        None => conda::environment("kubernetes-1.34", &PACKAGES, &PROGRAMS).with_context(|| {
            format!("installing Kubernetes; or else set SANDBOX_TOOLS to a folder with {}", PROGRAMS.join(", "))
        })?,
    };
    let path = folder.join(name);
    ensure!(path.exists(), "{} has no {name}", folder.display());
    Ok(path)
}

/// The path of lua or openssl, which only a few tests need.
pub fn utility(name: &str) -> Result<PathBuf> {
    Ok(conda::environment("utilities", &UTILITIES, &UTILITIES)?.join(name))
}

/// The path of prometheus or promtool. conda-forge's package lacks the latter.
pub fn prometheus(name: &str) -> Result<PathBuf> {
    let root = debian::unpacked("prometheus", &["prometheus"], &["usr/bin/prometheus", "usr/bin/promtool"])?;
    Ok(root.join("usr/bin").join(name))
}

/// What real nodes run, beyond the control plane.
pub(crate) struct NodePrograms {
    /// The folder with the kubelet and kube-proxy.
    pub kubelet: PathBuf,
    /// A tree with containerd, runc, the CNI plugins and busybox.
    pub runtime: PathBuf,
    pub nftables: PathBuf,
    pub crane: PathBuf,
    pub coredns: PathBuf,
}

impl NodePrograms {
    pub fn install() -> Result<Self> {
        let kubelet = conda::environment("kubelet-1.34", &["kubernetes-node=1.34", "crane"], &["kubelet", "crane"])?;
        // conda-forge has no containerd, and its runc cannot run without cgroups.
        let packages = ["containerd", "runc", "containernetworking-plugins", "busybox-static"];
        let files = ["usr/bin/containerd", "usr/sbin/runc", "usr/lib/cni/bridge", "bin/busybox"];
        Ok(Self {
            runtime: debian::unpacked("containerd", &packages, &files)?,
            nftables: nftables()?,
            crane: kubelet.join("crane"),
            coredns: conda::environment("coredns", &["coredns"], &["coredns"])?.join("coredns"),
            kubelet,
        })
    }
}

/// A tree with `usr/sbin/nft` and its libraries.
pub fn nftables() -> Result<PathBuf> {
    let packages = "nftables libnftables1 libnftnl11 libmnl0 libxtables12 libjansson4 libedit2 libbsd0";
    debian::unpacked("nftables", &Vec::from_iter(packages.split(' ')), &["usr/sbin/nft"])
}

/// The root of a Python environment with PyTorch for CPUs, and a mypy that checks the sample against it.
pub fn pytorch() -> Result<PathBuf> {
    let programs = conda::environment("pytorch-2", &["pytorch-cpu=2", "python=3.12", "mypy"], &["torchrun", "mypy"])?;
    Ok(programs.with_file_name(""))
}

/// The objects that `kustomize build` renders.
pub fn kustomize(folder: &Path) -> Result<Vec<Value>> {
    crate::json::from_yaml(&output(Command::new(program("kustomize")?).arg("build").arg(folder))?)
}

/// Installs what most clusters with simulated nodes need now, rather than when one first needs it.
pub fn install_all() -> Result<()> {
    program("kubectl")?;
    utility("lua")?;
    [go::KUEUE, go::KARPENTER, go::PYTORCH_JOB, go::JOB_SET]
        .iter()
        .try_for_each(|controller| controller.install().map(drop))
}

/// Installs what a cluster with real nodes may run. Once in their network, nothing can be downloaded.
pub(crate) fn install_for_real_nodes() -> Result<()> {
    program("kubectl")?;
    NodePrograms::install()?;
    go::KUEUE.install().map(drop)
}

/// What a command prints, or an error unless it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("running {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
