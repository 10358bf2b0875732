//! Finding the ranks that a launcher starts, by their variables, and seeing each end as it happens.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, test_kill_process};

use super::processes::{Stat, processes};
use super::state::{Shared, now};

const BETWEEN_SCANS: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// A new process may have yet to run its own program, with that one's variables.
const LOOKS: u8 = 3;
const RANK: [&str; 3] = ["RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK="];
/// Launchers set these for each rank, while a pod may have a `RANK` that is its own number.
const OF_LAUNCHER: [&str; 3] = ["LOCAL_RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK="];

/// The process's rank, and whether a launcher gave it that.
fn rank_of(pid: i32) -> Option<(u32, bool)> {
    let variables = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let value = |name: &str| {
        let value = variables.split(|byte| *byte == 0).find_map(|it| it.strip_prefix(name.as_bytes()))?;
        str::from_utf8(value).ok()?.parse::<u32>().ok()
    };
    Some((RANK.into_iter().find_map(value)?, OF_LAUNCHER.into_iter().find_map(value).is_some()))
}

/// The rank that the container itself was given.
pub(super) fn own() -> Option<(u32, bool)> {
    rank_of(Pid::INIT.as_raw_pid())
}

pub(super) fn watch(shared: &Shared, program: Pid) {
    let (mut looks, mut watched) = (BTreeMap::<i32, u8>::new(), BTreeMap::<i32, (u32, OwnedFd)>::new());
    let run = shared.lock().memory.run.clone();
    while shared.lock().program == Some(program) {
        let present = BTreeSet::from_iter(processes().filter(|pid| *pid >= program.as_raw_pid()));
        looks.retain(|pid, _| present.contains(pid));
        let is_foreign = |pid: &i32| Pid::from_raw(*pid).is_some_and(|pid| test_kill_process(pid) == Err(Errno::PERM));
        shared.lock().cannot_freeze = present.iter().any(is_foreign);
        for pid in present {
            let looks = looks.entry(pid).or_default();
            if *looks < LOOKS {
                *looks += 1;
                let Some(found) = new_rank(pid) else { continue };
                let mut state = shared.lock();
                state.ranks.retain(|_, rank| *rank != found.0);
                state.ranks.insert(pid, found.0);
                state.ends.started();
                (*looks, _) = (LOOKS, watched.insert(pid, found));
            }
        }
        let mut ends = Vec::from_iter(watched.values().map(|(_, end)| PollFd::new(end, PollFlags::IN)));
        let _ = poll(&mut ends, Some(&BETWEEN_SCANS));
        let ended = watched.iter().zip(&ends).filter(|(_, end)| !end.revents().is_empty());
        for (pid, rank) in Vec::from_iter(ended.map(|((pid, (rank, _)), _)| (*pid, *rank))) {
            let (exit, time) = (Stat::of(pid).and_then(|stat| stat.exit), now());
            watched.remove(&pid);
            shared.change(|state| {
                if state.told_to_stop.is_none() && state.memory.run == run {
                    state.ends.ended(rank, exit, time);
                    state.has_news = true;
                }
            });
        }
    }
}

/// A rank's own children, such as its data loaders, inherit its number.
fn new_rank(pid: i32) -> Option<(u32, OwnedFd)> {
    let (rank, _) = rank_of(pid).filter(|(_, is_launched)| *is_launched)?;
    let parent = Stat::of(pid)?.parent;
    let is_first = parent != Pid::INIT.as_raw_pid() && rank_of(parent) != Some((rank, true));
    Some((rank, is_first.then(|| pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok())??))
}
