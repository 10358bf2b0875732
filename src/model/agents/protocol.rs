//! What an agent and the leader say to each other, one line of JSON at a time: a hello, and then reports and replies.
//!
//! Agents live for weeks, so fields may be added, and any other change needs a new version. Their clocks may be wrong,
//! so they give ages in milliseconds, and never times.

use std::net::SocketAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::status::Status;
use crate::api::time_limit::Signal;
use crate::model::pods::pod::Pod;
use crate::util::json::is_default;
use crate::util::text::one_line;

pub(crate) type Millis = u32;

pub(crate) const VERSION: u32 = 1;
/// The token of this audience is good for nothing but talking to the operator.
pub(crate) const AUDIENCE: &str = "workload.codeflare.dev/agent";
pub(crate) const LINE_LIMIT: usize = 32 << 10;
pub(crate) const NUDGE: &[u8] = b"\n";
pub(crate) const MOST_RANKS: usize = 32;
const LONGEST_PLACE: usize = 160;

pub(crate) const BEAT: Millis = 2_000;
/// A rank's lease outlasts a lost beat and a round of asking the witnesses.
pub(crate) const SHORT_LEASE: Millis = 7_000;
/// A pod that idles no peers can afford to outlast a restart of the control plane.
pub(crate) const LONG_LEASE: Millis = 180_000;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Hello {
    pub version: u32,
    pub token: String,
    /// The agent vouches on this UDP port, for those who know the secret.
    pub port: u16,
    pub secret: [u8; 16],
    /// The agent takes an empty line between two beats as the call to report at once.
    pub heeds_nudges: bool,
}

/// The agent's whole state, so that a new leader needs no history.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Report {
    /// The epoch of the terms that it holds.
    #[serde(skip_serializing_if = "is_default")]
    pub epoch: Option<i64>,
    /// The API server has answered it, so it takes any long lease that it is offered.
    #[serde(skip_serializing_if = "is_default")]
    pub reaches_api: bool,
    /// Some process belongs to another user, whom the agent may not signal.
    #[serde(skip_serializing_if = "is_default")]
    pub cannot_freeze: bool,
    /// How long ago it last vouched for a peer.
    #[serde(skip_serializing_if = "is_default")]
    pub vouched: Option<Millis>,
    /// The agent will never vouch again in this attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub closed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<Output>,
    #[serde(skip_serializing_if = "is_default")]
    pub first_end: Option<End>,
    /// The answer to the last `gather`, which is sent once.
    #[serde(skip_serializing_if = "is_default")]
    pub stands: Option<Vec<Stand>>,
    /// No process of the program is left.
    #[serde(skip_serializing_if = "is_default")]
    pub ended: bool,
    /// The attempt that it runs, unless that is the one that its pod was made for.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: Option<i64>,
    /// The program has failed, and the container has been kept running.
    #[serde(skip_serializing_if = "is_default")]
    pub held_exit: Option<HeldExit>,
    /// The agent has obeyed a halt. No process is left, and none starts without an order, even in a new container.
    #[serde(skip_serializing_if = "is_default")]
    pub idle: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct HeldExit {
    pub code: u8,
    pub age: Millis,
}

/// What becomes of the program in a job that restarts in place. Without an order, the container ends with the program.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Order {
    /// If the program fails, the container is to keep running.
    Hold,
    /// The program is to stop within this grace, or else within its pod's own, and the container to keep running.
    Halt(Option<Millis>),
    /// Every agent of the job is idle.
    Start(Run),
}

/// What a program is told of its attempt.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Run {
    pub attempt: i64,
    pub last_cause: String,
}

impl Run {
    /// None unless the attempt is a restart in place, since otherwise its pods' own variables say the same.
    pub fn of(status: &Status) -> Option<Self> {
        let last =
            status.attempt.deployed_by.and(status.failures.iter().rfind(|it| it.attempt < status.attempt.number))?;
        Some(Self { attempt: status.attempt.number, last_cause: <&str>::from(last.cause).into() })
    }
}

/// The output that counts as progress.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Output {
    /// The age of the last.
    pub quiet: Millis,
    /// The longest pause before that.
    pub longest: Millis,
    /// The time from the first to the last.
    pub span: Millis,
}

/// A rank that has failed.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct End {
    pub rank: u32,
    pub age: Millis,
    /// The rank's own words say that it only lost a peer.
    pub bystander: bool,
}

/// Where a rank stands.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Stand {
    pub rank: Option<u32>,
    /// The innermost line of the job's own code and its function, or else what the kernel says.
    pub place: String,
    /// The innermost function, if that is a library's.
    pub inside: String,
    /// The rank is in a call that needs its peers.
    pub waits: bool,
    /// The rank was elsewhere a moment later.
    pub moves: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reply {
    /// The lease runs anew, from when the report was made.
    #[serde(skip_serializing_if = "is_default")]
    pub renewed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub offer: Option<Terms>,
    /// The agent must stop vouching.
    #[serde(skip_serializing_if = "is_default")]
    pub close: bool,
    /// The program is to stop, and is killed after this grace. The operator says so in the place of a kubelet.
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Option<Millis>,
    /// A rank of the gang is dead, so no call that needs it will return.
    #[serde(skip_serializing_if = "is_default")]
    pub peer_is_lost: bool,
    /// The operator asks where the ranks stand.
    #[serde(skip_serializing_if = "is_default")]
    pub gather: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub order: Option<Order>,
    /// The time limit is near. The program gets this signal once, however many replies in a row hold it.
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<Signal>,
    /// The CAs to trust from now on, in PEM.
    #[serde(skip_serializing_if = "is_default")]
    pub authorities: Option<String>,
}

/// An agent takes only terms of a later epoch than it holds, so a leader whose cache lags cannot undo them.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Terms {
    pub epoch: i64,
    pub fallback: Fallback,
}

/// Who renews a lease while the operator is silent.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Fallback {
    /// The program needs no lease.
    Free,
    /// The API server renews it, by accepting the pod's own token.
    ApiServer,
    /// All of these must vouch. A gang needs every rank anyway, and so the word of any one of them fences.
    Witnesses(Vec<Witness>),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Witness {
    pub address: SocketAddr,
    pub secret: [u8; 16],
}

impl Report {
    /// The attempt that the agent of this pod runs.
    pub fn attempt_of(&self, pod: &Pod) -> Option<i64> {
        self.attempt.or(pod.attempt)
    }

    /// A tenant has written the line, so what is kept of it is bounded, and is safe to show.
    pub fn read(line: &[u8]) -> serde_json::Result<Self> {
        let mut report: Self = decode(line)?;
        for stands in report.stands.iter_mut() {
            stands.truncate(MOST_RANKS);
            stands.shrink_to_fit();
            let texts = stands.iter_mut().flat_map(|stand| [&mut stand.place, &mut stand.inside]);
            texts.for_each(|text| *text = one_line(text, LONGEST_PLACE));
        }
        Ok(report)
    }
}

pub(crate) fn decode<T: DeserializeOwned>(line: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(line)
}

pub(crate) fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn full_report() -> Report {
        let stand = Stand { rank: Some(3), place: "a\u{1b}[2J\n".repeat(60), inside: "b".into(), ..Stand::default() };
        Report {
            epoch: Some(1),
            vouched: Some(5),
            output: Some(Output { quiet: 1, longest: 2, span: 3 }),
            first_end: Some(End { rank: 3, age: 4, bystander: true }),
            stands: Some(vec![stand; MOST_RANKS + 2]),
            ..Report::default()
        }
    }

    #[test]
    fn the_lines_of_version_1_keep_their_meaning() {
        let report = br#"{"epoch":1,"reachesApi":true,"firstEnd":{"rank":3,"age":9},"fromALaterAgent":[1]}"#;
        let first_end = Some(End { rank: 3, age: 9, bystander: false });
        assert_eq!(
            Report::read(report).unwrap(),
            Report { epoch: Some(1), reaches_api: true, first_end, ..Report::default() }
        );
        let offer = Some(Terms { epoch: 0, fallback: Fallback::ApiServer });
        let reply = encode(&Reply { renewed: true, offer, stop: Some(0), ..Reply::default() });
        assert_eq!(reply, b"{\"renewed\":true,\"offer\":{\"epoch\":0,\"fallback\":\"ApiServer\"},\"stop\":0}\n");
    }

    proptest! {
        #![proptest_config(crate::util::seeded(3000))]

        #[test]
        fn a_mangled_line_is_refused_or_is_kept_within_bounds(
            edits in prop::collection::vec((0..400_usize, 0..12_usize, r#"[\[\]{}":,\\0-9e.-]{0,12}|\PC{0,4}"#), 0..4),
        ) {
            let mut line = encode(&full_report());
            for (at, removed, inserted) in edits {
                line.splice(at..at + removed, inserted.into_bytes());
            }
            let _ = (decode::<Hello>(&line), decode::<Reply>(&line));
            for stands in Report::read(&line).ok().and_then(|report| report.stands).iter() {
                prop_assert!(stands.len() <= MOST_RANKS);
                prop_assert!(stands.iter().all(|it| it.place.len() <= LONGEST_PLACE && !it.place.contains(char::is_control)));
            }
        }
    }
}
