//! Being the container's first process: starting the program, passing on its signals and its code, and freezing it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::thread;

use anyhow::{Result, ensure};
use ring::rand::{SecureRandom, SystemRandom};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::ends::Exit;
use super::keeper::Keeper;
use super::state::{Memory, Shared, now};
use super::{link, output, ranks, stacks, witnesses};
use crate::api::names::AGENT;
use crate::model::agents::injection::{SETUP, Setup};
use crate::model::agents::protocol::SHORT_LEASE;

const FORWARDED: [i32; 8] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGALRM];
const TERMINATED: u8 = 143;
/// What container runtimes give a command that cannot be started.
const NOT_STARTED: u8 = 128;
/// A gang that has lacked a rank and the operator for so long is dead, and its pods must not hold their GPUs for ever.
const LONGEST_FREEZE: u64 = 10 * 60_000;
/// A crash that has drawn no halt for so long is left to the kubelet.
const LONGEST_HOLD: u64 = 120_000;
/// A container that starts while the job is halted waits so long for the operator.
const FIRST_WORD: u64 = 10_000;
/// How long the end of the container waits for the last report.
const FAREWELL: u64 = 1_500;

type Signals = SignalsInfo<WithOrigin>;

/// Whatever goes wrong before the program has started, it is started as if there were no agent.
pub(super) fn run(command: &[OsString]) -> ExitCode {
    let setup = std::env::var(SETUP).ok().and_then(|setup| serde_json::from_str::<Setup>(&setup).ok());
    let supervised = setup.as_ref().filter(|_| getpid().is_init()).map(|setup| supervise(setup, command));
    if let Some(Ok(code)) = supervised {
        return code.into();
    }
    let error = Command::new(&command[0]).args(&command[1..]).env_remove(SETUP).exec();
    let words = format!("{AGENT}: exec: \"{}\": {}", command[0].display(), error.to_string().to_lowercase());
    eprintln!("{words}");
    setup.inspect(|setup| drop(std::fs::write(&setup.termination_log, words)));
    NOT_STARTED.into()
}

fn supervise(setup: &Setup, command: &[OsString]) -> Result<u8> {
    let mut signals = Signals::new(FORWARDED.into_iter().chain([SIGCHLD]))?;
    let shared = Arc::new(Shared::default());
    shared.lock().memory = Memory::recall().map_or_else(|| first_memory(setup), Ok)?;
    let socket = witnesses::listen(&mut shared.lock().memory)?;
    let spawn = |work: Box<dyn FnOnce(&Shared) + Send>| {
        let shared = shared.clone();
        thread::Builder::new().spawn(move || work(&shared)).map(drop)
    };
    let own_setup = setup.clone();
    spawn(Box::new(move |shared| link::talk(shared, &own_setup, link::read_token, || true)))?;
    spawn(Box::new(move |shared| witnesses::vouch(shared, &socket)))?;
    spawn(Box::new(witnesses::ask))?;
    spawn(Box::new(guard))?;
    let copiers = output::copy(&shared, setup.progress_pattern.as_deref())?;
    let (mut code, mut has_run) = (TERMINATED, false);
    if shared.lock().memory.halted {
        shared.lock().held_until = now() + FIRST_WORD;
    }
    while await_turn(&shared, &mut signals, has_run) {
        let run = shared.lock().memory.run.clone();
        if has_run {
            let _ = std::fs::write(&setup.termination_log, "");
        }
        let (keeper, program) = match Keeper::start(command, run.as_ref()) {
            Ok(started) => started,
            Err(error) if run.is_none() => return Err(error),
            // Without an agent, it would be told the number of an earlier attempt.
            Err(_) => {
                code = NOT_STARTED;
                break;
            }
        };
        shared.change(|state| {
            state.program = Some(program);
            // The halt came while it was being started, and found nothing to signal.
            if state.memory.halted {
                state.stop_program(0);
            }
        });

        // The program runs, so nothing from here on may fail.
        let _ = spawn(Box::new(move |shared| ranks::watch(shared, program)));
        let _ = spawn(Box::new(move |shared| stacks::serve(shared, keeper, program)));
        (code, has_run) = (code_of(outlive(&shared, &mut signals, program), &shared, setup), true);
        signal_all(Signal::KILL);
        shared.change(|state| {
            state.program = None;
            state.held_exit =
                (code != 0 && state.told_to_stop.is_none() && now() < state.held_until).then(|| (code, now()));
            state.has_news = true;
        });
    }
    drop(copiers);
    shared.change(|state| (state.ended, state.has_news) = (true, true));
    let was_told = shared.lock().told_to_stop.is_some();
    if !shared.wait(FAREWELL, |state| state.end_is_known) && (code == 0 || was_told) {
        linger(&shared, &mut signals);
    }
    Ok(code)
}

/// Returns whether to start the program, and otherwise the container ends. A container that is started again has to be
/// granted its lease anew.
fn await_turn(shared: &Shared, signals: &mut Signals, has_run: bool) -> bool {
    let last_run = shared.lock().memory.run.clone();
    loop {
        // What was killed holds its ports and its GPU's memory until it can be reaped.
        let is_empty = loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => {}
                reaped => break reaped.is_err(),
            }
        };
        let (mut state, now) = (shared.lock(), now());
        state.is_leaving |= signals.pending().any(|it| it.signal == SIGTERM);
        let is_due = !state.memory.halted && (!has_run || state.memory.run != last_run);
        let awaits_verdict = state.held_exit.is_some_and(|(_, since)| now < since + LONGEST_HOLD);
        let is_held = now < state.held_until && (state.memory.halted || awaits_verdict);
        if state.is_leaving || state.memory.stopped || !(is_due || is_held) {
            return false;
        } else if is_due && state.memory.lease.may_run(now) {
            return true;
        }
        let has_emptied = is_held && is_empty && state.empty_since.is_none();
        drop(state);
        if has_emptied {
            shared.change(|state| (state.empty_since, state.has_news) = (Some(now), true));
        }
        shared.wait(if is_empty { 100 } else { 5 }, |state| {
            state.memory.run != last_run && state.memory.lease.may_run(now)
        });
    }
}

fn code_of(exit: Exit, shared: &Shared, setup: &Setup) -> u8 {
    match exit {
        Exit::Code(0) if shared.lock().told_to_stop.is_some() => {
            let words = format!("{AGENT}: the program exited 0 when told to stop, which is no success");
            let _ = std::fs::write(&setup.termination_log, words);
            TERMINATED
        }
        Exit::Code(code) => code,
        Exit::Signal(signal) => signal.saturating_add(128),
    }
}

fn first_memory(setup: &Setup) -> Result<Memory> {
    let mut secret = [0; 16];
    ensure!(SystemRandom::new().fill(&mut secret).is_ok(), "there is no source of chance");
    Ok(Memory { secret, ..Memory::first(setup) })
}

/// Reaps and forwards until the program has ended.
fn outlive(shared: &Shared, signals: &mut Signals, program: Pid) -> Exit {
    loop {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == program {
                let (exit, mut state) = (Exit::of(status.as_raw()), shared.lock());
                if let Some((rank, _)) = ranks::own().filter(|_| state.ranks.is_empty() && state.told_to_stop.is_none())
                {
                    state.ends.ended(rank, Some(exit), now());
                }
                return exit;
            }
        }
        for origin in signals.wait().filter(|it| it.signal != SIGCHLD) {
            // A sender outside the container has no number in it.
            if origin.signal == SIGTERM && origin.process.is_none_or(|sender| sender.pid == 0) {
                shared.change(|state| {
                    (state.is_leaving, state.told_to_stop) = (true, state.told_to_stop.or(Some(now())))
                });
            }
            Signal::from_named_raw(origin.signal).map(|signal| kill_process(program, signal));
        }
    }
}

/// A witness whose program has finished or saved stays while the operator is away and other ranks need its word.
fn linger(shared: &Shared, signals: &mut Signals) {
    let is_needed = |since: u64| {
        let (lease, now) = (&shared.lock().memory.lease, now());
        lease.is_of_gang()
            && (now < since + u64::from(SHORT_LEASE) || lease.report(now).vouched.is_some_and(|age| age < SHORT_LEASE))
    };
    let since = now();
    while is_needed(since)
        && !signals.pending().any(|it| it.signal == SIGTERM)
        && !shared.wait(200, |it| it.end_is_known)
    {}
}

/// Keeps the program frozen while it has no lease, and kills it when that is due.
fn guard(shared: &Shared) {
    let mut frozen_since = None;
    loop {
        let (state, now) = (shared.lock(), now());
        let (lease, kill_at) = (&state.memory.lease, state.kill_at);
        let (end, may_run) = (lease.end(), lease.may_run(now));
        if !may_run {
            // Again each time, for what a probe or `kubectl exec` has started since.
            signal_all(Signal::STOP);
            frozen_since.get_or_insert(now);
        } else if frozen_since.take().is_some() {
            signal_all(Signal::CONT);
        }
        let is_hopeless = lease.is_of_gang() && frozen_since.is_some_and(|since| now > since + LONGEST_FREEZE);
        if is_hopeless || kill_at.is_some_and(|at| at <= now) {
            signal_all(Signal::KILL);
        }
        drop(state);
        // The wait's own clock stops with a suspended machine, so it is never long.
        let due = end
            .into_iter()
            .chain(kill_at)
            .filter(|at| *at > now)
            .fold(now + if may_run { 2_000 } else { 200 }, u64::min);
        shared.wait(due - now, |state| {
            state.kill_at != kill_at || state.memory.lease.end().unwrap_or(u64::MAX) < due && may_run
        });
    }
}

/// Every other process of the container, since a launcher puts its ranks into sessions of their own.
fn signal_all(signal: Signal) {
    // The group of the first process stands for all processes, as in `kill -1`.
    let _ = rustix::process::kill_process_group(Pid::INIT, signal);
}
