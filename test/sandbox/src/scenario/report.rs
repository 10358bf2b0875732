//! What a failed test prints about its namespace.

use serde_json::Value;

use crate::Cluster;
use crate::json::{items, text};
use crate::names::POOL_LABEL;
use crate::object::Object;

const LOG_LINES: usize = 40;

pub fn describe(cluster: &Cluster, namespace: &str) -> String {
    let list = |kind: &str| cluster.api().list(kind, namespace, "").unwrap_or_default();
    let mut lines = vec![format!("---- namespace {namespace}")];
    for object in ["AppWrapper", "Workload", "Job", "Pod"].into_iter().flat_map(list) {
        lines.push(headline(&object));
        lines.extend(details(&object).into_iter().map(|detail| format!("    {detail}")));
    }

    let pool = format!("{POOL_LABEL}%3D{namespace}");
    let nodes = cluster.api().list("Node", "", &pool).unwrap_or_default();
    lines.extend(nodes.iter().map(|node| format!("{} taints: {}", headline(node), node["spec"]["taints"])));

    lines.push("---- events".into());
    let mut events = list("v1/Event");
    events.sort_by_key(Object::revision);
    lines.extend(events.iter().map(|event| {
        let subject = &event["involvedObject"];
        [&subject["kind"], &subject["name"], &event["type"], &event["reason"], &event["message"]].map(text).join(" ")
    }));

    lines.push(format!("---- log of the operator ({} running outside pods)", cluster.operator().replicas().len()));
    let log = cluster.operator().log();
    let related: Vec<_> = log.lines().filter(|line| line.contains(namespace) || line.contains("panicked")).collect();
    lines.extend(related[related.len().saturating_sub(LOG_LINES)..].iter().map(|&line| line.to_owned()));
    lines.join("\n")
}

fn headline(object: &Value) -> String {
    let deletion = if object.is_being_deleted() { "being deleted" } else { "" };
    let words = [object.kind(), object.name(), object.phase(), object.node(), deletion];
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn details(object: &Value) -> Vec<String> {
    let status = &object["status"];
    let condition = |condition: &Value| {
        ["type", "status", "lastTransitionTime", "reason", "message"].map(|field| text(&condition[field])).join(" ")
    };
    let mut details: Vec<_> = items(&status["conditions"]).iter().map(condition).collect();
    let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    details.extend(containers.map(|container| format!("{}: {}", text(&container["name"]), container["state"])));
    if object.kind() == "Pod" && object.node().is_empty() {
        details.push(format!("tolerations: {}", object["spec"]["tolerations"]));
    }
    if object.kind() == "AppWrapper" {
        details
            .push(format!("suspend: {}, finalizers: {}", object["spec"]["suspend"], object["metadata"]["finalizers"]));
        let rest = status
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(field, _)| !matches!(field.as_str(), "phase" | "conditions"));
        details.extend(rest.map(|(field, value)| format!("{field}: {value}")));
    }
    details
}
