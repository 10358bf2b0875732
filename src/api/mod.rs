//! What users and admins write and read: the AppWrapper, its annotations, and the operator's settings.

pub(crate) mod appwrapper;
pub(crate) mod autoscaler;
pub(crate) mod condition;
#[cfg(test)]
pub(crate) mod crd;
pub(crate) mod duration;
pub(crate) mod exit_codes;
#[cfg(test)]
mod format_1;
pub(crate) mod meta;
pub(crate) mod names;
pub(crate) mod node_rules;
pub(crate) mod path;
pub(crate) mod policy;
pub(crate) mod profile;
pub(crate) mod quantity;
pub(crate) mod scalars;
pub(crate) mod settings;
pub(crate) mod status;

pub(crate) type Time = chrono::DateTime<chrono::Utc>;
pub(crate) type Strings = std::collections::BTreeMap<String, String>;
