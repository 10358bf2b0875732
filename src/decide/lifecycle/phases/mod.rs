//! What each phase writes and asks for. A file calls only into those named before it.

mod decision;

mod history;
mod time_limit;

mod finished_work;
mod leases;
mod spares;
mod supervised;

mod teardown;

mod helpers;
mod in_place;
mod kept_log;
mod leftovers;
mod queued;
mod readiness;
mod sidecars;

mod replacement;

mod ending;
mod refunds;

mod completion;
mod cut_short;
mod expiry;
mod predecessors;
mod restart;
mod start;

mod dispatched;
mod hangs;
mod resetting;
mod rest;
mod running;

pub(super) use decision::Decision;
