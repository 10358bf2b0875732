//! The mutating webhook's decision.

use serde_json::Value;

use super::edits::edited;
use super::{spares, submitted};
use crate::api::appwrapper::{AppWrapper, Component, Template};
use crate::api::names::{self, CARRIED, REVISION, SUBMITTED, USER_ID_LABEL, USER_LABEL};
use crate::api::path;
use crate::config::node_rules::InjectAt;
use crate::config::policy::Policy;
use crate::config::settings::{Mode, Settings};
use crate::decide::kueue::{defaults, gates, topology};
use crate::model::components::affinity::{self, Exclusion};
use crate::model::components::edits;
use crate::model::components::pod_sets::MOST_POD_SETS;
use crate::model::components::resolve::Resolver;
use crate::model::components::spares::{component as spares_of, is_spares, model};
use crate::model::kueue::catalog::Catalog;
use crate::model::kueue::names::{AFTER_GATE, DEFAULT_PRIORITY_CLASS, GATES_ANNOTATION, PRIORITY_LABEL};
use crate::model::nodes::rules::HealthRules;
use crate::model::pipeline;
use crate::util::text::label_value;

/// Who asks, and with what tool.
#[derive(Debug, Default)]
pub(crate) struct Requester<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    pub field_manager: &'a str,
}

impl Requester<'_> {
    /// A whole manifest is being applied, as opposed to an edit that means what it says. A job side's start and
    /// stop must never be taken for one.
    fn applies_a_manifest(&self) -> bool {
        let edits = matches!(
            self.field_manager,
            "" | "kubectl-patch" | "kubectl-edit" | "kubectl-label" | names::FIELD_MANAGER
        );
        !edits
            && !self.field_manager.starts_with("kueue")
            && !self.name.rsplit(':').next().is_some_and(|account| account.starts_with("kueue"))
    }
}

pub(crate) struct Mutator<'a> {
    pub settings: &'a Settings,
    pub rules: &'a HealthRules,
    pub mode: Option<Mode>,
    pub catalog: &'a Catalog,
    /// Its controller is a job that has a Workload.
    pub has_queued_parent: bool,
    pub requester: Requester<'a>,
}

/// Gives a new component all that is stored of its pods. What cannot be read is left for validation to explain.
pub(crate) fn prepare(component: &mut Component, resolver: &mut Resolver, edit_pod: impl Fn(&mut Value)) {
    let Some(mut parsed) = resolver.on_submission(component) else { return };
    for pod_set in parsed.pod_sets.iter().take(MOST_POD_SETS) {
        path::pod_template_mut(&mut parsed.resource, &pod_set.path).into_iter().for_each(&edit_pod);
    }
    if component.template.parse().is_ok_and(|submitted| submitted != parsed.resource) {
        component.template = Template::new(&parsed.resource);
    }
    let is_usable = parsed.pod_templates().count() == parsed.pod_sets.len();
    if is_usable && resolver.kinds.of(&parsed.resource).is_some_and(|profile| !profile.known_to_kueue) {
        component.pod_sets = parsed.pod_sets;
    }
}

impl Mutator<'_> {
    /// Gives the same result when it is given its own.
    pub fn on_create(&self, submitted: &AppWrapper, resolver: &mut Resolver) -> AppWrapper {
        let mut stored = submitted.clone();
        if !self.has_queued_parent {
            defaults::apply(&mut stored, self.mode, self.settings, self.catalog);
        }
        stored.metadata.labels.insert(USER_LABEL.into(), label_value(self.requester.name));
        stored.metadata.labels.insert(USER_ID_LABEL.into(), label_value(self.requester.uid));
        if stored.metadata.has_finalizer(names::FINALIZER) != stored.is_tended() {
            stored.metadata.finalizers = stored.metadata.finalizers_with(names::FINALIZER, stored.is_tended());
        }
        // Kueue's own integration makes the Workload at once, and might preempt others for it.
        let gates = gates::of(&stored.metadata);
        if self.mode == Some(Mode::Builtin) && !pipeline::awaited(&stored).is_empty() && !gates.contains(&AFTER_GATE) {
            let all = [gates.as_slice(), &[AFTER_GATE]].concat().join(",");
            stored.metadata.annotations.insert(GATES_ANNOTATION.into(), all);
        }
        if stored.spec.components.len() <= super::validate::MOST_COMPONENTS {
            for component in &mut stored.spec.components {
                prepare(component, resolver, |pod| affinity::exclude(pod, self.exclusions_for(pod)));
            }
            if let Ok(Some(mut spares)) = spares::lacking(&stored, resolver.kinds) {
                prepare(&mut spares, resolver, |_| ());
                stored.spec.components.push(spares);
            }
            stored.metadata.annotations.insert(SUBMITTED.into(), submitted::record(submitted, &stored.spec.components));
        }
        stored
    }

    /// Kueue's own integration places a gang by the stored template, which must then rule out marked nodes too.
    fn exclusions_for(&self, pod_template: &Value) -> &[Exclusion] {
        let is_stored = self.settings.autopilot.inject_at == InjectAt::Admission;
        if is_stored && topology::is_requested(pod_template) {
            &self.rules.at_creation
        } else {
            &self.rules.at_admission
        }
    }

    /// Gives a manifest that is applied again everything back that the webhook and the job side added to it.
    pub fn on_update(&self, old: &AppWrapper, submitted: &AppWrapper, resolver: &mut Resolver) -> AppWrapper {
        let mut new = submitted.clone();
        let stored =
            |key: &str| old.metadata.annotations.get(key).map(|value: &String| (key.to_owned(), value.clone()));
        new.metadata.annotations.remove(REVISION);
        let is_dropped = !new.metadata.annotations.contains_key(CARRIED);
        new.metadata
            .annotations
            .extend([SUBMITTED, REVISION].into_iter().chain(is_dropped.then_some(CARRIED)).filter_map(stored));
        let applied = self.requester.applies_a_manifest();
        if applied {
            self.restore_metadata(old, &mut new);
        }
        if let Some([added]) =
            old.spec.components.get(new.spec.components.len()..).filter(|it| it.iter().all(is_spares))
        {
            new.spec.components.push(Component { pod_set_infos: Vec::new(), ..added.clone() });
        }
        if old.spec.components.len() != new.spec.components.len() {
            return new;
        }
        let mut unchanged = Vec::new();
        for (index, (stored, component)) in old.spec.components.iter().zip(&mut new.spec.components).enumerate() {
            let template = (stored != component).then(|| self.as_stored(old, index, component, resolver)).flatten();
            let as_submitted = template.is_some();
            if let Some(template) = template {
                component.template = template;
                component.pod_sets.clone_from(&stored.pod_sets);
            }
            unchanged.push(
                as_submitted
                    || (component.pod_set_infos.is_empty() && stored.template.means_the_same_as(&component.template)),
            );
        }
        // The manifest's `suspend` was for its creation; since then it has been the job side's.
        let has_job_side =
            self.mode != Some(Mode::Off) && defaults::is_queued(&new.metadata, self.settings, self.catalog);
        if applied && has_job_side && unchanged.iter().all(|unchanged| *unchanged) {
            new.spec.suspend = old.spec.suspend;
        }
        if !old.spec.suspend && !new.spec.suspend {
            for ((stored, component), _) in old
                .spec
                .components
                .iter()
                .zip(&mut new.spec.components)
                .zip(unchanged)
                .filter(|(_, unchanged)| *unchanged)
            {
                component.pod_set_infos.clone_from(&stored.pod_set_infos);
            }
        }
        if !edited(old, &new).is_empty() {
            let revision = Policy::of_annotations(&old.metadata.annotations).revision + 1;
            new.metadata.annotations.insert(REVISION.into(), revision.to_string());
            let model = model(&new.spec.components, resolver.kinds);
            for (spares, model) in new.spec.components.iter_mut().filter(|it| is_spares(it)).zip(model) {
                spares.template = edits::graft(&spares.template, &spares_of(&model, 0).template);
            }
        }
        new
    }

    /// The stored template with any edits of this component, if that is otherwise the one that was submitted.
    fn as_stored(
        &self,
        old: &AppWrapper,
        index: usize,
        component: &Component,
        resolver: &mut Resolver,
    ) -> Option<Template> {
        let (stored, is_original) = (&old.spec.components[index], submitted::was_submitted_as(old, index, component));
        if is_original && !old.metadata.annotations.contains_key(REVISION) {
            return Some(stored.template.clone());
        } else if !is_original && stored.template.means_the_same_as(&component.template) {
            return None;
        }
        let mut prepared = component.clone();
        prepare(&mut prepared, resolver, |pod| affinity::exclude(pod, self.exclusions_for(pod)));
        // What the webhook adds may have changed with the configuration since.
        let unedited =
            || Component { template: edits::graft(&component.template, &stored.template), ..component.clone() };
        let is_edit = is_original
            || (prepared.pod_sets == stored.pod_sets
                && edits::differ_only_by_edits(&prepared.template, &stored.template))
            || submitted::was_submitted_as(old, index, &unedited());
        is_edit.then(|| edits::graft(&stored.template, &prepared.template))
    }

    /// A manifest may have its own values for what creation overrode, and `kubectl replace` drops what creation added.
    fn restore_metadata(&self, old: &AppWrapper, new: &mut AppWrapper) {
        for label in [USER_LABEL, USER_ID_LABEL] {
            new.metadata.labels.extend(old.metadata.label(label).map(|value| (label.to_owned(), value.to_owned())));
        }
        if old.metadata.label(PRIORITY_LABEL) == Some(DEFAULT_PRIORITY_CLASS) {
            new.metadata.labels.entry(PRIORITY_LABEL.into()).or_insert(DEFAULT_PRIORITY_CLASS.into());
        }
        if self.requester.field_manager == "kubectl-replace"
            && !old.metadata.is_deleting()
            && old.metadata.has_finalizer(names::FINALIZER)
        {
            new.metadata.finalizers = new.metadata.finalizers_with(names::FINALIZER, true);
        }
        if new.is_ours() && old.is_dispatched() {
            new.spec.managed_by.clone_from(&old.spec.managed_by);
        }
    }
}
