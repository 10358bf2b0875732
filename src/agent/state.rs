//! What the agent's threads share.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::ends::Ends;
use super::processes::Family;
use crate::api::names::AGENT_FOLDER;
use crate::api::time_limit;
use crate::model::agents::injection::Setup;
use crate::model::agents::lease::{Lease, age};
use crate::model::agents::protocol::{HeldExit, Millis, Output, Report, Run, Stand};
use crate::util::lock;

/// Milliseconds on a clock that also runs while the machine is suspended.
pub(super) fn now() -> u64 {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

/// What outlasts a restart of the container. A kubelet that is cut off restarts containers too.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub(super) struct Memory {
    pub lease: Lease,
    pub port: u16,
    pub secret: [u8; 16],
    pub authorities: String,
    /// The operator has stopped the program for good.
    pub stopped: bool,
    /// The attempt, unless it is the one that the pod was made for.
    pub run: Option<Run>,
    /// The program is not to run again before the order to start.
    pub halted: bool,
}

impl Memory {
    pub fn first(setup: &Setup) -> Self {
        Self { authorities: setup.authorities.clone(), run: setup.run.clone(), halted: setup.halted, ..Self::default() }
    }

    fn path() -> String {
        format!("{AGENT_FOLDER}/memory")
    }

    /// What a witness of this secret seals with, so that it vouches only for ranks of its own attempt.
    pub fn key_for(&self, secret: &[u8]) -> Vec<u8> {
        [secret, &self.run.as_ref().map_or(0, |run| run.attempt).to_le_bytes()].concat()
    }

    pub fn recall() -> Option<Self> {
        let memory: Self = serde_json::from_slice(&fs::read(Self::path()).ok()?).ok()?;
        Some(Self { lease: memory.lease.after_restart(now()), ..memory })
    }
}

#[derive(Default)]
pub(super) struct State {
    pub memory: Memory,
    stored: Vec<u8>,
    pub program: Option<Pid>,
    /// By process, under a launcher.
    pub ranks: BTreeMap<i32, u32>,
    pub cannot_freeze: bool,
    pub ends: Ends,
    /// The first and last output that counts, and the longest pause between.
    output: Option<(u64, u64, u64)>,
    pub wants_stands: bool,
    pub stands: Option<Vec<Stand>>,
    /// The kubelet has told the container to stop.
    pub is_leaving: bool,
    /// Until then, the operator's last order keeps the container running without its program.
    pub held_until: u64,
    /// The code with which the program failed by itself, and when.
    pub held_exit: Option<(u8, u64)>,
    /// Since when no process of the program has been left, in a container that is kept running.
    pub empty_since: Option<u64>,
    /// When the program was told to stop.
    pub told_to_stop: Option<u64>,
    pub kill_at: Option<u64>,
    pub peer_is_lost: bool,
    /// The last reply held the warning of the time limit.
    pub is_warned: bool,
    pub ended: bool,
    /// The operator knows that the program has ended.
    pub end_is_known: bool,
    /// A report should not wait for the next beat.
    pub has_news: bool,
}

impl State {
    pub fn note_progress(&mut self, now: u64) {
        let (first, last, longest) = self.output.unwrap_or((now, now, 0));
        self.output = Some((first, now.max(last), longest.max(now.saturating_sub(last))));
    }

    /// Tells the program to stop, and has it killed after the grace.
    pub fn stop_program(&mut self, grace: Millis) {
        let due = now() + u64::from(grace);
        self.kill_at = Some(self.kill_at.map_or(due, |at| at.min(due)));
        if let Some(program) = self.program.filter(|_| self.told_to_stop.is_none()) {
            self.told_to_stop = Some(now());
            let _ = kill_process(program, Signal::TERM);
        }
    }

    /// A launcher such as `torchrun` passes few signals on, so its ranks get this one. A limit that is extended ends
    /// the warning, and draws another.
    pub fn warn(&mut self, warning: Option<time_limit::Signal>) {
        let was_warned = std::mem::replace(&mut self.is_warned, warning.is_some());
        let signal = match warning.filter(|_| !was_warned) {
            Some(time_limit::Signal::Usr1) => Signal::USR1,
            Some(time_limit::Signal::Usr2) => Signal::USR2,
            None => return,
        };
        let program = self.program.filter(|_| self.ranks.is_empty()).map(Pid::as_raw_pid);
        let family = Family::read();
        let targets = self.ranks.keys().copied().chain(program).flat_map(|pid| family.handlers(pid, signal));
        targets.filter_map(Pid::from_raw).for_each(|pid| _ = kill_process(pid, signal));
    }

    /// Nothing that was seen of the last attempt says anything of the next.
    pub fn begin(&mut self, run: Run) {
        let lease = self.memory.lease.clone().reopened();
        let memory = Memory { lease, run: Some(run), halted: false, ..self.memory.clone() };
        *self = Self { memory, is_leaving: self.is_leaving, has_news: true, ..Self::default() };
    }

    pub fn report(&mut self, now: u64) -> Report {
        self.has_news = false;
        let output =
            |(first, last, longest)| Output { quiet: age(last, now), longest: age(0, longest), span: age(first, last) };
        Report {
            output: self.output.map(output),
            first_end: self.ends.first(now),
            stands: self.stands.take(),
            ended: self.ended,
            cannot_freeze: self.cannot_freeze && !self.ended,
            attempt: self.memory.run.as_ref().map(|run| run.attempt),
            held_exit: self.held_exit.map(|(code, time)| HeldExit { code, age: age(time, now) }),
            idle: self.memory.halted && self.empty_since.is_some() && !self.ended,
            ..self.memory.lease.report(now)
        }
    }

    /// A full disk must not stop the job, so a write that fails is only tried again.
    pub fn remember(&mut self) {
        let (text, draft) = (serde_json::to_vec(&self.memory).unwrap_or_default(), Memory::path() + ".draft");
        if text != self.stored && fs::write(&draft, &text).and_then(|()| fs::rename(draft, Memory::path())).is_ok() {
            self.stored = text;
        }
    }
}

#[derive(Default)]
pub(super) struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    /// For what no thread waits for.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.lock());
        self.changed.notify_all();
        outcome
    }

    /// Returns whether the condition came to hold within so many milliseconds.
    pub fn wait(&self, longest: u64, condition: impl Fn(&State) -> bool) -> bool {
        let waited = self.changed.wait_timeout_while(self.lock(), Duration::from_millis(longest), |it| !condition(it));
        waited.is_ok_and(|(state, _)| condition(&state))
    }
}
