//! Whom a change concerns, and how urgently.

use std::collections::HashSet;

use super::store::Change;
use crate::api::meta::Key;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Priority {
    /// The job holds no quota yet, so no GPU idles while it waits.
    Arrival,
    /// The job has failed at once, and again. Each turn of such a loop costs the API server a dozen requests.
    CrashLoop,
    Routine,
    Fault,
}

impl Priority {
    pub const ALL: [Self; 4] = [Self::Arrival, Self::CrashLoop, Self::Routine, Self::Fault];

    pub fn of(is_fault: bool) -> Self {
        if is_fault { Self::Fault } else { Self::Routine }
    }

    /// For a change that is no fault.
    pub fn by_quota(holds_quota: bool) -> Self {
        if holds_quota { Self::Routine } else { Self::Arrival }
    }
}

/// The leader's duties beside the passes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Monitor {
    Nodes,
    SlackQueue,
    /// Another kind of job may be waiting for our admission check.
    ForeignWorkloads,
    /// Something is happening for which a wrong mode would matter.
    KueueMode,
    /// A log has been kept, so older ones may have to go.
    KeptLogs,
    /// The same for a record.
    History,
    /// The configuration may name others.
    Receivers,
}

/// Whoever changes the world takes `passes` and `monitors` away afterwards.
#[derive(Default)]
pub(crate) struct Wakeups {
    pub passes: Vec<(Key, Priority)>,
    pub monitors: Vec<Monitor>,
    /// AppWrappers that wait for something that is not their own: a queue, a class, a parent's admission or a turn.
    pub parked: HashSet<Key>,
    /// The namespaces that have had a new record since their history was last pruned.
    pub recorded: HashSet<String>,
}

impl Wakeups {
    pub fn pass(&mut self, appwrapper: &Key, priority: Priority) {
        self.passes.push((appwrapper.clone(), priority));
    }

    pub fn pass_after<T>(&mut self, change: &Change<T>, appwrapper: &Key, priority: Priority) {
        if !change.own {
            self.pass(appwrapper, priority);
        }
    }

    pub fn unpark(&mut self) {
        self.passes.extend(self.parked.drain().map(|key| (key, Priority::Routine)));
    }
}
