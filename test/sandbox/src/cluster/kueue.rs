//! The real Kueue, from its own manifests and under its own ServiceAccount.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::control_plane::ControlPlane;
use super::install::{self, CRD};
use crate::background::Lock;
use crate::host::{Process, loopback};
use crate::json::{from_yaml, items, merge};
use crate::manifests::{Edit, resource_flavor};
use crate::object::Object;
use crate::tools::go::{self, Installed};
use crate::wait;

const NAMESPACE: &str = "kueue-system";
const CONFIG_FILE: &str = "controller_manager_config.yaml";
const CERTIFICATES: &str = "kueue-certificates";

#[derive(Clone)]
pub struct KueueOptions {
    config: Value,
    serves_v1beta1: bool,
}

impl KueueOptions {
    /// The operator is the job side.
    pub fn external() -> Self {
        let external = ["AppWrapper.v1beta2.workload.codeflare.dev"];
        Self::integrating(json!({"frameworks": ["batch/job"], "externalFrameworks": external}))
    }

    /// Kueue's own AppWrapper integration is the job side.
    pub fn built_in() -> Self {
        Self::integrating(json!({"frameworks": ["batch/job", "workload.codeflare.dev/appwrapper"]}))
    }

    /// Merges settings into Kueue's `Configuration`.
    pub fn config(mut self, settings: Value) -> Self {
        merge(&mut self.config, &settings);
        self
    }

    /// Turns `waitForPodsReady` on, as Kueue v0.19 does by default.
    pub fn waiting_for_pods(self) -> Self {
        self.config(json!({"waitForPodsReady": {"timeout": "30m", "recoveryTimeout": "30m", "blockAdmission": false}}))
    }

    /// Installs the older API version too. It is otherwise left out, as it costs a conversion on every write.
    pub fn serving_v1beta1(self) -> Self {
        Self { serves_v1beta1: true, ..self }
    }

    fn integrating(integrations: Value) -> Self {
        Self { config: json!({"integrations": integrations}), serves_v1beta1: false }
    }
}

pub struct Kueue {
    plane: Arc<ControlPlane>,
    webhook_port: u16,
    process: Lock<Option<Process>>,
}

impl Kueue {
    pub(super) fn new(plane: Arc<ControlPlane>) -> Result<Self> {
        Ok(Self { plane, webhook_port: loopback::free_port()?, process: Lock::new(None) })
    }

    /// Installs and starts Kueue in a cluster that lacks it.
    pub fn install(&self, options: &KueueOptions) -> Result<()> {
        self.apply_manifests(options)?;
        self.start(options)
    }

    /// Starts the installed Kueue with this configuration, in place of any that is running.
    pub fn start(&self, options: &KueueOptions) -> Result<()> {
        self.stop();
        let ControlPlane { host, api, .. } = &*self.plane;
        let health_port = loopback::free_port()?;
        let config = self.configuration(options, health_port)?.to_string();
        let config_map = json!({"data": {CONFIG_FILE: config}});
        api.patch("ConfigMap", NAMESPACE, "kueue-manager-config", &config_map)?;

        let mut command = host.command(go::KUEUE.install()?.binary);
        command.arg("--config").arg(host.write("kueue.json", config)?).arg("--zap-log-level=info");
        command.arg("--kubeconfig").arg(self.plane.account_kubeconfig(NAMESPACE, "kueue-controller-manager")?);
        let process = host.spawn("kueue", &mut command)?;
        self.plane.mount_certificate(&process, NAMESPACE, "kueue-webhook-server-cert", CERTIFICATES)?;
        let probe = resource_flavor("probe", json!({}));
        process.wait_until("ready", || {
            loopback::is_ready(health_port) && install::webhooks_answer(api, "kueue-webhook-service", &probe)
        })?;
        *self.process.lock() = Some(process);
        Ok(())
    }

    /// An outage: its webhooks stay, and fail the requests that they cover.
    pub fn stop(&self) {
        *self.process.lock() = None;
    }

    /// Stops Kueue and removes its webhooks and CRDs, with all objects of those kinds.
    pub fn remove(&self) -> Result<()> {
        self.stop();
        let api = &self.plane.api;
        let Installed { manifests, .. } = go::KUEUE.install()?;
        for webhooks in manifests.iter().filter(|object| object.kind().ends_with("WebhookConfiguration")) {
            api.delete(webhooks.kind(), "", webhooks.name())?;
        }
        for crd in manifests.iter().filter(|object| object.kind() == CRD) {
            let kind = install::defined_kind(crd);
            api.delete(CRD, "", crd.name())?;
            wait::until_true(&format!("{kind} to go"), || {
                // Nobody else is left to take Kueue's finalizers off. What fails here is tried again.
                for object in api.list(&kind, "", "").unwrap_or_default() {
                    let _ =
                        api.patch(&kind, object.namespace(), object.name(), &json!({"metadata": {"finalizers": null}}));
                }
                Ok(api.get(CRD, "", crd.name())?.is_none())
            })?;
        }
        Ok(())
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.plane.host.logs().join("kueue.log")).unwrap_or_default()
    }

    pub(super) fn apply_manifests(&self, options: &KueueOptions) -> Result<()> {
        let Installed { mut manifests, .. } = go::KUEUE.install()?;
        install::drop_in_cluster_parts(&mut manifests);
        install::route_webhooks(&mut manifests, self.webhook_port);
        if self.plane.has_real_nodes {
            install::route_by_endpoints(&mut manifests, self.plane.webhook_address(), self.webhook_port);
        }
        for crd in manifests.iter_mut().filter(|object| object.kind() == CRD && !options.serves_v1beta1) {
            let versions = items(&crd["spec"]["versions"]).iter().filter(|version| version["name"] != "v1beta1");
            crd["spec"]["versions"] = versions.cloned().collect();
        }
        install::apply(&self.plane.api, &manifests)
    }

    fn configuration(&self, options: &KueueOptions, health_port: u16) -> Result<Value> {
        let mut config = json!({
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "namespace": NAMESPACE,
            "leaderElection": {"leaderElect": false},
            "health": {"healthProbeBindAddress": format!("127.0.0.1:{health_port}")},
            "metrics": {"bindAddress": "0"},
            "webhook": {
                "host": self.plane.webhook_address(),
                "port": self.webhook_port,
                "certDir": self.plane.host.path(CERTIFICATES),
            },
            "clientConnection": self.plane.lifted_limits().map_or_else(shipped_limits, Ok)?,
            "controller": {"groupKindConcurrency": {
                "Job.batch": 5, "Workload.kueue.x-k8s.io": 5, "AppWrapper.workload.codeflare.dev": 5,
            }},
        });
        merge(&mut config, &options.config);
        // The visibility server insists on a folder at the root of the file system.
        Ok(config.with("/featureGates/VisibilityOnDemand", false))
    }
}

/// Kueue's manifests set a higher limit than its program's default.
fn shipped_limits() -> Result<Value> {
    let Installed { manifests, .. } = go::KUEUE.install()?;
    let file = manifests.iter().find_map(|object| object["data"][CONFIG_FILE].as_str());
    Ok(from_yaml(file.context("Kueue ships no configuration")?)?[0]["clientConnection"].take())
}
