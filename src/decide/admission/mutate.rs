//! The mutating webhook's decision.

use super::submitted;
use crate::api::appwrapper::{AppWrapper, Component, Template};
use crate::api::names::{self, SUBMITTED, USER_ID_LABEL, USER_LABEL};
use crate::api::path;
use crate::config::settings::{Mode, Settings};
use crate::decide::kueue::defaults;
use crate::model::components::kinds::Kinds;
use crate::model::components::{affinity, pod_sets};
use crate::model::kueue::catalog::Catalog;
use crate::model::nodes::rules::HealthRules;
use crate::util::text::label_value;

/// Who asks, and with what tool.
#[derive(Debug, Default)]
pub(crate) struct Requester<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    pub field_manager: &'a str,
}

impl Requester<'_> {
    /// Whether a whole manifest is being applied, as opposed to an edit that means what it says. A job side's start and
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
    pub kinds: &'a Kinds,
    pub rules: &'a HealthRules,
    pub mode: Option<Mode>,
    pub catalog: &'a Catalog,
    /// Its controller is a job that has a Workload.
    pub has_queued_parent: bool,
    pub requester: Requester<'a>,
}

impl Mutator<'_> {
    /// Gives the same result when it is given its own.
    pub fn on_create(&self, submitted: &AppWrapper) -> AppWrapper {
        let mut stored = submitted.clone();
        if !self.has_queued_parent {
            defaults::apply(&mut stored, self.mode, self.settings, self.catalog);
        }
        stored.metadata.labels.insert(USER_LABEL.into(), label_value(self.requester.name));
        stored.metadata.labels.insert(USER_ID_LABEL.into(), label_value(self.requester.uid));
        if stored.metadata.has_finalizer(names::FINALIZER) != stored.is_ours() {
            stored.metadata.finalizers = stored.metadata.finalizers_with(names::FINALIZER, stored.is_ours());
        }
        if stored.spec.components.len() <= super::validate::MOST_COMPONENTS {
            stored.spec.components.iter_mut().for_each(|component| self.prepare(component));
            stored.metadata.annotations.insert(SUBMITTED.into(), submitted::record(submitted, &stored.spec.components));
        }
        stored
    }

    /// What cannot be read is left for validation to explain.
    fn prepare(&self, component: &mut Component) {
        let Ok(parsed) = pod_sets::parse(component, None, self.kinds) else { return };
        let mut resource = parsed.resource.clone();
        for pod_set in parsed.pod_sets.iter().take(super::validate::MOST_POD_SETS) {
            if let Ok(pod_template) = path::pod_template_mut(&mut resource, &pod_set.path) {
                affinity::exclude(pod_template, &self.rules.at_admission);
            }
        }
        if resource != parsed.resource {
            component.template = Template::new(&resource);
        }
        if self.kinds.of(&resource).is_some_and(|profile| !profile.known_to_kueue) {
            component.pod_sets = parsed.pod_sets;
        }
    }

    /// Gives a manifest that is applied again everything back that the webhook and the job side added to it.
    pub fn on_update(&self, old: &AppWrapper, submitted: &AppWrapper) -> AppWrapper {
        let mut new = submitted.clone();
        new.metadata
            .annotations
            .extend(old.metadata.annotations.get_key_value(SUBMITTED).map(|(key, value)| (key.clone(), value.clone())));
        let applied = self.requester.applies_a_manifest();
        if applied {
            self.restore_metadata(old, &mut new);
        }
        if old.spec.components.len() != new.spec.components.len() {
            return new;
        }
        let mut unchanged = Vec::new();
        for (index, (stored, component)) in old.spec.components.iter().zip(&mut new.spec.components).enumerate() {
            let as_submitted = stored != component && submitted::was_submitted_as(old, index, component);
            if as_submitted {
                component.template = stored.template.clone();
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
        new
    }

    /// A manifest may have its own values for what creation overrode, and `kubectl replace` drops what creation added.
    fn restore_metadata(&self, old: &AppWrapper, new: &mut AppWrapper) {
        for label in [USER_LABEL, USER_ID_LABEL] {
            new.metadata.labels.extend(old.metadata.label(label).map(|value| (label.to_owned(), value.to_owned())));
        }
        if self.requester.field_manager == "kubectl-replace"
            && !old.metadata.is_deleting()
            && old.metadata.has_finalizer(names::FINALIZER)
        {
            new.metadata.finalizers = new.metadata.finalizers_with(names::FINALIZER, true);
        }
        if new.is_ours() && old.spec.managed_by.as_deref() == Some(crate::model::kueue::names::MULTIKUEUE) {
            new.spec.managed_by.clone_from(&old.spec.managed_by);
        }
    }
}
