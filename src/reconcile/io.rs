//! All that a pass needs from outside.

use std::ops::DerefMut;
use std::time::Duration;

use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::status::{Cause, Status};
use crate::decide::plan::Event;
use crate::model::error::Result;
use crate::model::request::{Collection, Query, Write};
use crate::model::resource::Raw;
use crate::model::world::World;

pub(crate) trait Io {
    fn now(&self) -> Time;

    /// For generated names.
    fn random(&self) -> u64;

    /// A lock, which must be given back before the next call.
    fn world(&self) -> impl DerefMut<Target = World>;

    /// Watches the collection from now on. Returns whether the world holds it whole.
    async fn watch(&self, collection: &Collection) -> Result<bool>;

    /// Asks the API server itself. Each object is decoded as it arrives, and what does not exist gives none.
    async fn read<T>(&self, query: Query, decode: impl Fn(&str) -> serde_json::Result<T>) -> Result<Vec<T>>;

    /// Returns the reply, which is None only for a delete of what did not exist.
    async fn write(&self, write: &Write) -> Result<Option<Raw>>;

    async fn sleep(&self, pause: Duration);

    fn report(&self, about: &AppWrapper, report: Report);
}

pub(crate) enum Report<'a> {
    Event(&'a Event),
    /// This status has replaced the AppWrapper's.
    Stored(&'a Status),
    PodReplaced(Cause),
    /// The AppWrapper's record waits for this receiver to be told of it.
    Recorded {
        receiver: &'a str,
    },
}
