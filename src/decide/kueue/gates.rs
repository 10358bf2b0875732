//! Admission gates: Kueue does not consider a Workload until other controllers have lifted theirs from the job.

use serde_json::json;

use crate::api::meta::Meta;
use crate::decide::plan::Plan;
use crate::model::kueue::names::GATES_ANNOTATION;
use crate::model::kueue::workload::Workload;

pub(crate) fn of(metadata: &Meta) -> Vec<&str> {
    let listed = metadata.annotations.get(GATES_ANNOTATION).into_iter().flat_map(|list| list.split(','));
    listed.map(str::trim).collect()
}

/// Follows only the lifting of a gate, since Kueue refuses to add one to a Workload that exists.
pub(super) fn follow(workload: &Workload, appwrapper: &Meta) -> Option<Plan> {
    let wanted = of(appwrapper);
    let (kept, lifted): (Vec<_>, Vec<_>) = of(&workload.metadata).into_iter().partition(|gate| wanted.contains(gate));
    (!lifted.is_empty()).then(|| {
        let kept = (!kept.is_empty()).then(|| kept.join(","));
        Plan::from(workload.patch(json!({"metadata": {"annotations": {GATES_ANNOTATION: kept}}})))
            .announced("UpdatedWorkload", format!("Lifted the admission gates {}", lifted.join(", ")))
    })
}
