//! The modelled cluster, and what has really happened in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;
use std::sync::LazyLock;

use super::server::{Server, Stored};
use crate::api::Time;
use crate::api::meta::Key;
use crate::api::names::APPWRAPPER_LABEL;
use crate::model::request::Collection;
use crate::util::json::text;

pub(super) static JOBS: LazyLock<Collection> = LazyLock::new(|| Collection::of_kind("batch/v1", "Job"));
pub(super) static DEPLOYMENTS: LazyLock<Collection> = LazyLock::new(|| Collection::of_kind("apps/v1", "Deployment"));
pub(super) static STATEFUL_SETS: LazyLock<Collection> = LazyLock::new(|| Collection::of_kind("apps/v1", "StatefulSet"));
pub(super) static SERVICES: LazyLock<Collection> = LazyLock::new(|| Collection::of_kind("v1", "Service"));
pub(super) static CLAIMS: LazyLock<Collection> = LazyLock::new(|| Collection::of_kind("v1", "PersistentVolumeClaim"));
pub(super) const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
pub(super) const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub(super) const HEALTH_LABEL: &str = "autopilot.ibm.com/gpuhealth";
pub(super) const FORGED: &str = "example.com/forged";

pub(super) struct Cluster {
    pub server: Server,
    /// None without Kueue.
    pub queue: Option<Queue>,
    /// Its jobs keep every default, their code never fails, and nobody deletes their components.
    pub has_sound_jobs: bool,
    pub ailments: Ailments,
    /// By AppWrapper, the attempts in which its own code has failed.
    pub own_faults: BTreeSet<(Key, i64)>,
    /// By AppWrapper.
    pub facts: BTreeMap<Key, Facts>,
    /// By AppWrapper, the indexes of a sweep that have finished while the operator held their pods.
    pub kept_work: BTreeMap<Key, BTreeSet<i64>>,
    /// The kubelets' events about the pods that they have stopped.
    pub stops: Vec<String>,
    /// The attempts whose node was flagged in time for a refund, and still is.
    pub refunds_owed: Vec<(Key, i64)>,
    pub refunds: usize,
    /// The UIDs of pods that ignore a deletion until it is forced.
    pub stubborn: BTreeSet<String>,
    /// Programs save their state and exit 0 when they are told to stop.
    pub saves_on_sigterm: bool,
    /// The states that the history has passed through.
    pub reached: BTreeSet<String>,
    /// The first promise that a request broke.
    pub broken: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Queue {
    /// How many Workloads may hold quota at once.
    pub slots: usize,
    pub checks_capacity: bool,
    /// Kueue places each Workload on one host, as topology-aware scheduling does.
    pub pins_hosts: bool,
}

/// What is amiss with the nodes, which only their effects show to the operator.
#[derive(Default)]
pub(super) struct Ailments {
    /// Since when each has been silent.
    pub dead: BTreeMap<String, Time>,
    pub ever_dead: BTreeSet<String>,
    /// How many more pods each kubelet refuses.
    pub refusals: BTreeMap<String, u8>,
    pub is_registry_slow: bool,
    pub is_full: bool,
}

pub(super) fn is_flagged(node: &Stored) -> bool {
    node["metadata"]["labels"][HEALTH_LABEL] == "EVICT"
}

pub(super) fn is_unreachable(node: &Stored) -> bool {
    node["status"]["conditions"][0]["status"] == "Unknown"
}

/// What has really happened in an AppWrapper's attempt, for judging the verdicts.
#[derive(Default)]
pub(super) struct Facts {
    /// Something went wrong that could rightly end the attempt.
    pub harmed: bool,
    /// A rank has exited because it missed a peer, which only a refund may show in the end.
    pub has_victim: bool,
    /// Something went wrong other than a flag on a node.
    pub harmed_beyond_flags: bool,
    pub component_removed: bool,
    /// A pod was deleted before the operator could hold it, and then the operator was killed or missed some events.
    pub deletion_may_be_unseen: bool,
    pub unheld_pod_deleted: bool,
    /// The indexes whose pods have done all their work. A sweep's carry over from one attempt to the next.
    pub finished: BTreeSet<i64>,
    /// Since when no pod has worked or logged.
    pub hung: Option<Time>,
}

impl Facts {
    pub fn suffer(&mut self) {
        (self.harmed, self.harmed_beyond_flags) = (true, true);
    }
}

/// The AppWrapper whose label it carries.
pub(super) fn appwrapper_of(object: &Stored) -> Key {
    Key::new(object.key.namespace(), text(&object["metadata"]["labels"][APPWRAPPER_LABEL]))
}

pub(super) fn index_of(pod: &Stored) -> i64 {
    text(&pod["metadata"]["annotations"][COMPLETION_INDEX]).parse().unwrap_or(0)
}

/// No controller acts on such an object, and its finalizer stays.
pub(super) fn is_forged(object: &Stored) -> bool {
    object["metadata"]["finalizers"][0] == FORGED
}

/// The completions of a Job that has more of them than pods at once.
pub(super) fn sweep_size(appwrapper: &Stored) -> Option<usize> {
    let spec = &appwrapper["spec"]["components"][0]["template"]["spec"];
    spec["completions"].as_u64().filter(|_| spec["completions"] != spec["parallelism"]).map(|count| count as usize)
}

pub(super) fn is_elastic(appwrapper: &Stored) -> bool {
    appwrapper["spec"]["components"][0]["annotations"].is_object()
}

pub(super) fn is_service(appwrapper: &Stored) -> bool {
    appwrapper["spec"]["components"][0]["template"]["kind"] == "StatefulSet"
}

impl Cluster {
    pub fn facts_about(&mut self, object: &Stored) -> &mut Facts {
        self.facts.entry(appwrapper_of(object)).or_default()
    }

    pub fn hung_since(&self, pod: &Stored) -> Option<Time> {
        self.facts.get(&appwrapper_of(pod))?.hung
    }

    /// The components other than bare Pods, and objects that merely have a component's name.
    pub fn objects(&self) -> Vec<Rc<Stored>> {
        [&JOBS, &DEPLOYMENTS, &STATEFUL_SETS, &SERVICES, &CLAIMS]
            .iter()
            .flat_map(|kind| self.server.list(kind))
            .collect()
    }

    pub fn genuine(&self, collection: &Collection) -> Vec<Rc<Stored>> {
        self.server.list(collection).into_iter().filter(|object| !is_forged(object)).collect()
    }

    pub fn pods(&self) -> Vec<Rc<Stored>> {
        self.genuine(&Collection::Pods)
    }

    pub fn pods_of(&self, appwrapper: &Key) -> Vec<Rc<Stored>> {
        self.pods().into_iter().filter(|pod| appwrapper_of(pod) == *appwrapper).collect()
    }

    pub fn workload_of(&self, appwrapper: &Stored) -> Option<Rc<Stored>> {
        self.server
            .list(&Collection::Workloads)
            .into_iter()
            .find(|workload| workload.owner_uid() == Some(appwrapper.uid()))
    }

    pub fn was_flagged(&self, node: &str) -> bool {
        let mut states = self.server.log(&Collection::Nodes).iter().filter(|state| state.key.name() == node);
        states.any(|state| state["metadata"]["labels"][HEALTH_LABEL] == "EVICT")
    }

    pub fn reach(&mut self, state: impl Into<String>) {
        self.reached.insert(state.into());
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.server.now.time())?;
        for appwrapper in self.server.list(&Collection::AppWrappers) {
            let (status, suspend) = (&appwrapper["status"], &appwrapper["spec"]["suspend"]);
            let (name, attempt, reason) =
                (appwrapper.key.name(), &status["attempt"]["number"], &status["lastFailureReason"]);
            let quota = self.workload_of(&appwrapper).map(|workload| workload.is("QuotaReserved"));
            write!(
                formatter,
                " | {name} {} #{attempt} {} suspend={suspend} quota={quota:?}",
                appwrapper.phase(),
                text(reason)
            )?;
        }
        formatter.write_str(" |")?;
        for object in self.objects() {
            write!(formatter, " {}:{}", object.key.name(), text(&object["status"]["conditions"][0]["type"]))?;
        }
        for pod in self.pods().into_iter().chain(self.server.list(&Collection::Placeholders)) {
            let (node, going) = (text(&pod["spec"]["nodeName"]), if pod.is_deleting() { "-" } else { "" });
            write!(formatter, " {}@{node}:{}{going}", pod.key.name(), pod.phase())?;
        }
        let flagged = self.server.list(&Collection::Nodes).into_iter().filter(|node| is_flagged(node));
        flagged.into_iter().try_for_each(|node| write!(formatter, " !{}", node.key.name()))?;
        self.ailments.dead.keys().try_for_each(|node| write!(formatter, " dead:{node}"))
    }
}
