//! More pods run than Kueue admitted, as after a wrapped Deployment is scaled by hand.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use crate::api::status::Remedy;
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::view::View;
use crate::model::pods::pod::State;

/// A controller can make one pod too many, and take it back.
const SLIP: TimeDelta = TimeDelta::seconds(10);
/// A Deployment's own default deadline for a rollout, during which it may have up to twice its pods.
const ROLLOUT: TimeDelta = TimeDelta::minutes(10);

pub(super) fn excess(view: View) -> Option<Finding> {
    let seen = view.seen;
    let is_admitted =
        |index: &usize| seen.appwrapper.spec.components.get(*index).is_some_and(|it| !it.pod_set_infos.is_empty());
    view.components().filter(is_admitted).find_map(|index| {
        let status = &view.status.component_status[index];
        // Pods that a tenant has made can pass for finished work, so the quota that was given back does not count.
        let part = &view.parts[index];
        let admitted = part.size - status.pod_sets.iter().map(|set| part.shape.spare_pods(status, set)).sum::<i64>();
        if part.counts.live <= admitted {
            return None;
        }
        let holds_room = |state| matches!(state, State::Pending | State::Running);
        let mut pods =
            Vec::from_iter(seen.pods.iter().filter(|pod| pod.component == Some(index) && holds_room(pod.state)));
        pods.sort_by_key(|pod| pod.created);
        let first_too_many = pods.get(usize::try_from(admitted).ok()?)?;
        let rolls_out = view.never_ends(index)
            && BTreeSet::from_iter(pods.iter().map(|pod| &pod.controller)).len() > 1
            && pods.len() as i64 <= 2 * admitted;
        let words = format!(
            "{status} has {} pods, but Kueue admitted {admitted}; submit a larger AppWrapper instead",
            pods.len()
        );
        let at = first_too_many.created + if rolls_out { ROLLOUT } else { SLIP };
        Some(Finding::fault(Reason::PodsExceedQuota, &words, Remedy::Reset).due_at(at))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::decide::lifecycle::scene::{Scene, assert_verdicts, deployment};
    use crate::model::pods::fixtures::pod;

    #[test]
    fn pods_beyond_the_admitted_count_end_the_attempt() {
        let with = |queued: bool, more: &[(&str, &str)]| {
            let mut scene = Scene::new(deployment(1), &[]);
            scene.appwrapper.spec.components[0].pod_set_infos.extend(queued.then(Default::default));
            [("a", "old")].iter().chain(more).fold(scene, |scene, (name, owner)| {
                scene.sees(
                    pod(name)
                        .created(5)
                        .with(json!({"metadata": {"ownerReferences": [{"uid": owner, "controller": true}]}})),
                )
            })
        };
        const ENDED: &str = "Resetting PodsExceedQuota Workload";
        assert_verdicts([
            ("scaled", with(true, &[("b", "old")]), 15, ENDED),
            ("for a moment", with(true, &[("b", "old")]), 14, "Running"),
            ("without Kueue", with(false, &[("b", "old")]), 900, "Running"),
            ("one is being deleted", with(true, &[]).sees(pod("b").deleted(6)), 900, "Running"),
            ("a rollout", with(true, &[("b", "new")]), 600, "Running"),
            ("a rollout that never ends", with(true, &[("b", "new")]), 605, ENDED),
            ("more than a rollout needs", with(true, &[("b", "new"), ("c", "new")]), 15, ENDED),
        ]);
    }
}
