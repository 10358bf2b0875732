//! One random history: a run of faults, and then calm.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use chrono::TimeDelta;
use fastrand::Rng;

use super::bugs::Bug;
use super::cluster::Cluster;
use super::promises::{Kept, require};
use super::sim_io::{Mishap, SimIo};
use super::stage;
use super::workers::Workers;
use crate::model::request::Collection;

const STEPS: usize = 220;
/// More pauses than any pass makes.
const LONGEST_PASS: usize = 500;

struct History {
    random: Rng,
    cluster: Rc<RefCell<Cluster>>,
    workers: Workers,
    bug: Option<Bug>,
    /// This watch delivers nothing for now, while the others go on.
    stalled: Option<Collection>,
    /// The true state after each change, kept only when a failed history is played again.
    trace: Option<Vec<String>>,
}

/// Returns the states that it passed through, or the promise that it broke.
pub(super) fn run(seed: u64, bug: Option<Bug>) -> Result<BTreeSet<String>, String> {
    let play = |trace| {
        let mut history = History::new(seed, bug, trace);
        ((0..STEPS).try_for_each(|_| history.step()).and_then(|()| history.settle()), history)
    };
    match play(None) {
        (Ok(()), history) => Ok(std::mem::take(&mut history.cluster.borrow_mut().reached)),
        (Err(promise), _) => {
            Err(format!("{promise}\n{}", play(Some(Vec::new())).1.trace.unwrap_or_default().join("\n")))
        }
    }
}

impl History {
    fn new(seed: u64, bug: Option<Bug>, trace: Option<Vec<String>>) -> Self {
        let mut random = Rng::with_seed(seed);
        let cluster = stage::cluster(&mut random);
        let (rules, cluster) = (stage::rules(&cluster), Rc::new(RefCell::new(cluster)));
        let workers = Workers::new(SimIo::start(cluster.clone(), rules, random.u8(..4) > 0, || 0), bug);
        Self { random, cluster, workers, bug, stalled: None, trace }
    }

    fn check(&mut self) -> Kept {
        self.workers.io.note_unseen_deletions();
        let cluster = self.cluster.borrow();
        if let Some(trace) = &mut self.trace {
            trace.push(cluster.to_string());
            trace.dedup();
        }
        cluster.check()
    }

    fn step(&mut self) -> Kept {
        let (random, io) = (&mut self.random, self.workers.io.clone());
        match random.u8(..100) {
            0..36 => {
                let Some(key) = random.choice(self.workers.busy()) else { return Ok(()) };
                (0..random.usize(1..12)).any(|_| self.workers.advance(&key) || io.is_killed.get());
                if io.is_killed.get() {
                    self.restart(4);
                }
            }
            36..58 => (0..4).for_each(|_| _ = self.cluster.borrow_mut().control(random.usize(..16))),
            58..80 => {
                let flowing = || io.lagging().into_iter().filter(|watch| Some(watch) != self.stalled.as_ref());
                (0..8)
                    .for_each(|_| random.choice(Vec::from_iter(flowing())).iter().for_each(|watch| io.deliver(watch)));
            }
            80..82 => {
                self.stalled = random.choice([None, None, Some(Collection::Nodes), Some(Collection::Pods)]).flatten()
            }
            82 => {
                let Some(watch) = random.choice(io.lagging()) else { return Ok(()) };
                io.relist(&watch);
                if matches!(watch, Collection::Pods | Collection::Nodes) {
                    self.cluster.borrow_mut().lose_evidence();
                }
            }
            83 if random.bool() => {
                for _ in 0..random.usize(..6) {
                    self.cluster.borrow_mut().go_on_unwatched(random);
                }
                self.restart(4);
            }
            84..89 if io.mishap.get().is_none() => {
                let others = random.u8(..4);
                io.mishap.set(random.choice([Mishap::Throttled, Mishap::ReplyLost(others), Mishap::Killed(others)]));
            }
            89..93 if !self.cluster.borrow().refunds_owed.is_empty() => self.collect_refunds()?,
            89..93 => {
                // A request has a deadline, so little time passes in the middle of a pass.
                let choices = if self.workers.is_mid_pass() { 2 } else { 5 };
                self.cluster
                    .borrow_mut()
                    .let_time_pass(TimeDelta::seconds([1, 3, 20, 100, 700][random.usize(..choices)]));
            }
            93 if random.bool() && self.cluster.borrow_mut().strand_a_rank() => self.outlast_a_death()?,
            93.. if random.bool() && self.cluster.borrow_mut().flag_after_verdict() => {
                io.mishap.set(random.choice([Mishap::ReplyLost(0), Mishap::Killed(0), Mishap::Throttled]));
            }
            93.. => self.cluster.borrow_mut().disturb(random),
            _ => self.cluster.borrow_mut().misbehave(random),
        }
        self.check()
    }

    /// Kills the operator wherever it is. Its successor's watches are behind by up to `lag` changes.
    fn restart(&mut self, lag: usize) {
        let (old, rules) = (&self.workers.io, stage::rules(&self.cluster.borrow()));
        let io = SimIo::start(self.cluster.clone(), rules, old.may_watch_services, || self.random.usize(..=lag));
        self.workers = Workers::new(io, self.bug);
        self.cluster.borrow_mut().lose_evidence();
        self.trace.iter_mut().for_each(|trace| trace.push("the operator is killed".into()));
    }

    /// Everybody does what they owe now. Returns whether anybody did.
    fn catch_up(&mut self) -> Result<bool, String> {
        let (io, mut was_busy) = (self.workers.io.clone(), false);
        while self.cluster.borrow_mut().control(0) {
            was_busy = true;
            self.check()?;
        }
        while let Some(watch) = io.lagging().pop() {
            io.deliver(&watch);
        }
        for key in self.workers.busy() {
            was_busy = true;
            require((0..LONGEST_PASS).any(|_| self.workers.advance(&key)), "quiet at rest: a pass does not end")?;
            self.check()?;
        }
        Ok(was_busy)
    }

    /// Whatever has befallen the operator, no more time than a back-off passes, so it must pay.
    fn collect_refunds(&mut self) -> Kept {
        if self.workers.io.is_killed.get() {
            self.restart(0);
        }
        self.workers.io.mishap.take();
        for _ in 0..if self.cluster.borrow().refunds_owed.is_empty() { 0 } else { 4 } {
            self.catch_up()?;
            self.cluster.borrow_mut().server.now += TimeDelta::milliseconds(100);
        }
        self.cluster.borrow_mut().check_refunds()
    }

    /// The operator keeps up, or its successor does, for as long as Kubernetes takes to notice a dead node.
    fn outlast_a_death(&mut self) -> Kept {
        self.workers.io.mishap.take();
        for _ in 0..15 {
            if self.workers.io.is_killed.get() || self.random.u8(..10) == 0 {
                self.restart(0);
            }
            (0..2).try_for_each(|_| self.catch_up().map(drop))?;
            self.cluster.borrow_mut().let_time_pass(TimeDelta::seconds(5));
        }
        Ok(())
    }

    /// No more faults: work ends, and time moves only when nothing else does.
    fn settle(&mut self) -> Kept {
        self.collect_refunds()?;
        self.cluster.borrow_mut().clear_flags();
        self.cluster.borrow_mut().heal();
        self.cluster.borrow_mut().remove_forged_pods();
        for _ in 0..400 {
            if self.catch_up()? {
                continue;
            }
            let mut cluster = self.cluster.borrow_mut();
            match (cluster.working_pods().first(), self.workers.next_timer()) {
                (Some(pod), _) => cluster.finish_pod(pod),
                (None, Some(_)) if cluster.retire_services() => {}
                (None, Some(timer)) => {
                    // Late, so that a poll does not make ten minutes two hundred passes.
                    let wait = timer - cluster.server.now + TimeDelta::seconds(self.random.i64(0..60));
                    cluster.let_time_pass(wait);
                }
                (None, None) if cluster.retire_services() => {}
                (None, None) => {
                    drop(cluster);
                    return self.check_quiet();
                }
            }
        }
        Err("settles: it never comes to rest".into())
    }

    fn check_quiet(&mut self) -> Kept {
        self.cluster.borrow().check_at_rest()?;
        require(self.workers.io.agrees_with_the_server(), "the caches are true at rest")?;
        let version = self.cluster.borrow().server.version();
        self.restart(0);
        self.catch_up()?;
        require(self.cluster.borrow().server.version() == version, "quiet at rest: a restart wrote something")
    }
}
