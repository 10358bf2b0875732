//! The AppWrappers that one must wait for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::store::Store;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names::ANNOTATION_PREFIX;
use crate::api::record::Outcome;
use crate::api::status::Phase;
use crate::config::policy::names_in;

/// Empty once it has got past them. The manager has seen to those of a copy that MultiKueue has made.
pub(crate) fn awaited(appwrapper: &AppWrapper) -> Vec<&str> {
    let AppWrapper { metadata, status, .. } = appwrapper;
    let is_past = status.queued_at.is_some() || status.attempt.number > 0 || status.is_finished();
    if is_past || metadata.is_workers_copy() {
        return Vec::new();
    }
    metadata.annotations.get(&format!("{ANNOTATION_PREFIX}after")).into_iter().flat_map(|it| names_in(it)).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Standing {
    Ended(Outcome),
    Unfinished,
    /// The predecessor waits for the one that waits for it, by way of these.
    Circle(Vec<String>),
    /// No AppWrapper has the name, and the history has yet to be asked.
    Absent,
    Unknown,
}

/// By name, the outcome of the last AppWrapper that had it, for the names that were looked up.
pub(crate) type Outcomes = BTreeMap<String, Option<Outcome>>;

pub(crate) fn predecessors(of: &AppWrapper, all: &Store<AppWrapper>, history: &Outcomes) -> Vec<(String, Standing)> {
    let find = |name: &str| all.get(&Key::new(&of.metadata.namespace, name)).map(|it| &**it);
    let standing = |name: &str| match find(name) {
        Some(it) if it.metadata.is_deleting() => Standing::Unfinished,
        Some(it) if it.status.phase == Phase::Succeeded => Standing::Ended(Outcome::Succeeded),
        Some(it) if it.status.has_failed() => Standing::Ended(Outcome::Failed),
        Some(it) => way_back(it, &of.metadata.name, find).map_or(Standing::Unfinished, Standing::Circle),
        None => history.get(name).map_or(Standing::Absent, |last| last.map_or(Standing::Unknown, Standing::Ended)),
    };
    awaited(of).into_iter().map(|name| (name.to_owned(), standing(name))).collect()
}

/// The names on a way along `after` from one AppWrapper to another.
fn way_back<'a>(from: &'a AppWrapper, to: &str, find: impl Fn(&str) -> Option<&'a AppWrapper>) -> Option<Vec<String>> {
    let (mut came_from, mut open) = (HashMap::from([(from.metadata.name.as_str(), None)]), vec![from]);
    while let Some(next) = open.pop() {
        let name = next.metadata.name.as_str();
        if name == to {
            let mut way = Vec::from_iter(std::iter::successors(Some(name), |name| came_from[name]).map(str::to_owned));
            way.reverse();
            return Some(way);
        }
        for earlier in awaited(next).into_iter().filter_map(&find) {
            if !came_from.contains_key(earlier.metadata.name.as_str()) {
                came_from.insert(&earlier.metadata.name, Some(name));
                open.push(earlier);
            }
        }
    }
    None
}

/// By AppWrapper, which need not exist, those that wait for it.
#[derive(Default)]
pub(crate) struct Dependents(HashMap<Key, BTreeSet<Key>>);

impl Dependents {
    pub fn of(&self, predecessor: &Key) -> impl Iterator<Item = &Key> {
        self.0.get(predecessor).into_iter().flatten()
    }

    pub fn update(&mut self, key: &Key, old: Option<&AppWrapper>, new: Option<&AppWrapper>) {
        let keys = |of: Option<&AppWrapper>| {
            Vec::from_iter(of.into_iter().flat_map(awaited).map(|it| Key::new(key.namespace(), it)))
        };
        for predecessor in keys(old) {
            if self.0.get_mut(&predecessor).is_some_and(|all| all.remove(key) && all.is_empty()) {
                self.0.remove(&predecessor);
            }
        }
        keys(new).into_iter().for_each(|predecessor| _ = self.0.entry(predecessor).or_default().insert(key.clone()));
    }
}
