//! `rerun`: a new AppWrapper from one that has ended. The old one stays, with its record.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::output::{print, remark};
use super::session::{self, Name, Session};
use super::update;
use super::validate::name_of;
use super::why::{Queueing, stop_of};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::{Key, Meta};
use crate::api::names::{self, ANNOTATION_PREFIX, API_VERSION, GROUP, KIND};
use crate::api::status::Phase;
use crate::model::components::own_claims;
use crate::model::components::rename::rename;
use crate::model::components::spares::is_spares;
use crate::model::kueue::names::PREBUILT_LABEL;
use crate::model::patch::{Patch, add};
use crate::model::resource::{appwrappers, volume_claims};
use crate::util::json::normalized;
use crate::util::text::is_dns_subdomain;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    name: Name,
    /// The new one's name, if not NAME-r2
    #[arg(long = "name", value_name = "NEW", value_parser = session::name)]
    new_name: Option<String>,
    /// Use its wrapped volume claims, not new ones
    #[arg(long)]
    same_volumes: bool,
    /// Run these edited templates, with the same claims
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
}

pub(super) async fn run(session: &Session, options: &Options) -> Result<ExitCode> {
    let (mut old, is_edited) = (session.appwrapper(&options.name).await?, !options.files.is_empty());
    if is_edited {
        old.spec.components =
            serde_json::from_str(&Value::from(update::components(&options.files, &old)?).to_string())?;
    }
    let same_volumes = options.same_volumes || is_edited;
    let (name, phase) = (&old.metadata.name, old.status.phase);
    let has_ended = matches!(phase, Phase::Succeeded | Phase::Failed)
        || stop_of(&old, &Queueing::read(session, &old).await).is_some();
    ensure!(
        has_ended,
        "{name} is {} and has not ended; `kubectl appwrapper restart {name}` resets a running one",
        phase.name()
    );
    ensure!(old.unreadable.is_none(), "{name} cannot be read, so it cannot be copied");
    let new_name = match &options.new_name {
        Some(given) => given.clone(),
        None => next_name(name, &session.appwrappers(&session.namespace, "").await?),
    };

    let (manifest, left_out) = copy(&old, &new_name, same_volumes)?;
    let (claims, mut shared) = (volume_claims(), Vec::new());
    for claim in claims_in(&manifest).into_iter().filter(|claim| is_dns_subdomain(claim)) {
        let found = session.cluster.get(&claims, &Key::new(&session.namespace, claim)).await;
        // A claim that was never wrapped needs no right of this user's, unless it is to be shared.
        let found = if same_volumes { found? } else { found.unwrap_or_default() };
        let found = found.map(|found| Meta::read(found.json())).transpose()?;
        ensure!(found.is_some() || !left_out.contains(claim), "its volume claim {claim} no longer exists");
        shared.extend(found.filter(|it| it.owner_references.iter().any(|owner| owner.uid == old.metadata.uid)));
    }
    let created = session.cluster.create(&appwrappers(), &session.namespace, &manifest).await?;
    print(&format!("appwrapper.{GROUP}/{new_name} created\n"))?;
    // With two owners, a claim stays until both are deleted.
    let owner = json!({"apiVersion": API_VERSION, "kind": KIND, "name": new_name, "uid": created.uid()});
    for claim in shared {
        let patch = Patch::Json(vec![add("/metadata/ownerReferences/-", owner.clone())]);
        let risk = || format!("deleting {name} would still delete the claim {}, which {new_name} uses", claim.name);
        session.cluster.patch(&claims, &claim.key(), &patch).await.with_context(risk)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// `train-r2` after `train`, and `train-r3` after either.
fn next_name(name: &str, taken: &[AppWrapper]) -> String {
    fn run_of(name: &str) -> (&str, u64) {
        let numbered = name.rsplit_once("-r").and_then(|(stem, run)| Some((stem, run.parse::<u32>().ok()?.into())));
        numbered.unwrap_or((name, 1))
    }
    let stem = run_of(name).0;
    let runs = taken.iter().map(|it| run_of(&it.metadata.name)).filter(|(other, _)| *other == stem);
    format!("{stem}-r{}", runs.map(|(_, run)| run).max().unwrap_or(1) + 1)
}

/// The manifest, without what belongs to the old one's run, and the names of the claims that are left out of it.
fn copy(old: &AppWrapper, name: &str, same_volumes: bool) -> Result<(Value, BTreeSet<String>)> {
    let (mut components, mut templates, mut left_out) = (Vec::new(), Vec::new(), BTreeSet::new());
    for component in old.spec.components.iter().filter(|it| !is_spares(it)) {
        let template = component.template.parse().map_err(anyhow::Error::msg)?;
        if same_volumes && template["kind"] == own_claims::KIND {
            left_out.insert(name_of(&template).to_owned());
        } else {
            components.push(json!({"annotations": component.annotations, "podSets": component.pod_sets}));
            templates.push(template);
        }
    }
    rename(&mut templates, &old.metadata.name, name).iter().for_each(|doubt| remark("warning: ", doubt));
    components.iter_mut().zip(templates).for_each(|(component, template)| component["template"] = template);

    let Meta { mut labels, mut annotations, .. } = old.metadata.clone();
    let of_the_run = |key: &str| {
        [names::USER_LABEL, names::USER_ID_LABEL, PREBUILT_LABEL].contains(&key)
            || names::BOOKKEEPING.contains(&key)
            || matches!(key.strip_prefix(ANNOTATION_PREFIX), Some("cancelled" | "paused" | "restartAttempt"))
    };
    [&mut labels, &mut annotations].into_iter().for_each(|map| map.retain(|key, _| !of_the_run(key)));
    let manifest = json!({
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"components": components, "managedBy": old.spec.managed_by},
    });
    Ok((normalized(&manifest), left_out))
}

fn claims_in(value: &Value) -> BTreeSet<&str> {
    match value {
        Value::Object(map) => map.values().flat_map(claims_in).chain(value["claimName"].as_str()).collect(),
        Value::Array(list) => list.iter().flat_map(claims_in).collect(),
        _ => BTreeSet::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rerun_takes_the_next_free_number() {
        let cases: [(&str, &[&str], &str); 4] = [
            ("train", &["train"], "train-r2"),
            ("train", &["train", "train-r7", "other-r9"], "train-r8"),
            ("train-r2", &["train-r2"], "train-r3"),
            ("try-rates", &["try-rates"], "try-rates-r2"),
        ];
        for (name, taken, expected) in cases {
            let named = |name: &&str| AppWrapper::read(&json!({"metadata": {"name": name}}).to_string()).unwrap();
            assert_eq!(next_name(name, &Vec::from_iter(taken.iter().map(named))), expected);
        }
    }
}
