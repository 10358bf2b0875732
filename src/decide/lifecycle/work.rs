//! Which finished work outlasts its attempt.

use serde_json::Value;

use super::roles::Role;
use super::view::View;
use crate::api::path;
use crate::model::components::batches::Batch;
use crate::model::components::own_claims;
use crate::model::pods::pod::Pod;

impl<'a, 's> View<'a, 's> {
    /// The batches whose finished completions are stored. The ranks of any other need each other to the end.
    pub fn stored_batches(self, component: usize) -> Vec<&'s Batch> {
        let part = &self.parts[component];
        let is_stored =
            |batch: &&Batch| part.finite && (batch.is_sweep || batch.is_stage || part.role == Role::Independent);
        let mut batches = Vec::from_iter(part.shape.batches.iter().filter(is_stored));
        if !batches.is_empty() && self.output_goes_with_attempt(component) {
            batches.clear();
        }
        batches
    }

    pub fn is_in(self, pod: &Pod, component: usize, batch: &Batch) -> bool {
        let sets = &self.status.component_status[component].pod_sets;
        let set = pod.slot.pod_set.or((sets.len() == 1).then_some(0)).and_then(|set| sets.get(usize::from(set)));
        self.component_of(pod) == Some(component)
            && self.is_of_this_attempt(pod)
            && set.is_some_and(|it| it.path == batch.path)
    }

    /// The batches in which an interrupted index can wait for the others, and then run again alone.
    pub fn patient_batches(self, component: usize) -> Vec<&'s Batch> {
        let mut batches = self.stored_batches(component);
        batches.retain(|batch| batch.is_indexed && !batch.is_stage && self.status.attempt.pods_are_held);
        if !batches.is_empty() && self.cleans_up(component) {
            batches.clear();
        }
        batches
    }

    /// The component's controller may stop the other pods once some have succeeded.
    pub fn cleans_up(self, component: usize) -> bool {
        let setting = self.profile_of(component).and_then(|profile| profile.cleanup_path.as_deref());
        setting.is_none_or(|at| {
            path::find(&self.template_of(component), at).is_some_and(|value| !value.is_null() && value != "None")
        })
    }

    /// The component has succeeded, and nothing that is still to finish would need it to run again.
    pub fn is_done(self, component: usize) -> bool {
        let part = &self.parts[component];
        let is_at_work = |other: &usize| self.is_unfinished(Some(*other)) && !self.never_ends(*other);
        let others = Vec::from_iter(self.essential_components().into_iter().filter(is_at_work));
        let is_needed = || {
            (part.has_ranks() && others.iter().any(|other| self.parts[*other].has_ranks()))
                || (!others.is_empty() && self.output_goes_with_attempt(component))
        };
        !self.is_unfinished(Some(component)) && part.counts.live == 0 && !is_needed()
    }

    /// The component's pods name a claim, or the Service of a server, that each attempt makes anew.
    fn output_goes_with_attempt(self, component: usize) -> bool {
        let (statuses, has_server) = (&self.status.component_status, self.components().any(|it| self.never_ends(it)));
        let stores = statuses.iter().enumerate().filter(|(index, it)| {
            !self.is_lasting(*index) && (it.kind == own_claims::KIND || (has_server && it.kind == "Service"))
        });
        stores.into_iter().any(|(_, store)| {
            let template = self.template_of(component);
            let pods =
                statuses[component].pod_sets.iter().filter_map(|set| path::pod_template(&template, &set.path).ok());
            let parts = pods.flat_map(|pod| ["initContainers", "containers", "volumes"].map(|part| &pod["spec"][part]));
            parts.map(Value::to_string).any(|text| text.contains(&store.name))
        })
    }
}
