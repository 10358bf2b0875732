//! Settings from the ConfigMap, and policy from annotations.

pub(crate) mod autoscaler;
pub(crate) mod bind_address;
pub(crate) mod exit_codes;
pub(crate) mod file;
pub(crate) mod installed;
pub(crate) mod node_rules;
mod older_keys;
pub(crate) mod parse;
mod pauses;
pub(crate) mod pod_failure;
pub(crate) mod policy;
pub(crate) mod profile;
pub(crate) mod reload;
pub(crate) mod scalars;
pub(crate) mod settings;
