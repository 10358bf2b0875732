//! What the caches hold, arranged for decisions. Every change wakes whoever it concerns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use chrono::Utc;
use tokio::sync::Notify;

use super::metrics::Metrics;
use super::queue::{Queue, Urgency};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::client::cache::Change;
use crate::model::components::kinds::Outcome;
use crate::model::components::object::Object;
use crate::model::kueue::names::QUEUE_LABEL;
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::node::Node;
use crate::model::nodes::node_claim::Launch;
use crate::model::nodes::offenders::Witnesses;
use crate::model::pods::group::PodGroup;
use crate::model::pods::pod::Pod;
use crate::util::lock;

pub(crate) struct Index {
    world: Mutex<World>,
    metrics: Arc<Metrics>,
    pub queue: Queue,
    pub node_monitor_due: Notify,
    pub slack_due: Notify,
    /// Another kind of job may be waiting for our admission check.
    pub strangers_due: Notify,
    /// Kueue may have come, gone or changed its mode.
    pub kueue_link_due: Notify,
    /// Something is happening for which a wrong mode would matter.
    pub kueue_in_use: Notify,
}

/// Its maps are keyed by AppWrapper.
pub(crate) struct World {
    pub pods: HashMap<Key, PodGroup>,
    pub objects: HashMap<Key, Vec<Arc<Object>>>,
    pub fleet: Fleet,
    pub witnesses: Witnesses,
    /// By NodeClaim.
    pub launches: HashMap<Key, Launch>,
    /// By node, the number of pods that each AppWrapper has there.
    tenants: HashMap<String, HashMap<Key, i32>>,
}

impl Index {
    pub fn new(fleet: Fleet, metrics: Arc<Metrics>) -> Self {
        let world = World {
            pods: HashMap::new(),
            objects: HashMap::new(),
            fleet,
            witnesses: Witnesses::default(),
            launches: HashMap::new(),
            tenants: HashMap::new(),
        };
        Self {
            world: Mutex::new(world),
            metrics,
            queue: Queue::default(),
            node_monitor_due: Notify::new(),
            slack_due: Notify::new(),
            strangers_due: Notify::new(),
            kueue_link_due: Notify::new(),
            kueue_in_use: Notify::new(),
        }
    }

    /// No cache may be used while this is held: their listeners take it.
    pub fn world(&self) -> MutexGuard<'_, World> {
        lock(&self.world)
    }

    pub fn wake<T>(&self, change: &Change<T>, key: &Key, urgency: Urgency) {
        if !change.own {
            self.queue.push(key, urgency);
        }
    }

    pub fn appwrapper_changed(&self, change: &Change<AppWrapper>) {
        for (appwrapper, step) in [(change.old, -1), (change.new, 1)] {
            if let Some(appwrapper) = appwrapper {
                self.metrics.appwrappers.with_label_values(&[appwrapper.status.phase.name()]).add(step);
            }
        }
        let mut world = self.world();
        if world.witnesses.update(change.key, change.new.map(|new| &new.status)) {
            self.node_monitor_due.notify_one();
        }
        if change.new.is_none_or(|new| !new.status.is_active())
            && world.pods.get(change.key).is_some_and(PodGroup::is_empty)
        {
            world.pods.remove(change.key);
        }
        if change.new.is_some_and(|new| !change.own && new.metadata.labels.contains_key(QUEUE_LABEL)) {
            self.kueue_in_use.notify_one();
        }
        let urgency = match change.new.filter(|new| new.status.is_active()) {
            Some(active) => Urgency::of(change.old.is_some() && active.spec.suspend),
            // Kueue's own integration admits one by unsuspending it.
            None => Urgency::by_quota(change.old.is_some_and(|old| {
                old.status.is_active() || (old.spec.suspend && change.new.is_some_and(|new| !new.spec.suspend))
            })),
        };
        self.wake(change, change.key, urgency);
    }

    pub fn pod_changed(&self, change: &Change<Pod>) {
        let mut world = self.world();
        if let Some(old) = change.old {
            world.count_tenant(old, -1);
            if change.new.is_none_or(|new| new.appwrapper != old.appwrapper || new.uid != old.uid) {
                world.remove_pod(old);
                self.wake(change, &old.appwrapper, Urgency::Fault);
            }
        }
        if let Some(new) = change.new {
            world.count_tenant(new, 1);
            world.pods.entry(new.appwrapper.clone()).or_default().insert(new.clone());
            self.wake(change, &new.appwrapper, Urgency::of(new.trouble.is_some()));
        }
    }

    pub fn object_changed(&self, change: &Change<Object>) {
        let mut world = self.world();
        if let Some(old) = change.old {
            remove_from(&mut world.objects, &old.appwrapper, old);
            self.wake(change, &old.appwrapper, Urgency::of(change.new.is_none()));
        }
        if let Some(new) = change.new {
            world.objects.entry(new.appwrapper.clone()).or_default().push(new.clone());
            self.wake(change, &new.appwrapper, Urgency::of(matches!(new.outcome, Outcome::Failed(_))));
        }
    }

    pub fn node_changed(&self, change: &Change<Node>) {
        let mut world = self.world();
        for node in world.fleet.update(change.key.name(), change.new.cloned(), Utc::now()) {
            self.wake_tenants(&world, &node);
        }
        self.node_monitor_due.notify_one();
        self.slack_due.notify_one();
    }

    pub fn wake_tenants(&self, world: &World, node: &str) {
        world
            .tenants
            .get(node)
            .into_iter()
            .flat_map(HashMap::keys)
            .for_each(|key| self.queue.push(key, Urgency::Fault));
    }
}

impl World {
    fn count_tenant(&mut self, pod: &Pod, step: i32) {
        let Some(node) = &pod.node else { return };
        let tenants = self.tenants.entry(node.clone()).or_default();
        let pods = tenants.entry(pod.appwrapper.clone()).or_default();
        *pods += step;
        if *pods == 0 {
            tenants.remove(&pod.appwrapper);
        }
        if tenants.is_empty() {
            self.tenants.remove(node);
        }
    }

    fn remove_pod(&mut self, pod: &Pod) {
        let Some(group) = self.pods.get_mut(&pod.appwrapper) else { return };
        group.remove(&pod.name, Utc::now());
        if group.is_forgettable() {
            self.pods.remove(&pod.appwrapper);
        }
    }

    /// Outside a running attempt, a pod that has gone explains nothing.
    pub fn forget_departed(&mut self, appwrapper: &Key) {
        let Some(group) = self.pods.get_mut(appwrapper) else { return };
        group.forget_departed();
        if group.is_empty() {
            self.pods.remove(appwrapper);
        }
    }
}

pub(crate) fn remove_from<T>(lists: &mut HashMap<Key, Vec<Arc<T>>>, key: &Key, item: &Arc<T>) {
    let Some(list) = lists.get_mut(key) else { return };
    list.retain(|held| !Arc::ptr_eq(held, item));
    if list.is_empty() {
        lists.remove(key);
    }
}
