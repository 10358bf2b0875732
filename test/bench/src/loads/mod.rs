//! One file for each load.

pub mod agent;
pub mod agents;
pub mod burst;
pub mod churn;
pub mod comeback;
pub mod failures;
pub mod footprint;
pub mod gangs;
pub mod goodput;
pub mod history;
pub mod in_place;
pub mod large;
pub mod neighbour;
pub mod recovery;
pub mod scale;
