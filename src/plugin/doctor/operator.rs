//! The CRD, the configuration, and whether an operator is at work.

use anyhow::Result;
use chrono::{TimeDelta, Utc};

use super::finding::{Finding, Level, REINSTALL, log_command};
use crate::api::Time;
use crate::api::meta::Key;
use crate::api::names::{API_VERSION, KIND, LEASE_NAME};
use crate::api::{crd, record};
use crate::config::parse::Parsed;
use crate::config::reload::take_up;
use crate::plugin::output::{describe, span};
use crate::plugin::session::{CONFIG_MAP, Session, is_forbidden};
use crate::util::json::text;

/// Several times the Lease's duration, to allow for this machine's clock.
const STALE_LEASE: TimeDelta = TimeDelta::seconds(60);

pub(super) async fn crd(session: &Session) -> Result<Finding> {
    if session.discovery.find(API_VERSION, KIND).await?.is_none() {
        return Ok(Finding::failed(format!("the cluster has no {KIND} in {API_VERSION}"), REINSTALL));
    }
    if session.discovery.find(API_VERSION, record::KIND).await?.is_none() {
        return Ok(Finding::failed(
            format!("the cluster has no {}, so no history is kept", record::KIND),
            crd::INSTALL,
        ));
    }
    let key = Key::cluster_wide(&crd::name());
    let installed = session.object("apiextensions.k8s.io/v1", "customresourcedefinitions", &key).await?;
    Ok(match crd::lacking_field(&installed.unwrap_or_default()) {
        None => Finding::ok(format!("serves {API_VERSION}")),
        Some(field) => {
            Finding::failed(format!("it would drop {field}, so this release does not lead under it"), crd::INSTALL)
        }
    })
}

pub(super) fn configuration(wanted: &Result<Parsed>, in_force: Option<&Parsed>, session: &Session) -> Finding {
    let kubectl = format!("kubectl -n {}", session.operator_namespace);
    let edit = format!("{kubectl} edit configmap {CONFIG_MAP}");
    let refused = |error: &anyhow::Error| match in_force {
        Some(_) => Finding::failed(format!("{}; the last good one stays in force", describe(error)), &edit),
        None => Finding::failed(
            describe(error),
            format!("{edit}. If it runs in another namespace, pass --operator-namespace"),
        ),
    };
    let wanted = match wanted {
        Ok(wanted) => wanted,
        Err(error) if is_forbidden(error) => {
            return Finding { result: Level::Unknown, ..Finding::ok("you may not read it") };
        }
        Err(error) => return refused(error),
    };
    let Some(Parsed { config: in_force, .. }) = in_force else {
        return Finding::warning(
            "valid, but no leader has said that it is in force",
            format!("read {}", log_command(session)),
        );
    };
    let unknown = format!("unknown keys: {}", wanted.unknown_keys.join(", "));
    let also = if wanted.unknown_keys.is_empty() { String::new() } else { format!("; {unknown}") };
    match take_up(in_force, &wanted.config) {
        Err(error) => refused(&error),
        Ok((merged, _)) if merged.appwrapper != in_force.appwrapper => {
            Finding::warning("valid, but not in force yet", format!("if this lasts, read {}", log_command(session)))
        }
        Ok((_, waiting)) if !waiting.is_empty() => Finding::warning(
            format!("only a restart applies {}, and the rest is in force{also}", waiting.join(", ")),
            format!("{kubectl} rollout restart deployment appwrapper-controller-manager"),
        ),
        Ok(_) if wanted.unknown_keys.is_empty() => Finding::ok("valid, and in force"),
        Ok(_) => Finding::warning(unknown, &edit),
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
