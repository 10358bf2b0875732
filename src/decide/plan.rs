//! What a decider wants done. The job side, gang capacity and the lifecycle all answer in this form.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::api::Time;
use crate::api::status::{Cause, Status};
use crate::model::gang::placeholder::{Placeholder, Shape};
use crate::model::request::Write;
use crate::model::wakeups::Priority;

/// Carried out in the order of its fields. After any change, every decider is asked again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    /// What no cache can vouch for. The plan is dropped, these are read, and it is made again.
    pub reads: Vec<Read>,
    /// The AppWrapper's new status. Nothing else is done unless it is stored.
    pub status: Option<Status>,
    /// Made side by side.
    pub writes: Vec<Write>,
    pub create: Option<Create>,
    /// Emitted once the plan's first change has been made. Without a change they describe a wait, and are emitted once.
    pub events: Vec<Event>,
    /// Each is reported once, however many plans list it.
    pub replacements: Vec<Replacement>,
    pub timers: Timers,
    /// Look again when a queue, flavor or class changes, or another job's Workload or a node's health, or a gang's turn
    /// ends.
    pub parks: bool,
    /// What the deciders after this one may do.
    pub gate: Gate,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Read {
    /// The plan would do harm if the AppWrapper had changed unseen. If it has not, the plan stands.
    AppWrapper,
    Workloads,
    ComponentsAndPods,
    NodeLeases,
    /// Find out why components have too few pods, and why the pod of this UID has not started.
    Events(Option<String>),
    /// Find out whether the pods of these UIDs were told to stop.
    Stops(Vec<String>),
    /// The placeholders of this reservation.
    Placeholders(String),
    /// Look for a log line written after this time.
    Logs(Time),
    /// Find out how the last AppWrappers of these names ended.
    History(Vec<String>),
    /// Have the agents say where their ranks stand. Their answers come later.
    Stands,
    /// Find out why these have no node.
    Launches(Vec<Arc<Placeholder>>),
}

/// A pod that has failed or gone without ending the attempt.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Replacement {
    pub pod_uid: String,
    pub cause: Cause,
    pub message: String,
}

impl Replacement {
    /// Plans list it for no longer than this.
    pub const NEWS_FOR: TimeDelta = TimeDelta::minutes(1);
}

/// Objects that are rendered as they are made. The next decision is told how it went.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Create {
    /// In order, stopping at the first error.
    Components(Vec<usize>),
    Placeholders(Vec<Shape>),
    /// The copies of the runtimes of these components.
    Runtimes(Vec<usize>),
    /// The ends of the logs of these pods, of which the first gets the most room.
    KeptLog(Vec<String>),
    Record,
}

/// What may happen beyond what `spec.suspend` says, from the freest to the strictest.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Gate {
    #[default]
    Open,
    /// Kueue has yet to look at its new Workload. If that is admitted at once, nobody need be told that it waited.
    Submitted,
    /// Nothing may start; what runs may go on.
    Closed,
    /// Not even a reset may start again, until the gang has room.
    AwaitingRoom,
    /// Nothing may run.
    Paused,
    /// No copy of a dispatched AppWrapper runs, as far as can be known, so its status is the manager's to write.
    Recalled,
}

impl Plan {
    pub fn changes_nothing(&self) -> bool {
        self.status.is_none() && self.writes.is_empty() && self.create.is_none()
    }

    pub fn after_reading(mut self, read: Read) -> Self {
        self.reads.push(read);
        self
    }

    pub fn with_event(mut self, event: Event) -> Self {
        self.events.push(event);
        self
    }

    pub fn announced(self, reason: &'static str, message: impl Into<String>) -> Self {
        self.with_event(Event::normal(reason, message))
    }

    /// For a deadline that is no fault.
    pub fn waking(mut self, at: impl Into<Option<Time>>) -> Self {
        at.into().inspect(|at| self.timers.set(Priority::Routine, *at));
        self
    }
}

impl From<Gate> for Plan {
    fn from(gate: Gate) -> Self {
        Self { gate, ..Self::default() }
    }
}

impl From<Write> for Plan {
    fn from(write: Write) -> Self {
        Self::from_iter([write])
    }
}

impl FromIterator<Write> for Plan {
    fn from_iter<I: IntoIterator<Item = Write>>(writes: I) -> Self {
        Self { writes: Vec::from_iter(writes), ..Self::default() }
    }
}

/// The next deadline of each priority. A poll that is due sooner must not hide a fault's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Timers([Option<Time>; Priority::ALL.len()]);

impl Timers {
    pub fn set(&mut self, priority: Priority, at: Time) {
        let timer = &mut self.0[priority as usize];
        *timer = Some(timer.map_or(at, |earlier| earlier.min(at)));
    }

    pub fn merge(&mut self, other: Self) {
        other.iter().for_each(|(priority, at)| self.set(priority, at));
    }

    pub fn iter(self) -> impl Iterator<Item = (Priority, Time)> {
        Priority::ALL.into_iter().zip(self.0).filter_map(|(priority, at)| Some((priority, at?)))
    }

    pub fn earliest(self) -> Option<Time> {
        self.0.into_iter().flatten().min()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: false, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: true, reason, message: message.into() }
    }
}
