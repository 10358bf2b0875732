//! The real operator: its Deployment on real nodes, or else its binary, run as that Deployment would run it.

mod installer;
mod manifests;
mod replica;
mod service;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
pub use installer::Installer;
pub(crate) use manifests::Manifests;
pub use replica::{Ports, Replica};
use serde_json::{Value, json};
use service::Service;

use crate::background::Lock;
use crate::cluster::control_plane::ControlPlane;
use crate::cluster::{Options, install};
use crate::json::merge;
use crate::manifests::{Edit, appwrapper, pod, runs_forever};
use crate::object::Object;
use crate::proxy::Proxy;
use crate::{RealNodes, wait};

/// The real node that runs the Deployment.
pub const NODE: &str = "system";
/// Where controller-runtime looks, under `TMPDIR`, whatever the configuration says.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";

pub struct Operator {
    plane: Arc<ControlPlane>,
    manifests: Manifests,
    /// The binary, or the image's archive.
    program: PathBuf,
    leader_election: bool,
    mounts_secret: bool,
    is_ours: bool,
    proxy: Option<Proxy>,
    service: Service,
    replicas: Lock<Vec<Arc<Replica>>>,
}

impl Operator {
    pub(crate) fn new(
        plane: Arc<ControlPlane>,
        manifests: Manifests,
        proxy: Option<Proxy>,
        options: &Options,
    ) -> Result<Self> {
        Ok(Self {
            program: std::path::absolute(&options.operator)?,
            leader_election: options.leader_election,
            mounts_secret: options.mounts_secret,
            is_ours: options.is_ours,
            service: Service::start(&plane.host.tasks, plane.webhook_address())?,
            replicas: Lock::default(),
            plane,
            manifests,
            proxy,
        })
    }

    /// Installs all but the replicas, which [`Self::start_replica`] runs as processes of the machine.
    pub(crate) fn install_on_host(&self, settings: Value) -> Result<()> {
        let mut objects = self.manifests.objects.clone();
        install::route_webhooks(&mut objects, self.service.port);
        if self.plane.has_real_nodes {
            install::route_by_endpoints(&mut objects, self.plane.webhook_address(), self.service.port);
        }
        install::apply(&self.plane.api, &objects)?;
        self.configure(settings)
    }

    /// Installs it as a user would, and waits until its Deployment serves from a node of its own.
    pub(crate) fn deploy(&self, nodes: &RealNodes, installer: &Installer, settings: Value) -> Result<()> {
        nodes.registry().push(&self.program, installer::IMAGE)?;
        nodes.add(NODE, "", 0)?;
        installer::run(&self.plane, &installer.commands()?)?;
        if settings != json!({}) {
            self.configure(settings)?;
            self.kubectl("rollout restart deployment")?;
        }
        self.wait_rolled_out()
    }

    /// Runs kubectl in the operator's namespace, as an admin who looks after its Deployment.
    pub fn kubectl(&self, arguments: &str) -> Result<()> {
        installer::run(&self.plane, &format!("kubectl -n {} {arguments}", self.namespace()))
    }

    pub fn wait_rolled_out(&self) -> Result<()> {
        self.kubectl("rollout status deployment --timeout=3m")?;
        wait::until_true("the operator to serve its webhooks", || Ok(self.webhooks_answer()))
    }

    fn webhooks_answer(&self) -> bool {
        let probe = appwrapper("probe", [pod("probe", runs_forever())]).with("/metadata/namespace", "default");
        install::webhooks_answer(&self.plane.api, self.manifests.webhook_service(), &probe)
    }

    pub fn namespace(&self) -> &str {
        self.manifests.namespace()
    }

    /// Its ServiceAccount, as a user name.
    pub fn user(&self) -> String {
        self.manifests.user()
    }

    /// Stores the shipped configuration with these settings merged in, for replicas that start from now on.
    pub fn configure(&self, settings: Value) -> Result<()> {
        let certificates = self.plane.host.path(CERTIFICATES);
        let mut config = self.manifests.config()?;
        merge(&mut config, &json!({"certManagement": {"certificateDir": certificates}}));
        merge(&mut config, &settings);
        self.plane.api.apply(&json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": self.namespace(), "name": self.manifests.config_map()},
            "data": {"config.yaml": config.to_string()},
        }))?;
        Ok(())
    }

    /// Starts one more replica, and waits until it is ready and the API server reaches the webhooks.
    pub fn start_replica(&self) -> Result<Arc<Replica>> {
        let replica = self.spawn_replica()?;
        replica.wait_ready()?;
        replica.process.wait_until("serving its webhooks", || self.webhooks_answer())?;
        Ok(replica)
    }

    /// Starts one more replica without waiting for it.
    pub fn spawn_replica(&self) -> Result<Arc<Replica>> {
        let mut replicas = self.replicas.lock();
        let name = format!("operator-{}", replicas.len() + 1);
        let token = self.plane.api.token(self.namespace(), self.manifests.account())?;
        let url = self.proxy.as_ref().map_or(self.plane.url.as_str(), Proxy::url);
        let mut ports = Ports::free()?;
        // Agents know one address, which in a cluster is a Service's.
        if let Some(last) = replicas.last().filter(|last| last.exit_status().is_some()) {
            ports.agents = last.ports.agents;
        }

        let mut command = self.plane.host.command(&self.program);
        // A Go controller in the operator's place is measured as it is shipped.
        command.env_remove("GOGC");
        command.args(self.manifests.arguments().filter(|&flag| self.leader_election || flag != "--leader-elect"));
        command.envs(self.manifests.environment(&name)).env("NAMESPACE", self.namespace()).env("HOSTNAME", &name);
        command.arg("--kubeconfig").arg(self.plane.write_kubeconfig(&format!("{name}.kubeconfig"), url, &token)?);
        for (server, port) in [("webhook", ports.webhook), ("health", ports.health), ("metrics", ports.metrics)] {
            command.arg(format!("--{server}-bind-address=127.0.0.1:{port}"));
        }
        let for_agents = ["bind-address", "address"].map(|flag| format!("--agent-{flag}=127.0.0.1:{}", ports.agents));
        command.args(for_agents.iter().filter(|_| self.is_ours));
        let process = self.plane.host.spawn(&name, &mut command)?;
        if self.mounts_secret {
            self.plane.mount_certificate(&process, self.namespace(), self.manifests.mounted_secret(), CERTIFICATES)?;
        }
        let replica = Arc::new(Replica { ports, process, service: self.service.clone() });
        if let Some(proxy) = &self.proxy {
            proxy.introduce(&token, &replica);
        }
        replicas.push(replica.clone());
        Ok(replica)
    }

    /// The replicas that have not exited, oldest first.
    pub fn replicas(&self) -> Vec<Arc<Replica>> {
        self.replicas.lock().iter().filter(|replica| replica.exit_status().is_none()).cloned().collect()
    }

    /// The replica started last, whether or not it still runs.
    pub fn replica(&self) -> Arc<Replica> {
        self.replicas.lock().last().cloned().expect("a replica has been started")
    }

    /// Terminates every replica.
    pub fn stop(&self) -> Result<()> {
        self.replicas().iter().try_for_each(|replica| replica.terminate().map(drop))
    }

    /// Terminates every replica and starts a new one.
    pub fn restart(&self) -> Result<Arc<Replica>> {
        self.stop()?;
        self.start_replica()
    }

    /// The logs of all replicas so far, one after another. On real nodes, those of the pods that remain.
    pub fn log(&self) -> String {
        if self.plane.has_real_nodes && self.replicas.lock().is_empty() {
            let (api, namespace) = (&self.plane.api, self.namespace());
            let log = |pod: &Value| api.log(namespace, pod.name()).unwrap_or_default();
            return api.list("Pod", namespace, "").unwrap_or_default().iter().map(log).collect();
        }
        self.replicas.lock().iter().map(|replica| replica.log()).collect()
    }
}
