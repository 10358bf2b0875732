//! What the lifecycle will decide if nothing happens but the passing of time.

use super::decide::decide;
use super::observation::Observation;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::status::Phase;
use crate::decide::plan::Plan;

/// More than lie between any two things worth telling.
const MOST_STEPS: usize = 8;

pub(crate) struct Forecast {
    pub at: Time,
    /// As the earlier plans have left it.
    pub appwrapper: AppWrapper,
    pub plan: Plan,
}

impl Forecast {
    pub fn phases(&self) -> (Phase, Phase) {
        let before = &self.appwrapper.status;
        (before.phase, self.plan.status.as_ref().unwrap_or(before).phase)
    }
}

/// The plans to come, in order. Only their statuses and timers take effect.
pub(crate) fn plans_ahead(seen: &Observation) -> impl Iterator<Item = Forecast> {
    let forecast = |appwrapper: AppWrapper, at| Forecast {
        plan: decide(&Observation { appwrapper: &appwrapper, now: at, ..*seen }),
        appwrapper,
        at,
    };
    let next = move |last: &Forecast| match last.plan.status.clone() {
        Some(status) => Some(forecast(AppWrapper { status, ..last.appwrapper.clone() }, last.at)),
        None => Some(forecast(last.appwrapper.clone(), last.plan.timers.earliest()?)),
    };
    std::iter::successors(Some(forecast(seen.appwrapper.clone(), seen.now)), next).take(MOST_STEPS)
}
