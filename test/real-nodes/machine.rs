//! Reading what real nodes must leave alone on the machine.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sandbox::tools::{nftables, output};

/// A line for each cgroup, sysctl, mount, link, route and firewall rule.
pub fn settings() -> BTreeSet<String> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    let ip = |arguments: &str| output(Command::new("ip").args(arguments.split(' '))).unwrap();
    let network = ["-brief address", "-4 route show table all", "rule"].map(ip).concat();
    let lines = [mounts.as_str(), &network, &firewall()].join("\n");
    lines.lines().map(String::from).chain(cgroups(&mounts)).chain(sysctls("/proc/sys".as_ref())).collect()
}

/// Those at the top and under our own, where a kubelet or runc would make theirs. Elsewhere others come and go.
fn cgroups(mounts: &str) -> Vec<String> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
    let own: Vec<_> = memberships.lines().filter_map(|line| line.splitn(3, ':').nth(2)).chain(["/"]).collect();
    let mounts = mounts.lines().map(|mount| mount.split(' ').collect::<Vec<_>>());
    let hierarchies = mounts.filter(|fields| fields[2].starts_with("cgroup")).map(|fields| fields[1]);
    let parents = hierarchies.flat_map(|root| own.iter().map(move |path| format!("{root}{path}")));
    let children = parents.flat_map(|parent| entries(parent.as_ref())).filter(|child| child.is_dir());
    children.map(|child| child.display().to_string()).collect()
}

fn sysctls(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|entry| sysctls(entry)).collect();
    }
    // The kernel itself changes those that are read-only, and these.
    let is_setting = path.metadata().is_ok_and(|file| file.permissions().mode() & 0o200 != 0)
        && !["ns_last_pid", "perf_event_max_sample_rate"].iter().any(|name| path.ends_with(name));
    let value = is_setting.then(|| fs::read_to_string(path).ok()).flatten();
    value.map(|value| format!("{} = {value}", path.display())).into_iter().collect()
}

fn firewall() -> String {
    let root = nftables().unwrap();
    let libraries = root.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    let mut nft = Command::new(root.join("usr/sbin/nft"));
    let rules = output(nft.env("LD_LIBRARY_PATH", libraries).args(["--stateless", "list", "ruleset"])).unwrap();
    rules + &fs::read_to_string("/proc/thread-self/net/ip_tables_names").unwrap_or_default()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Process {
    pub program: String,
    id: u32,
    /// Tells it from a later process with the same ID.
    start_time: String,
}

/// Every process that has not ended, with its parent's ID.
pub fn processes() -> Vec<(Process, u32)> {
    let read = |folder: &PathBuf| {
        let stat = fs::read_to_string(folder.join("stat")).ok()?;
        let (head, tail) = stat.rsplit_once(") ")?;
        let ((id, program), fields) = (head.split_once(" (")?, tail.split(' ').collect::<Vec<_>>());
        let process = Process { program: program.into(), id: id.parse().ok()?, start_time: fields[19].into() };
        (fields[0] != "Z").then_some((process, fields[1].parse().ok()?))
    };
    entries("/proc".as_ref()).iter().filter_map(read).collect()
}

pub fn descendants(ancestor: u32) -> Vec<Process> {
    fn below(ancestor: u32, all: &[(Process, u32)]) -> Vec<Process> {
        let children = all.iter().filter(|(_, parent)| *parent == ancestor);
        children.flat_map(|(child, _)| [vec![child.clone()], below(child.id, all)].concat()).collect()
    }
    below(ancestor, &processes())
}

#[test]
#[ignore = "needs root"]
fn the_settings_would_show_the_sandboxs_network_if_it_were_the_machines() {
    let of_machine = settings();
    // From here on, this thread is in the sandbox's network.
    let _scenario = crate::cluster::real(1);
    let added: Vec<_> = settings().difference(&of_machine).cloned().collect();
    for start in ["10.1.0.0/24 dev nodes", "/proc/sys/net/ipv4/conf/nodes/forwarding = 1"] {
        assert!(added.iter().any(|line| line.starts_with(start)), "{start} is not among {added:#?}");
    }
}
