//! `kubectl appwrapper`, through the real kubectl, as an admin and as a member of one team.

mod admin;
mod connection;
mod control;
mod habits;
mod logs;
mod manual;
mod picture;
mod report;
mod samples;
pub mod shell;
mod status;
mod validate;
mod wrap;
