//! `update`: new images, commands, arguments, variables and ConfigMap data. The webhook judges what may change.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::output::{remark, say};
use super::session::{Name, Session};
use super::{input, wrap};
use crate::api::appwrapper::AppWrapper;
use crate::api::names::{KIND, REVISION};
use crate::model::components::rename::rename;
use crate::model::components::spares::is_spares;
use crate::model::patch::Patch;
use crate::model::resource::appwrappers;
use crate::util::json::{items, normalized, text};

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    name: Name,
    /// The AppWrapper or its resources, edited
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
}

pub(super) async fn run(session: &Session, Options { name, files }: &Options) -> Result<ExitCode> {
    let old = session.appwrapper(name).await?;
    let spec = json!({"components": components(files, &old)?});
    let patch = Patch::Merge(json!({"metadata": {"uid": old.metadata.uid}, "spec": spec}));
    let new = AppWrapper::read(session.cluster.patch(&appwrappers(), &old.metadata.key(), &patch).await?.json())?;
    let done = match new.status.is_active() {
        _ if new.metadata.annotations.get(REVISION) == old.metadata.annotations.get(REVISION) => "is unchanged",
        true => "is updated and restarts; no retry is charged",
        false => "is updated",
    };
    say(&format!("{} {done}", name.name)).map(|()| ExitCode::SUCCESS)
}

/// The components of `old` as the files have them, and under the names that `old` has given them.
pub(super) fn components(files: &[PathBuf], old: &AppWrapper) -> Result<Vec<Value>> {
    let (name, own) = (&old.metadata.name, Vec::from_iter(old.spec.components.iter().filter(|it| !is_spares(it))));
    let objects = input::documents(files)?.into_iter().map(|document| document.object);
    let (wrapped, mut plain): (Vec<_>, Vec<_>) = objects.partition(|object| object["kind"] == KIND);
    let stem = |object: &Value| {
        let metadata = &object["metadata"];
        metadata["name"].as_str().unwrap_or(text(&metadata["generateName"]).trim_end_matches('-')).to_owned()
    };

    let (mut components, stems) = if wrapped.is_empty() {
        wrap::clean(&mut plain)?;
        ensure!(
            plain.len() == own.len(),
            "{name} has {} components, and the input {} resources",
            own.len(),
            plain.len()
        );
        let stems = Vec::from_iter(plain.iter().map(stem));
        let components = own
            .iter()
            .zip(plain)
            .map(|(old, new)| json!({"annotations": old.annotations, "podSets": old.pod_sets, "template": new}));
        (Vec::from_iter(components), stems)
    } else {
        // A pipeline's file has several, and a rerun or a generated name adds to the name in the file.
        let related = wrapped.iter().filter(|it| wrapped.len() == 1 || name.starts_with(&stem(it)));
        let chosen =
            related.max_by_key(|it| stem(it).len()).with_context(|| format!("the input has no AppWrapper {name}"))?;
        (items(&chosen["spec"]["components"]).to_vec(), vec![stem(chosen)])
    };

    let names = |templates: &[Value]| Vec::from_iter(templates.iter().map(stem));
    let wanted = names(&Vec::from_iter(own.iter().map(|it| it.template.parse().unwrap_or_default())));
    let written = Vec::from_iter(components.iter().map(|it| it["template"].clone()));
    let renamed = [name].into_iter().chain(&stems).map(|from| {
        let mut templates = written.clone();
        let doubts = rename(&mut templates, from, name);
        (templates, doubts)
    });
    if let Some((templates, doubts)) = renamed.into_iter().find(|(templates, _)| names(templates) == wanted) {
        doubts.iter().for_each(|doubt| remark("warning: ", doubt));
        components.iter_mut().zip(templates).for_each(|(component, template)| component["template"] = template);
    }
    Ok(components.iter().map(normalized).collect())
}
