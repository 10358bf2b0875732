//! The watches of gang capacity: placeholders and nodes.

use std::sync::{Arc, Mutex, MutexGuard};

use super::context;
use super::index::Index;
use super::queue::Urgency;
use crate::client::cache::{Cache, Change, Subject};
use crate::client::requests::Cluster;
use crate::decide::gang::decide::Room;
use crate::model::gang::fence::Site;
use crate::model::gang::placeholder::{self, Placeholder};
use crate::model::gang::turns::Turns;
use crate::util::lock;

pub(crate) struct Gangs {
    pub placeholders: Cache<Placeholder>,
    pub sites: Cache<Site>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub room: Room,
    pub turns: Turns,
}

impl Gangs {
    pub fn watch(cluster: &Cluster, index: &Arc<Index>) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let (for_pods, for_nodes) = ((state.clone(), index.clone()), (state.clone(), index.clone()));
        let pods = Subject::all(context::pods()).labelled(placeholder::LABEL);
        Self {
            placeholders: Cache::watch(cluster, pods, Placeholder::read, move |change| {
                placeholder_changed(&mut lock(&for_pods.0).room, &for_pods.1, &change)
            }),
            sites: Cache::watch(cluster, Subject::all(context::nodes()), Site::read, move |change| {
                site_changed(&mut lock(&for_nodes.0).room, &for_nodes.1, &change)
            }),
            state,
        }
    }

    /// Neither cache may be used while this is held: their listeners take it.
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub async fn synced(&self) {
        self.placeholders.synced().await;
        self.sites.synced().await;
    }
}

fn placeholder_changed(room: &mut Room, index: &Index, change: &Change<Placeholder>) {
    if let Some(old) = change.old {
        room.placeholders.entry(old.owner.clone()).or_default().remove(change.key.name());
        index.wake(change, &old.owner, Urgency::Routine);
        if old.is_unbound() && change.new.is_none_or(|new| !new.is_unbound()) {
            index.queue.unpark();
        }
    }
    if let Some(new) = change.new {
        room.placeholders.entry(new.owner.clone()).or_default().insert(change.key.name().to_owned(), new.clone());
        index.wake(change, &new.owner, Urgency::Routine);
    }
    room.placeholders.retain(|_, held| !held.is_empty());
}

fn site_changed(room: &mut Room, index: &Index, change: &Change<Site>) {
    let name = change.key.name();
    match change.new {
        Some(new) => room.sites.insert(name.to_owned(), new.clone()),
        None => room.sites.remove(name),
    };
    if change.old.zip(change.new).is_some_and(|(old, new)| old.is_like(new)) {
        return;
    }
    let [before, after] = [change.old, change.new].map(|site| site?.tenant());
    if let Some(nodes) = before.as_ref().and_then(|tenant| room.fences.get_mut(tenant)) {
        nodes.remove(name);
    }
    after.iter().for_each(|tenant| room.fences.entry(tenant.clone()).or_default().extend([name.to_owned()]));
    room.fences.retain(|_, nodes| !nodes.is_empty());
    // Urgent, since a node that has just registered is a race with the scheduler.
    room.placeholders.keys().chain(&before).chain(&after).for_each(|gang| index.queue.push(gang, Urgency::Fault));
}
