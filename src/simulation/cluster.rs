//! The modelled API server: the true state, and a log of it for caches to lag behind.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::model::components::kinds::Outcome;
use crate::model::components::object::Object;
use crate::model::kueue::workload::Workload;
use crate::model::nodes::fleet::Fleet;
use crate::model::pods::pod::Pod;

pub(super) const UID: &str = "appwrapper-uid";
pub(super) const NODES: [&str; 3] = ["a", "b", "c"];

/// Every state that one collection has had, oldest first.
pub(super) struct Log<T>(Vec<Rc<T>>);

impl<T: Clone> Log<T> {
    fn new(first: T) -> Self {
        Self(vec![Rc::new(first)])
    }

    pub fn head(&self) -> usize {
        self.0.len() - 1
    }

    pub fn at(&self, position: usize) -> Rc<T> {
        self.0[position].clone()
    }

    pub fn now(&self) -> Rc<T> {
        self.at(self.head())
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut T)) {
        let mut next = T::clone(&self.now());
        change(&mut next);
        self.0.push(Rc::new(next));
    }
}

/// A Workload as it is stored, and as the operator reads it.
pub(super) type StoredWorkload = Option<(Rc<Value>, Arc<Workload>)>;

pub(super) struct Cluster {
    pub now: Time,
    pub appwrapper: Log<Option<AppWrapper>>,
    pub objects: Log<Vec<Object>>,
    pub pods: Log<Vec<Arc<Pod>>>,
    pub workload: Log<StoredWorkload>,
    pub fleet: Fleet,
    pub has_kueue: bool,
    /// By UID, the component and attempt that an object or pod was made for.
    pub origins: BTreeMap<String, (usize, i64)>,
    /// Pods that ignore a deletion until it is forced.
    pub stubborn: BTreeSet<String>,
    /// What has really happened in this attempt, for judging the verdicts.
    pub facts: Facts,
    /// The states that the history has passed through.
    pub visited: BTreeSet<String>,
    uids: u32,
}

#[derive(Default)]
pub(super) struct Facts {
    /// Something went wrong that could rightly end the attempt.
    pub harmed: bool,
    /// The job's own code failed, or its pods were late, or somebody deleted one.
    pub to_blame: bool,
    pub component_removed: bool,
    pub finished: BTreeSet<usize>,
}

impl Cluster {
    pub fn new(appwrapper: AppWrapper, fleet: Fleet, has_kueue: bool) -> Self {
        Self {
            now: Time::UNIX_EPOCH + chrono::TimeDelta::days(1),
            appwrapper: Log::new(Some(appwrapper)),
            objects: Log::new(Vec::new()),
            pods: Log::new(Vec::new()),
            workload: Log::new(None),
            fleet,
            has_kueue,
            origins: BTreeMap::new(),
            stubborn: BTreeSet::new(),
            facts: Facts::default(),
            visited: BTreeSet::new(),
            uids: 0,
        }
    }

    pub fn key() -> Key {
        Key::new("team", "train")
    }

    pub fn new_uid(&mut self, origin: (usize, i64)) -> String {
        self.uids += 1;
        self.origins.insert(self.uids.to_string(), origin);
        self.uids.to_string()
    }

    /// The last finalizer's removal ends a deleted AppWrapper.
    pub fn edit_appwrapper(&mut self, change: impl FnOnce(&mut AppWrapper)) {
        let version = (self.appwrapper.head() + 1).to_string();
        self.appwrapper.edit(|stored| {
            if let Some(appwrapper) = stored {
                change(appwrapper);
                appwrapper.metadata.resource_version = version;
            }
            stored.take_if(|appwrapper| appwrapper.metadata.is_deleting() && appwrapper.metadata.finalizers.is_empty());
        });
    }

    pub fn add_object(&mut self, [api_version, kind, name]: [&str; 3], uid: String, controller: Option<&str>) {
        let object = Object {
            api_version: api_version.into(),
            kind: kind.into(),
            name: name.into(),
            uid,
            appwrapper: if controller.is_some() { Self::key() } else { Key::new("team", "") },
            controller: controller.map(str::to_owned),
            deletion: None,
            outcome: Outcome::Open,
            succeeded_at: None,
        };
        self.objects.edit(|objects| objects.push(object));
    }

    pub fn remove_object(&mut self, uid: &str) {
        self.objects.edit(|objects| objects.retain(|object| object.uid != uid));
    }

    pub fn edit_pod(&mut self, uid: &str, change: impl FnOnce(&mut Pod)) {
        self.pods
            .edit(|pods| pods.iter_mut().find(|pod| pod.uid == uid).map(Arc::make_mut).map(change).unwrap_or_default());
    }

    pub fn remove_pod(&mut self, uid: &str) {
        self.pods.edit(|pods| pods.retain(|pod| pod.uid != uid));
    }
}

impl std::fmt::Display for Cluster {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}", self.now.time())?;
        if let Some(AppWrapper { spec, status, .. }) = &*self.appwrapper.now() {
            let (phase, attempt, reason) = (status.phase.name(), status.attempt.number, &status.last_failure_reason);
            write!(formatter, " {phase} #{attempt} {reason} suspend={} ready={}", spec.suspend, status.is_ready())?;
        }
        for object in self.objects.now().iter() {
            write!(formatter, " {}:{:?}", object.name, object.outcome)?;
        }
        for pod in self.pods.now().iter() {
            write!(formatter, " {}/{}@{}:{:?}", pod.name, pod.uid, pod.node.as_deref().unwrap_or("-"), pod.state)?;
        }
        let flagged: Vec<_> = self.fleet.evicting_nodes().collect();
        write!(
            formatter,
            " flagged={flagged:?} quota={:?}",
            self.current_workload().map(|workload| workload.holds_quota())
        )
    }
}
