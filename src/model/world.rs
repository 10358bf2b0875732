//! All that the operator has cached, arranged for decisions. Every change names whoever it concerns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::agents::table::Agents;
use super::by_owner::ByOwner;
use super::components::affinity::Exclusion;
use super::components::kinds::Outcome;
use super::components::object::Object;
use super::components::pod_sets;
use super::gang::fence::FenceableNode;
use super::gang::placeholder::Placeholder;
use super::gang::reservations::Reservations;
use super::gang::turns::Turns;
use super::kueue::catalog::Kind;
use super::kueue::index::{CachedWorkload, KueueIndex};
use super::kueue::names::QUEUE_LABEL;
use super::kueue::parents::Coverage;
use super::node_leases::NodeLeases;
use super::nodes::fleet::Fleet;
use super::nodes::node::Node;
use super::nodes::node_claim::{Launch, NodeClaim};
use super::nodes::offenders::Witnesses;
use super::nodes::slices::Slice;
use super::nodes::{avoidance, maintenance};
use super::pipeline::Dependents;
use super::pods::index::PodIndex;
use super::pods::pod::Pod;
use super::request::Collection;
use super::ruleset::Ruleset;
use super::store::{Change, Inventory, Store, Update};
use super::wakeups::{Monitor, Priority, Wakeups};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::{Key, Meta};
use crate::api::status::{AWAITING_FENCE, Phase};
use crate::api::{Strings, Time};
use crate::config::policy::Policy;

pub(crate) struct World {
    pub rules: Arc<Ruleset>,
    pub appwrappers: Store<AppWrapper>,
    pub phases: HashMap<Phase, i64>,
    pub awaiting_fence: i64,
    pub pods: PodIndex,
    pub agents: Agents,
    pub fleet: Fleet,
    pub node_leases: NodeLeases,
    pub witnesses: Witnesses,
    /// By NodeClaim.
    pub launches: HashMap<Key, Launch>,
    pub kueue: KueueIndex,
    pub reservations: Reservations,
    pub turns: Turns,
    pub wakeups: Wakeups,
    pub namespaces: Store<Namespace>,
    /// The end of the last time in which the control plane, or this operator, could not work.
    pub steady_since: Time,
    /// Collections that were listed, and may no longer be watched.
    pub stale: HashSet<Collection>,
    dependents: Dependents,
    objects: ByOwner<Object>,
    stores: Stores,
}

#[derive(PartialEq)]
pub(crate) struct Namespace {
    is_deleting: bool,
    labels: Strings,
}

/// These stores are read only through an index.
#[derive(Default)]
struct Stores {
    pods: Store<Pod>,
    components: HashMap<Collection, Store<Object>>,
    placeholders: Store<Placeholder>,
    nodes: Store<Node>,
    fenceable_nodes: Store<FenceableNode>,
    node_claims: Store<NodeClaim>,
    slices: Store<Slice>,
    workloads: Store<CachedWorkload>,
    catalog: HashMap<Kind, Store<Value>>,
}

impl World {
    pub fn new(rules: Arc<Ruleset>) -> Self {
        Self {
            appwrappers: Store::default(),
            phases: HashMap::new(),
            awaiting_fence: 0,
            pods: PodIndex::default(),
            agents: Agents::default(),
            fleet: Fleet::new(rules.health.clone(), rules.settings.autopilot.monitor_nodes),
            node_leases: NodeLeases::default(),
            witnesses: Witnesses::default(),
            launches: HashMap::new(),
            kueue: KueueIndex::default(),
            reservations: Reservations::default(),
            turns: Turns::default(),
            wakeups: Wakeups::default(),
            namespaces: Store::default(),
            steady_since: Time::default(),
            stale: HashSet::new(),
            dependents: Dependents::default(),
            objects: ByOwner::default(),
            stores: Stores::default(),
            rules,
        }
    }

    pub fn apply(&mut self, collection: &Collection, update: Update, now: Time) {
        if matches!(update, Update::ListEnded) {
            self.stale.remove(collection);
        }
        let (rules, stores, wakeups) = (&self.rules, &mut self.stores, &mut self.wakeups);
        match collection {
            Collection::AppWrappers => {
                self.appwrappers
                    .apply(update, AppWrapper::read)
                    .iter()
                    .for_each(|change| self.appwrapper_changed(change));
            }
            Collection::Pods => {
                for change in stores.pods.apply(update, Pod::read) {
                    self.pods.update(&change, wakeups, now);
                    self.agents.pod_changed(change.old.as_ref(), change.new.as_ref());
                }
                if matches!(update, Update::ListEnded) {
                    self.pods.forget_vanished();
                }
            }
            Collection::Components { api_version, kind } => {
                // Without a watch, nothing would ever correct what a reply left here.
                if matches!(update, Update::ListBegan) {
                    stores.components.entry(collection.clone()).or_default();
                }
                let Some(store) = stores.components.get_mut(collection) else { return };
                let changes = store.apply(update, |json| Object::read(json, api_version, kind, &rules.kinds));
                changes.iter().for_each(|change| self.object_changed(change));
            }
            Collection::Placeholders => {
                let changes = stores.placeholders.apply(update, Placeholder::read);
                changes.iter().for_each(|change| self.reservations.placeholder_changed(change, wakeups));
            }
            Collection::Nodes => self.apply_to_nodes(update, now),
            Collection::NodeClaims => {
                stores
                    .node_claims
                    .apply(update, NodeClaim::read)
                    .iter()
                    .for_each(|change| self.node_claim_changed(change));
            }
            Collection::ResourceSlices => {
                for change in stores.slices.apply(update, Slice::read) {
                    self.fleet.slice_changed(change.old.as_deref(), change.new.as_deref());
                    wakeups.monitors.extend([Monitor::Nodes, Monitor::SlackQueue]);
                }
            }
            Collection::Workloads => {
                let changes = stores.workloads.apply(update, CachedWorkload::read);
                changes.iter().for_each(|change| self.kueue.workload_changed(change, wakeups));
            }
            Collection::Catalog(kind) => {
                let changes = stores.catalog.entry(*kind).or_default().apply(update, |json| kind.read(json));
                changes.into_iter().for_each(|change| self.kueue.catalog_changed(*kind, change, wakeups));
            }
            Collection::Namespaces => {
                self.namespaces.apply(update, |json| {
                    Meta::read(json).map(|it| Namespace { is_deleting: it.is_deleting(), labels: it.labels })
                });
                // A placeholder runs as a user of its namespace's range.
                let settings = &rules.settings;
                if settings.kueue.managed_jobs_namespace_selector.is_some() || settings.autoscaler.gang_capacity.enabled
                {
                    self.apply(&Collection::Catalog(Kind::Namespace), update, now);
                }
            }
            Collection::Unwatched(_) => {}
        }
    }

    /// For a collection whose kind has been removed from the cluster.
    pub fn clear(&mut self, collection: &Collection, now: Time) {
        self.apply(collection, Update::ListBegan, now);
        self.apply(collection, Update::ListEnded, now);
    }

    pub fn inventory(&self, collection: &Collection) -> Option<&dyn Inventory> {
        let stores = &self.stores;
        Some(match collection {
            Collection::AppWrappers => &self.appwrappers,
            Collection::Pods => &stores.pods,
            Collection::Components { .. } => stores.components.get(collection)?,
            Collection::Placeholders => &stores.placeholders,
            Collection::Nodes if self.rules.settings.autopilot.monitor_nodes => &stores.nodes,
            Collection::Nodes => &stores.fenceable_nodes,
            Collection::NodeClaims => &stores.node_claims,
            Collection::ResourceSlices => &stores.slices,
            Collection::Workloads => &stores.workloads,
            Collection::Catalog(kind) => stores.catalog.get(kind)?,
            Collection::Namespaces => &self.namespaces,
            Collection::Unwatched(_) => return None,
        })
    }

    pub fn policy(&self, appwrapper: &Meta) -> Policy {
        let namespace = self.namespaces.get(&Key::cluster_wide(&appwrapper.namespace));
        self.rules.settings.policy(&appwrapper.annotations, namespace.map_or(&Strings::new(), |it| &it.labels))
    }

    /// What could be the AppWrapper's components, bare Pods included.
    pub fn objects_of(&self, key: &Key, appwrapper: &AppWrapper) -> Vec<Object> {
        let is_no_child =
            |object: &&Arc<Object>| object.controller.as_ref().is_none_or(|uid| *uid == appwrapper.metadata.uid);
        let labelled = self.objects.of(key).iter().filter(is_no_child).map(|object| Object::clone(object));
        let bare_pods = appwrapper.status.component_status.iter().filter(|component| component.is_pod());
        labelled
            .chain(bare_pods.filter_map(|component| self.pods.of(key).get(&component.name)).map(Object::from))
            .collect()
    }

    /// The nodes that the AppWrapper's next attempt keeps off.
    pub fn exclusions(&self, appwrapper: &AppWrapper, policy: &Policy, now: Time) -> Vec<Exclusion> {
        let mut exclusions = self.rules.health.at_creation.clone();
        exclusions.extend(avoidance::of_flags(&self.fleet));
        exclusions.extend(avoidance::of_lost_nodes(&appwrapper.status, now));
        exclusions.extend(maintenance::exclusion(&appwrapper.status, &self.fleet, now));
        if policy.avoid_failed_nodes {
            exclusions.extend(avoidance::exclusions(appwrapper, &self.witnesses, &self.fleet, now));
        }
        exclusions
    }

    /// None unless a queued job controls it. One that makes pods itself needs its quota for those.
    pub fn parent_of(&self, child: &Meta) -> Option<Coverage> {
        let (coverage, owner) = (self.kueue.parents.coverage(child)?, child.controller()?);
        let wrapper = self.appwrappers.get(&Key::new(&child.namespace, &owner.name)).filter(|_| owner.is_appwrapper());
        let makes_pods = self.rules.kinds.all().iter().any(|profile| profile.kind == owner.kind)
            || wrapper.is_some_and(|wrapper| wrapper.is_ours());
        Some(if makes_pods { Coverage::Exceeded } else { coverage })
    }

    pub fn is_terminating(&self, namespace: &str) -> bool {
        self.namespaces.get(&Key::cluster_wide(namespace)).is_some_and(|it| it.is_deleting)
    }

    /// For a new leader, which cannot know what kept the last one from working, or for how long.
    pub fn begin_term(&mut self, now: Time) {
        (self.turns, self.steady_since) = (Turns::default(), self.steady_since.max(now));
        self.agents.forget_what_was_heard();
        self.wake_all();
    }

    /// What is cached stays as the old rules read it, until it is listed again.
    pub fn reconfigure(&mut self, rules: Arc<Ruleset>) {
        self.fleet.set_rules(rules.health.clone());
        self.rules = rules;
        self.wake_all();
        self.wakeups.monitors.extend([Monitor::Nodes, Monitor::SlackQueue, Monitor::Receivers]);
    }

    /// Includes AppWrappers that are gone and have left something behind.
    pub fn wake_all(&mut self) {
        let existing = self.appwrappers.iter().map(|(key, _)| key).chain(self.pods.holders());
        for key in existing.chain(self.kueue.workloads.owners()).chain(self.reservations.holders()) {
            let is_active = self.appwrappers.get(key).is_some_and(|appwrapper| appwrapper.status.is_active());
            self.wakeups.pass(key, Priority::by_quota(is_active));
        }
    }

    fn appwrapper_changed(&mut self, change: &Change<AppWrapper>) {
        let (key, [old, new]) = (&change.key, change.states());
        for (appwrapper, step) in [(old, -1), (new, 1)] {
            appwrapper.inspect(|appwrapper| *self.phases.entry(appwrapper.status.phase).or_default() += step);
            self.awaiting_fence +=
                step * i64::from(appwrapper.is_some_and(|it| it.status.conditions.is_true(AWAITING_FENCE)));
        }
        self.dependents.update(key, old.map(Arc::as_ref), new.map(Arc::as_ref));
        self.dependents.of(key).for_each(|dependent| self.wakeups.pass(dependent, Priority::Arrival));
        if self.witnesses.update(key, new.into_iter().flat_map(|new| new.local_failures())) {
            self.wakeups.monitors.push(Monitor::Nodes);
        }
        let (parents, kinds) = (&mut self.kueue.parents, &self.rules.kinds);
        let was_child = old.is_some_and(|old| parents.child_changed(&old.metadata, || None));
        let unfinished = new.filter(|new| !new.status.is_finished());
        unfinished.inspect(|new| _ = parents.child_changed(&new.metadata, || Some(pod_sets::demand(new, kinds))));
        if was_child && unfinished.is_none() {
            self.wakeups.unpark();
        }
        let active = new.filter(|new| new.status.is_active());
        if active.is_none() {
            self.pods.forget_departed(key, new.map(|new| &new.status));
        }
        if new.is_some_and(|new| !change.own && new.metadata.labels.contains_key(QUEUE_LABEL)) {
            self.wakeups.monitors.push(Monitor::KueueMode);
        }
        let priority = match active {
            Some(active) => Priority::of(old.is_some() && active.spec.suspend),
            // Kueue's own integration admits one by unsuspending it.
            None => Priority::by_quota(old.is_some_and(|old| {
                old.status.is_active() || (old.spec.suspend && new.is_some_and(|new| !new.spec.suspend))
            })),
        };
        self.wakeups.pass_after(change, key, priority);
    }

    fn object_changed(&mut self, change: &Change<Object>) {
        let [old, new] = change.states();
        if let Some(old) = old {
            self.objects.remove(&old.appwrapper, old);
            self.wakeups.pass_after(change, &old.appwrapper, Priority::of(new.is_none()));
        }
        if let Some(new) = new {
            self.objects.insert(&new.appwrapper, new);
            self.wakeups.pass_after(change, &new.appwrapper, Priority::of(matches!(new.outcome, Outcome::Failed(_))));
        }
    }

    /// One watch serves node health and gang capacity, each of which may be off.
    fn apply_to_nodes(&mut self, update: Update, now: Time) {
        let (settings, wakeups) = (&self.rules.settings, &mut self.wakeups);
        if settings.autopilot.monitor_nodes {
            for change in self.stores.nodes.apply(update, |json| Node::read(json, &self.rules.health)) {
                let concerned = self.fleet.update(change.key.name(), change.new, now);
                concerned.iter().for_each(|node| self.pods.wake_tenants(node, wakeups));
                if !concerned.is_empty() {
                    wakeups.unpark();
                }
                wakeups.monitors.extend([Monitor::Nodes, Monitor::SlackQueue]);
            }
        }
        if settings.autoscaler.gang_capacity.enabled {
            let changes = self.stores.fenceable_nodes.apply(update, FenceableNode::read);
            changes.iter().for_each(|change| self.reservations.node_changed(change, wakeups));
        }
    }

    fn node_claim_changed(&mut self, change: &Change<NodeClaim>) {
        let [old, new] = change.states();
        self.fleet.departures.claim_changed(old, new);
        match new.and_then(|claim| claim.launch.as_deref()) {
            Some(launch) => self.launches.insert(change.key.clone(), launch.clone()),
            None => self.launches.remove(&change.key),
        };
        new.or(old).inspect(|claim| self.pods.wake_tenants(&claim.node, &mut self.wakeups));
    }
}
