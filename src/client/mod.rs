//! Talking to the API server: requests with deadlines, discovery, watches and one back-off.

pub(crate) mod backoff;
pub(crate) mod cache;
pub(crate) mod discovery;
pub(crate) mod requests;
pub(crate) mod stored_state;
pub(crate) mod trials;
pub(crate) mod watch;
