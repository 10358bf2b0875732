//! Wrapped resources: what kinds they are, which pods they make, and what is added to them.

pub(crate) mod affinity;
pub(crate) mod batches;
pub(crate) mod devices;
pub(crate) mod edits;
pub(crate) mod grace;
pub(crate) mod kinds;
pub(crate) mod lifetime;
pub(crate) mod object;
pub(crate) mod obstacle;
pub(crate) mod own_claims;
pub(crate) mod pod_sets;
pub(crate) mod prerequisites;
pub(crate) mod protection;
mod ray;
pub(crate) mod references;
pub(crate) mod rename;
pub(crate) mod render;
pub(crate) mod requests;
pub(crate) mod resolve;
pub(crate) mod runtime_copy;
pub(crate) mod shape;
pub(crate) mod spares;
mod spark;
mod trainer;
pub(crate) mod trials;
