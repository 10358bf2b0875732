//! Waiting ever longer between tries of something that keeps failing.

use std::time::Duration;

use tracing::{debug, warn};

use crate::model::error::{ApiError, Result};
use crate::util::text::one_line;

pub(crate) const LONGEST: Duration = Duration::from_secs(10);
/// Fewer failures in a row are routine: an expired version, a CRD that is a moment old, a race with an admin's edit.
const WORTH_A_WARNING: u32 = 4;

/// Replace it with the default after a success.
#[derive(Default, PartialEq)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Logs the failure, ever more rarely, and returns how long to wait. `task` completes "cannot".
    pub fn after(&mut self, task: &str, error: &ApiError) -> Duration {
        self.failures = self.failures.saturating_add(1);
        let (failures, words) = (self.failures, one_line(&error.to_string(), 1000));
        if failures >= WORTH_A_WARNING && failures.is_power_of_two() {
            warn!(error = words, failures, "cannot {task}; trying again");
        } else {
            debug!(error = words, failures, "cannot {task}; trying again");
        }
        let pause = Duration::from_millis(100 << failures.min(10)).min(LONGEST);
        // Out of step, so that a server that has just come back is not met by everything at once.
        pause.mul_f64(0.5 + fastrand::f64() / 2.0).max(error.retry_after())
    }

    /// The failures are more than routine.
    pub fn is_persistent(&self) -> bool {
        self.failures >= WORTH_A_WARNING
    }
}

/// Tries until it works.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(task: &str, attempt: impl Fn() -> F) -> T {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Ok(done) => return done,
            Err(error) => tokio::time::sleep(backoff.after(task, &error)).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::error::Refusal;

    #[test]
    fn the_pause_grows_to_a_limit_and_honours_the_server() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..40).map(|_| backoff.after("test", &ApiError::NotLeading)).collect();
        assert!(pauses[0] <= Duration::from_millis(200) && (LONGEST / 2..=LONGEST).contains(&pauses[39]), "{pauses:?}");
        let retry_after = Duration::from_secs(60);
        let busy = ApiError::Refused { refusal: Refusal::TooManyRequests, message: String::new(), retry_after };
        assert_eq!(Backoff::default().after("test", &busy), retry_after);
    }
}
