//! The pass over one AppWrapper. It touches the cluster only through [`io::Io`], so the simulation runs it unchanged.

mod components;
pub(crate) mod io;
mod kept_log;
mod launches;
mod live;
mod logs;
mod observe;
pub(crate) mod pass;
mod placeholders;
pub(crate) mod references;
pub(crate) mod requests;
