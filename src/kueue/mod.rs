//! Kueue's job side, the duties of its webhook, and the slack queue. All decisions, no I/O.

pub(crate) mod assignments;
pub(crate) mod catalog;
mod conditions;
pub(crate) mod defaults;
mod desired;
mod gates;
pub(crate) mod job_side;
mod matching;
pub(crate) mod names;
pub(crate) mod parents;
mod pause;
mod projection;
#[cfg(test)]
mod properties;
pub(crate) mod slack;
pub(crate) mod step;
mod topology;
pub(crate) mod version;
pub(crate) mod workload;
