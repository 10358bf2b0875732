//! One test's share of a cluster. Its methods panic on an error, at the test's own line.

mod appwrapper;
mod capacity;
pub mod node_pool;
mod objects;
mod report;
mod waiting;

use std::cell::Cell;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub use appwrapper::AppWrapper;
use serde_json::{Value, json};

use crate::kubectl::Kubectl;
use crate::manifests::Edit;
use crate::names::POOL_LABEL;
use crate::object::Object;
use crate::proxy::{Fault, Injected, Requests};
use crate::{Cluster, Kubelet, RealNodes, audit};

/// A namespace whose pods run only on its own nodes.
///
/// Dropping it fails the test if a promise was broken in that namespace at any moment: a live pod without quota, a
/// component created before `QuotaReserved`, a second copy of one, or two attempts that overlap. If the test fails,
/// the namespace's objects, events and lines of the operator's log are printed.
pub struct Scenario {
    cluster: Arc<Cluster>,
    namespace: String,
    promises_waived: Cell<bool>,
}

impl Scenario {
    /// With two nodes of 8 GPUs each: `self.node(1)` and `self.node(2)`.
    #[track_caller]
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        Self::with_nodes(cluster, 2)
    }

    #[track_caller]
    pub fn with_nodes(cluster: &Arc<Cluster>, nodes: usize) -> Self {
        must(cluster.join());
        let namespace = unique_name();
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        let pool = format!("{POOL_LABEL}={namespace}");
        must(cluster.api().create(&object.annotated("scheduler.alpha.kubernetes.io/node-selector", &pool)));
        cluster.monitor.start_recording(&namespace);
        let scenario = Self { cluster: cluster.clone(), namespace, promises_waived: Cell::new(false) };
        for name in (1..=nodes).map(|number| scenario.node(number)) {
            if cluster.has_real_nodes() {
                must(cluster.real_nodes().add(&name, &pool, 8));
            } else {
                scenario.add_node(crate::kubelet::node(&name, 8));
            }
        }
        scenario
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// A name for a cluster-scoped object that no other scenario uses.
    pub fn unique(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.namespace)
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    pub fn kubelet(&self) -> &Kubelet {
        self.cluster.kubelet()
    }

    pub fn real_nodes(&self) -> &RealNodes {
        self.cluster.real_nodes()
    }

    pub fn kubectl(&self) -> Kubectl {
        self.cluster.kubectl().in_namespace(&self.namespace)
    }

    /// Stages a fault for the operator's requests in this namespace, until the result is dropped.
    pub fn inject(&self, requests: Requests, fault: Fault) -> Injected {
        self.cluster.proxy().inject(requests.in_namespace(&self.namespace), fault)
    }

    /// Makes the operator hear late of this namespace's `jobs`, say, until the result is dropped.
    pub fn delay_events(&self, resource: &str, delay: Duration) -> Injected {
        self.cluster.proxy().delay_events(Requests::all().to(resource).in_namespace(&self.namespace), delay)
    }

    /// The operator's requests in this namespace so far, from the audit log.
    #[track_caller]
    pub fn operator_requests(&self) -> Vec<audit::Request> {
        must(self.cluster.operator_requests(&self.namespace))
    }

    #[track_caller]
    pub fn operator_writes(&self) -> Vec<audit::Request> {
        self.operator_requests().into_iter().filter(audit::Request::is_write).collect()
    }

    /// Every version that objects of a kind have had here, in order, to check on states too brief to wait for.
    ///
    /// Covers AppWrappers, Workloads, components and their pods. Only AppWrappers keep their whole `spec`.
    #[track_caller]
    pub fn history(&self, kind: &str) -> Vec<Value> {
        let events = must(self.cluster.monitor.history(&self.namespace));
        events.iter().filter(|event| event.object["kind"] == kind).map(|event| (*event.object).clone()).collect()
    }

    /// The first promise broken here so far.
    #[track_caller]
    pub fn broken_promise(&self) -> Option<String> {
        must(self.cluster.monitor.first_breach(&self.namespace))
    }

    /// For a test that itself breaks a promise, for instance by writing an AppWrapper's status.
    pub fn waive_promises(&self) {
        self.promises_waived.set(true);
    }

    /// Frees the shared cluster of this scenario's load. The namespace stays, as deleting one is costly.
    fn clear(&self) {
        let (api, pool) = (self.cluster.api(), format!("{POOL_LABEL}%3D{}", self.namespace));
        self.cluster.monitor.stop_recording(&self.namespace);
        let _ = api.delete_all("AppWrapper", &self.namespace, "");
        if self.cluster.has_real_nodes() {
            for node in api.list("Node", "", &pool).unwrap_or_default() {
                let _ = self.real_nodes().remove(node.name());
            }
        }
        let _ = api.delete_all("Node", "", &pool);
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        let has_failed = std::thread::panicking();
        let breach =
            if self.promises_waived.get() { Ok(None) } else { self.cluster.monitor.first_breach(&self.namespace) };
        let breach = breach.unwrap_or_else(|error| Some(format!("it could not be checked: {error:#}")));
        if has_failed || breach.is_some() {
            eprintln!("{}", report::describe(&self.cluster, &self.namespace));
        }
        self.clear();
        match breach {
            Some(breach) if has_failed => eprintln!("a promise is broken too: {breach}"),
            Some(breach) => panic!("a promise is broken: {breach}"),
            None => {}
        }
    }
}

/// The start of the test's name, then a number.
fn unique_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    let thread = std::thread::current();
    let test = thread.name().and_then(|name| name.rsplit("::").next()).unwrap_or("scenario");
    let start: String = test.chars().take(28).map(|c| if c.is_ascii_lowercase() { c } else { '-' }).collect();
    format!("{}-{:03}", start.trim_matches('-'), COUNT.fetch_add(1, Ordering::Relaxed))
}

#[track_caller]
fn must<T>(result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
