//! Facts about pods, components, nodes and Workloads, and the indexed world that holds them.

pub(crate) mod agents;
pub(crate) mod by_owner;
pub(crate) mod components;
pub(crate) mod error;
pub(crate) mod gang;
pub(crate) mod history;
pub(crate) mod inquiry;
pub(crate) mod kueue;
pub(crate) mod node_leases;
pub(crate) mod nodes;
pub(crate) mod patch;
pub(crate) mod pipeline;
pub(crate) mod pods;
pub(crate) mod request;
pub(crate) mod resource;
pub(crate) mod ruleset;
pub(crate) mod store;
pub(crate) mod wakeups;
pub(crate) mod world;
