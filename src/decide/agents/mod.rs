//! What agents are told. All of it follows from the stored status, so no verdict is acted on before it is stored.

pub(crate) mod fence;
mod orders;
pub(crate) mod reply;
