//! Which rank of this container failed first.
//!
//! A rank that raises closes its connections long before its process ends, and a victim can overtake it in between. So
//! a failure dates from its traceback, where there is one.

use std::collections::BTreeMap;

use crate::model::agents::lease::age;
use crate::model::agents::protocol::{End, MOST_RANKS};

pub(super) const TRACEBACK: &str = "Traceback (most recent call last)";
/// How gloo, NCCL and PyTorch's store say that a peer has gone or does not answer.
const OF_A_PEER: [&str; 10] = [
    "by peer",
    "Broken pipe",
    "remote process exit",
    "DistNetworkError",
    "DistStoreError",
    "Timed out waiting",
    "collective operation timeout",
    "communicator was aborted",
    "Connection was likely closed",
    "SignalException",
];
/// So long after a traceback, an end may still be its doing. An end of which nothing is known lapses as soon.
const SHORTLY: u64 = 30_000;
/// A launcher that has lived for so long after a failure has got over it.
const MEMORY: u64 = 10 * 60_000;
/// Of ends that are so close, the words decide and not the order.
const TOGETHER: u64 = 2_000;
/// The signals with which launchers end the ranks that are left.
const AFTERMATH: [u8; 3] = [1, 2, 15];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Exit {
    Code(u8),
    Signal(u8),
}

impl Exit {
    /// From a status as `wait` gives it.
    pub fn of(status: i32) -> Self {
        if status & 0x7f == 0 { Self::Code((status >> 8) as u8) } else { Self::Signal((status & 0x7f) as u8) }
    }
}

#[derive(Clone, Copy)]
struct Failure {
    time: u64,
    bystander: bool,
    lapses: u64,
}

#[derive(Default)]
pub(super) struct Ends {
    by_rank: BTreeMap<u32, Failure>,
    /// The last traceback that named no rank. A program may log one and go on.
    unclaimed: Option<Failure>,
}

impl Ends {
    /// The launcher has started its ranks anew.
    pub fn started(&mut self) {
        *self = Self::default();
    }

    /// For a traceback's first line, and those that follow it. Returns whether the line is news.
    pub fn read(&mut self, line: &str, now: u64) -> bool {
        // PyTorch puts the rank before each line of an exception that nothing has caught.
        let rank = line.split_once("[rank").and_then(|(_, rest)| rest.split_once("]:")?.0.parse().ok());
        let new = Failure { time: now, bystander: false, lapses: now + MEMORY };
        let begins = line.contains(TRACEBACK);
        match rank {
            Some(rank) if begins && self.by_rank.len() < MOST_RANKS => drop(self.by_rank.entry(rank).or_insert(new)),
            None if begins => self.unclaimed = Some(new),
            _ => {}
        }
        let failure = rank.map_or(self.unclaimed.as_mut(), |rank| self.by_rank.get_mut(&rank));
        let blames_peer = OF_A_PEER.iter().any(|words| line.contains(words));
        failure.into_iter().for_each(|failure| failure.bystander |= blames_peer);
        rank.is_some() && (begins || blames_peer)
    }

    /// `exit` is None if the launcher collected the rank before it could be read.
    pub fn ended(&mut self, rank: u32, exit: Option<Exit>, now: u64) {
        let plain = Failure { time: now, bystander: false, lapses: now + MEMORY };
        let failure = match exit {
            Some(Exit::Code(0)) => return self.by_rank.retain(|other, _| *other != rank),
            Some(Exit::Signal(signal)) => Failure { bystander: AFTERMATH.contains(&signal), ..plain },
            _ if let Some(traceback) = self.unclaimed.filter(|it| now < it.time + SHORTLY) => traceback,
            Some(Exit::Code(_)) => plain,
            None => Failure { lapses: now + SHORTLY, ..plain },
        };
        self.by_rank.entry(rank).or_insert(failure);
    }

    pub fn first(&mut self, now: u64) -> Option<End> {
        self.by_rank.retain(|_, failure| now < failure.lapses);
        let earliest = self.by_rank.values().map(|failure| failure.time).min()?;
        let together = self.by_rank.iter().filter(|(_, failure)| failure.time <= earliest + TOGETHER);
        let (rank, failure) = together.min_by_key(|(_, failure)| (failure.bystander, failure.time))?;
        Some(End { rank: *rank, age: age(failure.time, now), bystander: failure.bystander })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    enum Seen {
        Says(String),
        Ends(u32, Option<Exit>),
        Restart,
    }
    use Seen::*;

    #[test]
    fn the_first_rank_to_fail_by_itself_is_named() {
        let raises = |prefix: &str| Says(format!("{prefix}{TRACEBACK}:"));
        let misses = |prefix: &str| Says(format!("{prefix}RuntimeError: Connection closed by peer [10.2.3.4]:5"));
        let (one, killed, told) = (Some(Exit::Code(1)), Some(Exit::Signal(9)), Some(Exit::Signal(15)));
        // What is seen, 10 ms apart; then the rank, the step at which it failed, and whether it only stood by.
        let cases = [
            (vec![raises("[rank3]: "), raises("[rank2]: "), misses("[rank2]: "), Ends(2, one)], Some((3, 0, false))),
            (vec![raises("[rank2]: "), misses("[rank2]: "), Ends(3, killed)], Some((3, 2, false))),
            (vec![raises("[rank0]: "), misses("[rank0]: "), Ends(0, one), Ends(1, told)], Some((0, 0, true))),
            (vec![Restart, raises(""), Ends(1, None)], Some((1, 1, false))),
            (vec![raises(""), misses(""), Ends(1, one)], Some((1, 0, true))),
            (vec![raises("")], None),
            (vec![Ends(1, Some(Exit::Code(0)))], None),
            (vec![Ends(1, one), Restart], None),
        ];
        for (index, (steps, expected)) in cases.into_iter().enumerate() {
            let mut ends = super::Ends::default();
            for (step, seen) in (0..).zip(steps) {
                match seen {
                    Says(line) => drop(ends.read(&line, step * 10)),
                    Ends(rank, exit) => ends.ended(rank, exit, step * 10),
                    Restart => ends.started(),
                }
            }
            let found = ends.first(100).map(|end| (end.rank, (100 - end.age) / 10, end.bystander));
            assert_eq!(found, expected, "case {index}");
        }
    }
}
