//! The agent's own side of the protocol, around a program that only pretends to run. Simulated nodes use it.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::link;
use super::state::{Memory, Shared, now};
use crate::model::agents::injection::Setup;

/// The agent talks to the operator until this is dropped.
pub struct StandIn(Arc<Shared>);

impl StandIn {
    /// `setup` is the pod's `APPWRAPPER_AGENT`. `tell` hears whether the program runs, each time that changes, and its
    /// attempt unless that is the pod's own.
    pub fn start(
        setup: &str,
        token: String,
        time_to_stop: Duration,
        mut tell: impl FnMut(bool, Option<i64>) + Send + 'static,
    ) -> Result<Self> {
        let (setup, shared): (Setup, _) = (serde_json::from_str(setup)?, Arc::new(Shared::default()));
        shared.lock().memory = Memory::first(&setup);
        let (handle, mut runs) = (Self(shared.clone()), false);
        thread::Builder::new().spawn(move || {
            let act = || {
                let mut state = shared.lock();
                // Every witness vouches.
                for terms in Vec::from_iter(state.memory.lease.to_ask(now()).cloned()) {
                    state.memory.lease.take_answer(&terms, now());
                }
                let must_run = !state.memory.halted && !state.memory.stopped && state.held_exit.is_none();
                let attempt = state.memory.run.as_ref().map(|run| run.attempt);
                drop(state);
                if std::mem::replace(&mut runs, must_run) != must_run {
                    thread::sleep(if must_run { Duration::ZERO } else { time_to_stop });
                    tell(must_run, attempt);
                    shared.lock().has_news |= !must_run;
                }
                shared.lock().empty_since = (!must_run).then(now);
                Arc::strong_count(&shared) > 1
            };
            link::talk(&shared, &setup, || Ok(token.clone()), act);
        })?;
        Ok(handle)
    }

    /// The agent is under orders to hold a crash.
    pub fn is_armed(&self) -> bool {
        now() < self.0.lock().held_until
    }

    /// Makes the program fail with this code.
    pub fn crash(&self, code: u8) {
        self.0.change(|state| (state.held_exit, state.has_news) = (Some((code, now())), true));
    }
}
