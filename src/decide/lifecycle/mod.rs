//! The AppWrapper's lifecycle, as one pure function from an observation to a plan.
//!
//! `diagnosis` says what happened and whose fault it was, `roles` the least that mends it, and `budgets` how far that
//! must climb. `phases` writes the result into the plan.

mod budgets;
pub(crate) mod component;
mod decide;
mod diagnosis;
mod finding;
pub(crate) mod forecast;
mod held_exits;
pub(crate) mod observation;
mod ownership;
mod phases;
mod reason;
pub(crate) mod roles;
mod roster;
#[cfg(test)]
mod scene;
mod upkeep;
mod view;
mod work;
mod writers;

pub(crate) use decide::decide;
pub(crate) use upkeep::{Upkeep, release_all, upkeep};
