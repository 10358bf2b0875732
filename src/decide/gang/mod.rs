//! A Kueue admission check that holds a gang back until there is room for every pod.
//!
//! A placeholder stands in for each pod, so the autoscaler and the scheduler do the packing. Once all of them run,
//! their nodes are fenced and they give way to the real pods. Nothing is remembered but what the cluster shows.

pub(crate) mod backoff;
pub(crate) mod check;
mod collect;
pub(crate) mod decide;
pub(crate) mod explanation;
mod peers;
#[cfg(test)]
mod properties;
pub(crate) mod shape;
#[cfg(test)]
mod tests;
