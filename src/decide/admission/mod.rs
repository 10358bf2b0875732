//! What the webhooks change and what they refuse. All decisions, no I/O.

mod coverage;
mod edits;
pub(crate) mod findings;
mod generated;
mod grants;
pub(crate) mod limits;
pub(crate) mod mutate;
pub(crate) mod patch;
pub(crate) mod pod_fields;
mod queueing;
mod quota;
pub(crate) mod review;
mod shapes;
mod spares;
pub(crate) mod spelling;
mod submitted;
pub(crate) mod validate;
