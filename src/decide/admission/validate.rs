//! The validating webhook's decision, as far as it needs no cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::findings::{Findings, WrappedKind};
use super::{coverage, limits, pod_fields, shapes, spelling};
use crate::api::appwrapper::{AppWrapper, Component};
use crate::api::meta::group_of;
use crate::api::pod_set::PodSet;
use crate::api::{names, path};
use crate::config::policy::{ComponentPolicy, Policy};
use crate::model::components::edits;
use crate::model::components::kinds::Kinds;
use crate::model::components::pod_sets::{self, MOST_POD_SETS};
use crate::model::components::render::ELASTIC_JOB;
use crate::model::components::resolve::lacking_runtime;
use crate::model::kueue::names::{PRIORITY_LABEL, QUEUE_LABEL, TIME_LIMIT_LABEL};
use crate::util::json::text;

pub(crate) const MOST_COMPONENTS: usize = 100;
const LONGEST_NAME: usize = 63;
const LONGEST_IDENTIFIER: usize = 253;

pub(crate) fn on_create(appwrapper: &AppWrapper, kinds: &Kinds, most_pod_sets: usize) -> Findings {
    let mut findings = Findings::default();
    findings.warn_of(Policy::warnings(&appwrapper.metadata.annotations));
    if let Some(problem) = limits::excess_of_pod_sets(appwrapper) {
        findings.refuse("spec.components", problem);
        return findings;
    }
    let mut review =
        Review { appwrapper, kinds, findings, names: BTreeSet::new(), endless: Vec::new(), has_work: false };
    let (name_length, components) = (appwrapper.metadata.name.len(), &appwrapper.spec.components);
    if name_length > LONGEST_NAME {
        let problem =
            format!("has {name_length} characters; use at most {LONGEST_NAME}, as the name goes into a label");
        review.findings.refuse("metadata.name", problem);
    }
    if components.len() > MOST_COMPONENTS {
        review
            .findings
            .refuse("spec.components", format!("has {} entries; use at most {MOST_COMPONENTS}", components.len()));
        return review.findings;
    }
    let counts: Vec<Option<usize>> =
        components.iter().enumerate().map(|(index, component)| review.component(index, component)).collect();
    match counts.into_iter().sum() {
        Some(0) => review.findings.refuse("spec.components", "makes no pods: an AppWrapper needs at least 1 pod set. For a kind that the operator does not know, declare podSets"),
        Some(count) if count > most_pod_sets => review.findings.refuse("spec.components", format!("has {count} pod sets; Kueue admits at most {most_pod_sets}")),
        _ => {}
    }
    for field in review.endless.iter().filter(|_| review.has_work) {
        let advice =
            format!("give its component the annotation {}: \"true\", as `wrap --auxiliary` does", names::AUXILIARY);
        let problem =
            format!("never ends, so the AppWrapper runs on after the work has finished. If it only helps, {advice}");
        review.findings.warn(field, problem);
    }
    review.findings
}

struct Review<'a> {
    appwrapper: &'a AppWrapper,
    kinds: &'a Kinds,
    findings: Findings,
    /// Group, kind and name.
    names: BTreeSet<[String; 3]>,
    /// The fields of the templates that never end, and are not auxiliary.
    endless: Vec<String>,
    /// Some component that is not auxiliary runs to an end.
    has_work: bool,
}

impl Review<'_> {
    /// Returns its number of pod sets, if that can be told.
    fn component(&mut self, index: usize, component: &Component) -> Option<usize> {
        let field = format!("spec.components[{index}]");
        for warning in ComponentPolicy::warnings(&component.annotations) {
            self.findings.warn(format!("{field}.annotations"), warning);
        }
        let resource = component
            .template
            .parse()
            .map_err(|problem| self.findings.refuse(format!("{field}.template"), problem))
            .ok()?;
        if let Some(hint) = spelling::of_kind(&resource, self.kinds) {
            self.findings.refuse(format!("{field}.template.kind"), hint);
            return None;
        }
        self.identity(&format!("{field}.template"), &resource);

        if let Some(runtime) = lacking_runtime(&resource, self.kinds) {
            self.findings.lacking_runtimes.push((format!("{field}.template.spec.runtimeRef"), runtime));
            return None;
        }
        let profile = self.kinds.of(&resource);
        let inferred = profile.map_or(Ok(Vec::new()), |profile| pod_sets::infer(&resource, profile));
        let inferred = inferred.map_err(|problem| self.findings.refuse(format!("{field}.template"), problem)).ok()?;
        let declared = &component.pod_sets;
        if !declared.is_empty() && !inferred.is_empty() && by_place(declared) != by_place(&inferred) {
            let implied: Vec<String> = inferred.iter().map(|set| format!("{} x {}", set.count(), set.path)).collect();
            let problem = format!(
                "disagrees with the template, which makes {}; correct podSets or leave it out",
                implied.join(", ")
            );
            // The Go operator infers nothing for the other kinds, and so accepted any count.
            if profile.is_some_and(|profile| profile.known_to_kueue) {
                self.findings.refuse(format!("{field}.podSets"), problem);
            } else {
                self.findings.warn(format!("{field}.podSets"), problem);
            }
        }

        let pod_sets = if declared.is_empty() { &inferred } else { declared };
        shapes::check(&field, component, &resource, profile, pod_sets, &mut self.findings);
        coverage::check(&field, &resource, profile, pod_sets, &mut self.findings);
        self.kueues_keys(&format!("{field}.template.metadata"), &resource["metadata"]);
        if !pod_sets.is_empty() && !ComponentPolicy::new(&component.annotations).auxiliary {
            match profile.is_some_and(|profile| profile.never_ends) {
                true => self.endless.push(format!("{field}.template")),
                false => self.has_work = true,
            }
        }
        let mut places = BTreeSet::new();
        for (position, pod_set) in pod_sets.iter().enumerate() {
            let at = |part| {
                if declared.is_empty() {
                    format!("{field}.template")
                } else {
                    format!("{field}.podSets[{position}].{part}")
                }
            };
            if let Err(problem) = pod_sets::checked_count(pod_set.count(), &pod_set.path) {
                self.findings.refuse(at("replicas"), problem);
            }
            match path::pod_template(&resource, &pod_set.path) {
                Err(problem) => self.findings.refuse(at("path"), problem),
                Ok(_) if !places.insert(path::pointer(&pod_set.path)) => {
                    self.findings.refuse(at("path"), "is repeated; list each pod template once")
                }
                Ok(_) if position >= MOST_POD_SETS => {}
                Ok(pod) => {
                    pod_fields::check(&pod["spec"], &format!("{field}.{}.spec", pod_set.path), &mut self.findings)
                }
            }
        }
        Some(pod_sets.len())
    }

    fn kueues_keys(&mut self, field: &str, metadata: &Value) {
        for label in [QUEUE_LABEL, PRIORITY_LABEL, TIME_LIMIT_LABEL] {
            if metadata["labels"][label].as_str().is_some_and(|it| Some(it) != self.appwrapper.metadata.label(label)) {
                self.findings.warn(format!("{field}.labels[{label}]"), "belongs on the AppWrapper, which Kueue admits");
            }
        }
        if metadata["annotations"][ELASTIC_JOB] == "true" {
            let problem = "is left out, as Kueue would gate the pods for ever; the quota is for the most that may run";
            self.findings.warn(format!("{field}.annotations[{ELASTIC_JOB}]"), problem);
        }
    }

    fn identity(&mut self, field: &str, resource: &Value) {
        let (api_version, kind, metadata) =
            (text(&resource["apiVersion"]), text(&resource["kind"]), &resource["metadata"]);
        let (name, namespace) = (text(&metadata["name"]), text(&metadata["namespace"]));
        if kind == names::KIND && group_of(api_version) == names::GROUP {
            return self.findings.refuse(field, "is a nested AppWrapper; list its components here instead");
        }
        if !namespace.is_empty() && namespace != self.appwrapper.metadata.namespace {
            let problem =
                format!("is {namespace:?}, but a component lives in its AppWrapper's namespace; leave it out");
            self.findings.refuse(format!("{field}.metadata.namespace"), problem);
        }
        // The status repeats these.
        for (part, value) in [("apiVersion", api_version), ("kind", kind), ("metadata.name", name)] {
            if value.len() > LONGEST_IDENTIFIER {
                return self
                    .findings
                    .refuse(format!("{field}.{part}"), format!("is longer than {LONGEST_IDENTIFIER} characters"));
            }
        }
        if name.is_empty() && text(&metadata["generateName"]).is_empty() {
            self.findings.refuse(format!("{field}.metadata.name"), "is missing; give a name or a generateName");
        } else if !name.is_empty() && !self.names.insert([group_of(api_version), kind, name].map(str::to_owned)) {
            self.findings.refuse(
                format!("{field}.metadata.name"),
                format!("another component is already the {kind} {name:?}; rename one of them"),
            );
        }
        if !self.findings.kinds.iter().any(|known| known.kind == kind && known.api_version == api_version) {
            self.findings.kinds.push(WrappedKind {
                field: field.to_owned(),
                api_version: api_version.to_owned(),
                kind: kind.to_owned(),
            });
        }
    }
}

fn by_place(pod_sets: &[PodSet]) -> BTreeMap<Option<jsonptr::PointerBuf>, i64> {
    pod_sets.iter().map(|pod_set| (path::pointer(&pod_set.path).ok(), pod_set.count())).collect()
}

/// Looks only at what changed, so a finalizer can be removed even from an object that would be refused today.
pub(crate) fn on_update(old: &AppWrapper, new: &AppWrapper) -> Findings {
    const IMMUTABLE: &str = "is immutable; delete the AppWrapper and create it again, or cancel it and use `kubectl appwrapper rerun -f`. Either way its wrapped volume claims are kept";
    let mut findings = Findings::default();
    if old.metadata.annotations != new.metadata.annotations {
        findings.warn_of(Policy::warnings(&new.metadata.annotations));
    }
    if let Some(problem) = limits::excess_of_pod_sets(new).filter(|_| limits::excess_of_pod_sets(old).is_none()) {
        findings.refuse("spec.components", problem);
    }
    for label in [names::USER_LABEL, names::USER_ID_LABEL] {
        if old.metadata.label(label) != new.metadata.label(label) {
            findings.refuse(format!("metadata.labels[{label}]"), "is immutable: it records who created the AppWrapper");
        }
    }
    if old.spec.managed_by != new.spec.managed_by {
        findings.refuse("spec.managedBy", IMMUTABLE);
    }
    if old.spec.components.len() != new.spec.components.len() {
        findings.refuse("spec.components", format!("the number of components {IMMUTABLE}"));
        return findings;
    }
    for (index, (before, after)) in old.spec.components.iter().zip(&new.spec.components).enumerate() {
        if before.template != after.template && !edits::differ_only_by_edits(&before.template, &after.template) {
            let problem =
                format!("apart from images, commands, arguments, variables and ConfigMap data, it {IMMUTABLE}");
            findings.refuse(format!("spec.components[{index}].template"), problem);
        }
        let shape = |pod_set: &PodSet| (pod_set.path.clone(), pod_set.count());
        if !before.pod_sets.iter().map(shape).eq(after.pod_sets.iter().map(shape)) {
            findings.refuse(format!("spec.components[{index}].podSets"), IMMUTABLE);
        }
        if before.pod_set_infos != after.pod_set_infos && !old.spec.suspend && !new.spec.suspend {
            findings.refuse(
                format!("spec.components[{index}].podSetInfos"),
                "can change only while the AppWrapper is suspended",
            );
        }
    }
    findings
}

/// For one that is stored and cannot be read: only its metadata may change, and it may be stopped.
pub(crate) fn on_update_of_unreadable(old: &str, new: &str) -> Findings {
    #[derive(Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        spec: BTreeMap<String, &'a RawValue>,
    }
    let mut findings = Findings::default();
    let [old, new] = [old, new].map(|json| serde_json::from_str(json).map_or(BTreeMap::new(), |Outline { spec }| spec));
    let text_of = |spec: &BTreeMap<String, &RawValue>, field: &str| spec.get(field).map(|raw| raw.get().to_owned());
    for field in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let is_stop = field == "suspend" && text_of(&new, field).as_deref() == Some("true");
        if text_of(&old, field) != text_of(&new, field) && !is_stop {
            findings
                .refuse(format!("spec.{field}"), "cannot change, as the stored AppWrapper cannot be read; delete it");
        }
    }
    findings
}
