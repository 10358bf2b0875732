//! What the pass asks of any decider.

use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::config::policy::Policy;
use crate::decide::plan::{Create, Event, Gate, Plan};
use crate::model::error::{ApiError, Result};
use crate::model::request::Write;
use crate::model::ruleset::Ruleset;

/// None if the AppWrapper is gone.
pub(in crate::reconcile) type Subject<'a> = Option<(&'a AppWrapper, &'a Policy)>;

pub(in crate::reconcile) struct Turn<'a, I> {
    pub io: &'a I,
    pub key: &'a Key,
    pub rules: &'a Ruleset,
    pub subject: Subject<'a>,
    /// The deciders before this one have left it so.
    pub gate: Gate,
}

/// How the pass goes on after a decider's request has failed.
pub(in crate::reconcile) enum Recovery {
    AskAgain,
    /// The next decider has its turn, under this plan's gate and timers.
    GoOn(Box<Plan>),
}

pub(in crate::reconcile) trait Decider<I> {
    /// Makes the reads that its plan asks for, but for that of the AppWrapper, until it needs no more.
    async fn plan(&mut self, turn: &Turn<'_, I>) -> Result<Plan>;

    /// Any status of the plan has been stored. Returns whether the rest of it is to be carried out.
    fn stored(&mut self, _: &Plan) -> bool {
        true
    }

    /// The turn's AppWrapper has the status that the plan stored.
    async fn create(&mut self, _: &Turn<'_, I>, _: Create) -> Result<()> {
        Ok(())
    }

    /// What to tell the AppWrapper's owner of a write that failed.
    fn explain(&self, _: &[Write], _: &ApiError) -> Option<Event> {
        None
    }

    fn recover(&mut self, _: &Turn<'_, I>, error: ApiError) -> Result<Recovery> {
        Err(error)
    }
}
