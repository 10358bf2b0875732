//! Which of the pods with an AppWrapper's label are its own. Anybody can put a label on a pod.

use super::observation::Observation;
use crate::api::status::Phase;
use crate::model::pods::group::PodGroup;
use crate::model::pods::pod::Pod;
use crate::model::store::Identity;

/// None if all of them count. They do before a first start, which waits for a predecessor's and deletes none.
pub(super) fn own_pods(seen: &Observation) -> Option<PodGroup> {
    let (metadata, status) = (&seen.appwrapper.metadata, &seen.appwrapper.status);
    if matches!(status.phase, Phase::New | Phase::Suspended) {
        return None;
    }
    let is_component =
        |uid: &String| seen.objects.iter().any(|it| it.uid == *uid && it.controller.as_ref() == Some(&metadata.uid));
    let is_own = |pod: &Pod| {
        // In an attempt that an earlier release began, the links of a longer chain may be gone already.
        let is_older_kind =
            !status.attempt.pods_are_stamped && pod.stamp.is_none() && Some(pod.created) >= metadata.creation_timestamp;
        pod.controller.as_ref().is_some_and(|uid| *uid == metadata.uid || is_component(uid) || is_older_kind)
    };
    seen.pods.only_own(Identity::of(&metadata.uid), is_own)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::api::names::OWNER_UID;
    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::pods::fixtures::pod;

    #[test]
    fn only_its_own_pods_are_forced_out() {
        // The pod's stamp and controller, whether the attempt stamps its pods, and whether the pod is deleted.
        let cases = [
            (Some("aw"), None, true, true),
            (None, Some("aw"), true, true),
            (None, None, true, false),
            (None, Some("a ReplicaSet"), true, false),
            (Some("a predecessor"), Some("a ReplicaSet"), false, false),
            (None, Some("a ReplicaSet"), false, true),
            (None, None, false, false),
        ];
        for (stamp, controller, stamps, expected) in cases {
            let owners = Vec::from_iter(controller.map(|uid| json!({"uid": uid, "controller": true})));
            let other =
                pod("other").with(json!({"metadata": {"annotations": {OWNER_UID: stamp}, "ownerReferences": owners}}));
            let mut scene = Scene::new(job(1), &["a"]).sees(other);
            (scene.appwrapper.spec.suspend, scene.appwrapper.status.attempt.pods_are_stamped) = (true, stamps);
            let writes = scene.setting("honorTerminationGracePeriod", "false").decides(1).decides(700).plan.writes;
            assert_eq!(
                writes.iter().any(|write| write.key.name() == "other"),
                expected,
                "{stamp:?} {controller:?} {stamps}"
            );
        }
    }
}
