//! What pods say of themselves.

pub(crate) mod deletion;
#[cfg(test)]
pub(crate) mod fixtures;
pub(crate) mod group;
pub(crate) mod holdup;
pub(crate) mod index;
pub(crate) mod inside;
pub(crate) mod intervention;
pub(crate) mod log_search;
pub(crate) mod pod;
pub(crate) mod stops;
pub(crate) mod trouble;
pub(crate) mod wire;
