//! `validate`: what the API server and the webhook would say, as far as that needs no cluster.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dry_runs;
use super::input::Input;
use super::output::{BAD, DOUBTFUL, GOOD, Output, PLAIN, Page, amounts};
use super::session::Session;
use crate::api::appwrapper::{AppWrapper, Spec};
use crate::api::names::{API_VERSION, KIND};
use crate::api::quantity::Resources;
use crate::config::settings::Settings;
use crate::decide::admission::findings::Findings;
use crate::decide::admission::mutate;
use crate::decide::admission::pod_fields::PodSchema;
use crate::decide::admission::{limits, validate};
use crate::decide::kueue::defaults::label_problems;
use crate::model::components::kinds::Kinds;
use crate::model::components::resolve::Resolver;
use crate::model::components::{devices, pod_sets, requests};
use crate::model::kueue::catalog::Catalog;
use crate::util::json::{items, text};
use crate::util::text::{counted, is_dns_subdomain};

/// The webhook asks the cluster. These are the ones that people keep in a file with their jobs.
pub(super) const CLUSTER_SCOPED: [&str; 11] = [
    "ClusterQueue",
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterTrainingRuntime",
    "CustomResourceDefinition",
    "DeviceClass",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "ResourceFlavor",
    "StorageClass",
];

/// Kueue v0.19 takes so many. Only the cluster knows its own limit.
const MOST_POD_SETS: usize = 18;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    input: Input,
    /// Also ask the cluster, by dry runs
    #[arg(long)]
    pub cluster: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    items: Vec<Item>,
}

#[derive(Serialize)]
struct Item {
    file: String,
    name: String,
    #[serde(flatten)]
    verdict: Verdict,
}

#[derive(Serialize)]
pub(super) struct Verdict {
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    demand: Demand,
}

/// What an AppWrapper asks of its queue.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Demand {
    pod_sets: Vec<PodSetDemand>,
    pub pods: i64,
    pub total: Resources,
    /// Nothing is counted without these, which only the cluster has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    runtimes: Vec<String>,
}

#[derive(Serialize)]
struct PodSetDemand {
    component: String,
    path: String,
    count: i64,
    each: Resources,
}

impl Demand {
    pub fn of(appwrapper: &AppWrapper, kinds: &Kinds) -> Self {
        let mut demand = Self::default();
        for component in pod_sets::parse_all(appwrapper, kinds).unwrap_or_default() {
            for (set, pod) in component.pod_templates() {
                let (count, each) = (set.count(), devices::of_pod(pod));
                requests::add(
                    &mut demand.total,
                    &each.iter().map(|(name, amount)| (name.clone(), *amount * count)).collect(),
                );
                demand.pods += count;
                demand.pod_sets.push(PodSetDemand {
                    component: title(&component.resource),
                    path: set.path.clone(),
                    count,
                    each,
                });
            }
        }
        demand
    }
}

pub(super) fn name_of(resource: &Value) -> &str {
    resource["metadata"]["name"].as_str().unwrap_or(text(&resource["metadata"]["generateName"]))
}

/// Such as `Job train`.
pub(super) fn title(resource: &Value) -> String {
    format!("{} {}", text(&resource["kind"]), name_of(resource)).trim_end().to_owned()
}

pub(super) async fn run(options: &Options, namespace: Option<&str>, session: Option<&Session>) -> Result<ExitCode> {
    let kinds = options.input.kinds()?;
    let mut documents = options.input.documents()?;
    // Either will do, so that a slip in the other is refused and not skipped.
    documents.retain(|document| document.object["kind"] == KIND || document.object["apiVersion"] == API_VERSION);
    ensure!(!documents.is_empty(), "the input holds no AppWrapper; `kubectl appwrapper wrap` makes one");
    let mut report = Report { items: Vec::new() };
    for document in documents {
        let mut verdict = judge(&document.object, namespace, &kinds);
        if let Some(session) = session.filter(|_| verdict.refusals.is_empty()) {
            let (findings, stored) = dry_runs::ask(session, &document.object, &kinds).await?;
            verdict.refusals.extend(findings.refusals.iter().map(|it| format!("{}: {}", it.field, it.problem)));
            verdict.warnings.extend(findings.warnings);
            verdict.warnings.extend(session.gaps().iter().map(|gap| format!("could not read {gap}")));
            verdict.demand = stored.map_or(verdict.demand, |stored| Demand::of(&stored, &kinds));
        }
        report.items.push(Item { name: name_of(&document.object).to_owned(), verdict, file: document.file });
    }
    options.output.show(&report, render)?;
    Ok(u8::from(report.items.iter().any(|item| !item.verdict.refusals.is_empty())).into())
}

pub(super) fn judge(manifest: &Value, namespace: Option<&str>, kinds: &Kinds) -> Verdict {
    let mut findings = Findings::default();
    let mut demand = Demand::default();
    if let Some(problem) = limits::excess(&manifest.to_string()) {
        findings.refuse(KIND, problem);
    } else if let Some(mut appwrapper) = decode(manifest, &mut findings) {
        settle_namespace(&mut appwrapper, manifest, namespace, &mut findings);
        resolve_within_the_file(&mut appwrapper, kinds);
        let mut webhook = validate::on_create(&appwrapper, kinds, MOST_POD_SETS);
        PodSchema::default().judge(&mut webhook);
        for (field, problem) in label_problems(None, &appwrapper, &Catalog::default()) {
            findings.refuse(field, problem);
        }
        for wrapped in &webhook.kinds {
            if wrapped.api_version.is_empty() || wrapped.kind.is_empty() {
                findings.refuse(&wrapped.field, "needs an apiVersion and a kind");
            } else if CLUSTER_SCOPED.contains(&wrapped.kind.as_str()) {
                findings.refuse(&wrapped.field, format!("a {} is cluster-scoped; create it by itself", wrapped.kind));
            }
        }
        findings.refusals.extend(webhook.refusals);
        findings.warnings.extend(webhook.warnings);
        demand = Demand::of(&appwrapper, kinds);
        demand.runtimes.extend(webhook.lacking_runtimes.iter().map(|(_, runtime)| runtime.to_string()));
        let (count, everywhere) = (demand.pod_sets.len(), Catalog::default().most_pod_sets());
        if count > everywhere && count <= MOST_POD_SETS {
            findings.warn(
                "spec.components",
                format!("has {count} pod sets; more than {everywhere} need Kueue v0.18 or v0.19"),
            );
        }
    }
    let refusals = findings.refusals.iter().map(|refusal| format!("{}: {}", refusal.field, refusal.problem));
    Verdict { refusals: refusals.collect(), warnings: findings.warnings, demand }
}

/// The mutating webhook's part, with the default device classes.
fn resolve_within_the_file(appwrapper: &mut AppWrapper, kinds: &Kinds) {
    let (components, device_classes) = (&appwrapper.spec.components.clone(), &Settings::default().device_classes);
    let mut resolver = Resolver { kinds, device_classes, components, references: &mut Default::default() };
    for component in appwrapper.spec.components.iter_mut().take(validate::MOST_COMPONENTS) {
        mutate::prepare(component, &mut resolver, |_| {});
    }
}

/// The API server's part: the schema, read strictly as kubectl asks for.
fn decode(manifest: &Value, findings: &mut Findings) -> Option<AppWrapper> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Schema {
        api_version: String,
        kind: String,
        metadata: ObjectMeta,
        #[serde(rename = "spec")]
        _spec: Spec,
        #[serde(rename = "status")]
        _status: Option<Value>,
    }
    let mut unknown = Vec::new();
    let mut note = |field: serde_ignored::Path| unknown.push(field.to_string().replace(".?", ""));
    let decoded = serde_path_to_error::deserialize::<_, Schema>(serde_ignored::Deserializer::new(manifest, &mut note));
    unknown.iter().for_each(|field| findings.refuse(field, "unknown field; check its spelling and indentation"));
    let Schema { api_version, kind, metadata, .. } = decoded
        .map_err(|error| {
            let problem = error.inner().to_string();
            let hint = if problem.ends_with("expected a string") { "; put the value in quotes" } else { "" };
            findings.refuse(
                Some(error.path().to_string()).filter(|path| path != ".").unwrap_or(KIND.into()),
                problem + hint,
            );
        })
        .ok()?;
    for (field, found, wanted) in [("apiVersion", &api_version, API_VERSION), ("kind", &kind, KIND)] {
        if found != wanted {
            findings.refuse(field, format!("must be {wanted}"));
        }
    }
    match metadata.name.or(metadata.generate_name.map(|prefix| prefix + "x")) {
        None => findings.refuse("metadata.name", "is missing"),
        Some(name) if !is_dns_subdomain(&name) => {
            findings.refuse("metadata.name", "may hold only a-z, 0-9, '-' and '.'")
        }
        Some(_) => {}
    }
    // A create ignores the status.
    let submitted = serde_json::json!({"metadata": manifest["metadata"], "spec": manifest["spec"]});
    AppWrapper::deserialize(&submitted).map_err(|error| findings.refuse(KIND, error)).ok()
}

/// Where the manifest will be applied is not known, so a component's own namespace gets the benefit of the doubt.
fn settle_namespace(appwrapper: &mut AppWrapper, manifest: &Value, given: Option<&str>, findings: &mut Findings) {
    let own = &mut appwrapper.metadata.namespace;
    let mut templates = items(&manifest["spec"]["components"]).iter().map(|component| &component["template"]);
    match (given, templates.find_map(|template| template["metadata"]["namespace"].as_str())) {
        (Some(given), _) if !own.is_empty() && own != given => {
            findings.refuse("metadata.namespace", format!("is {own:?}, but --namespace is {given:?}"));
        }
        (Some(given), _) => given.clone_into(own),
        (None, Some(named)) if own.is_empty() && !named.is_empty() => {
            findings.warn(
                "spec.components",
                format!("a template names the namespace {named}, so this can be applied only there"),
            );
            named.clone_into(own);
        }
        (None, _) => {}
    }
}

fn render(report: &Report, page: &mut Page) {
    for Item { file, name, verdict } in &report.items {
        let (style, word) = if verdict.refusals.is_empty() { (GOOD, "valid    ") } else { (BAD, "refused  ") };
        page.paragraph(style, word, &format!("{file}: {KIND} {name}"));
        verdict.refusals.iter().for_each(|refusal| page.paragraph(BAD, "  error: ", refusal));
        verdict.warnings.iter().for_each(|warning| page.paragraph(DOUBTFUL, "  warning: ", warning));
        for runtime in &verdict.demand.runtimes {
            page.paragraph(PLAIN, "  pods:    ", &format!("counted at submission, from {runtime}"));
        }
        if verdict.refusals.is_empty() && verdict.demand.runtimes.is_empty() {
            let demand = &verdict.demand;
            for PodSetDemand { component, path, count, each } in &demand.pod_sets {
                let words = format!("{} of {component} ({path}); per pod {}", counted(*count, "pod"), amounts(each));
                page.paragraph(PLAIN, "  pod set: ", &words);
            }
            page.paragraph(
                PLAIN,
                "  total:   ",
                &format!("{}, {}", counted(demand.pods, "pod"), amounts(&demand.total)),
            );
        }
    }
}
