//! Flags for the annotations that people set most.

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::api::Strings;
use crate::api::names::ANNOTATION_PREFIX;
use crate::config::policy::Policy;
use crate::plugin::duration::without_days;

#[derive(Args)]
#[command(next_help_heading = "Policy (a TIME is like 90s, 1h30m or 7d, CODES like 3,64-78)")]
pub(super) struct PolicyFlags {
    /// The longest that one admission may last
    #[arg(long, value_name = "TIME")]
    time_limit: Option<String>,
    /// A warning before that, such as USR1@5m
    #[arg(long, value_name = "SIG@TIME")]
    time_limit_signal: Option<String>,
    /// At the limit, fail or requeue
    #[arg(long, value_name = "ACTION")]
    on_time_limit: Option<String>,
    /// Wait for these AppWrappers to succeed
    #[arg(long, value_name = "NAMES")]
    after: Option<String>,
    /// Tell this receiver of ends and resets
    #[arg(long, value_name = "NAME")]
    notify: Option<String>,
    /// Keep the sound pods at a fault
    #[arg(long)]
    restart_in_place: bool,
    /// Nodes to hold for that
    #[arg(long, value_name = "N", requires = "restart_in_place")]
    spares: Option<String>,
    /// Retries after the job's own failures
    #[arg(long, value_name = "N")]
    retry_limit: Option<String>,
    /// Restarts after node faults and evictions
    #[arg(long, value_name = "N")]
    disruption_limit: Option<String>,
    /// reset the job, or replace the pod
    #[arg(long, value_name = "ACTION")]
    on_pod_failure: Option<String>,
    /// The wait before a retry
    #[arg(long, value_name = "TIME")]
    retry_pause: Option<String>,
    /// How long pods may take to start
    #[arg(long, value_name = "TIME")]
    warmup_grace: Option<String>,
    /// How long a failed pod is tolerated
    #[arg(long, value_name = "TIME")]
    failure_grace: Option<String>,
    /// Silence in the logs that counts as a hang
    #[arg(long, value_name = "TIME")]
    progress_timeout: Option<String>,
    /// Keep a failed job's pods for debugging
    #[arg(long, value_name = "TIME")]
    keep_failed: Option<String>,
    /// Never retry after these
    #[arg(long, value_name = "CODES")]
    terminal_exit_codes: Option<String>,
    /// Retry only after these
    #[arg(long, value_name = "CODES")]
    retryable_exit_codes: Option<String>,
    /// Put a failed pod's last lines in status
    #[arg(long)]
    capture_log_tail: bool,
    /// Any annotation, by its short name
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
}

impl PolicyFlags {
    pub fn annotations(&self) -> Result<Strings> {
        let flags = [
            ("timeLimitDuration", self.time_limit.as_deref()),
            ("timeLimitSignal", self.time_limit_signal.as_deref()),
            ("onTimeLimit", self.on_time_limit.as_deref()),
            ("after", self.after.as_deref()),
            ("notify", self.notify.as_deref()),
            ("restartInPlace", self.restart_in_place.then_some("true")),
            ("spares", self.spares.as_deref()),
            ("retryLimit", self.retry_limit.as_deref()),
            ("disruptionLimit", self.disruption_limit.as_deref()),
            ("onPodFailure", self.on_pod_failure.as_deref()),
            ("retryPausePeriodDuration", self.retry_pause.as_deref()),
            ("warmupGracePeriodDuration", self.warmup_grace.as_deref()),
            ("failureGracePeriodDuration", self.failure_grace.as_deref()),
            ("progressTimeoutDuration", self.progress_timeout.as_deref()),
            ("deletionOnFailureGracePeriodDuration", self.keep_failed.as_deref()),
            ("terminalExitCodes", self.terminal_exit_codes.as_deref()),
            ("retryableExitCodes", self.retryable_exit_codes.as_deref()),
            ("captureLogTail", self.capture_log_tail.then_some("true")),
        ];
        let mut pairs: Vec<_> = flags.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        for pair in &self.set {
            pairs.push(pair.split_once('=').with_context(|| format!("--set {pair}: expected NAME=VALUE"))?);
        }
        let stored =
            |name: &str, value: &str| if name.ends_with("Duration") { without_days(value) } else { value.into() };
        let annotations = pairs
            .into_iter()
            .map(|(name, value)| (format!("{ANNOTATION_PREFIX}{name}"), stored(name, value)))
            .collect();
        // The webhook only warns, for the sake of old manifests. A new one should be right.
        let mistakes = Policy::warnings(&annotations);
        let mistakes: Vec<&str> =
            mistakes.iter().map(|mistake| mistake.trim_end_matches("; the default applies")).collect();
        ensure!(mistakes.is_empty(), "{}", mistakes.join("\n").replace(&format!("annotation {ANNOTATION_PREFIX}"), ""));
        Ok(annotations)
    }
}
