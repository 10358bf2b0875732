//! Renewing the lease while the operator is silent, and vouching for peers that do so.
//!
//! A datagram is a nonce and its MAC under the witness's secret and the attempt's number, for asking or for answering.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::Result;
use ring::hmac::{HMAC_SHA256, Key, sign, verify};

use super::api_server;
use super::state::{Memory, Shared, now};
use crate::model::agents::protocol::{Fallback, Terms, Witness};

const NONCE: usize = 16;
const LENGTH: usize = NONCE + 32;
/// A round ends after so many milliseconds, and asks again those who have not answered at each quarter of it.
const ROUND: u64 = 1_000;
/// The API server, and witnesses that have never answered, are asked no more often than this.
const SELDOM: u64 = 5_000;

#[derive(Clone, Copy)]
enum Purpose {
    Asking,
    Answering,
}

fn seal(secret: &[u8], purpose: Purpose, nonce: &[u8]) -> Vec<u8> {
    [nonce, sign(&Key::new(HMAC_SHA256, secret), &[&[purpose as u8], nonce].concat()).as_ref()].concat()
}

/// The nonce of a genuine datagram.
fn open<'a>(secret: &[u8], purpose: Purpose, datagram: &'a [u8]) -> Option<&'a [u8]> {
    let (nonce, tag) = datagram.split_at_checked(NONCE)?;
    verify(&Key::new(HMAC_SHA256, secret), &[&[purpose as u8], nonce].concat(), tag).ok().map(|()| nonce)
}

/// The first address takes IPv4 too, and the second is for a kernel without IPv6.
fn bind(port: u16) -> std::io::Result<UdpSocket> {
    UdpSocket::bind([SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), (Ipv4Addr::UNSPECIFIED, port).into()].as_slice())
}

/// Peers have been given the port, so a container that is started again takes the same one.
pub(super) fn listen(memory: &mut Memory) -> Result<UdpSocket> {
    let socket = bind(memory.port).or_else(|_| bind(0))?;
    memory.port = socket.local_addr()?.port();
    Ok(socket)
}

pub(super) fn vouch(shared: &Shared, socket: &UdpSocket) {
    let mut datagram = [0; LENGTH];
    loop {
        let Ok((length, peer)) = socket.recv_from(&mut datagram) else { continue };
        // One lock covers both, or a peer of the last attempt could be vouched for in the next.
        let memory = &mut shared.lock().memory;
        let key = memory.key_for(&memory.secret);
        if let Some(nonce) = open(&key, Purpose::Asking, &datagram[..length])
            && memory.lease.vouch(now())
        {
            let _ = socket.send_to(&seal(&key, Purpose::Answering, nonce), peer);
        }
    }
}

pub(super) fn ask(shared: &Shared) {
    let mut last_asked = BTreeMap::<i64, u64>::new();
    loop {
        let (began, lease) =
            (now(), Some(shared.lock()).filter(|state| !state.ended).map(|state| state.memory.lease.clone()));
        for (lease, terms) in lease.iter().flat_map(|lease| lease.to_ask(began).map(move |terms| (lease, terms))) {
            let is_urgent = lease.is_of_gang() && lease.report(began).epoch == Some(terms.epoch);
            if is_urgent || last_asked.get(&terms.epoch).is_none_or(|at| began >= at + SELDOM) {
                last_asked.insert(terms.epoch, began);
                renew(shared, terms);
            }
        }
        std::thread::sleep(Duration::from_millis((began + ROUND).saturating_sub(now())));
    }
}

fn renew(shared: &Shared, terms: &Terms) {
    let asked = now();
    let answer = match &terms.fallback {
        Fallback::Witnesses(witnesses) => {
            let keyed = |witness: &Witness| (witness.address, shared.lock().memory.key_for(&witness.secret));
            all_vouch(witnesses.iter().map(keyed).collect())
        }
        Fallback::ApiServer => api_server::accepts_the_pod(),
        Fallback::Free => return,
    };
    if answer.unwrap_or(false) {
        shared.change(|state| {
            let epoch = state.memory.lease.report(asked).epoch;
            state.memory.lease.take_answer(terms, asked);
            state.has_news |= epoch != Some(terms.epoch);
            state.remember();
        });
    }
}

/// `awaited` has the address and the key of each witness.
fn all_vouch(mut awaited: Vec<(SocketAddr, Vec<u8>)>) -> Result<bool> {
    let (socket, nonce) = (bind(0)?, fastrand::u128(..).to_le_bytes());
    socket.set_read_timeout(Some(Duration::from_millis(ROUND / 4)))?;
    let (end, mut datagram) = (now() + ROUND, [0; LENGTH]);
    while !awaited.is_empty() && now() < end {
        for (address, key) in &awaited {
            let _ = socket.send_to(&seal(key, Purpose::Asking, &nonce), address);
        }
        while !awaited.is_empty()
            && now() < end
            && let Ok(length) = socket.recv(&mut datagram)
        {
            awaited.retain(|(_, key)| open(key, Purpose::Answering, &datagram[..length]) != Some(&nonce));
        }
    }
    Ok(awaited.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::agents::protocol::Run;

    #[test]
    fn a_datagram_counts_only_under_its_own_secret_and_for_its_own_purpose() {
        let (nonce, asking) = ([7; NONCE], seal(b"ours", Purpose::Asking, &[7; NONCE]));
        assert_eq!(open(b"ours", Purpose::Asking, &asking), Some(&nonce[..]));
        assert_eq!(open(b"ours", Purpose::Answering, &asking), None);
        assert_eq!(open(b"another", Purpose::Asking, &asking), None);
        assert!((0..LENGTH).all(|length| open(b"ours", Purpose::Asking, &asking[..length]).is_none()));
    }

    #[test]
    fn a_rank_of_an_earlier_attempt_gets_no_answer() {
        let of = |attempt: Option<i64>| {
            let run = attempt.map(|attempt| Run { attempt, last_cause: String::new() });
            Memory { run, ..Memory::default() }.key_for(b"ours")
        };
        for (asker, is_heard) in [(None, false), (Some(2), false), (Some(3), true)] {
            let asking = seal(&of(asker), Purpose::Asking, &[7; NONCE]);
            assert_eq!(open(&of(Some(3)), Purpose::Asking, &asking).is_some(), is_heard, "{asker:?}");
        }
    }
}
