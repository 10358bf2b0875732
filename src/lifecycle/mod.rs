//! The AppWrapper's lifecycle, as one pure function from an observation to a plan.
//!
//! `diagnosis` says what happened and whose fault it was, `remedy` what to do about that within the budgets, and
//! `phases` writes the result into the plan.

// Facts. They import no rule.
mod deletion;
pub(crate) mod log_search;
mod object;
pub(crate) mod pod;
pub(crate) mod pod_events;
pub(crate) mod pod_group;
mod pod_wire;
pub(crate) mod trouble;

// Rules.
mod decide;
mod diagnosis;
mod finding;
pub(crate) mod observation;
mod phases;
pub(crate) mod plan;
mod reason;
mod remedy;
#[cfg(test)]
mod scene;
mod view;

pub(crate) use decide::decide;
