//! The operator must have the rights to manage each kind that it knows and the cluster has.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;

use super::finding::Finding;
use crate::config::settings::Settings;
use crate::model::components::kinds::Kinds;
use crate::model::error;
use crate::model::resource::Resource;
use crate::plugin::session::Session;

const ACCOUNT: &str = "appwrapper-controller-manager";
const VERBS: [&str; 5] = ["create", "get", "list", "watch", "delete"];

pub(super) async fn per_kind(session: &Session, settings: &Settings) -> Result<Finding> {
    let (mut allowed, mut lacking) = (BTreeSet::new(), Vec::new());
    for profile in Kinds::new(&settings.kinds).all() {
        let Some(served) = session.discovery.find(&profile.api_version, &profile.kind).await? else { continue };
        let answers = try_join_all(VERBS.map(|verb| may(session, verb, &served.resource))).await?;
        let denied: Vec<&str> = VERBS.into_iter().zip(answers).filter(|(_, may)| !may).map(|(verb, _)| verb).collect();
        if denied.is_empty() {
            allowed.insert(profile.kind.clone());
        } else {
            lacking.push(format!("{} {} ({})", denied.join(", "), served.resource.plural, profile.api_version));
        }
    }
    if lacking.is_empty() {
        return Ok(Finding::ok(format!("the operator may manage {}", Vec::from_iter(allowed).join(", "))));
    }
    let found = format!("the operator may not {}", lacking.join("; nor "));
    let mend = "grant that in a ClusterRole labelled workload.codeflare.dev/aggregate-to-appwrapper=true, as config/more-kinds does";
    // Every AppWrapper has pods, while any other kind may be one that nobody here wraps.
    Ok(if allowed.contains("Pod") {
        Finding::warning(found, mend)
    } else {
        Finding::failed(found, crate::plugin::doctor::finding::REINSTALL)
    })
}

async fn may(session: &Session, verb: &str, resource: &Resource) -> error::Result<bool> {
    let namespace = &session.operator_namespace;
    let question = json!({
        "user": format!("system:serviceaccount:{namespace}:{ACCOUNT}"),
        "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}"), "system:authenticated"],
        "resourceAttributes": {"verb": verb, "group": resource.group(), "resource": resource.plural},
    });
    Ok(session.cluster.review("authorization.k8s.io/v1", "SubjectAccessReview", question).await?["allowed"] == true)
}
