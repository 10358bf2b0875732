//! The Secrets and ConfigMaps that a pod must mount before it starts.

use chrono::Utc;
use serde_json::{Value, json};

use super::container::timestamp;
use crate::api::{JSON, Transport};
use crate::json::{items, text};
use crate::object::Object;

pub struct Volumes {
    pod: Value,
    unmounted: Vec<Volume>,
}

struct Volume {
    name: String,
    /// `secret` or `configmap`.
    kind: &'static str,
    source: String,
    is_reported: bool,
}

impl Volumes {
    pub fn of(pod: &Value) -> Self {
        let required = items(&pod["spec"]["volumes"]).iter().filter_map(|volume| {
            let sources = [("secret", &volume["secret"], "secretName"), ("configmap", &volume["configMap"], "name")];
            let (kind, source, key) =
                sources.into_iter().find(|(_, it, _)| it.is_object() && it["optional"] != true)?;
            let (name, source) = (text(&volume["name"]).to_owned(), text(&source[key]).to_owned());
            Some(Volume { name, kind, source, is_reported: false })
        });
        let reference = json!({"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()});
        Self { pod: reference, unmounted: required.collect() }
    }

    /// Returns whether all are mounted. One that is missing is reported, once.
    pub async fn mount(&mut self, transport: &Transport) -> bool {
        let namespace = format!("/api/v1/namespaces/{}", text(&self.pod["namespace"]));
        while let Some(Volume { name, kind, source, is_reported }) = self.unmounted.last_mut() {
            match transport.json("GET", &format!("{namespace}/{kind}s/{source}"), JSON, None).await {
                Ok(_) => drop(self.unmounted.pop()),
                Err(error) if error.code == 404 && !*is_reported => {
                    let event = json!({
                        "metadata": {"generateName": format!("{}-", text(&self.pod["name"]))},
                        "involvedObject": self.pod,
                        "source": {"component": "kubelet"},
                        "type": "Warning",
                        "reason": "FailedMount",
                        "message": format!("MountVolume.SetUp failed for volume {name:?} : {kind} {source:?} not found"),
                        "lastTimestamp": timestamp(Utc::now()),
                    });
                    *is_reported =
                        transport.json("POST", &format!("{namespace}/events"), JSON, Some(&event)).await.is_ok();
                    return false;
                }
                Err(_) => return false,
            }
        }
        true
    }
}
