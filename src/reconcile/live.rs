//! What a verdict rests on, from the API server itself.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tracing::warn;

use super::io::Io;
use super::requests;
use crate::api::appwrapper::AppWrapper;
use crate::api::condition::Truth;
use crate::api::meta::Key;
use crate::api::names;
use crate::api::status::{ComponentStatus, Phase, RESOURCES_DEPLOYED, WAITING_FOR_LEFTOVERS};
use crate::decide::kueue::defaults::prebuilt_name;
use crate::decide::kueue::desired::workload_name;
use crate::model::components::object::Object;
use crate::model::error::{ApiError, Refusal, Result};
use crate::model::kueue::workload::Workload;
use crate::model::node_leases;
use crate::model::pods::group::PodGroup;
use crate::model::pods::pod::Pod;
use crate::model::request::{Collection, Query, Selection};
use crate::model::resource::Resource;
use crate::model::ruleset::Ruleset;
use crate::util::text::is_dns_subdomain;

/// How long, and in what steps, to wait for the watch to say why a pod has gone.
const EVIDENCE_WAIT: (usize, Duration) = (60, Duration::from_millis(50));

pub(super) struct Snapshot {
    pub pods: PodGroup,
    pub objects: Vec<Object>,
    /// The snapshot has a component that the world lacks.
    pub has_unwatched: bool,
    /// A snapshot has all that a verdict needs only if it was read in `Running`.
    pub is_for_verdicts: bool,
}

/// Returns whether every component that may exist is covered by a watch. Bare Pods are, by that of the pods.
pub(super) async fn watch_components(io: &impl Io, appwrapper: &AppWrapper) -> Result<bool> {
    let mut all_watched = !io.world().stale.contains(&Collection::Pods);
    if appwrapper.is_ours() {
        let (status, conditions) = (&appwrapper.status, &appwrapper.status.conditions);
        let has_attempt = status.is_deployed() || conditions.reason(RESOURCES_DEPLOYED) == WAITING_FOR_LEFTOVERS;
        let may_exist = |it: &&ComponentStatus| has_attempt || it.conditions.is_true(RESOURCES_DEPLOYED);
        for component in status.component_status.iter().filter(may_exist).filter(|component| !component.is_pod()) {
            all_watched &= io.watch(&Collection::of_kind(&component.api_version, &component.kind)).await?;
        }
    }
    Ok(all_watched)
}

/// Components first: the pods of one that has ended or gone are then sure to be as new as that.
pub(super) async fn snapshot(io: &impl Io, rules: &Ruleset, key: &Key, appwrapper: &AppWrapper) -> Result<Snapshot> {
    let components = &appwrapper.status.component_status;
    let reads = components.iter().filter(|component| may_exist(component)).map(|it| read_component(io, rules, key, it));
    let mut objects = requests::side_by_side(reads.collect()).await?.concat();
    let thought_well = pods_thought_well(io, key);
    let listed = list_pods(io, key).await?;
    let is_for_verdicts = appwrapper.status.phase == Phase::Running;
    if is_for_verdicts {
        await_evidence(io, key, thought_well, &listed).await;
        await_unseen_pods(io, key, appwrapper, &objects, &listed).await;
    }

    let (cached, pods) = {
        let (now, world) = (io.now(), io.world());
        (world.objects_of(key, appwrapper), world.pods.of(key).refreshed(listed, now))
    };
    if is_for_verdicts && rules.settings.autopilot.monitor_nodes {
        read_telling_nodes(io, &pods).await?;
    }
    let is_own = |object: &&Object| object.controller.as_ref() == Some(&appwrapper.metadata.uid);
    let has_unwatched = objects.iter().filter(is_own).any(|object| !cached.iter().any(|held| held.uid == object.uid));
    // Ours, but under no recorded name: the Go operator can create a generated name several times.
    let is_recorded = |object: &Object| components.iter().any(|component| may_exist(component) && object.is(component));
    objects.extend(cached.into_iter().filter(|object| !is_recorded(object)));
    Ok(Snapshot { pods, objects, has_unwatched, is_for_verdicts })
}

/// The Workloads that the world knows of, and the one that it could have missed.
pub(super) async fn workloads(io: &impl Io, key: &Key, appwrapper: &AppWrapper) -> Result<Vec<Arc<Workload>>> {
    let metadata = &appwrapper.metadata;
    let mut names = BTreeSet::from([prebuilt_name(metadata).map_or_else(|| workload_name(appwrapper), str::to_owned)]);
    names.extend(io.world().kueue.workloads.of(key).iter().map(|workload| workload.metadata.name.clone()));
    names.retain(|name| is_dns_subdomain(name));
    let mut workloads = Vec::new();
    for name in names {
        if let Some(latest) = requests::refresh(io, &Collection::Workloads, &Key::new(key.namespace(), &name)).await? {
            workloads.push(Arc::new(Workload::read(latest.json())?));
        }
    }
    Ok(workloads)
}

/// Leases only ever hasten a verdict, so it does without them if they cannot be read.
pub(super) async fn node_leases(io: &impl Io) {
    let leases = Collection::Unwatched(Resource::new("coordination.k8s.io/v1", "leases"));
    let renewals = io.read(Query::List(leases, Selection::labelled(node_leases::NAMESPACE, "")), node_leases::renewal);
    let renewals = renewals.await.inspect_err(|error| warn!(%error, "cannot read the nodes' Leases"));
    let now = io.now();
    io.world().node_leases.update(renewals.into_iter().flatten().flatten().collect(), now);
}

async fn read_component(io: &impl Io, rules: &Ruleset, key: &Key, component: &ComponentStatus) -> Result<Vec<Object>> {
    let ComponentStatus { api_version, kind, name, conditions, .. } = component;
    let query = Query::Get(Collection::of_kind(api_version, kind), Key::new(key.namespace(), name));
    let read = || io.read(query.clone(), |json| Object::read(json, api_version, kind, &rules.kinds));
    let was_never_made = |error: &ApiError| {
        matches!(error.refusal(), Some(Refusal::BadRequest | Refusal::Forbidden))
            && !conditions.is_true(RESOURCES_DEPLOYED)
    };
    match read().await {
        Err(error) if was_never_made(&error) => {}
        answer => return answer,
    }
    // A kind that may not be read, or a name that cannot be one, was never created either. But a starting API server
    // refuses everything, so that is believed only after it has allowed something else.
    requests::get(io, &Collection::AppWrappers, key).await?;
    read().await.or_else(|error| if was_never_made(&error) { Ok(Vec::new()) } else { Err(error) })
}

async fn list_pods(io: &impl Io, key: &Key) -> Result<Vec<Arc<Pod>>> {
    // A name that no label can hold has no pods, and would be refused as a selector.
    if key.name().len() > 63 {
        return Ok(Vec::new());
    }
    let selection = Selection::labelled(key.namespace(), &format!("{}={}", names::APPWRAPPER_LABEL, key.name()));
    io.read(Query::List(Collection::Pods, selection), |json| Pod::read(json).map(Arc::new)).await
}

fn pods_thought_well(io: &impl Io, key: &Key) -> HashSet<String> {
    io.world().pods.of(key).thought_well().cloned().collect()
}

/// A pod that was thought well before the list, and is not in it, has a last state on its way. Only that can say
/// whether it was evicted.
async fn await_evidence(io: &impl Io, key: &Key, mut unexplained: HashSet<String>, listed: &[Arc<Pod>]) {
    for pod in listed {
        unexplained.remove(&pod.uid);
    }
    await_watch(io, || unexplained.is_disjoint(&pods_thought_well(io, key))).await;
}

/// The pods of a component that has failed may all have come and gone before the watch told of any.
async fn await_unseen_pods(io: &impl Io, key: &Key, appwrapper: &AppWrapper, objects: &[Object], listed: &[Arc<Pod>]) {
    let status = &appwrapper.status;
    let has_failed = |it: &ComponentStatus| objects.iter().any(|object| object.is(it) && object.has_failed());
    let Some(index) = status.component_status.iter().position(has_failed) else { return };
    let is_its = |pod: &Pod| {
        pod.component.is_none_or(|own| own == index)
            && pod.attempt.is_none_or(|number| status.attempt.has_pods_of(number))
    };
    let is_explained = || {
        let world = io.world();
        let pods = world.pods.of(key);
        pods.troubled().chain(pods.departed()).chain(listed.iter().map(Arc::as_ref)).any(is_its)
    };
    await_watch(io, is_explained).await;
}

async fn await_watch(io: &impl Io, has_caught_up: impl Fn() -> bool) {
    let (tries, pause) = EVIDENCE_WAIT;
    for _ in 0..tries {
        if has_caught_up() {
            return;
        }
        io.sleep(pause).await;
    }
}

/// A flag moves a pod, and a node that the world lacks counts as gone, which excuses a failure. So both are checked.
async fn read_telling_nodes(io: &impl Io, pods: &PodGroup) -> Result<()> {
    let telling: BTreeSet<Key> = {
        let world = io.world();
        let tells = |pod: &Pod, node: &str| match world.fleet.get(node) {
            Some(node) => pod.live && node.evicting_signals().any(|signal| signal.concerns(&pod.resources)),
            None => pod.trouble.is_some(),
        };
        pods.iter()
            .filter_map(|pod| pod.node.as_deref().filter(|node| tells(pod, node)))
            .map(Key::cluster_wide)
            .collect()
    };
    let reads = telling.iter().map(|node| requests::refresh(io, &Collection::Nodes, node));
    requests::side_by_side(reads.collect()).await.map(drop)
}

fn may_exist(component: &ComponentStatus) -> bool {
    !component.name.is_empty()
        && component.conditions.get(RESOURCES_DEPLOYED).is_some_and(|deployed| deployed.status != Truth::False)
}
