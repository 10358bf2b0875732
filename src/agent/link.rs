//! The stream to the leader.

use std::io::{BufRead, BufReader, Read, Write};
use std::time::Duration;

use anyhow::Result;

use super::api_server::connect;
use super::state::{Shared, State, now};
use crate::model::agents::injection::{Setup, TOKEN_FOLDER};
use crate::model::agents::protocol::{BEAT, Hello, LINE_LIMIT, Millis, Order, Reply, VERSION, decode, encode};

/// Witnesses renew the lease meanwhile, so a leader that is only slow need not be given up early.
const PATIENCE: Duration = Duration::from_secs(8);
/// A Service leads to any replica, so the first few tries come quickly.
const BETWEEN_TRIES: (u64, u64) = (100, 3_000);
/// An order to hold outlasts a change of leader.
const HOLD: u64 = 45_000;
/// For so long after its program has gone, an agent asks as often as it may, since the order to start is near.
const EAGER: u64 = 15_000;

pub(super) fn talk(shared: &Shared, setup: &Setup) {
    let mut pause = BETWEEN_TRIES.0;
    loop {
        let _ = converse(shared, setup, || pause = BETWEEN_TRIES.0);
        std::thread::sleep(Duration::from_millis(fastrand::u64(pause / 2..=pause)));
        pause = (pause * 3 / 2).min(BETWEEN_TRIES.1);
    }
}

fn converse(shared: &Shared, setup: &Setup, mut answered: impl FnMut()) -> Result<()> {
    let memory = shared.lock().memory.clone();
    let mut stream =
        BufReader::with_capacity(1024, connect(setup.address, &setup.host, &memory.authorities, PATIENCE)?);
    let token = std::fs::read_to_string(format!("{TOKEN_FOLDER}/token"))?;
    stream.get_mut().write_all(&encode(&Hello {
        version: VERSION,
        token,
        port: memory.port,
        secret: memory.secret,
    }))?;
    loop {
        let asked = now();
        let (report, mut line) = (shared.lock().report(asked), Vec::new());
        stream.get_mut().write_all(&encode(&report))?;
        stream.get_mut().flush()?;
        stream.by_ref().take(LINE_LIMIT as u64).read_until(b'\n', &mut line)?;
        let reply: Reply = decode(&line)?;
        answered();
        // Most replies only renew, and wake nobody.
        let is_routine =
            Reply { renewed: true, order: reply.order.clone().filter(|it| *it == Order::Hold), ..Reply::default() };
        shared.lock().held_until = if reply.order.is_some() { asked + HOLD } else { 0 };
        if report.ended || reply != is_routine {
            shared.change(|state| obey(state, reply, asked, report.ended, setup.grace));
        } else {
            shared.lock().memory.lease.take_reply(&reply, asked);
        }
        let is_eager = shared.lock().empty_since.is_some_and(|since| asked < since + EAGER);
        let next = asked + if is_eager { 0 } else { u64::from(BEAT) };
        shared.wait(next.saturating_sub(now()), |state| state.has_news);
    }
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
