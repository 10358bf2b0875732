//! The AppWrappers that need a pass. Each has at most one at a time, and the most urgent goes first.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use chrono::Utc;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::fair_line::FairLine;
use crate::api::Time;
use crate::api::meta::Key;
use crate::model::wakeups::Priority;
use crate::util::lock;

/// Passes at once. The API server is the limit well before this is.
const MOST_PASSES: usize = 24;
/// The rest are kept free, so that a fault need not wait for a burst of starts.
const MOST_ROUTINE_PASSES: usize = 16;
/// Of those. More would only lengthen the line at the API server, in which every other request waits too.
const MOST_ARRIVALS: usize = 8;
/// Nobody gains by a faster loop.
const MOST_CRASH_LOOPS: usize = 1;
/// A namespace that has less than an even share of a limit may go past it, up to this many times that limit.
const MOST_OVERDRAFT: usize = 4;

#[derive(Default)]
pub(crate) struct Queue {
    /// None on a follower, which would otherwise collect every key that it ever saw.
    state: Mutex<Option<State>>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    waiting: HashMap<Key, Priority>,
    /// By priority. They may hold keys that `waiting` no longer does.
    lines: [FairLine<Key>; Priority::ALL.len()],
    running: HashMap<Key, Priority>,
    timers: BTreeSet<(Instant, Key, Priority)>,
    timers_of: HashMap<Key, Vec<(Priority, Instant)>>,
}

/// Keeps the queue open.
pub(crate) struct Open<'a>(&'a Queue);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        *lock(&self.0.state) = None;
    }
}

impl Queue {
    pub fn open(&self) -> Open<'_> {
        *lock(&self.state) = Some(State::default());
        Open(self)
    }

    fn edit(&self, change: impl FnOnce(&mut State)) {
        if let Some(state) = lock(&self.state).as_mut() {
            change(state);
            self.changed.notify_one();
        }
    }

    pub fn push(&self, key: &Key, priority: Priority) {
        self.edit(|state| state.push(key, priority));
    }

    /// Ends a pass that `next` began. `timers` replace the key's earlier ones.
    pub fn done(&self, key: &Key, timers: Vec<(Priority, Instant)>) {
        self.edit(|state| {
            state.running.remove(key);
            if let Some(priority) = state.waiting.get(key) {
                state.lines[*priority as usize].push(key.namespace(), key.clone());
            }
            for (priority, at) in state.timers_of.remove(key).unwrap_or_default() {
                state.timers.remove(&(at, key.clone(), priority));
            }
            state.timers.extend(timers.iter().map(|(priority, at)| (*at, key.clone(), *priority)));
            state.timers_of.extend((!timers.is_empty()).then(|| (key.clone(), timers)));
        });
    }

    pub async fn next(&self) -> (Key, Priority) {
        loop {
            let next_timer =
                match lock(&self.state).as_mut().map(|state| (state.pop(), state.timers.first().map(|(at, ..)| *at))) {
                    Some((Some(next), _)) => return next,
                    Some((None, next_timer)) => next_timer,
                    None => None,
                };
            match next_timer {
                Some(at) => drop(tokio::time::timeout_at(at, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }
}

impl State {
    fn push(&mut self, key: &Key, priority: Priority) {
        if self.waiting.get(key).is_none_or(|queued| *queued < priority) {
            self.waiting.insert(key.clone(), priority);
            if !self.running.contains_key(key) {
                self.lines[priority as usize].push(key.namespace(), key.clone());
            }
        }
    }

    /// Each namespace needs room for a pass, since its neighbours' may be stuck behind a webhook, and cannot be ended.
    fn room_for(running: &HashMap<Key, Priority>, priority: Priority) -> impl Fn(&str) -> bool {
        let alike = Vec::from_iter(running.iter().filter(|(_, it)| **it == priority).map(|(key, _)| key));
        let all = Vec::from_iter(running.keys());
        let limits = match priority {
            Priority::Fault => vec![(all, MOST_PASSES)],
            Priority::Routine => vec![(all, MOST_ROUTINE_PASSES)],
            Priority::Arrival => vec![(all, MOST_ROUTINE_PASSES), (alike, MOST_ARRIVALS)],
            Priority::CrashLoop => vec![(all, MOST_ROUTINE_PASSES), (alike, MOST_CRASH_LOOPS)],
        };
        move |namespace| {
            limits.iter().all(|(running, limit)| {
                let has_less_than_its_share = || {
                    let sharers: HashSet<&str> = running.iter().map(|key| key.namespace()).chain([namespace]).collect();
                    running.iter().filter(|key| key.namespace() == namespace).count() < limit.div_ceil(sharers.len())
                };
                running.len() < *limit || (running.len() < limit * MOST_OVERDRAFT && has_less_than_its_share())
            })
        }
    }

    fn pop(&mut self) -> Option<(Key, Priority)> {
        while let Some((_, key, priority)) = self.timers.first().filter(|(at, ..)| *at <= Instant::now()).cloned() {
            self.timers.pop_first();
            self.push(&key, priority);
        }
        for priority in Priority::ALL.into_iter().rev() {
            let line = &mut self.lines[priority as usize];
            while line.namespaces() > 0
                && let Some(key) = { line.pop(Self::room_for(&self.running, priority)) }
            {
                if self.waiting.get(&key) == Some(&priority) && !self.running.contains_key(&key) {
                    self.running.insert(key.clone(), priority);
                    self.waiting.remove(&key);
                    return Some((key, priority));
                }
            }
        }
        None
    }
}

/// Deadlines are on the wall clock, and a machine can be paused, so none is trusted to the timer for more than an hour.
pub(crate) fn instant_of(time: Time) -> Instant {
    Instant::now() + (time - Utc::now()).to_std().unwrap_or_default().min(Duration::from_secs(3600))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn key(number: usize) -> Key {
        Key::new("team", &number.to_string())
    }

    fn drain(queue: &Queue) -> Vec<Key> {
        std::iter::from_fn(|| queue.next().now_or_never()).map(|(key, _)| key).collect()
    }

    #[tokio::test]
    async fn a_fault_gets_through_a_burst() {
        let queue = Queue::default();
        let _open = queue.open();
        (0..100).for_each(|number| queue.push(&key(number), Priority::Routine));
        assert_eq!(drain(&queue).len(), MOST_ROUTINE_PASSES);
        queue.push(&key(99), Priority::Fault);
        assert_eq!(drain(&queue), [key(99)]);
    }

    #[tokio::test]
    async fn a_job_that_holds_quota_passes_those_that_have_just_arrived() {
        let queue = Queue::default();
        let _open = queue.open();
        (0..100).for_each(|number| queue.push(&key(number), Priority::Arrival));
        assert_eq!(drain(&queue).len(), MOST_ARRIVALS);
        queue.push(&key(100), Priority::Routine);
        queue.done(&key(0), Vec::new());
        assert_eq!(drain(&queue), [key(100), key(MOST_ARRIVALS)]);
    }

    #[tokio::test]
    async fn a_namespace_gets_its_share_beside_one_whose_passes_never_end() {
        for (priority, limit) in [
            (Priority::Arrival, MOST_ARRIVALS),
            (Priority::CrashLoop, MOST_CRASH_LOOPS),
            (Priority::Fault, MOST_PASSES),
        ] {
            let queue = Queue::default();
            let _open = queue.open();
            (0..800).for_each(|number| queue.push(&key(number), priority));
            assert_eq!(drain(&queue).len(), limit);
            (0..800).for_each(|number| queue.push(&Key::new("other", &number.to_string()), priority));
            let started = drain(&queue);
            assert!(
                started.len() == limit.div_ceil(2) && started.iter().all(|key| key.namespace() == "other"),
                "{started:?}"
            );
        }
    }

    #[tokio::test]
    async fn changes_during_a_pass_bring_one_more_after_it() {
        let queue = Queue::default();
        let _open = queue.open();
        queue.push(&key(1), Priority::Routine);
        assert_eq!(drain(&queue), [key(1)]);
        queue.push(&key(1), Priority::Routine);
        queue.push(&key(1), Priority::Fault);
        assert_eq!(drain(&queue), []);
        queue.done(&key(1), Vec::new());
        assert_eq!(drain(&queue), [key(1)]);
        queue.done(&key(1), Vec::new());
        assert_eq!(drain(&queue), []);
    }
}
