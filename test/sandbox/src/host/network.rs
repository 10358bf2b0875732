//! The network namespace in which a cluster with real nodes lives. It has no way out, and ends with this process.
//!
//! A thread is in it once it has called [`enter`], and so is every thread or process that it starts from then on.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::background::{Lock, block_on};
use crate::tools::output;

pub const BRIDGE: &str = "nodes";
/// The bridge's address in the nodes' /24.
pub const GATEWAY: &str = "10.1.0.1";
/// The address of the `kubernetes` Service.
pub const KUBERNETES_SERVICE: &str = "10.96.0.1";

const OF_THIS_THREAD: &str = "/proc/thread-self/ns/net";

pub fn enter() -> Result<()> {
    static NAMESPACE: Lock<Option<File>> = Lock::new(None);
    let mut namespace = NAMESPACE.lock();
    let made = namespace.take().map_or_else(make, Ok)?;
    move_into_link_name_space(namespace.insert(made).as_fd(), Some(LinkNameSpaceType::Network))?;
    let of_background_tasks = block_on(async { tokio::spawn(async { fs::read_link(OF_THIS_THREAD) }).await })??;
    ensure!(
        of_background_tasks == fs::read_link(OF_THIS_THREAD)?,
        "a cluster with real nodes must be the first that a process starts"
    );
    Ok(())
}

/// Runs a shell script in the namespace.
pub fn configure(script: &str) -> Result<()> {
    enter()?;
    output(Command::new("sh").args(["-ec", script])).map(drop)
}

fn make() -> Result<File> {
    let script = format!(
        "ip link set lo up
        # A fixed address, or it would follow those of the nodes as they come and go.
        ip link add {BRIDGE} address 02:00:00:00:00:01 up type bridge
        ip address add {GATEWAY}/24 dev {BRIDGE}
        echo 1 > /proc/sys/net/ipv4/ip_forward
        echo
        exec cat"
    );
    let mut unshare = Command::new("unshare");
    let mut maker =
        unshare.args(["--net", "sh", "-ec", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let is_made = maker.stdout.as_mut().is_some_and(|said| said.read_exact(&mut [0]).is_ok());
    let namespace = File::open(format!("/proc/{}/ns/net", maker.id()));
    maker.wait()?;
    ensure!(is_made, "could not make the nodes' network, for which iproute2 must be installed");
    Ok(namespace?)
}
