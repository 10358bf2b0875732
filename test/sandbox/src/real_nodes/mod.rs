//! Real nodes: a kubelet, kube-proxy, containerd and runc each, in namespaces whose root is an unprivileged user.
//!
//! Without cgroups pods have no limits. A GPU is only a number.

mod dns;
mod machine;
mod registry;

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use machine::Machine;
pub use registry::Registry;
use serde_json::{Value, json};

use crate::background::Lock;
use crate::cluster::control_plane::ControlPlane;
use crate::host::Process;
use crate::json::{items, text};
use crate::names::GPU;
use crate::object::Object;
use crate::tools::{self, NodePrograms};

/// Where every node has [`RealNodes::shared_folder`], for `hostPath` volumes.
pub const SHARED_FOLDER: &str = "/var/lib/sandbox/shared";

/// Fails, with the one message that a user needs, unless this process can run real nodes.
pub fn check_rights() -> Result<()> {
    let trial = tools::output(Command::new("unshare").args(["--net", "--mount", "unshare", "--user", "true"]));
    ensure!(
        trial.is_ok(),
        "real nodes need root with the right to make namespaces, which an unprivileged container lacks. \
         Run this as root, or run `cargo sandbox`, whose simulated nodes need no rights."
    );
    Ok(())
}

pub struct RealNodes {
    plane: Arc<ControlPlane>,
    programs: NodePrograms,
    registry: Registry,
    /// What each node has under `/var/lib/sandbox`, by name.
    folders: Vec<(String, PathBuf)>,
    machines: Lock<HashMap<String, Arc<Machine>>>,
    _dns: Process,
}

impl RealNodes {
    pub(crate) fn new(plane: Arc<ControlPlane>, extra_folders: &[(String, PathBuf)]) -> Result<Self> {
        let programs = NodePrograms::install()?;
        let shared = plane.host.path("shared");
        fs::create_dir(&shared)?;
        fs::set_permissions(&shared, PermissionsExt::from_mode(0o1777))?;
        let folders = [
            ("node", crate::repository().join("test/sandbox/node")),
            ("kubelet", programs.kubelet.clone()),
            ("runtime", programs.runtime.clone()),
            ("nftables", programs.nftables.clone()),
            ("shared", shared),
        ];
        let folders = folders.into_iter().map(|(name, folder)| (name.to_owned(), folder));
        Ok(Self {
            folders: folders.chain(extra_folders.iter().cloned()).collect(),
            registry: Registry::start(plane.clone(), &programs)?,
            machines: Lock::default(),
            _dns: dns::start(&plane, &programs)?,
            programs,
            plane,
        })
    }

    /// Where the nodes pull every image from.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// A folder that all nodes can write, as they would a network file system.
    pub fn shared_folder(&self) -> PathBuf {
        self.plane.host.path("shared")
    }

    /// Boots a new node with labels such as `a=1,b=2`, and waits until pods can be scheduled there.
    pub fn add(&self, name: &str, labels: &str, gpus: u32) -> Result<()> {
        let machine = Machine::assemble(&self.plane, name, labels, gpus, &self.folders)?;
        self.machines.lock().insert(name.to_owned(), Arc::new(machine));
        self.power_on(name)
    }

    /// Switches a node off for good, and deletes its Node.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.cut_power(name)?;
        self.machines.lock().remove(name);
        self.plane.api.delete("Node", "", name)?;
        Ok(())
    }

    /// Every process of the node dies at once, and nobody is told.
    pub fn cut_power(&self, name: &str) -> Result<()> {
        self.machine(name)?.cut_power()
    }

    /// Boots a node that is off, from the disk as it was left, and waits until pods can be scheduled there.
    pub fn power_on(&self, name: &str) -> Result<()> {
        let (machine, api) = (self.machine(name)?, &self.plane.api);
        let node = || api.get("Node", "", name).ok().flatten().unwrap_or_default();
        let boot_id = |node: &Value| node["status"]["nodeInfo"]["bootID"].clone();
        let last_boot = boot_id(&node());
        machine.boot(&self.plane.host)?.wait_until("ready", || {
            let node = node();
            let is_starting = |taint: &Value| text(&taint["key"]).ends_with("/not-ready");
            let is_open = node.is("Ready") && !items(&node["spec"]["taints"]).iter().any(is_starting);
            boot_id(&node) != last_boot && is_open && machine.reaches_services()
        })?;
        // As a device plugin would. A kubelet that starts resets the number.
        let gpus = json!({GPU: machine.gpus.to_string()});
        api.patch_status("Node", "", name, &json!({"capacity": gpus, "allocatable": gpus}))?;
        Ok(())
    }

    /// A power cut so short that the node never counts as unreachable.
    pub fn reboot(&self, name: &str) -> Result<()> {
        self.cut_power(name)?;
        self.power_on(name)
    }

    /// Pulls the node's network cable. Its pods run on, and still reach the shared folder.
    pub fn partition(&self, name: &str) -> Result<()> {
        self.machine(name)?.set_link("down")
    }

    pub fn reconnect(&self, name: &str) -> Result<()> {
        self.machine(name)?.set_link("up")
    }

    /// The node's pods no longer reach those of the other, and all else works.
    pub fn separate(&self, name: &str, other: &str) -> Result<()> {
        self.machine(name)?.lose_route_to(&*self.machine(other)?)
    }

    /// The node can pull no more images.
    pub fn lose_registry(&self, name: &str) -> Result<()> {
        self.machine(name)?.refuse_port(registry::PORT)
    }

    /// The kubelet dies and stays dead, while its containers run on.
    pub fn kill_kubelet(&self, name: &str) -> Result<()> {
        let disk = &self.machine(name)?.disk;
        fs::write(disk.join("no-kubelet"), "")?;
        Ok(fs::OpenOptions::new().write(true).open(disk.join("kill-kubelet"))?.write_all(b"\n")?)
    }

    /// A reboot after which the runtime knows nothing of its containers.
    pub fn reboot_with_empty_runtime(&self, name: &str) -> Result<()> {
        self.cut_power(name)?;
        fs::remove_dir_all(self.machine(name)?.disk.join("containerd"))?;
        self.power_on(name)
    }

    /// Sends SIGKILL to a pod's first container, behind the kubelet's back.
    pub fn crash(&self, pod: &Value) -> Result<()> {
        let container = text(&pod["status"]["containerStatuses"][0]["containerID"]).trim_start_matches("containerd://");
        let mut ctr = self.plane.host.command(self.programs.runtime.join("usr/bin/ctr"));
        ctr.arg("--address").arg(self.machine(pod.node())?.disk.join("containerd.sock"));
        tools::output(ctr.args(["--namespace=k8s.io", "tasks", "kill", "--signal=KILL", container])).map(drop)
    }

    fn machine(&self, name: &str) -> Result<Arc<Machine>> {
        self.machines.lock().get(name).cloned().with_context(|| format!("there is no real node {name}"))
    }
}
