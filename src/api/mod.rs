//! What is stored: the AppWrapper, its status, and the names in them.

pub(crate) mod accounts;
mod adopt;
pub(crate) mod appwrapper;
mod attempt;
pub(crate) mod condition;
pub(crate) mod crd;
pub(crate) mod duration;
mod failure;
#[cfg(test)]
mod format_1;
pub(crate) mod indexes;
pub(crate) mod kept_log;
pub(crate) mod meta;
pub(crate) mod names;
pub(crate) mod path;
pub(crate) mod pod_set;
pub(crate) mod quantity;
pub(crate) mod record;
pub(crate) mod status;
pub(crate) mod time_limit;

pub(crate) type Time = chrono::DateTime<chrono::Utc>;
pub(crate) type Strings = std::collections::BTreeMap<String, String>;
