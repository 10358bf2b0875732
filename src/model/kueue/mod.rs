//! Kueue's objects, cut down to what decisions read.

pub(crate) mod assignments;
pub(crate) mod carried;
pub(crate) mod catalog;
pub(crate) mod hosts;
pub(crate) mod index;
pub(crate) mod names;
pub(crate) mod parents;
pub(crate) mod version;
pub(crate) mod workload;
