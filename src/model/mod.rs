//! Facts about pods, components, nodes and Workloads, and the indexed world that holds them.

pub(crate) mod components;
pub(crate) mod gang;
pub(crate) mod kueue;
pub(crate) mod nodes;
pub(crate) mod pods;
pub(crate) mod resource;
pub(crate) mod store;
