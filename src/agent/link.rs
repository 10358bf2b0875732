//! The stream to the leader.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustls::{ClientConnection, StreamOwned};

use super::api_server::connect;
use super::state::{Memory, Shared, State, now};
use crate::model::agents::injection::{Setup, TOKEN_FOLDER};
use crate::model::agents::protocol::{BEAT, Hello, LINE_LIMIT, Millis, NUDGE, Order, Reply, VERSION, decode, encode};

/// Witnesses renew the lease meanwhile, so a leader that is only slow need not be given up early.
const PATIENCE: Duration = Duration::from_secs(8);
/// A Service leads to any replica, so the first few tries come quickly.
const BETWEEN_TRIES: (u64, u64) = (100, 3_000);
/// An order to hold outlasts a change of leader.
const HOLD: u64 = 45_000;
/// An agent that may be nudged looks for news of its own this often.
const BETWEEN_LOOKS: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

type Stream = BufReader<StreamOwned<ClientConnection, TcpStream>>;

pub(super) fn read_token() -> Result<String> {
    Ok(std::fs::read_to_string(format!("{TOKEN_FOLDER}/token"))?)
}

/// Asks `goes_on` after each reply and each failure.
pub(super) fn talk(
    shared: &Shared,
    setup: &Setup,
    token: impl Fn() -> Result<String>,
    mut goes_on: impl FnMut() -> bool,
) {
    let mut pause = BETWEEN_TRIES.0;
    while goes_on() {
        let _ = greet(shared, setup, &token).and_then(|mut stream| {
            loop {
                let next = exchange(shared, setup, &mut stream)? + u64::from(BEAT);
                pause = BETWEEN_TRIES.0;
                if !goes_on() {
                    return Ok(());
                }
                rest(shared, &stream, next);
            }
        });
        std::thread::sleep(Duration::from_millis(fastrand::u64(pause / 2..=pause)));
        pause = (pause * 3 / 2).min(BETWEEN_TRIES.1);
    }
}

fn greet(shared: &Shared, setup: &Setup, token: impl Fn() -> Result<String>) -> Result<Stream> {
    let Memory { port, secret, authorities, .. } = shared.lock().memory.clone();
    let mut stream = BufReader::with_capacity(1024, connect(setup.address, &setup.host, &authorities, PATIENCE)?);
    let hello = Hello { version: VERSION, token: token()?, port, secret, heeds_nudges: true };
    stream.get_mut().write_all(&encode(&hello))?;
    Ok(stream)
}

/// Returns when the report was made.
fn exchange(shared: &Shared, setup: &Setup, stream: &mut Stream) -> Result<u64> {
    let asked = now();
    let (report, mut line) = (shared.lock().report(asked), Vec::new());
    stream.get_mut().write_all(&encode(&report))?;
    stream.get_mut().flush()?;
    while stream.by_ref().take(LINE_LIMIT as u64).read_until(b'\n', &mut line)? == NUDGE.len() {
        line.clear();
    }
    let reply: Reply = decode(&line)?;
    shared.lock().warn(reply.signal);
    // Most replies only renew, and wake nobody.
    let order = reply.order.clone().filter(|it| *it == Order::Hold);
    let routine = Reply { renewed: true, order, signal: reply.signal, ..Reply::default() };
    shared.lock().held_until = if reply.order.is_some() { asked + HOLD } else { 0 };
    if report.ended || reply != routine {
        shared.change(|state| obey(state, reply, asked, report.ended, setup.grace));
    } else {
        shared.lock().memory.lease.take_reply(&reply, asked);
    }
    Ok(asked)
}

/// Waits for the next beat, or for news. An agent that is under orders also heeds a nudge.
fn rest(shared: &Shared, stream: &Stream, until: u64) {
    if shared.lock().held_until == 0 {
        shared.wait(until.saturating_sub(now()), |state| state.has_news);
    }
    let StreamOwned { conn, sock } = stream.get_ref();
    let has_come = !stream.buffer().is_empty() || !conn.wants_read();
    let comes = || poll(&mut [PollFd::new(sock, PollFlags::IN)], Some(&BETWEEN_LOOKS)).is_ok_and(|ready| ready > 0);
    while now() < until && !shared.lock().has_news && !has_come && !comes() {}
}

fn obey(state: &mut State, reply: Reply, asked: u64, told_of_end: bool, own_grace: Millis) {
    // A witness that left without confirming its close would cost the gang a further lease.
    let must_confirm = reply.close && !state.memory.lease.report(asked).closed;
    state.memory.lease.take_reply(&reply, asked);
    state.has_news |= must_confirm;
    (state.end_is_known, state.peer_is_lost) = (told_of_end && !must_confirm, reply.peer_is_lost);
    state.wants_stands |= reply.gather;
    if let Some(authorities) = reply.authorities.filter(|it| !it.is_empty()) {
        state.memory.authorities = authorities;
    }
    if let Some(grace) = reply.stop {
        state.memory.stopped = true;
        state.stop_program(grace);
    }
    match reply.order {
        Some(Order::Halt(grace)) if !state.memory.halted => {
            (state.memory.halted, state.has_news) = (true, true);
            state.stop_program(grace.unwrap_or(own_grace));
        }
        Some(Order::Start(run)) if state.memory.halted && !state.ended && !state.memory.stopped => state.begin(run),
        _ => {}
    }
    state.remember();
}
