//! The pass over one AppWrapper. It touches the cluster only through [`io::Io`], so the simulation runs it unchanged.

mod components;
mod deciders;
mod handover;
mod history;
mod inquiry;
pub(crate) mod io;
mod kept_log;
mod launches;
mod live;
mod logs;
pub(crate) mod pass;
mod placeholders;
pub(crate) mod references;
pub(crate) mod requests;
mod runtimes;
mod stops;
