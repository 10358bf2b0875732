//! The hardware of one node: a disk, a network link and a power switch. The scripts in `node/` do the rest.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::background::Lock;
use crate::cluster::control_plane::ControlPlane;
use crate::host::network::{self, BRIDGE, GATEWAY, KUBERNETES_SERVICE};
use crate::host::{Host, Process};

/// The machine's user and group that a node's root really is. The node's other users follow it.
const ROOT_ID: u32 = 100_000;

pub struct Machine {
    /// The node's `/var/lib`.
    pub disk: PathBuf,
    pub gpus: u32,
    name: String,
    labels: String,
    /// The node has the address 10.1.0.N, and its pods have 10.2.N.0/24.
    number: u32,
    first_process: Lock<Option<Arc<Process>>>,
    /// Keeps the node's user, mount and network namespaces in being.
    holder: Process,
}

impl Machine {
    pub fn assemble(
        plane: &ControlPlane,
        name: &str,
        labels: &str,
        gpus: u32,
        folders: &[(String, PathBuf)],
    ) -> Result<Self> {
        static NEXT_NUMBER: AtomicU32 = AtomicU32::new(2);
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        ensure!(number < 255, "the nodes' network has no address left");

        let (host, disk) = (&plane.host, format!("nodes/{number}"));
        plane.write_kubelet_kubeconfig(&format!("{disk}/kubeconfig"))?;
        host.write(&format!("{disk}/networks/pods.conflist"), pod_network(number).to_string())?;
        let disk = host.path(&disk);
        let mut command = host.command("unshare");
        command.args(["--mount", "sh"]).arg(crate::repository().join("test/sandbox/node/assemble.sh"));
        command.arg(ROOT_ID.to_string()).arg(&disk);
        for (name, folder) in folders {
            command.arg(name).arg(folder);
        }
        let holder = host.spawn(name, &mut command)?;

        let pid = holder.pid();
        let holds = || fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|program| program == "sleep\n");
        holder.wait_until("assembled", holds)?;
        for map in ["uid_map", "gid_map"] {
            fs::write(format!("/proc/{pid}/{map}"), format!("0 {ROOT_ID} 65536"))?;
        }
        network::configure(&format!(
            "ip link add node{number} master {BRIDGE} type veth peer name eth0 netns {pid}
            ip route add 10.2.{number}.0/24 via 10.1.0.{number}
            nsenter --target {pid} --net sh -ec '
                ip link set lo up
                ip link set eth0 up
                ip address add 10.1.0.{number}/24 dev eth0
                ip route add default via {GATEWAY}'"
        ))?;
        Ok(Self {
            disk,
            gpus,
            name: name.into(),
            labels: labels.into(),
            number,
            first_process: Lock::default(),
            holder,
        })
    }

    /// Returns the node's first process, whose log is that of the kubelet and containerd.
    pub fn boot(&self, host: &Host) -> Result<Arc<Process>> {
        let mut first_process = self.first_process.lock();
        ensure!(first_process.is_none(), "{} is already on", self.name);
        self.set_link("up")?;
        let mut command = host.command("nsenter");
        command.args(["--target", &self.holder.pid().to_string(), "--user", "--mount", "--net"]);
        command.args(["unshare", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]);
        command.args(["sh", "/var/lib/sandbox/node/boot.sh", &self.name, &format!("10.1.0.{}", self.number)]);
        let process = host.spawn_with_input(&self.name, command.arg(&self.labels))?;
        Ok(first_process.insert(Arc::new(process)).clone())
    }

    pub fn cut_power(&self) -> Result<()> {
        // First, so that the node's peers get silence, and not the resets of closed sockets.
        self.set_link("down")?;
        self.first_process.lock().take().map_or(Ok(()), |process| process.close_input_and_wait())
    }

    /// Whether its kube-proxy has written its first rules.
    pub fn reaches_services(&self) -> bool {
        let connect = format!("timeout 1 bash -c ': </dev/tcp/{KUBERNETES_SERVICE}/443'");
        network::configure(&format!("nsenter --target {} --net {connect}", self.holder.pid())).is_ok()
    }

    /// Drops what it would send to the pods of another node.
    pub fn lose_route_to(&self, other: &Self) -> Result<()> {
        network::configure(&format!(
            "nsenter --target {} --net ip route add blackhole 10.2.{}.0/24",
            self.holder.pid(),
            other.number
        ))
    }

    pub fn refuse_port(&self, port: u16) -> Result<()> {
        network::configure(&format!(
            "nsenter --target {} --net ip rule add ipproto tcp dport {port} prohibit",
            self.holder.pid()
        ))
    }

    pub fn set_link(&self, state: &str) -> Result<()> {
        network::configure(&format!("ip link set node{} {state}", self.number))
    }
}

fn pod_network(number: u32) -> Value {
    let addresses =
        json!({"type": "host-local", "subnet": format!("10.2.{number}.0/24"), "routes": [{"dst": "0.0.0.0/0"}]});
    json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isGateway": true, "ipam": addresses}]})
}
