//! The operator's rendered install, and what its Deployment says about running it.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::json::{from_yaml, items, text};
use crate::object::Object;
use crate::tools;

const DEFAULT_CONFIG_MAP: &str = "appwrapper-operator-config";

pub struct Manifests {
    pub objects: Vec<Value>,
    deployment: Value,
}

impl Manifests {
    /// The Deployment is scaled to zero, since its replicas run on the host.
    pub fn render(kustomization: &Path) -> Result<Self> {
        let mut objects = tools::kustomize(kustomization)?;
        let deployment = objects.iter_mut().find(|object| object.kind() == "Deployment");
        let deployment = deployment.with_context(|| format!("{} has no Deployment", kustomization.display()))?;
        deployment["spec"]["replicas"] = 0.into();
        Ok(Self { deployment: deployment.clone(), objects })
    }

    pub fn namespace(&self) -> &str {
        self.deployment.namespace()
    }

    pub fn account(&self) -> &str {
        text(&self.pod_spec()["serviceAccountName"])
    }

    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace(), self.account())
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        items(&self.pod_spec()["containers"][0]["args"]).iter().map(text)
    }

    /// The container's variables, as they would be in a pod of this name.
    pub fn environment<'a>(&'a self, pod: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        items(&self.pod_spec()["containers"][0]["env"]).iter().map(move |variable| {
            let value = match text(&variable["valueFrom"]["fieldRef"]["fieldPath"]) {
                "metadata.name" => pod,
                "metadata.namespace" => self.namespace(),
                _ => text(&variable["value"]),
            };
            (text(&variable["name"]), value)
        })
    }

    /// The Secret that the pod mounts, or an empty name.
    pub fn mounted_secret(&self) -> &str {
        let volumes = items(&self.pod_spec()["volumes"]);
        volumes.iter().find_map(|volume| volume["secret"]["secretName"].as_str()).unwrap_or_default()
    }

    /// The Service behind its webhooks, or an empty name.
    pub fn webhook_service(&self) -> &str {
        let service = |object| Value::pointer(object, "/webhooks/0/clientConfig/service/name")?.as_str();
        self.objects.iter().find_map(service).unwrap_or_default()
    }

    pub fn config_map(&self) -> &str {
        self.arguments().find_map(|argument| argument.strip_prefix("--config=")).unwrap_or(DEFAULT_CONFIG_MAP)
    }

    /// The configuration that the install ships, which may be empty.
    pub fn config(&self) -> Result<Value> {
        let is_config = |object: &&Value| object.kind() == "ConfigMap" && object.name() == self.config_map();
        let yaml = self.objects.iter().find(is_config).map_or("", |map| text(&map["data"]["config.yaml"]));
        Ok(from_yaml(yaml)?.pop().unwrap_or(json!({})))
    }

    fn pod_spec(&self) -> &Value {
        &self.deployment["spec"]["template"]["spec"]
    }
}
