//! Runs real passes side by side, a step at a time, and only when a watch or a timer asks for one.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use chrono::TimeDelta;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::bugs::{Bug, Planted};
use super::sim_io::SimIo;
use crate::api::Time;
use crate::api::meta::Key;
use crate::reconcile::io::Io;
use crate::reconcile::pass::{self, Memo};

/// Dropping it kills the operator.
pub(super) struct Workers {
    pub io: Rc<SimIo>,
    bug: Option<Bug>,
    woken: BTreeSet<Key>,
    timers: BTreeMap<Key, Time>,
    memos: BTreeMap<Key, Memo>,
    running: BTreeMap<Key, LocalBoxFuture<'static, (Option<Time>, Memo)>>,
}

impl Workers {
    pub fn new(io: SimIo, bug: Option<Bug>) -> Self {
        io.keeps_unlisted.set(bug == Some(Bug::StoreKeepsUnlisted));
        let (woken, timers, memos, running) = Default::default();
        Self { io: Rc::new(io), bug, woken, timers, memos, running }
    }

    /// The AppWrappers whose pass is running or is due.
    pub fn busy(&mut self) -> Vec<Key> {
        let (now, wakeups) = (self.io.now(), &mut self.io.world().wakeups);
        wakeups.monitors.clear();
        self.woken.extend(wakeups.passes.drain(..).map(|(key, _)| key));
        self.woken.extend(self.timers.extract_if(.., |_, at| *at <= now).map(|(key, _)| key));
        BTreeSet::from_iter(self.woken.iter().chain(self.running.keys())).into_iter().cloned().collect()
    }

    pub fn is_mid_pass(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.timers.values().min().copied()
    }

    /// Runs a busy AppWrapper's pass to its next pause. Returns whether it ended.
    pub fn advance(&mut self, key: &Key) -> bool {
        let pass = self.running.entry(key.clone()).or_insert_with(|| {
            self.woken.remove(key);
            self.timers.remove(key);
            let (io, key, mut memo) =
                (Planted(self.io.clone(), self.bug), key.clone(), self.memos.remove(key).unwrap_or_default());
            let work = async move {
                let outcome = pass::run(&io, &key, &mut memo).await;
                (outcome.map_or(Some(io.now() + TimeDelta::milliseconds(100)), |timers| timers.earliest()), memo)
            };
            work.boxed_local()
        });
        let Poll::Ready((timer, memo)) = pass.poll_unpin(&mut Context::from_waker(Waker::noop())) else { return false };
        self.running.remove(key);
        self.memos.insert(key.clone(), memo);
        self.timers.extend(timer.map(|at| (key.clone(), at)));
        true
    }
}
