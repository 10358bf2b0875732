//! Creating what must exist while the AppWrapper waits in the queue. None of it makes pods, so it needs no quota.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::status::RESOURCES_DEPLOYED;
use crate::decide::lifecycle::observation::Creation;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::{Create, Event};
use crate::model::components::pod_sets::RESOLVED;

const TAKEN_UP: &str = "An earlier AppWrapper of this name left it, and this one uses it as it is";
const RETRY: TimeDelta = TimeDelta::seconds(15);

impl Decision<'_> {
    /// `lacking` have their names.
    pub(super) fn create_while_queued(&mut self, lacking: Vec<usize>) {
        let Some(creation) = self.seen.creation else {
            self.plan.create = (!lacking.is_empty()).then_some(Create::Components(lacking)).or_else(|| self.runtimes());
            return;
        };
        self.note_created(creation);
        if let Some((index, error)) = &creation.error {
            let problem = error.words();
            let words =
                format!("error creating {}, which Kueue needs: {problem}", self.status.component_status[*index]);
            self.emit(Event::warning("WorkloadBlocked", words));
            self.wake_at(self.seen.now + RETRY);
        }
    }

    /// A runtime is copied at once, so that no edit reaches a job that waits.
    fn runtimes(&self) -> Option<Create> {
        let is_due = self.status.attempt.number == 0 && !self.seen.copies.runtimes;
        let has_runtime = |index: &usize| {
            let sets = &self.status.component_status[*index].pod_sets;
            sets.iter().any(|set| set.path.split('.').nth(1) == Some(RESOLVED))
        };
        let components = Vec::from_iter(self.view().components().filter(|index| is_due && has_runtime(index)));
        (!components.is_empty()).then_some(Create::Runtimes(components))
    }

    pub(super) fn note_created(&mut self, Creation { created, taken_up, .. }: &Creation) {
        for index in created {
            let conditions = &mut self.status.component_status[*index].conditions;
            let words = if taken_up.contains(index) { TAKEN_UP } else { "" };
            conditions.set(RESOURCES_DEPLOYED, true, Reason::ComponentCreatedSuccessfully.name(), words, self.seen.now);
        }
        for index in taken_up {
            self.emit(Event::normal(
                "ComponentTakenUp",
                format!("{}: {TAKEN_UP}", self.status.component_status[*index]),
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::decide::lifecycle::observation::{CreateError, Creation};
    use crate::decide::lifecycle::scene::{Scene, job};

    fn queued(lifetime: &str) -> Scene {
        let claims =
            json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": "gpus"}});
        let mut scene =
            Scene::of(&[claims, job(1)].map(|it| json!({"template": it})), &[]).component_setting("lifetime", lifetime);
        (scene.appwrapper.spec.suspend, scene.appwrapper.status) = (true, Default::default());
        scene.decides(1)
    }

    #[test]
    fn a_lasting_claim_template_is_created_once_and_a_refusal_is_told_and_tried_again() {
        assert_eq!(queued("attempt").plan.create, None);
        assert_eq!(queued("appwrapper").plan.create, Some(Create::Components(vec![0])));
        let created = queued("appwrapper").creates(Creation { created: vec![0], ..Creation::default() }, 1);
        assert_eq!(created.decides(2).plan.create, None);

        let refused = Creation { error: Some((0, CreateError::NameTaken)), ..Creation::default() };
        let scene = queued("appwrapper").creates(refused, 1);
        assert_eq!((scene.verdict().as_str(), scene.plan.events[0].reason), ("Suspended", "WorkloadBlocked"));
        assert_eq!(scene.decides(16).plan.create, Some(Create::Components(vec![0])));
    }
}
