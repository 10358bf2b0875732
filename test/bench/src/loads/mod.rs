//! One file for each load.

pub mod burst;
pub mod churn;
pub mod footprint;
pub mod large;
pub mod neighbour;
pub mod recovery;
pub mod scale;
