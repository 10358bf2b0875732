//! The CRD, the configuration, and whether an operator is at work.

use anyhow::Result;
use chrono::{TimeDelta, Utc};

use super::finding::{Finding, Level, REINSTALL, log_command};
use crate::api::Time;
use crate::api::meta::Key;
use crate::api::names::{API_VERSION, GROUP, KIND, LEASE_NAME, PLURAL};
use crate::config::installed::Installed;
use crate::plugin::output::{describe, span};
use crate::plugin::session::{CONFIG_MAP, Session, is_forbidden};
use crate::util::json::{items, text};

/// Several times the Lease's duration, to allow for this machine's clock.
const STALE_LEASE: TimeDelta = TimeDelta::seconds(60);

pub(super) async fn crd(session: &Session) -> Result<Finding> {
    if session.discovery.find(API_VERSION, KIND).await?.is_none() {
        return Ok(Finding::failed(format!("the cluster has no {KIND} in {API_VERSION}"), REINSTALL));
    }
    let key = Key::cluster_wide(&format!("{PLURAL}.{GROUP}"));
    let crd = session.object("apiextensions.k8s.io/v1", "customresourcedefinitions", &key).await?.unwrap_or_default();
    let history = "/schema/openAPIV3Schema/properties/status/properties/failures";
    Ok(match items(&crd["spec"]["versions"]).iter().any(|version| version.pointer(history).is_some()) {
        true => Finding::ok(format!("serves {API_VERSION}")),
        false => Finding::warning(
            "it is the Go operator's, which drops the record of failures",
            "kubectl apply --server-side --force-conflicts -k crds",
        ),
    })
}

pub(super) fn configuration(installed: &Result<Installed>, session: &Session) -> Finding {
    let edit =
        format!("kubectl -n {} edit configmap {CONFIG_MAP}, then restart the operator", session.operator_namespace);
    match installed {
        Ok(installed) if installed.unknown_keys.is_empty() => Finding::ok("valid"),
        Ok(installed) => Finding::warning(format!("unknown keys: {}", installed.unknown_keys.join(", ")), edit),
        Err(error) if is_forbidden(error) => {
            Finding { result: Level::Unknown, ..Finding::ok("you may not read it, so the slack queue is not checked") }
        }
        Err(error) => Finding::failed(
            describe(error),
            format!("{edit}. If it runs in another namespace, pass --operator-namespace"),
        ),
    }
}

pub(super) async fn leader(session: &Session) -> Result<Finding> {
    let key = Key::new(&session.operator_namespace, LEASE_NAME);
    let look = format!("see whether its pods run, and read {}", log_command(session));
    let Some(lease) = session.object("coordination.k8s.io/v1", "leases", &key).await? else {
        return Ok(Finding::warning("there is no Lease: it has never run, or runs without leader election", look));
    };
    let holder = text(&lease["spec"]["holderIdentity"]);
    let silence = Utc::now() - text(&lease["spec"]["renewTime"]).parse::<Time>().unwrap_or_default();
    Ok(match holder {
        "" => Finding::failed("no replica leads", look),
        _ if silence > STALE_LEASE => {
            Finding::failed(format!("the leader has been silent for {}", span(silence)), look)
        }
        _ => Finding::ok("a replica leads"),
    })
}
