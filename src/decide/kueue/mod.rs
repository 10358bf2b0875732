//! Kueue's job side, the duties of its webhook, and the slack queue. All decisions, no I/O.

mod conditions;
pub(crate) mod defaults;
pub(crate) mod desired;
mod dispatch;
pub(crate) mod gates;
pub(crate) mod job_side;
mod matching;
pub(crate) mod observation;
mod pause;
mod projection;
#[cfg(test)]
mod properties;
mod reclaim;
pub(crate) mod relocation;
pub(crate) mod slack;
pub(crate) mod topology;
