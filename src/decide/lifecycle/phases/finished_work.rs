//! Storing the work that pods have finished, before those pods can go.

use std::collections::BTreeMap;
use std::ops::Range;

use super::decision::Decision;
use crate::api::status::{FinishedWork, Phase};
use crate::decide::lifecycle::view::View;
use crate::decide::plan::Read;
use crate::model::components::batches::{Batch, batches};
use crate::model::pods::intervention::mark_stopped;
use crate::model::pods::pod::{HiddenStop, Pod, State};

impl Decision<'_> {
    /// Returns false while some pod's end may yet turn out to be a stop, so that nothing must be concluded from it.
    pub(super) fn note_work(&mut self) -> bool {
        let (view, mut unread, mut marks) = (self.view(), Vec::new(), Vec::new());
        let is_telling = |pod: &Pod| view.status.phase == Phase::Running || pod.state == State::Succeeded;
        for pod in self.seen.pods.iter().filter(|pod| pod.hidden_stop == HiddenStop::Possible && is_telling(pod)) {
            match self.seen.stops.get(&pod.uid) {
                _ if !view.is_of_this_attempt(pod) || !view.matters(pod.component) => {}
                Some(stop) => marks.extend(stop.as_ref().map(|stop| mark_stopped(pod, stop))),
                None => unread.push(pod.uid.clone()),
            }
        }
        if !unread.is_empty() || !marks.is_empty() {
            self.plan.reads.extend((!unread.is_empty()).then_some(Read::Stops(unread)));
            self.plan.writes.extend(marks);
            return false;
        }
        for index in self.view().components().filter(|_| !self.seen.pods.awaits_last_state) {
            for batch in Vec::from_iter(self.view().stored_batches(index).into_iter().cloned()) {
                self.note_batch(index, &batch);
            }
        }
        true
    }

    fn note_batch(&mut self, index: usize, batch: &Batch) {
        let (view, status) = (self.view(), &self.status.component_status[index]);
        // What began on a stage's false success is worth nothing.
        let is_awaited = |stage: &&Batch| stage.name.as_ref().is_some_and(|name| batch.after.contains(name));
        if !view.parts[index].shape.batches.iter().filter(is_awaited).all(|stage| stage.is_whole(status)) {
            return;
        }
        let mut finished = status.finished_in(&batch.path).cloned().unwrap_or_default();
        by_the_pods(view, index, batch).into_iter().for_each(|range| finished.add(range));
        if self.status.phase == Phase::Running
            && batch.name.is_none()
            && !(batch.is_indexed && self.status.attempt.pods_are_held)
        {
            by_the_job(view, index, batch).into_iter().for_each(|range| finished.add(range));
            if self.must_suspend() {
                self.confirm();
            }
        }
        let stored = &mut self.status.component_status[index].finished;
        match stored.iter_mut().find(|work| work.path == batch.path) {
            Some(work) => work.indexes = finished,
            None => stored
                .extend((finished.count() > 0).then(|| FinishedWork { path: batch.path.clone(), indexes: finished })),
        }
    }

    /// Before a new attempt: forgets the ranks that finished in a stage whose others did not.
    pub(super) fn forget_unfinished_stages(&mut self, index: usize) {
        let (view, status) = (self.view(), &self.status.component_status[index]);
        let Some(profile) = view.profile_of(index).filter(|_| !status.finished.is_empty()) else { return };
        let mut lost = batches(&view.template_of(index), profile);
        lost.retain(|batch| batch.kept(status).is_none());
        self.status.component_status[index].finished.retain(|work| lost.iter().all(|batch| batch.path != work.path));
    }
}

fn by_the_pods(view: View, index: usize, batch: &Batch) -> Vec<Range<i64>> {
    let pods = view.seen.pods.iter().take_while(|_| view.parts[index].counts.succeeded > 0);
    // The Job no longer counts a pod that is marked for eviction. It runs that work again, which needs its quota.
    let succeeded = pods.filter(|pod| pod.state == State::Succeeded && !pod.evicted && view.is_in(pod, index, batch));
    if batch.is_indexed {
        return succeeded.filter_map(|pod| batch.index_of(pod.slot)).map(|index| index..index + 1).collect();
    }
    let mut counts = BTreeMap::<u32, i64>::new();
    succeeded.for_each(|pod| *counts.entry(pod.slot.job).or_default() += 1);
    counts.into_iter().map(|(job, count)| batch.first_of(job, count)).collect()
}

/// The pods may have gone, and only a live read shows every interrupted pod that the Job has counted.
fn by_the_job(view: View, index: usize, batch: &Batch) -> Vec<Range<i64>> {
    let (pods, shape) = (view.seen.pods, &view.parts[index].shape);
    if !view.seen.live || view.status.attempt.first_failure.as_ref().is_some_and(|it| it.container.is_none()) {
        return Vec::new();
    }
    let stopped =
        pods.troubled().chain(pods.departed()).filter(|pod| pod.is_interrupted() && view.is_in(pod, index, batch));
    let stopped = Vec::from_iter(stopped.map(|pod| batch.index_of(pod.slot)));
    match batch.is_indexed {
        true => shape.finished.iter().filter(|it| !stopped.contains(&Some(*it))).map(|it| it..it + 1).collect(),
        false => vec![batch.first_of(0, shape.succeeded - stopped.len() as i64)],
    }
}

#[cfg(test)]
mod tests;
