//! The AppWrapper operator. Each module imports only those that the manual's architecture page puts below it.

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

pub use plugin::plugin_main;
pub use runtime::operator_main;
