//! What the webhooks change and what they refuse. All decisions, no I/O.

pub(crate) mod findings;
pub(crate) mod mutate;
pub(crate) mod patch;
pub(crate) mod pod_fields;
mod submitted;
pub(crate) mod validate;
