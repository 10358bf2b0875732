//! The AppWrapper operator. Each module imports only those that the manual's architecture page puts below it.

#[cfg(target_os = "linux")]
mod agent;
mod api;
mod client;
mod config;
mod decide;
#[cfg(test)]
mod layers;
mod model;
mod operator;
mod plugin;
mod reconcile;
#[cfg(test)]
mod reference;
mod runtime;
#[cfg(test)]
mod simulation;
mod util;

#[cfg(target_os = "linux")]
pub use agent::{StandIn, agent_main};
pub use plugin::plugin_main;
pub use runtime::operator_main;
