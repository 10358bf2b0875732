//! Settings from the ConfigMap, and policy from annotations.

pub(crate) mod autoscaler;
pub(crate) mod bind_address;
pub(crate) mod exit_codes;
pub(crate) mod file;
mod grants;
pub(crate) mod installed;
pub(crate) mod namespaces;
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
pub(crate) mod time_limit;
