//! Node health: one model for migration, avoidance and the slack queue.

pub(crate) mod avoidance;
mod breaker;
pub(crate) mod departures;
pub(crate) mod flag;
pub(crate) mod fleet;
pub(crate) mod maintenance;
pub(crate) mod mark_labels;
pub(crate) mod marks;
pub(crate) mod node;
pub(crate) mod node_claim;
pub(crate) mod offenders;
pub(crate) mod offer;
mod presets;
pub(crate) mod rules;
pub(crate) mod slices;
