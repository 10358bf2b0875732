//! The room that all gangs hold.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::fence::FenceableNode;
use super::placeholder::Placeholder;
use crate::api::meta::Key;
use crate::model::store::Change;
use crate::model::wakeups::{Priority, Wakeups};

#[derive(Default)]
pub(crate) struct Reservations {
    /// By AppWrapper, then name.
    pub placeholders: HashMap<Key, BTreeMap<String, Arc<Placeholder>>>,
    pub nodes: HashMap<String, Arc<FenceableNode>>,
    /// The fenced nodes, by AppWrapper.
    pub fences: HashMap<Key, BTreeSet<String>>,
}

impl Reservations {
    pub fn placeholders_of(&self, gang: &Key) -> impl Iterator<Item = &Arc<Placeholder>> + use<'_> {
        self.placeholders.get(gang).into_iter().flat_map(BTreeMap::values)
    }

    pub fn fenced_for(&self, gang: &Key) -> impl Iterator<Item = &FenceableNode> + use<'_> {
        self.fences.get(gang).into_iter().flatten().filter_map(|name| self.node(name))
    }

    pub fn node(&self, name: &str) -> Option<&FenceableNode> {
        self.nodes.get(name).map(Arc::as_ref)
    }

    /// Some may be AppWrappers that are gone.
    pub fn holders(&self) -> impl Iterator<Item = &Key> {
        self.placeholders.keys().chain(self.fences.keys())
    }

    pub fn placeholder_changed(&mut self, change: &Change<Placeholder>, wakeups: &mut Wakeups) {
        let [old, new] = change.states();
        if let Some(old) = old {
            self.placeholders.entry(old.owner.clone()).or_default().remove(change.key.name());
            wakeups.pass_after(change, &old.owner, Priority::Routine);
            if old.is_unbound() && new.is_none_or(|new| !new.is_unbound()) {
                wakeups.unpark();
            }
        }
        if let Some(new) = new {
            self.placeholders.entry(new.owner.clone()).or_default().insert(change.key.name().to_owned(), new.clone());
            wakeups.pass_after(change, &new.owner, Priority::Routine);
        }
        self.placeholders.retain(|_, held| !held.is_empty());
    }

    pub fn node_changed(&mut self, change: &Change<FenceableNode>, wakeups: &mut Wakeups) {
        let (name, [old, new]) = (change.key.name(), change.states());
        match new {
            Some(new) => self.nodes.insert(name.to_owned(), new.clone()),
            None => self.nodes.remove(name),
        };
        if old.zip(new).is_some_and(|(old, new)| old.is_like(new)) {
            return;
        }
        let [before, after] = [old, new].map(|node| node?.tenant());
        if let Some(nodes) = before.as_ref().and_then(|tenant| self.fences.get_mut(tenant)) {
            nodes.remove(name);
        }
        after.iter().for_each(|tenant| self.fences.entry(tenant.clone()).or_default().extend([name.to_owned()]));
        self.fences.retain(|_, nodes| !nodes.is_empty());
        // Urgent, since a node that has just registered is a race with the scheduler.
        self.placeholders.keys().chain(&before).chain(&after).for_each(|gang| wakeups.pass(gang, Priority::Fault));
    }
}
