//! Taking over from the Go operator or an earlier release, which the tests cannot run: they plant the states it leaves.

mod fixture;
mod released;
mod v0_30;
mod v1_2;
