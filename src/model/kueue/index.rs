//! How things stand with Kueue, which may be installed, upgraded or removed at any time.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::catalog::{Catalog, Kind};
use super::names::EVICTED;
use super::parents::{ParentAdmission, Parents};
use super::version::Version;
use super::workload::Workload;
use crate::api::meta::Key;
use crate::config::settings::Mode;
use crate::model::by_owner::ByOwner;
use crate::model::store::Change;
use crate::model::wakeups::{Monitor, Priority, Wakeups};

#[derive(Default)]
pub(crate) struct KueueIndex {
    /// None while that is not known.
    pub mode: Option<Mode>,
    /// None without Kueue.
    pub version: Option<Version>,
    pub workloads: ByOwner<Workload>,
    /// These belong to other kinds of job and wait for an admission check. The key is their own name.
    pub foreign_workloads: HashMap<Key, Arc<Workload>>,
    /// Shared, so that slow work on a large AppWrapper needs no lock.
    pub catalog: Arc<Catalog>,
    pub parents: Parents,
}

/// What is kept of a Workload.
#[derive(PartialEq)]
pub(crate) struct CachedWorkload {
    /// Only of one that an AppWrapper owns, or that may be waiting for our admission check.
    whole: Option<Arc<Workload>>,
    parent: Option<ParentAdmission>,
}

impl CachedWorkload {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        let (workload, spec) = Workload::read_with_spec(json)?;
        let parent = ParentAdmission::new(&workload, &spec["podSets"]);
        let matters = workload.owner().is_some() || workload.is_foreign_and_awaits_check();
        Ok(Self { whole: matters.then(|| Arc::new(workload)), parent })
    }
}

impl KueueIndex {
    pub fn catalog_changed(&mut self, kind: Kind, change: Change<Value>, wakeups: &mut Wakeups) {
        Arc::make_mut(&mut self.catalog).update(kind, &change.key, change.new);
        wakeups.unpark();
        wakeups.monitors.extend([Monitor::SlackQueue, Monitor::ForeignWorkloads]);
    }

    pub fn workload_changed(&mut self, change: &Change<CachedWorkload>, wakeups: &mut Wakeups) {
        let [old_parent, new_parent] = change.states().map(|cached| cached?.parent.as_ref());
        if old_parent != new_parent {
            self.parents.workload_changed(old_parent, new_parent);
            wakeups.unpark();
        }
        let [old, new] = change.states().map(|cached| cached?.whole.as_ref());
        self.foreign_workloads.remove(&change.key);
        if let Some(foreign) = new.filter(|new| new.owner().is_none()) {
            self.foreign_workloads.insert(change.key.clone(), foreign.clone());
            wakeups.monitors.push(Monitor::ForeignWorkloads);
        }
        let [old, new] = [old, new].map(|workload| Some((workload?.appwrapper()?, workload?)));
        if let Some((owner, old)) = old {
            self.workloads.remove(&owner, old);
            wakeups.pass_after(change, &owner, Priority::by_quota(old.holds_quota()));
        }
        match new {
            Some((owner, new)) => {
                let priority = if new.holds_quota() { Priority::of(new.is(EVICTED)) } else { Priority::Arrival };
                wakeups.pass_after(change, &owner, priority);
                // An admission or an eviction needs a job side, even if no AppWrapper changes.
                wakeups.monitors.extend((old_parent != new_parent && !change.own).then_some(Monitor::KueueMode));
                self.workloads.insert(&owner, new);
            }
            // The Workload may be a prebuilt one that somebody waits for.
            None if change.new.is_some() => wakeups.unpark(),
            None => {}
        }
    }
}
