//! Runs the real pass, world and deciders through seeded random histories against a modelled cluster.
//!
//! Watches lag by any amount or start afresh, requests fail, replies are lost, and the operator is killed at any
//! point of a pass. The promises are checked after every change. Once the faults stop, everything must come to rest.

mod budgets;
mod bugs;
mod cluster;
mod controllers;
mod disturbances;
mod history;
mod kubelet;
mod kueue;
mod nodes;
mod promises;
mod server;
mod sim_io;
mod stage;
mod tenant;
mod workers;

use std::collections::BTreeMap;
use std::ops::Range;

use bugs::Bug;

const HISTORIES: u64 = 600;
/// Histories that never got anywhere would keep every promise too, so each state must be reached by this many.
const OFTEN_ENOUGH: usize = 2;
const STATES: &[&str] = &[
    "Suspended",
    "Resuming",
    "Running",
    "Suspending",
    "Succeeded",
    "Terminating",
    "Failed CreateFailed",
    "Failed FailedComponent",
    "Failed MissingComponent",
    "Resetting AutopilotNoExecute",
    "Resetting FailedComponent",
    "Resetting FoundFailedPods",
    "Resetting InsufficientPodsReady",
    "Resetting NoProgress",
    "Workload",
    "Evicted",
    "NodeFault",
    "NodeFlagged",
    "NodeLost",
    "Deleted",
    "Unschedulable",
    "Stalled",
    "requeued",
    "relocated",
    "dead node",
    "Lease of a dead node read",
    "victim",
    "container restart",
    "slow pull",
    "flapping flag",
    "pod refused",
    "helper remade",
    "refund",
    "refund owed",
    "forced deletion",
    "log read",
    "pod replaced",
    "claim kept",
    "log kept",
    "work handed over",
    "Interrupted",
    "stopped unwatched",
    "collected unwatched",
    "hidden stop found",
    "unwatched component",
    "prebuilt name changed",
    "queue label removed",
    "forged Pods",
    "forged Placeholders",
];
/// After each of these the operator is killed, and the reply to each is lost.
const CRASH_POINTS: [&str; 10] = [
    "status AppWrappers",
    "refund",
    "patch AppWrappers",
    "create Components",
    "delete Components",
    "create Workloads",
    "status Workloads",
    "create Placeholders",
    "delete Placeholders",
    "patch Nodes",
];

/// Returns how many histories reached each state.
fn play(seeds: Range<u64>) -> BTreeMap<String, usize> {
    let half = |parity| {
        let seeds = seeds.clone().filter(move |seed| seed % 2 == parity);
        move || Vec::from_iter(seeds.map(|seed| (seed, history::run(seed, None))))
    };
    let (mut reached, mut broken) = (BTreeMap::new(), Vec::new());
    for thread in [0, 1].map(|parity| std::thread::spawn(half(parity))) {
        for (seed, outcome) in thread.join().expect("no history panics") {
            match outcome {
                Ok(states) => states.into_iter().for_each(|state| *reached.entry(state).or_default() += 1),
                Err(story) => broken.push(format!("history {seed}: {story}")),
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n\n"));
    reached
}

#[test]
fn no_history_breaks_a_promise_and_each_settles() {
    let reached = play(0..HISTORIES);
    let crashes = CRASH_POINTS.iter().flat_map(|write| [format!("killed: {write}"), format!("reply lost: {write}")]);
    let mut rare = Vec::from_iter(STATES.iter().map(ToString::to_string).chain(crashes));
    rare.retain(|state| reached.get(state).is_none_or(|times| *times < OFTEN_ENOUGH));
    assert!(rare.is_empty(), "too seldom reached: {rare:?}, of {reached:#?}");
}

#[test]
fn nor_do_the_rare_ones_and_each_still_reaches_its_case() {
    let cases = [
        (118, "the log of a stale pod is read"),
        (10, "a pod comes and goes unseen"),
        (142, "a cleared flag is seen after a later pod"),
        (63, "old retry forgiven"),
        (10_077, "a list overtakes the reply about an object that has gone"),
    ];
    for (seed, case) in cases {
        let reached = history::run(seed, None).unwrap_or_else(|broken| panic!("history {seed}: {broken}"));
        assert!(reached.contains(case), "history {seed} no longer reaches its case: {case}");
    }
}

#[test]
#[ignore = "takes minutes"]
fn nor_does_any_of_ten_thousand_more() {
    play(HISTORIES..HISTORIES + 10_000);
}

#[test]
fn each_planted_bug_is_caught() {
    let cases: [(Bug, &[&str]); 4] = [
        (
            Bug::ListsNoPods,
            &["quota covers pods", "no verdict from a stale cache", "one copy", "a disruption", "settles"],
        ),
        (Bug::WritesStatusUnconditionally, &["restart anywhere", "quota covers pods", "one copy", "no verdict"]),
        (Bug::NeverForces, &["settles"]),
        (Bug::StoreKeepsUnlisted, &["the caches are true", "settles"]),
    ];
    for (bug, promises) in cases {
        let broken = (0..HISTORIES).find_map(|seed| history::run(seed, Some(bug)).err());
        let broken = broken.unwrap_or_else(|| panic!("{bug:?} went unnoticed"));
        assert!(promises.iter().any(|promise| broken.starts_with(promise)), "{bug:?}: {broken}");
    }
}
