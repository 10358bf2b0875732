//! Gangs under a node autoscaler: shielding them, seeing their nodes go, and finding room for all their pods at once.
//! All decisions, no I/O.

pub(crate) mod claim;
pub(crate) mod departures;
pub(crate) mod gang;
mod offer;
pub(crate) mod protection;
