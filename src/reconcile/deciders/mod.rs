//! The three deciders, each with its own reads and memory. The pass knows them only through [`Decider`].

pub(super) mod gang_capacity;
pub(super) mod job_side;
pub(super) mod lifecycle;
mod turn;

pub(super) use turn::{Decider, Recovery, Subject, Turn};
