//! `wrap`: an AppWrapper around plain resources.

mod component_flags;
mod counts;
mod policy_flags;
mod strip;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::input::Input;
use super::output::{Format, remark};
use super::validate::{self, title};
use crate::api::Strings;
use crate::api::names::{API_VERSION, AUXILIARY, KIND};
use crate::decide::admission::spelling;
use crate::model::agents::injection;
use crate::model::components::rename::rename;
use crate::model::kueue::names::{PRIORITY_LABEL, QUEUE_LABEL, TIME_LIMIT_LABEL};
use crate::util::json::{items, map_at, normalized, text};

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    input: Input,
    /// A new name for it and its resources
    #[arg(long)]
    name: Option<String>,
    /// Let the resources keep their names
    #[arg(long, requires = "name")]
    keep_names: bool,
    /// A label, for commands that take -l
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// The Kueue LocalQueue to submit to
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// A Kueue WorkloadPriorityClass
    #[arg(long, value_name = "NAME")]
    priority_class: Option<String>,
    /// Pod count, for an unknown kind
    #[arg(long, value_name = "NAME:PATH=N", value_parser = counts::Count::parse)]
    pods: Vec<counts::Count>,
    /// Print json instead of yaml
    #[arg(short = 'o', long = "output", hide_possible_values = true)]
    format: Option<Format>,
    #[command(flatten)]
    components: component_flags::ComponentFlags,
    #[command(flatten)]
    policy: policy_flags::PolicyFlags,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

pub(super) fn run(options: &Options, namespace: Option<&str>) -> Result<ExitCode> {
    let kinds = options.input.kinds()?;
    let annotations = options.policy.annotations()?;
    let mut resources = Vec::new();
    for document in options.input.documents()? {
        ensure!(document.object["kind"] != KIND, "{}: {} is wrapped already", document.file, title(&document.object));
        if let Some(hint) = spelling::of_kind(&document.object, &kinds) {
            bail!("{}: {hint}", document.file);
        }
        resources.push(document.object);
    }
    let namespace = lift(&mut resources, &["metadata"], "namespace", namespace)?;
    let mut labels = Strings::from_iter(options.label.iter().cloned());
    for (label, given) in
        [(QUEUE_LABEL, &options.queue), (PRIORITY_LABEL, &options.priority_class), (TIME_LIMIT_LABEL, &None)]
    {
        let value = lift(&mut resources, &["metadata", "labels"], label, given.as_deref())?;
        labels.extend(value.map(|value| (label.to_owned(), value)));
    }
    resources.iter_mut().for_each(strip::clean);
    let declared = counts::declare(&resources, &kinds, &options.pods)?;

    let settings = options.components.annotations(&resources)?;
    let main = resources.iter().zip(&declared).zip(&settings).find(|((resource, sets), settings)| {
        let makes_pods = kinds.of(resource).is_some_and(|kind| !kind.pod_sets.is_empty()) || !sets.is_empty();
        makes_pods && !settings.contains_key(AUXILIARY)
    });
    let main = &main.map_or(&resources[0], |((resource, _), _)| resource)["metadata"].clone();
    if let Some(name) = options.name.as_ref().filter(|_| !options.keep_names) {
        rename(&mut resources, text(&main["name"]), name).iter().for_each(|doubt| remark("warning: ", doubt));
    }
    let name = options.name.as_deref().or(main["name"].as_str());
    let components: Vec<Value> = (resources.iter().zip(&declared).zip(&settings))
        .map(|((resource, sets), settings)| {
            json!({
                "annotations": (!settings.is_empty()).then_some(settings),
                "podSets": (!sets.is_empty()).then_some(sets),
                "template": resource,
            })
        })
        .collect();
    let appwrapper = normalized(&json!({
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": {
            "name": name,
            "generateName": name.is_none().then_some(&main["generateName"]),
            "namespace": namespace,
            "labels": (!labels.is_empty()).then_some(labels),
            "annotations": (!annotations.is_empty()).then_some(annotations),
        },
        "spec": {"components": components},
    }));

    let verdict = validate::judge(&appwrapper, None, &kinds);
    verdict.warnings.iter().for_each(|warning| remark("warning: ", &in_users_terms(warning, &resources)));
    let refusals: Vec<String> = verdict.refusals.iter().map(|refusal| in_users_terms(refusal, &resources)).collect();
    ensure!(refusals.is_empty(), "the AppWrapper would be refused:\n  {}", refusals.join("\n  "));
    remark_on_agents(&appwrapper);
    options.format.unwrap_or(Format::Yaml).print(&appwrapper)?;
    Ok(ExitCode::SUCCESS)
}

/// Leaves of plain resources what `wrap` would.
pub(super) fn clean(resources: &mut [Value]) -> Result<()> {
    lift(resources, &["metadata"], "namespace", Some(""))?;
    for label in [QUEUE_LABEL, PRIORITY_LABEL, TIME_LIMIT_LABEL] {
        lift(resources, &["metadata", "labels"], label, Some(""))?;
    }
    resources.iter_mut().for_each(strip::clean);
    Ok(())
}

/// Other kinds get their commands from their controllers, so only a Job's or a Pod's template tells.
fn remark_on_agents(appwrapper: &Value) {
    let matters = |component: &&Value| component["annotations"][AUXILIARY].is_null();
    for resource in items(&appwrapper["spec"]["components"]).iter().filter(matters).map(|it| &it["template"]) {
        let pod = match (text(&resource["apiVersion"]), text(&resource["kind"])) {
            ("batch/v1", "Job") => &resource["spec"]["template"],
            ("v1", "Pod") => resource,
            _ => continue,
        };
        if let Err(unfit) = injection::target(pod) {
            remark("note: ", &format!("{} will run without an agent: {}", title(resource), unfit.words()));
        }
    }
}

/// Takes from the resources a value that belongs on the AppWrapper. One that is `given` wins.
fn lift(resources: &mut [Value], map: &[&str], key: &str, given: Option<&str>) -> Result<Option<String>> {
    let mut found = BTreeSet::new();
    for resource in resources {
        if map.iter().fold(&*resource, |value, step| &value[step]).get(key).is_some() {
            let value = map_at(resource, map).remove(key).unwrap_or_default();
            found.insert(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
    }
    ensure!(
        given.is_some() || found.len() < 2,
        "the resources disagree on {key}, of which an AppWrapper has one: {found:?}"
    );
    Ok(given.map(str::to_owned).or(found.pop_first()))
}

/// The user wrote resources, and has never seen `spec.components[1].template`.
fn in_users_terms(finding: &str, resources: &[Value]) -> String {
    let reworded = resources.iter().enumerate().find_map(|(index, resource)| {
        let rest = finding.strip_prefix(&format!("spec.components[{index}].template"))?;
        Some(format!("{}: {}", title(resource), rest.trim_start_matches(['.', ':', ' '])))
    });
    reworded.unwrap_or_else(|| finding.to_owned())
}
