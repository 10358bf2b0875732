//! Talking to the API server: requests with deadlines, discovery, and watched caches. It knows nothing of AppWrappers.

pub(crate) mod cache;
pub(crate) mod discovery;
pub(crate) mod requests;
