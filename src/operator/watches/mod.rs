//! The watches that feed the world.

pub(crate) mod components;
pub(crate) mod karpenter;
pub(crate) mod kueue;
