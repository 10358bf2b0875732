//! What to run in a cluster.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Controller, Kind, KueueOptions};
use crate::json::merge;
use crate::operator::Installer;

/// By default: the control plane and one operator from `config/default`, with nothing else.
#[derive(Clone)]
pub struct Options {
    /// The binary, or for real nodes the image's archive.
    pub(crate) operator: PathBuf,
    pub(crate) has_real_nodes: bool,
    /// Set if the operator runs as its Deployment.
    pub(crate) installer: Option<Installer>,
    pub(crate) node_folders: Vec<(String, PathBuf)>,
    pub(crate) kustomization: PathBuf,
    pub(crate) config: Value,
    pub(crate) replicas: usize,
    pub(crate) leader_election: bool,
    pub(crate) mounts_secret: bool,
    pub(crate) is_ours: bool,
    pub(crate) watches_promises: bool,
    pub(crate) has_shipped_limits: bool,
    pub(crate) proxy: bool,
    pub(crate) kueue: Option<KueueOptions>,
    pub(crate) controllers: Vec<Controller>,
    pub(crate) karpenter: bool,
    pub(crate) kinds: Vec<Kind>,
}

impl Options {
    pub fn new(operator_binary: impl Into<PathBuf>) -> Self {
        Self {
            operator: operator_binary.into(),
            has_real_nodes: false,
            installer: None,
            node_folders: Vec::new(),
            kustomization: crate::repository().join("config/default"),
            config: json!({}),
            replicas: 1,
            leader_election: true,
            mounts_secret: false,
            is_ours: true,
            watches_promises: true,
            has_shipped_limits: false,
            proxy: false,
            kueue: None,
            controllers: Vec::new(),
            karpenter: false,
            kinds: Vec::new(),
        }
    }

    /// [`RealNodes`](crate::RealNodes), one of which runs the operator's Deployment from an image's archive. Needs root.
    ///
    /// Of the other options, Kueue, the controllers, the configuration and further kinds apply. It must be the first cluster of its
    /// process, and the only such one at a time.
    pub fn real_nodes(operator_image: impl Into<PathBuf>, installer: Installer) -> Self {
        Self { installer: Some(installer), replicas: 0, ..Self::new(operator_image) }.on_real_nodes()
    }

    /// Real nodes, under an operator that stays a process of the machine.
    pub fn on_real_nodes(self) -> Self {
        Self { has_real_nodes: true, ..self }.shipped_limits(true)
    }

    /// Leaves each controller's limit on API requests, and the API server's priority and fairness, as they ship.
    ///
    /// The limits are otherwise lifted, since dozens of scenarios share one cluster.
    pub fn shipped_limits(self, has_shipped_limits: bool) -> Self {
        Self { has_shipped_limits, ..self }
    }

    /// Gives each real node a folder of the machine as `/var/lib/sandbox/<name>`, for `hostPath` volumes.
    pub fn node_folder(mut self, name: &str, folder: impl Into<PathBuf>) -> Self {
        self.node_folders.push((name.into(), folder.into()));
        self
    }

    /// Another AppWrapper controller in the operator's place, installed from its own kustomization.
    ///
    /// It must take `--kubeconfig` and our three `--*-bind-address` flags. The Secret that its Deployment mounts
    /// appears in `certManagement.certificateDir`. It runs without a Lease, as it finds that only from inside a pod.
    pub fn other_controller(binary: impl Into<PathBuf>, kustomization: impl Into<PathBuf>) -> Self {
        let options = Self { mounts_secret: true, is_ours: false, ..Self::new(binary) }.kustomization(kustomization);
        options.without_leader_election().config(json!({"controllerManager": {"leaderElection": false}}))
    }

    /// Spares a benchmark the watches that a [`Scenario`](crate::Scenario) needs.
    pub fn without_scenarios(self) -> Self {
        Self { watches_promises: false, ..self }
    }

    /// Installs the operator from another folder than `config/default`.
    pub fn kustomization(self, folder: impl Into<PathBuf>) -> Self {
        Self { kustomization: folder.into(), ..self }
    }

    /// Merges settings into the operator's configuration file.
    pub fn config(mut self, settings: Value) -> Self {
        merge(&mut self.config, &settings);
        self
    }

    /// With 0, the operator is installed and the test starts it.
    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    /// Spares a test that kills its only replica the wait for the Lease to expire.
    pub fn without_leader_election(self) -> Self {
        Self { leader_election: false, ..self }
    }

    /// Puts the [`Proxy`](crate::proxy::Proxy) between the operator and the API server.
    pub fn proxy(self) -> Self {
        Self { proxy: true, ..self }
    }

    pub fn kueue(self, kueue: KueueOptions) -> Self {
        Self { kueue: Some(kueue), ..self }
    }

    /// Runs the real PyTorchJob and JobSet controllers.
    pub fn training_controllers(self) -> Self {
        self.controllers([Controller::PyTorchJob, Controller::JobSet])
    }

    /// Runs these real controllers. Each is compiled when it is first needed.
    pub fn controllers(mut self, controllers: impl IntoIterator<Item = Controller>) -> Self {
        self.controllers.extend(controllers);
        self
    }

    /// Runs the real Karpenter, with node repair on and a simulated cloud that offers nodes of 8 GPUs.
    pub fn karpenter(self) -> Self {
        Self { karpenter: true, ..self }
    }

    /// Adds kinds whose controller the test plays itself.
    pub fn kinds(mut self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.kinds.extend(kinds);
        self
    }
}
