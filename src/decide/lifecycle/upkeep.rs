//! The writes that keep what is known from being lost. They come when a decision has nothing more to store or do.

use serde_json::json;

use super::component::components;
use super::observation::Observation;
use super::ownership::own_pods;
use super::view::View;
use crate::api::meta::Key;
use crate::api::names::FINISHED;
use crate::api::status::{DELETING_RESOURCES, Phase};
use crate::config::profile::Lifetime;
use crate::model::patch::Patch;
use crate::model::pods::group::PodGroup;
use crate::model::pods::intervention::{hold, release};
use crate::model::pods::pod::Pod;
use crate::model::request::{Collection, Verb, Write};

/// A fault is looked for between two such batches, so a large gang's upkeep delays no verdict.
const WRITES_AT_ONCE: usize = 64;

#[derive(PartialEq)]
pub(crate) enum Upkeep {
    /// Pods wait for these writes, which must rest on the AppWrapper as it is stored.
    Releases(Vec<Write>),
    Precautions(Vec<Write>),
}

/// For pods whose AppWrapper or namespace is gone.
pub(crate) fn release_all(pods: &PodGroup) -> Vec<Write> {
    pods.iter().filter(|pod| pod.held).map(|pod| release(pod, true, false)).take(WRITES_AT_ONCE).collect()
}

pub(crate) fn upkeep(seen: &Observation) -> Upkeep {
    let (all, own) = (seen.pods, own_pods(seen));
    let seen = &Observation { pods: own.as_ref().unwrap_or(all), ..*seen };
    let view = View { seen, status: &seen.appwrapper.status, parts: &components(seen) };
    let releases = all.iter().filter(|_| !all.awaits_last_state).filter_map(|pod| release_of(view, pod));
    let releases = Vec::from_iter(releases.take(WRITES_AT_ONCE));
    if !releases.is_empty() || !seen.appwrapper.is_tended() {
        return Upkeep::Releases(releases);
    }
    let is_running = view.status.phase == Phase::Running && view.status.attempt.pods_are_held;
    let needs_hold = |pod: &&Pod| {
        let is_at_work = pod.live && pod.deletion.is_none() && view.is_of_this_attempt(pod);
        !pod.held && is_at_work && view.part_of(pod).is_some_and(|part| part.finite)
    };
    let holds = seen.pods.iter().take_while(|_| is_running).filter(needs_hold).map(hold).take(WRITES_AT_ONCE);
    Upkeep::Precautions(holds.chain(disownings(view)).chain(record_of_end(view)).collect())
}

fn release_of(view: View, pod: &Pod) -> Option<Write> {
    let is_own =
        || view.seen.pods.get(&pod.name).is_some() && view.status.is_deployed() && view.seen.appwrapper.is_ours();
    // The Job's controller would release its pods too, but only some twenty a second. A Job that is still there would
    // replace what it no longer counts.
    let from_job = pod.deletion.as_ref().is_some_and(|deletion| deletion.awaits_job())
        && view.status.conditions.is_true(DELETING_RESOURCES)
        && is_own()
        && view.part_of(pod).is_some_and(|part| part.object.is_none_or(|it| it.deletion.is_some()));
    let has_ended = !pod.live || pod.is_forced_out();
    ((pod.held || from_job) && (has_ended || !is_own())).then(|| release(pod, pod.held, from_job))
}

/// Earlier releases made a claim the AppWrapper's own, and so does a lifetime that has been changed since.
pub(super) fn disownings(view: View) -> Vec<Write> {
    let retained = view.parts.iter().filter(|part| part.lifetime == Lifetime::Retained).filter_map(|part| part.object);
    let disown =
        retained.filter(|object| object.controller.is_some() && object.deletion.is_none()).map(|object| Write {
            collection: Collection::of_kind(&object.api_version, &object.kind),
            key: Key::new(&view.seen.appwrapper.metadata.namespace, &object.name),
            verb: Verb::Patch(Patch::Merge(json!({"metadata": {"uid": object.uid, "ownerReferences": null}}))),
        });
    disown.collect()
}

/// On one that has not ended, the annotation would keep the end out of the history.
fn record_of_end(view: View) -> Option<Write> {
    let (appwrapper, metadata) = (view.seen.appwrapper, &view.seen.appwrapper.metadata);
    let record = view.status.is_finished().then(|| appwrapper.record_of_end(view.status.phase));
    let is_due = metadata.annotations.get(FINISHED) != record.as_ref()
        && appwrapper.restored_phase().is_none()
        && !metadata.is_deleting();
    let patch = Patch::Merge(json!({"metadata": {"annotations": {FINISHED: record}}}));
    is_due.then(|| Write::patch(Collection::AppWrappers, metadata, patch))
}
