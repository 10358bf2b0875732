//! An AppWrapper's components and pods, from the caches or, for a verdict, from the API server itself.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::context;
use super::index::World;
use super::pass::Pass;
use crate::api::appwrapper::AppWrapper;
use crate::api::condition::Truth;
use crate::api::meta::Key;
use crate::api::names;
use crate::api::status::{ComponentStatus, Phase, RESOURCES_DEPLOYED};
use crate::client::requests::Result;
use crate::model::components::object::Object;
use crate::model::pods::events;
use crate::model::pods::group::PodGroup;
use crate::model::pods::pod::Pod;
use crate::model::resource::Raw;

/// How long, and in what steps, to wait for the watch to say why a pod has gone.
const EVIDENCE_WAIT: (usize, Duration) = (60, Duration::from_millis(50));

pub(crate) struct Snapshot {
    pub pods: PodGroup,
    pub objects: Vec<Object>,
}

pub(crate) fn cached_objects(world: &World, key: &Key, appwrapper: &AppWrapper) -> Vec<Object> {
    let labelled = world.objects.get(key).into_iter().flatten();
    let not_children =
        labelled.filter(|object| object.controller.as_ref().is_none_or(|uid| *uid == appwrapper.metadata.uid));
    let bare_pods = appwrapper.status.component_status.iter().filter(|component| component.is_pod());
    let bare_pods = bare_pods.filter_map(|component| world.pods.get(key)?.get(&component.name));
    not_children.map(|object| Object::clone(object)).chain(bare_pods.map(Object::from)).collect()
}

impl Pass<'_> {
    /// Components first: the pods of one that has ended or gone are then sure to be as new as that.
    pub(crate) async fn read_live(&mut self, appwrapper: &AppWrapper) -> Result<Snapshot> {
        let components = &appwrapper.status.component_status;
        let mut objects = Vec::new();
        for component in components {
            objects.extend(self.read_component(component).await?);
        }
        let thought_well = self.pods_thought_well();
        let listed = self.list_pods().await?;
        if appwrapper.status.phase == Phase::Running {
            self.await_evidence(thought_well, &listed).await;
            self.read_unknown_nodes(&listed).await?;
        }

        let mut snapshot = self.snapshot_of(appwrapper, objects, listed);
        if let Some(pod) = snapshot.pods.slowest_starter().filter(|_| appwrapper.status.phase == Phase::Running) {
            // Events only add to a message, so a verdict never waits for them.
            let events = self.context.cluster.read_path(&events::path(pod)).await;
            snapshot.pods.start_warning = events.ok().and_then(|list| events::latest_warning(&list));
        }
        Ok(snapshot)
    }

    fn snapshot_of(&mut self, appwrapper: &AppWrapper, mut objects: Vec<Object>, listed: Vec<Arc<Pod>>) -> Snapshot {
        let components = &appwrapper.status.component_status;
        let world = self.context.index.world();
        let cached = cached_objects(&world, self.key, appwrapper);
        let is_own = |object: &&Object| object.controller.as_ref() == Some(&appwrapper.metadata.uid);
        self.memo.has_unwatched =
            objects.iter().filter(is_own).any(|object| !cached.iter().any(|held| held.uid == object.uid));
        // Ours, but under no recorded name: the Go operator can create a generated name several times.
        objects.extend(
            cached
                .into_iter()
                .filter(|object| !components.iter().any(|component| may_exist(component) && object.is(component))),
        );
        let pods = world.pods.get(self.key).unwrap_or(&PodGroup::default()).refreshed(listed, Utc::now());
        Snapshot { pods, objects }
    }

    async fn read_component(&self, component: &ComponentStatus) -> Result<Option<Object>> {
        if !may_exist(component) {
            return Ok(None);
        }
        let Some(served) = self.context.discovery.find(&component.api_version, &component.kind).await? else {
            return Ok(None);
        };
        let found =
            match self.context.cluster.get(&served.resource, &Key::new(self.key.namespace(), &component.name)).await {
                // A kind that may not be read, or a name that cannot be one, was never created either.
                Err(error)
                    if matches!(error.code(), 400 | 403) && !component.conditions.is_true(RESOURCES_DEPLOYED) =>
                {
                    None
                }
                answer => answer?,
            };
        Ok(found
            .map(|object| Object::read(object.json(), &component.api_version, &component.kind, &self.context.kinds))
            .transpose()?)
    }

    async fn list_pods(&self) -> Result<Vec<Arc<Pod>>> {
        // A name that no label can hold has no pods, and would be refused as a selector.
        if self.key.name().len() > 63 {
            return Ok(Vec::new());
        }
        let selector = format!("{}={}", names::APPWRAPPER_LABEL, self.key.name());
        let read = |pod: &Raw| Pod::read(pod.json()).map(Arc::new);
        self.context.cluster.list(&context::pods(), self.key.namespace(), &selector, read).await
    }

    /// The UIDs of the pods that the cache shows live and untroubled.
    fn pods_thought_well(&self) -> HashSet<String> {
        let world = self.context.index.world();
        let pods = world.pods.get(self.key).into_iter().flat_map(PodGroup::iter);
        pods.filter(|pod| pod.live && pod.trouble.is_none()).map(|pod| pod.uid.clone()).collect()
    }

    /// A pod that was thought well before the list, and is not in it, has a last state on its way. Only that can say
    /// whether it was evicted.
    async fn await_evidence(&self, mut unexplained: HashSet<String>, listed: &[Arc<Pod>]) {
        for pod in listed {
            unexplained.remove(&pod.uid);
        }
        let (tries, pause) = EVIDENCE_WAIT;
        for _ in 0..tries {
            if unexplained.is_disjoint(&self.pods_thought_well()) {
                return;
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// A node that the cache lacks counts as gone, which excuses a failure, so that absence is checked too.
    async fn read_unknown_nodes(&self, listed: &[Arc<Pod>]) -> Result<()> {
        let Some(cache) = &self.context.nodes else { return Ok(()) };
        let nodes = listed
            .iter()
            .filter(|pod| pod.trouble.is_some())
            .filter_map(|pod| pod.node.as_deref().map(Key::cluster_wide));
        let unknown: BTreeSet<Key> = nodes.filter(|node| cache.get(node).is_none()).collect();
        for node in unknown {
            self.context.cluster.get(&context::nodes(), &node).await?.inspect(|node| cache.note(node));
        }
        Ok(())
    }
}

fn may_exist(component: &ComponentStatus) -> bool {
    !component.name.is_empty()
        && component.conditions.get(RESOURCES_DEPLOYED).is_some_and(|deployed| deployed.status != Truth::False)
}
