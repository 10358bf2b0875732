//! The webhooks: registered, with a certificate that lasts, and answering.

use anyhow::{Context, Result};
use chrono::{TimeDelta, Utc};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::json;

use super::finding::{Finding, REINSTALL, log_command};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names::{API_VERSION, KIND, SUBMITTED};
use crate::config::installed::WebhookNames;
use crate::model::error::Refusal;
use crate::model::resource::appwrappers;
use crate::plugin::output::span;
use crate::plugin::session::Session;
use crate::util::json::{items, text};

/// Well inside the time by which it should have been renewed.
const NEAR_ITS_END: TimeDelta = TimeDelta::days(14);

pub(super) async fn registered(session: &Session, names: &WebhookNames) -> Result<Finding> {
    for (kind, name) in [("mutating", &names.mutating), ("validating", &names.validating)] {
        let plural = format!("{kind}webhookconfigurations");
        let Some(found) = session.object("admissionregistration.k8s.io/v1", &plural, &Key::cluster_wide(name)).await?
        else {
            return Ok(Finding::failed(format!("{name} does not exist"), REINSTALL));
        };
        if items(&found["webhooks"]).iter().any(|webhook| text(&webhook["clientConfig"]["caBundle"]).is_empty()) {
            let mend = format!("a running operator, or cert-manager, writes it; read {}", log_command(session));
            return Ok(Finding::failed(format!("{name} has no caBundle"), mend));
        }
    }
    Ok(Finding::ok("both are registered, with a CA"))
}

pub(super) async fn certificate(session: &Session, names: &WebhookNames) -> Result<Finding> {
    let key = Key::new(names.namespace.as_ref().unwrap_or(&session.operator_namespace), &names.secret);
    let secret = session.object("v1", "secrets", &key).await?.unwrap_or_default();
    let mend = format!("a running operator, or cert-manager, issues a new one; read {}", log_command(session));
    let Ok(end) =
        ByteString::deserialize(&secret["data"]["tls.crt"]).map_err(Into::into).and_then(|pem| expiry(&pem.0))
    else {
        return Ok(Finding::failed(format!("the Secret {key} holds no certificate"), mend));
    };
    let left = end - Utc::now();
    Ok(match left {
        _ if left < TimeDelta::zero() => Finding::failed(format!("expired {} ago", span(-left)), mend),
        _ if left < NEAR_ITS_END => Finding::warning(format!("expires in {}", span(left)), mend),
        _ => Finding::ok(format!("valid for {} more days", left.num_days())),
    })
}

fn expiry(pem: &[u8]) -> Result<crate::api::Time> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem)?;
    chrono::DateTime::from_timestamp(pem.parse_x509()?.validity().not_after.timestamp(), 0).context("no such time")
}

/// A dry run takes the path of a real create, through the Service and TLS, and stores nothing.
pub(super) async fn answer(session: &Session) -> Result<Finding> {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": {"containers": [{"name": "probe", "image": "probe"}]}});
    let probe = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"generateName": "doctor-"}, "spec": {"components": [{"template": pod}]}});
    Ok(match session.cluster.dry_run(&appwrappers(), &session.namespace, &probe).await {
        Ok(stored) if AppWrapper::read(stored.json())?.metadata.annotations.contains_key(SUBMITTED) => {
            Finding::ok("a trial AppWrapper is accepted")
        }
        Ok(_) => Finding::failed("a trial AppWrapper bypassed this operator's webhook", REINSTALL),
        Err(error) if error.is(Refusal::Invalid) => {
            Finding::ok(format!("the webhooks answer, and refuse a trial Pod: {error}"))
        }
        Err(error) if error.is(Refusal::ServerError) => {
            let mend = "start the pods behind the Service named here, and let the API server reach their port 9443";
            Finding::failed(error.to_string(), mend)
        }
        Err(error) => return Err(error.into()),
    })
}
