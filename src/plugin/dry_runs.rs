//! `validate --cluster`: what the cluster would say to an AppWrapper, to each of its components and to their pods.
//!
//! Policies and quotas may change before the job is admitted, so only what is invalid in itself is refused.

use anyhow::Result;
use serde_json::{Value, json};

use super::session::Session;
use crate::api::appwrapper::AppWrapper;
use crate::api::quantity::Quantity;
use crate::decide::admission::findings::Findings;
use crate::model::components::kinds::Kinds;
use crate::model::components::pod_sets::{self, RESOLVED};
use crate::model::error::{ApiError, Refusal};
use crate::model::request::Selection;
use crate::model::resource::{self, Resource};
use crate::util::json::{items, map_at, text};

/// Returns the AppWrapper too, as the cluster would store it.
pub(super) async fn ask(session: &Session, manifest: &Value, kinds: &Kinds) -> Result<(Findings, Option<AppWrapper>)> {
    let (mut findings, namespace) = (Findings::default(), manifest["metadata"]["namespace"].as_str());
    let namespace = namespace.unwrap_or(&session.namespace);
    let stored: AppWrapper = match session.cluster.dry_run(&resource::appwrappers(), namespace, manifest).await {
        Ok(stored) => serde_json::from_str(stored.json())?,
        Err(error) if error.suggests_outage() => return Err(error.into()),
        Err(error) => {
            findings.refuse("the cluster", error);
            return Ok((findings, None));
        }
    };
    for (index, component) in pod_sets::parse_all(&stored, kinds).unwrap_or_default().iter().enumerate() {
        let (field, mut object) = (format!("spec.components[{index}].template"), component.resource.clone());
        map_at(&mut object, &[]).remove(RESOLVED);
        map_at(&mut object, &["metadata"]).remove("resourceVersion");
        let answer = match session.discovery.find(text(&object["apiVersion"]), text(&object["kind"])).await? {
            Some(served) => session.cluster.dry_run(&served.resource, namespace, &object).await.map(drop),
            None => Err(ApiError::NoSuchKind(text(&object["apiVersion"]).into())),
        };
        match answer {
            Err(error) if error.is(Refusal::Invalid) && !error.to_string().contains("denied") => {
                findings.refuse(&field, error)
            }
            Err(error) => findings.warn(&field, error),
            // An outline lacks most of what its runtime gives the pods.
            Ok(()) if component.resource.get(RESOLVED).is_some() || object["kind"] == "Pod" => {}
            Ok(()) => {
                for (set, template) in component.pod_templates() {
                    let answer = session.cluster.dry_run(&resource::pods(), namespace, &pod_of(template)).await;
                    answer.err().inspect(|error| {
                        findings.warn(&field, format!("a pod of {} would be refused: {error}", set.path))
                    });
                }
            }
        }
    }
    let (quotas, everything) = (Resource::new("v1", "resourcequotas"), Selection::labelled(namespace, ""));
    let quotas = session.cluster.list(&quotas, &everything, |json| serde_json::from_str::<Value>(json)).await;
    for quota in session.optional("ResourceQuotas", quotas).unwrap_or_default() {
        excesses(&stored, kinds, &quota).into_iter().for_each(|words| findings.warn("spec.components", words));
    }
    Ok((findings, Some(stored)))
}

/// Controllers add volumes of their own, such as a StatefulSet's claims, so mounts of those are left out.
fn pod_of(template: &Value) -> Value {
    let metadata = json!({"generateName": "trial-", "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
    let is_declared = |mount: &Value| items(&template["spec"]["volumes"]).iter().any(|it| it["name"] == mount["name"]);
    for list in ["/spec/containers", "/spec/initContainers"] {
        let containers = pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        containers.filter_map(|it| it.get_mut("volumeMounts")?.as_array_mut()).for_each(|it| it.retain(is_declared));
    }
    pod
}

/// Where the whole job asks for more than the quota allows, even with nothing else in the namespace.
fn excesses(appwrapper: &AppWrapper, kinds: &Kinds, quota: &Value) -> Vec<String> {
    let (spec, name) = (&quota["spec"], text(&quota["metadata"]["name"]));
    let is_for_all = spec["scopes"].is_null() && spec["scopeSelector"].is_null();
    let excesses =
        pod_sets::demand(appwrapper, kinds).into_iter().filter(|_| is_for_all).filter_map(|(resource, amount)| {
            let limits =
                [format!("requests.{resource}"), resource.clone()].map(|key| Quantity::from_json(&spec["hard"][key]));
            let most = limits.into_iter().flatten().min().filter(|most| amount > *most)?;
            Some(format!("asks for {amount} {resource}, but the ResourceQuota {name} allows at most {most}"))
        });
    excesses.collect()
}
