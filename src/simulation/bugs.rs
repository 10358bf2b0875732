//! Faults planted between the pass and the cluster, and in the store, to show that the simulation can fail.

use std::ops::DerefMut;
use std::rc::Rc;
use std::time::Duration;

use super::sim_io::SimIo;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::model::error::Result;
use crate::model::patch::Patch;
use crate::model::request::{Collection, Query, Verb, Write};
use crate::model::resource::Raw;
use crate::model::world::World;
use crate::reconcile::io::{Io, Report};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bug {
    ListsNoPods,
    WritesStatusUnconditionally,
    NeverForces,
    StoreKeepsUnlisted,
}

pub(super) struct Planted(pub Rc<SimIo>, pub Option<Bug>);

impl Io for Planted {
    fn now(&self) -> Time {
        self.0.now()
    }

    fn random(&self) -> u64 {
        self.0.random()
    }

    fn world(&self) -> impl DerefMut<Target = World> {
        self.0.world()
    }

    async fn watch(&self, collection: &Collection) -> Result<bool> {
        self.0.watch(collection).await
    }

    async fn read<T>(&self, query: Query, decode: impl Fn(&str) -> serde_json::Result<T>) -> Result<Vec<T>> {
        match (self.1, &query) {
            (Some(Bug::ListsNoPods), Query::List(Collection::Pods, _)) => Ok(Vec::new()),
            _ => self.0.read(query, decode).await,
        }
    }

    async fn write(&self, write: &Write) -> Result<Option<Raw>> {
        let Some(bug) = self.1 else { return self.0.write(write).await };
        let mut write = write.clone();
        match (bug, &mut write.verb) {
            (Bug::WritesStatusUnconditionally, Verb::PatchStatus(Patch::Json(operations))) => drop(operations.pop()),
            (Bug::NeverForces, Verb::Delete { force, .. }) => *force = false,
            _ => {}
        }
        self.0.write(&write).await
    }

    async fn sleep(&self, pause: Duration) {
        self.0.sleep(pause).await;
    }

    fn report(&self, about: &AppWrapper, report: Report) {
        self.0.report(about, report);
    }
}
