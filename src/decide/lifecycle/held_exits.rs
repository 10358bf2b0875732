//! A crash whose container the agent keeps running. It is judged as any other, so it is shown as its pod's trouble.

use std::sync::Arc;

use chrono::SubsecRound;

use super::observation::Observation;
use crate::api::status::Phase;
use crate::model::agents::table::Heard;
use crate::model::pods::group::PodGroup;
use crate::model::pods::pod::{Pod, State};
use crate::model::pods::trouble::Trouble;

/// None if no agent holds one.
pub(super) fn with_held_exits(seen: &Observation) -> Option<PodGroup> {
    let status = &seen.appwrapper.status;
    let failed = |(uid, heard): (&String, &Heard)| {
        let exit = heard.report.held_exit.filter(|exit| exit.code != 0)?;
        let pod = seen.pods.get(&heard.pod).filter(|pod| pod.uid == *uid && pod.state == State::Running)?;
        let is_current = heard.report.attempt_of(pod) == Some(status.attempt.number);
        let trouble = Trouble {
            time: heard.ago(exit.age).trunc_subsecs(0).max(status.attempt.started_at.unwrap_or_default()),
            container: Some(pod.agent()?.container.clone()),
            exit_code: Some(exit.code.into()),
            judged_codes: vec![exit.code.into()],
            held: true,
            ..Trouble::default()
        };
        is_current.then(|| Pod { state: State::Failed, trouble: Some(Box::new(trouble)), ..pod.clone() })
    };
    let may_hold = status.phase == Phase::Running && status.attempt.restartable_from.is_some();
    let failed = Vec::from_iter(seen.agents.iter().take_while(|_| may_hold).filter_map(failed));
    (!failed.is_empty()).then(|| {
        let mut pods = seen.pods.clone();
        failed.into_iter().for_each(|pod| pods.insert(Arc::new(pod)));
        pods
    })
}
