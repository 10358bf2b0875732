//! Giving back the quota of work that has finished, while the rest runs on.

use serde_json::json;

use super::conditions::patch_status;
use super::observation::JobSide;
use crate::api::status::ComponentStatus;
use crate::model::components::pod_sets::Parsed;
use crate::model::components::shape::Shape;
use crate::model::kueue::workload::{Reclaimable, Workload};
use crate::model::request::Write;

impl JobSide<'_> {
    /// Kueue lets no count fall, so only work that no later attempt repeats is given back.
    pub(super) fn reclaim(&self, workload: &Workload, components: &[Parsed]) -> Option<Write> {
        let (statuses, stored) = (&self.appwrapper.status.component_status, &workload.status.reclaimable_pods);
        let spare_pods = |(status, component): (&ComponentStatus, &Parsed)| {
            let profile = self.kinds.of(&component.resource).filter(|_| !status.finished.is_empty());
            let shape = profile.map(|profile| Shape::of(&component.resource, profile)).unwrap_or_default();
            Vec::from_iter(component.pod_sets.iter().map(|set| shape.spare_pods(status, set)))
        };
        let before = |name: &str| stored.iter().find(|it| it.name == name).map_or(0, |it| it.count);
        let all = workload.pod_sets.iter().zip(statuses.iter().zip(components).flat_map(spare_pods));
        let all = all.map(|(set, spare)| Reclaimable { name: set.name.clone(), count: spare.max(before(&set.name)) });
        let wanted = Vec::from_iter(all.filter(|it| it.count > 0));
        let has_grown = wanted.iter().any(|it| it.count > before(&it.name));
        has_grown.then(|| patch_status(workload, json!({"reclaimablePods": wanted})))
    }
}
