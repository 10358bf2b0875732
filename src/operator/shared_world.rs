//! The world behind a lock, and the delivery of its wake-ups.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard};

use chrono::Utc;
use tokio::sync::Notify;

use super::crash_loops::paced;
use super::queue::Queue;
use crate::model::wakeups::Monitor;
use crate::model::world::World;
use crate::util::lock;

pub(super) struct SharedWorld {
    world: Mutex<World>,
    pub queue: Queue,
    monitors: [Notify; 7],
}

/// Hands out the wake-ups when it is dropped.
pub(super) struct WorldGuard<'a> {
    world: MutexGuard<'a, World>,
    shared: &'a SharedWorld,
}

impl SharedWorld {
    pub fn new(world: World) -> Self {
        Self { world: Mutex::new(world), queue: Queue::default(), monitors: Default::default() }
    }

    pub fn lock(&self) -> WorldGuard<'_> {
        WorldGuard { world: lock(&self.world), shared: self }
    }

    pub fn due(&self, monitor: Monitor) -> &Notify {
        &self.monitors[monitor as usize]
    }
}

impl Deref for WorldGuard<'_> {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for WorldGuard<'_> {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl Drop for WorldGuard<'_> {
    fn drop(&mut self) {
        for (key, priority) in std::mem::take(&mut self.world.wakeups.passes) {
            self.shared.queue.push(&key, paced(&self.world, &key, priority, Utc::now()));
        }
        self.world.wakeups.monitors.drain(..).for_each(|monitor| self.shared.due(monitor).notify_one());
    }
}
