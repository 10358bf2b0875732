//! Text, JSON and YAML helpers.

#[cfg(test)]
pub(crate) mod generated;
pub(crate) mod json;
pub(crate) mod text;
pub(crate) mod yaml;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A panic in one AppWrapper's pass must not take the locks, and so every other AppWrapper, with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but kube and rcgen are built on it here")]
pub(crate) fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Property tests run the same cases every time.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
