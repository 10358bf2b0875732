//! The API server's own record of what the operator asked of it.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use crate::json::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// As RBAC names it: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural and any subresource, as in `appwrappers/status`.
    pub resource: String,
    /// For an access review, the namespace that it asks about.
    pub namespace: String,
    pub name: String,
    /// The HTTP status of the answer.
    pub code: u16,
    pub is_dry_run: bool,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !self.is_dry_run && !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }
}

pub(crate) fn policy(user: &str) -> Value {
    let reviews = json!([{"group": "authorization.k8s.io", "resources": ["subjectaccessreviews"]}]);
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Request", "users": [user], "resources": reviews}, {"level": "Metadata", "users": [user]}],
    })
}

/// The requests in one namespace, or all of them if it is empty.
pub(crate) fn read(log: &Path, namespace: &str) -> Result<Vec<Request>> {
    let log = String::from_utf8_lossy(&std::fs::read(log)?).into_owned();
    // The last line may be half written.
    let events = log.lines().filter(|line| line.contains(namespace)).filter_map(|line| serde_json::from_str(line).ok());
    Ok(events.filter_map(request).filter(|request| namespace.is_empty() || request.namespace == namespace).collect())
}

fn request(event: Value) -> Option<Request> {
    // A watch and the reading of a log are logged when they start and again when they end.
    if (event["verb"] == "watch") != (event["stage"] == "ResponseStarted") {
        return None;
    }
    let target = &event["objectRef"];
    let resource = format!("{}/{}", text(&target["resource"]), text(&target["subresource"]));
    let reviewed = &event["requestObject"]["spec"]["resourceAttributes"];
    Some(Request {
        verb: text(&event["verb"]).to_owned(),
        resource: resource.trim_end_matches('/').to_owned(),
        namespace: target["namespace"].as_str().unwrap_or(text(&reviewed["namespace"])).to_owned(),
        name: text(&target["name"]).to_owned(),
        is_dry_run: text(&event["requestURI"]).contains("dryRun="),
        code: event["responseStatus"]["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(0),
    })
}
