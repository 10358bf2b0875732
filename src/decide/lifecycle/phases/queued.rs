//! Creating what must exist while the AppWrapper waits in the queue. None of it makes pods, so it needs no quota.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::status::RESOURCES_DEPLOYED;
use crate::decide::lifecycle::observation::CreateError;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::{Create, Event};
use crate::model::components::obstacle::Obstacle;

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
            let problem = match error {
                CreateError::NameTaken => "an object of that name exists and is not this AppWrapper's",
                CreateError::Fatal(words)
                | CreateError::Transient(words)
                | CreateError::Obstructed(Obstacle { words, .. }) => words,
            };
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
