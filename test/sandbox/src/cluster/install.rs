//! Installing a controller's manifests when the controller itself runs on the host.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::api::Api;
use crate::json::{items, items_mut, text};
use crate::object::Object;
use crate::wait;

pub const CRD: &str = "CustomResourceDefinition";

/// Applies the objects in order, and waits until the kinds that they define are served.
pub fn apply(api: &Api, objects: &[Value]) -> Result<()> {
    for object in objects {
        api.apply(object).with_context(|| format!("applying {} {}", object.kind(), object.name()))?;
    }
    for kind in objects.iter().filter(|object| object.kind() == CRD).map(defined_kind) {
        wait::until_true(&format!("{kind} to be served"), || Ok(api.list(&kind, "", "").is_ok()))?;
    }
    Ok(())
}

/// The kind that a CRD defines, in its stored version.
pub fn defined_kind(crd: &Value) -> String {
    let spec = &crd["spec"];
    let stored = items(&spec["versions"]).iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null);
    format!("{}/{}/{}", text(&spec["group"]), text(&stored["name"]), text(&spec["names"]["kind"]))
}

/// Drops what only serves a controller that runs in a pod.
pub fn drop_in_cluster_parts(objects: &mut Vec<Value>) {
    objects.retain(|object| !matches!(object.kind(), "Deployment" | "APIService"));
}

/// Sends the webhooks to a loopback port.
///
/// Through an `ExternalName` Service the API server still verifies the certificate for the Service's own DNS name,
/// so the controller's certificate management stays in play.
pub fn route_webhooks(objects: &mut [Value], port: u16) {
    let mut services = Vec::new();
    for client in objects.iter_mut().flat_map(webhook_clients) {
        client["service"]["port"] = port.into();
        services.push(text(&client["service"]["name"]).to_owned());
    }
    for object in objects {
        if object.kind() == "Service" && services.iter().any(|name| name == object.name()) {
            object["spec"] = json!({"type": "ExternalName", "externalName": "localhost"});
        }
    }
}

/// Gives those Services an endpoint instead, as an API server that calls endpoints refuses an `ExternalName`.
pub fn route_by_endpoints(objects: &mut Vec<Value>, address: &str, port: u16) {
    let mut slices = Vec::new();
    for service in objects.iter_mut().filter(|object| object["spec"]["type"] == "ExternalName") {
        service["spec"] = json!({"ports": [{"port": port}]});
        slices.push(endpoint_slice(service, address));
    }
    objects.extend(slices);
}

/// Leads each port of a Service to the same port of one address.
pub fn endpoint_slice(service: &Value, address: &str) -> Value {
    let labels = json!({"kubernetes.io/service-name": service.name()});
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": service.namespace(), "name": service.name(), "labels": labels},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [address], "conditions": {"ready": true}}],
        "ports": service["spec"]["ports"],
    })
}

/// Each `clientConfig` of a webhook configuration, or of a CRD's conversion.
pub fn webhook_clients(object: &mut Value) -> Vec<&mut Value> {
    if object.kind() == CRD {
        return object.pointer_mut("/spec/conversion/webhook/clientConfig").into_iter().collect();
    }
    items_mut(object.get_mut("webhooks")).iter_mut().map(|webhook| &mut webhook["clientConfig"]).collect()
}

/// Whether the API server reaches the webhooks at `address` that a create of `probe` calls, whatever they answer.
pub fn webhooks_answer(api: &Api, address: &str, probe: &Value) -> bool {
    match api.dry_run(probe) {
        Ok(_) => true,
        Err(error) => error.code != 0 && !(error.code >= 500 && error.message.contains(address)),
    }
}
