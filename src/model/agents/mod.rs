//! The agents that run inside pods: how they get there, what they say, and what the leader has heard from them.

pub(crate) mod injection;
pub(crate) mod lease;
pub(crate) mod protocol;
pub(crate) mod table;
