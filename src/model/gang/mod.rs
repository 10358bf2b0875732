//! The room that gangs hold: placeholders, fences and turns.

pub(crate) mod fence;
pub(crate) mod placeholder;
pub(crate) mod reservations;
pub(crate) mod turns;
