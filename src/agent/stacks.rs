//! Finding out where the ranks stand: for the operator, and to end a wait that cannot end by itself.

use std::fs;

use rustix::process::Pid;

use super::keeper::Keeper;
use super::processes::{Family, Stat};
use super::ranks;
use super::state::{Shared, State, now};
use crate::model::agents::protocol::{MOST_RANKS, Stand};
use crate::util::text::one_line;

/// Ends with that program, since the next has a keeper of its own.
pub(super) fn serve(shared: &Shared, mut keeper: Keeper, program: Pid) {
    let may_be_stuck = |state: &State| state.peer_is_lost && state.told_to_stop.is_some() && state.kill_at != Some(0);
    let has_ended = |state: &State| state.program != Some(program);
    loop {
        while !shared.wait(u32::MAX.into(), |state| state.wants_stands || may_be_stuck(state) || has_ended(state)) {}
        if has_ended(&shared.lock()) {
            return;
        }
        let (ranks, is_wanted) = (targets(shared), std::mem::take(&mut shared.lock().wants_stands));
        let written = || Vec::from_iter(ranks.iter().map(|(pid, _)| bytes_written(*pid)));
        let (before, began) = (written(), now());
        let found = keeper.look_at(&Vec::from_iter(ranks.iter().map(|(pid, _)| *pid))).unwrap_or_default();
        let stands = ranks.iter().enumerate().map(|(index, (pid, rank))| {
            let stand = found.get(index).cloned().flatten().unwrap_or_else(|| by_the_kernel(*pid));
            Stand { rank: *rank, place: one_line(&stand.place, 160), inside: one_line(&stand.inside, 80), ..stand }
        });
        let stands = Vec::from_iter(stands);
        // Python runs no signal handler while a call waits for the dead peer, so such ranks can never save.
        let is_stuck = stands.iter().all(|stand| stand.waits && !stand.moves) && written() == before;
        shared.change(|state| {
            if is_stuck && may_be_stuck(state) {
                state.kill_at = Some(0);
            }
            state.has_news |= is_wanted;
            state.stands = is_wanted.then_some(stands);
        });
        shared.wait((began + 1_000).saturating_sub(now()), |state| state.wants_stands);
    }
}

/// The ranks, or else the program. Of a script, the Python that it has started.
fn targets(shared: &Shared) -> Vec<(i32, Option<u32>)> {
    let state = shared.lock();
    let mut found = Vec::from_iter(state.ranks.iter().map(|(pid, rank)| (*pid, Some(*rank))));
    found.retain(|(pid, _)| Stat::of(*pid).is_some_and(|stat| stat.exit.is_none()));
    if found.is_empty() {
        found.extend(state.program.map(|pid| (pid.as_raw_pid(), ranks::own().map(|(rank, _)| rank))));
    }
    drop(state);
    let family = Family::read();
    let is_python =
        |pid: &i32| fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|it| it.to_string_lossy().contains("python"));
    let youngest_child = |of: &i32| family.children(*of).max();
    let python_under = |pid| std::iter::successors(Some(pid), youngest_child).take(8).find(is_python).unwrap_or(pid);
    found.into_iter().take(MOST_RANKS).map(|(pid, rank)| (python_under(pid), rank)).collect()
}

fn by_the_kernel(pid: i32) -> Stand {
    let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
    let (program, call) = (read("comm"), read("wchan"));
    let is_running = ["", "0"].contains(&call.trim());
    let place = if is_running { program } else { format!("{} in the kernel's {call}", program.trim()) };
    Stand { place, moves: is_running, ..Stand::default() }
}

fn bytes_written(pid: i32) -> Option<String> {
    fs::read_to_string(format!("/proc/{pid}/io"))
        .ok()?
        .lines()
        .find(|line| line.starts_with("wchar"))
        .map(str::to_owned)
}
