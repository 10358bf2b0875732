//! Starting a cluster, and the handles to its parts.

pub(crate) mod control_plane;
pub(crate) mod install;
mod karpenter;
mod kinds;
mod kueue;
mod options;
mod prometheus;
pub mod ray_dashboard;
mod slot;
mod training;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use control_plane::ControlPlane;
pub use kinds::Kind;
pub use kueue::{Kueue, KueueOptions};
pub use options::Options;
pub use prometheus::Prometheus;
use serde_json::Value;
use slot::Slot;
pub use training::Controller;
use training::TrainingController;

use crate::api::Api;
use crate::api::watch::{self, Change};
use crate::host::{Process, network};
use crate::kubectl::Kubectl;
use crate::kubelet::Kubelet;
use crate::operator::{Manifests, Operator};
use crate::promises::Monitor;
use crate::proxy::Proxy;
use crate::real_nodes::{self, RealNodes};
use crate::{audit, tools};

enum Nodes {
    Simulated(Kubelet),
    Real(Box<RealNodes>),
}

/// Nothing of it remains once it is dropped, or once this process has ended in any way.
pub struct Cluster {
    plane: Arc<ControlPlane>,
    nodes: Nodes,
    operator: Operator,
    kueue: Kueue,
    proxy: Option<Proxy>,
    kubectl: PathBuf,
    pub(crate) monitor: Monitor,
    _training_controllers: Vec<Process>,
    _karpenter: Option<Process>,
    _slot: Option<Slot>,
}

impl Cluster {
    /// Installs any missing tool, and returns once every part is ready.
    pub fn start(options: Options) -> Result<Arc<Self>> {
        Self::start_in(None, &options)
    }

    /// A cluster for one test. Waits while too many others run, and panics if it cannot start.
    pub fn private(options: Options) -> Arc<Self> {
        Self::start_in(Some(Slot::wait()), &options).unwrap_or_else(|error| panic!("no cluster: {error:#}"))
    }

    fn start_in(slot: Option<Slot>, options: &Options) -> Result<Arc<Self>> {
        let has_real_nodes = options.has_real_nodes;
        if has_real_nodes {
            real_nodes::check_rights()?;
            tools::install_for_real_nodes()?;
            options.controllers.iter().try_for_each(|controller| controller.parts().0.install().map(drop))?;
            network::enter()?;
        }
        let manifests = Manifests::render(&options.kustomization)?;
        let plane = Arc::new(ControlPlane::start(&manifests.user(), options)?);
        let proxy = options.proxy.then(|| Proxy::start(&plane)).transpose()?;
        let operator = Operator::new(plane.clone(), manifests, proxy.clone(), options)?;
        if options.installer.is_none() {
            operator.install_on_host(options.config.clone())?;
        }
        let kueue = Kueue::new(plane.clone())?;
        install::apply(&plane.api, &options.kinds.iter().map(|kind| kind.crd()).collect::<Vec<_>>())?;
        let training = options.controllers.iter().map(|controller| TrainingController::prepare(*controller, &plane));
        let training = training.collect::<Result<Vec<_>>>()?;
        if options.karpenter {
            karpenter::apply_crds(&plane)?;
        }
        if let Some(kueue_options) = &options.kueue {
            kueue.apply_manifests(kueue_options)?;
        }

        let training_controllers = thread::scope(|scope| {
            let kueue = scope.spawn(|| options.kueue.iter().try_for_each(|options| kueue.start(options)));
            plane.start_controllers()?;
            let started = training.into_iter().map(|controller| controller.start(&plane)).collect::<Result<_>>();
            kueue.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            started
        })?;
        let nodes = match has_real_nodes {
            true => {
                let nodes = RealNodes::new(plane.clone(), &options.node_folders)?;
                options.installer.iter().try_for_each(|it| operator.deploy(&nodes, it, options.config.clone()))?;
                Nodes::Real(nodes.into())
            }
            false => Nodes::Simulated(Kubelet::start(&plane)?),
        };
        let monitor = if options.watches_promises { Monitor::start(&plane)? } else { Monitor::idle(&plane) };
        for _ in 0..options.replicas {
            operator.start_replica()?;
        }
        Ok(Arc::new(Self {
            kubectl: tools::program("kubectl")?,
            _training_controllers: training_controllers,
            _karpenter: options.karpenter.then(|| karpenter::start(&plane)).transpose()?,
            _slot: slot,
            plane,
            nodes,
            operator,
            kueue,
            proxy,
            monitor,
        }))
    }

    /// The API, as an administrator.
    pub fn api(&self) -> &Api {
        &self.plane.api
    }

    pub fn kubelet(&self) -> &Kubelet {
        let Nodes::Simulated(kubelet) = &self.nodes else { panic!("the cluster's nodes are real") };
        kubelet
    }

    pub fn real_nodes(&self) -> &RealNodes {
        let Nodes::Real(nodes) = &self.nodes else { panic!("the cluster's nodes are simulated") };
        nodes
    }

    pub fn has_real_nodes(&self) -> bool {
        self.plane.has_real_nodes
    }

    /// Lets the calling thread reach the cluster. One with real nodes has a network of its own.
    pub fn join(&self) -> Result<()> {
        if self.has_real_nodes() { network::enter() } else { Ok(()) }
    }

    pub fn operator(&self) -> &Operator {
        &self.operator
    }

    pub fn kueue(&self) -> &Kueue {
        &self.kueue
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("the cluster was started with Options::proxy")
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.plane.admin_kubeconfig()
    }

    /// A kubeconfig with the rights of a ServiceAccount.
    pub fn account_kubeconfig(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        self.plane.account_kubeconfig(namespace, account)
    }

    /// The folder with a log for each server.
    pub fn logs(&self) -> &Path {
        self.plane.host.logs()
    }

    /// A client program, such as the plugin or helm, whose `KUBECONFIG` leads here.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.plane.host.command(program);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    pub fn kubectl(&self) -> Kubectl {
        Kubectl::new(self.command(&self.kubectl))
    }

    /// Adds a kind while the cluster runs. The garbage collector takes up to 30 s to learn of it.
    pub fn install_kind(&self, kind: Kind) -> Result<()> {
        let crd = kind.crd();
        install::apply(self.api(), std::slice::from_ref(&crd))?;
        self.monitor.watch_components(&install::defined_kind(&crd))
    }

    /// Calls `report` with each version of a kind's objects in a namespace, for as long as the cluster runs.
    pub fn follow(&self, kind: &str, namespace: &str, mut report: impl FnMut(&Value) + Send + 'static) -> Result<()> {
        let path = format!("{}?labelSelector=", self.api().collection(kind, namespace)?);
        self.plane.host.tasks.spawn(watch::follow(self.api().transport.clone(), path, move |change| match change {
            Change::Listed { objects, .. } => objects.iter().for_each(&mut report),
            Change::Stored(object) => report(&object),
            Change::Deleted(_) => {}
        }));
        Ok(())
    }

    /// Kills the API server. etcd keeps the state.
    pub fn stop_api_server(&self) {
        self.plane.stop_api_server();
    }

    pub fn start_api_server(&self) -> Result<()> {
        self.plane.start_api_server()
    }

    /// The operator's requests so far in one namespace, or all of them if it is empty.
    pub fn operator_requests(&self, namespace: &str) -> Result<Vec<audit::Request>> {
        audit::read(&self.plane.audit_log(), namespace)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.plane.host.clean_up();
    }
}
