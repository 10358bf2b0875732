//! Telling the user that slow set-up is under way.

use std::io::{Write, stderr};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(20);

/// Names an activity such as "installing kueue", and again at intervals until `work` is done.
pub fn during<T>(activity: &str, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    report(activity);
    thread::scope(|scope| {
        let (_working, finished) = channel::<()>();
        scope.spawn(move || {
            while finished.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                report(&format!("still {activity} ({} s)", started.elapsed().as_secs()));
            }
        });
        work()
    })
}

fn report(progress: &str) {
    // Unlike eprintln, this gets past the test harness's capture.
    let _ = writeln!(stderr(), "sandbox: {progress}");
}
