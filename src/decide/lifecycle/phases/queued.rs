//! Creating what must exist while the AppWrapper waits in the queue. None of it makes pods, so it needs no quota.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::status::RESOURCES_DEPLOYED;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::{Create, Event};

const RETRY: TimeDelta = TimeDelta::seconds(15);

impl Decision<'_> {
    /// `lacking` have their names.
    pub(super) fn create_while_queued(&mut self, lacking: Vec<usize>) {
        let Some(creation) = self.seen.creation else {
            self.plan.create = (!lacking.is_empty()).then_some(Create::Components(lacking));
            return;
        };
        self.note_created(&creation.created);
        if let Some((index, error)) = &creation.error {
            let problem = error.words();
            let words =
                format!("error creating {}, which Kueue needs: {problem}", self.status.component_status[*index]);
            self.emit(Event::warning("WorkloadBlocked", words));
            self.wake_at(self.seen.now + RETRY);
        }
    }

    pub(super) fn note_created(&mut self, components: &[usize]) {
        for index in components {
            let conditions = &mut self.status.component_status[*index].conditions;
            conditions.set(RESOURCES_DEPLOYED, true, Reason::ComponentCreatedSuccessfully.name(), "", self.seen.now);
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
        let created = queued("appwrapper").creates(Creation { created: vec![0], error: None }, 1);
        assert_eq!(created.decides(2).plan.create, None);

        let refused = Creation { created: Vec::new(), error: Some((0, CreateError::NameTaken)) };
        let scene = queued("appwrapper").creates(refused, 1);
        assert_eq!((scene.verdict().as_str(), scene.plan.events[0].reason), ("Suspended", "WorkloadBlocked"));
        assert_eq!(scene.decides(16).plan.create, Some(Create::Components(vec![0])));
    }
}
