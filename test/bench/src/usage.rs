//! CPU time and memory, as Linux accounts for them.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};

/// `USER_HZ` is 100 on every architecture that Kubernetes runs on.
const MILLISECONDS_PER_TICK: f64 = 10.0;

struct Stat {
    program: String,
    group: u32,
    cpu_ms: f64,
}

fn stat(pid: u32) -> Result<Stat> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).with_context(|| format!("process {pid} has gone"))?;
    let (head, tail) = text.rsplit_once(") ").context("a process without a name")?;
    let fields: Vec<_> = tail.split(' ').collect();
    let (group, user, system) = (fields[2].parse()?, fields[11].parse::<f64>()?, fields[12].parse::<f64>()?);
    let program = head.split_once('(').map_or(head, |(_, program)| program).to_owned();
    Ok(Stat { program, group, cpu_ms: (user + system) * MILLISECONDS_PER_TICK })
}

/// User and system time so far.
pub fn cpu_ms(pid: u32) -> Result<f64> {
    Ok(stat(pid)?.cpu_ms)
}

/// The same by program, for the rest of the sandbox that `pid` runs in. This process stands for the load and the kubelet.
pub fn neighbours_cpu_ms(pid: u32) -> Result<BTreeMap<String, f64>> {
    let group = stat(pid)?.group;
    let pids = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let others = pids.filter(|&other| other != pid).flat_map(stat).filter(|other| other.group == group);
    Ok(others.chain([stat(std::process::id())?]).map(|process| (process.program, process.cpu_ms)).collect())
}

/// The time that all its threads have run, to the nanosecond.
pub fn exact_cpu_ms(pid: u32) -> Result<f64> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    let ran = threads
        .filter_map(|it| fs::read_to_string(it.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok());
    Ok(ran.sum::<f64>() / 1e6)
}

/// The agents and keepers among the processes that `pid` has started.
pub fn agents_under(pid: u32) -> Result<Vec<u32>> {
    let parent = |pid: &u32| field(&format!("/proc/{pid}/status"), "PPid").ok()?.parse().ok().filter(|it| *it > 1);
    let pids = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let agents = pids.filter(|other| stat(*other).is_ok_and(|it| it.program == "agent"));
    Ok(agents.filter(|agent| std::iter::successors(Some(*agent), parent).any(|it| it == pid)).collect())
}

/// Resident, with a page that several processes share divided among them.
pub fn proportional_mib(pid: u32) -> Result<f64> {
    mib(&format!("/proc/{pid}/smaps_rollup"), "Pss")
}

pub fn resident_mib(pid: u32) -> Result<f64> {
    mib(&format!("/proc/{pid}/status"), "VmRSS")
}

/// The most that has been resident since the process began.
pub fn peak_mib(pid: u32) -> Result<f64> {
    mib(&format!("/proc/{pid}/status"), "VmHWM")
}

pub fn hardware() -> Result<String> {
    let cores = std::thread::available_parallelism()?;
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.to_owned());
    Ok(format!("{cores} cores of {model}, {:.0} GiB", mib("/proc/meminfo", "MemTotal")? / 1024.0))
}

fn mib(file: &str, name: &str) -> Result<f64> {
    Ok(field(file, name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

fn field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("reading {file}"))?;
    let found = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name);
    Ok(found.with_context(|| format!("{file} has no {name}"))?.1.trim().to_owned())
}
