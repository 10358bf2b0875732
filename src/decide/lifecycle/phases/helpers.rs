//! Components that only help the work. One that fails or goes is made again, alone, while the attempt runs on.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::decide::plan::{Create, Event};
use crate::model::components::object::Object;

const RETRY: TimeDelta = TimeDelta::seconds(15);
const SHORTEST_LIFE: TimeDelta = TimeDelta::seconds(3);

impl Decision<'_> {
    pub(super) fn remake_helpers(&mut self) {
        let (seen, mut lacking) = (self.seen, Vec::new());
        if let Some((index, error)) = seen.creation.and_then(|creation| creation.error.as_ref()) {
            let words = format!("error creating {} again: {}", self.status.component_status[*index], error.words());
            self.emit(Event::warning("ComponentNotRemade", words));
            return self.wake_at(seen.now + RETRY);
        }
        for index in Vec::from_iter(self.view().components().filter(|index| self.view().is_remade(*index))) {
            let (status, pods) = (&self.status.component_status[index], seen.pods.count(|it| it == Some(index)));
            let has_failed = |object: &Object| object.has_failed() || (status.is_pod() && pods.failed > pods.live);
            match self.view().object_of(index) {
                // One that fails at once is not made any faster than a whole job is retried.
                Some(object) if has_failed(object) => {
                    match object.created + seen.policy.retry_pause.max(SHORTEST_LIFE) {
                        due if self.has_passed(due) => self.delete(object, false),
                        due => self.wake_at(due),
                    }
                }
                // The quota covers one set of its pods.
                None if pods.live == 0 && seen.creation.is_none() => lacking.push(index),
                _ => {}
            }
        }
        if let Some(first) = lacking.first() {
            self.confirm();
            let words = format!("{} has gone, and is made again", self.status.component_status[*first]);
            self.emit(Event::normal("ComponentRemade", words));
            self.plan.create = Some(Create::Components(lacking));
        }
    }
}
