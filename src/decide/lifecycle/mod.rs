//! The AppWrapper's lifecycle, as one pure function from an observation to a plan.
//!
//! `diagnosis` says what happened and whose fault it was, `remedy` what to do about that within the budgets, and
//! `phases` writes the result into the plan.

pub(crate) mod component;
mod decide;
mod diagnosis;
mod finding;
pub(crate) mod forecast;
pub(crate) mod observation;
mod ownership;
mod phases;
mod reason;
mod remedy;
#[cfg(test)]
mod scene;
mod view;

pub(crate) use decide::decide;
