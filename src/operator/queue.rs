//! The AppWrappers that need a pass. Each has at most one at a time, and the most urgent goes first.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Mutex;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::api::meta::Key;
use crate::util::lock;

/// Passes at once. The API server is the limit well before this is.
const MOST_PASSES: usize = 24;
/// The rest are kept free, so that a fault need not wait for a burst of starts.
const MOST_ROUTINE_PASSES: usize = 16;
/// Of those. More would only lengthen the line at the API server, in which every other request waits too.
const MOST_ARRIVALS: usize = 8;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Urgency {
    /// It holds no quota yet, so no GPU idles while it waits.
    Arrival,
    Routine,
    Fault,
}

impl Urgency {
    pub fn of(is_fault: bool) -> Self {
        if is_fault { Self::Fault } else { Self::Routine }
    }

    /// For a change that is no fault.
    pub fn by_quota(holds_quota: bool) -> Self {
        if holds_quota { Self::Routine } else { Self::Arrival }
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    /// None on a follower, which would otherwise collect every key that it ever saw.
    state: Mutex<Option<State>>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    waiting: HashMap<Key, Urgency>,
    /// By urgency. They may hold keys that `waiting` no longer does.
    lines: [VecDeque<Key>; 3],
    running: HashMap<Key, Urgency>,
    timers: BTreeSet<(Instant, Key)>,
    timer_of: HashMap<Key, Instant>,
    parked: HashSet<Key>,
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

    pub fn push(&self, key: &Key, urgency: Urgency) {
        self.edit(|state| state.push(key, urgency));
    }

    /// Until its next pass, `unpark` wakes it.
    pub fn park(&self, key: &Key) {
        self.edit(|state| state.parked.extend([key.clone()]));
    }

    pub fn unpark(&self) {
        self.edit(|state| std::mem::take(&mut state.parked).iter().for_each(|key| state.push(key, Urgency::Routine)));
    }

    /// Ends a pass that `next` began. `wake` replaces the key's earlier timer.
    pub fn done(&self, key: &Key, wake: Option<Instant>) {
        self.edit(|state| {
            state.running.remove(key);
            if let Some(urgency) = state.waiting.get(key) {
                state.lines[*urgency as usize].push_back(key.clone());
            }
            if let Some(earlier) = state.timer_of.remove(key) {
                state.timers.remove(&(earlier, key.clone()));
            }
            state.timer_of.extend(wake.map(|wake| (key.clone(), wake)));
            state.timers.extend(wake.map(|wake| (wake, key.clone())));
        });
    }

    pub async fn next(&self) -> Key {
        loop {
            let next_timer =
                match lock(&self.state).as_mut().map(|state| (state.pop(), state.timers.first().map(|(at, _)| *at))) {
                    Some((Some(key), _)) => return key,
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
    fn push(&mut self, key: &Key, urgency: Urgency) {
        if self.waiting.get(key).is_none_or(|queued| *queued < urgency) {
            self.waiting.insert(key.clone(), urgency);
            if !self.running.contains_key(key) {
                self.lines[urgency as usize].push_back(key.clone());
            }
        }
    }

    fn has_room_for(&self, urgency: Urgency) -> bool {
        let arrivals = || self.running.values().filter(|other| **other == Urgency::Arrival).count();
        match urgency {
            Urgency::Fault => self.running.len() < MOST_PASSES,
            Urgency::Routine => self.running.len() < MOST_ROUTINE_PASSES,
            Urgency::Arrival => self.running.len() < MOST_ROUTINE_PASSES && arrivals() < MOST_ARRIVALS,
        }
    }

    fn pop(&mut self) -> Option<Key> {
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= Instant::now()).cloned() {
            self.timers.pop_first();
            self.timer_of.remove(&key);
            self.push(&key, Urgency::Fault);
        }
        for urgency in [Urgency::Fault, Urgency::Routine, Urgency::Arrival] {
            while self.has_room_for(urgency)
                && let Some(key) = self.lines[urgency as usize].pop_front()
            {
                if self.waiting.get(&key) == Some(&urgency) && !self.running.contains_key(&key) {
                    self.running.insert(key.clone(), urgency);
                    self.waiting.remove(&key);
                    self.parked.remove(&key);
                    return Some(key);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn key(number: usize) -> Key {
        Key::new("team", &number.to_string())
    }

    fn drain(queue: &Queue) -> Vec<Key> {
        std::iter::from_fn(|| queue.next().now_or_never()).collect()
    }

    #[tokio::test]
    async fn a_fault_gets_through_a_burst() {
        let queue = Queue::default();
        let _open = queue.open();
        (0..100).for_each(|number| queue.push(&key(number), Urgency::Routine));
        assert_eq!(drain(&queue).len(), MOST_ROUTINE_PASSES);
        queue.push(&key(99), Urgency::Fault);
        assert_eq!(drain(&queue), [key(99)]);
    }

    #[tokio::test]
    async fn a_job_that_holds_quota_passes_those_that_have_just_arrived() {
        let queue = Queue::default();
        let _open = queue.open();
        (0..100).for_each(|number| queue.push(&key(number), Urgency::Arrival));
        assert_eq!(drain(&queue).len(), MOST_ARRIVALS);
        queue.push(&key(100), Urgency::Routine);
        queue.done(&key(0), None);
        assert_eq!(drain(&queue), [key(100), key(MOST_ARRIVALS)]);
    }

    #[tokio::test]
    async fn changes_during_a_pass_bring_one_more_after_it() {
        let queue = Queue::default();
        let _open = queue.open();
        queue.push(&key(1), Urgency::Routine);
        assert_eq!(drain(&queue), [key(1)]);
        queue.push(&key(1), Urgency::Routine);
        queue.push(&key(1), Urgency::Fault);
        assert_eq!(drain(&queue), []);
        queue.done(&key(1), None);
        assert_eq!(drain(&queue), [key(1)]);
        queue.done(&key(1), None);
        assert_eq!(drain(&queue), []);
    }
}
