//! An AppWrapper's resolved policy: the configuration's defaults under its own annotations.

use chrono::TimeDelta;

use super::exit_codes::{self, ExitCodes};
use super::namespaces::Limits;
use super::pod_failure::OnPodFailure;
use super::profile::Lifetime;
use super::scalars::read_on_or_off;
use super::settings::FaultTolerance;
use super::time_limit::{OnTimeLimit, Warning};
use crate::api::duration::GoDuration;
use crate::api::names::{self, ANNOTATION_PREFIX};
use crate::api::status::{Cause, Status};
use crate::api::{Strings, Time};
use crate::util::text::{nearest, one_line};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Policy {
    pub admission_grace: TimeDelta,
    pub warmup_grace: TimeDelta,
    pub failure_grace: TimeDelta,
    pub retry_limit: i64,
    pub disruption_limit: i64,
    pub forceful_deletion_grace: TimeDelta,
    pub dead_node_deletion_grace: TimeDelta,
    pub deletion_on_failure_grace: TimeDelta,
    pub completion_grace: TimeDelta,
    pub node_flag_grace: TimeDelta,
    pub silent_node_grace: Option<TimeDelta>,
    pub retry_window: Option<TimeDelta>,
    pub stable_run: Option<TimeDelta>,
    pub success_ttl: TimeDelta,
    pub progress_timeout: Option<TimeDelta>,
    pub capacity_timeout: Option<GoDuration>,
    pub ttl_after_finished: Option<TimeDelta>,
    restart_attempt: i64,
    pub capture_log_tail: bool,
    pub keep_logs: bool,
    pub avoid_failed_nodes: bool,
    pub on_pod_failure: OnPodFailure,
    pub honors_do_not_retry: bool,
    pub paused: bool,
    pub agent: bool,
    /// Only lines that match this regular expression count as progress.
    pub progress_pattern: Option<String>,
    /// The program keeps an old attempt's writes from doing harm, so no successor waits for one to stop.
    pub fenced: bool,
    pub restarts_in_place: bool,
    /// The time that the other ranks have to stop after a crash or a hang, before a restart in place.
    pub restart_grace: TimeDelta,
    pub spares: i64,
    pub retry_pause: TimeDelta,
    pub(super) retry_pause_growth: f64,
    pub(super) longest_pause: TimeDelta,
    pub ceiling: TimeDelta,
    pub time_limit: Option<TimeDelta>,
    pub time_limit_signal: Warning,
    pub on_time_limit: OnTimeLimit,
    /// The names of the AppWrappers that must succeed first.
    pub after: Vec<String>,
    pub cancelled: bool,
    /// The name of a receiver.
    pub notify: Option<String>,
    /// How often its templates have been edited.
    pub revision: i64,
    /// For pods that name none.
    pub termination_grace: Option<GoDuration>,
    pub maxima: Limits,
    terminal_exit_codes: ExitCodes,
    retryable_exit_codes: ExitCodes,
}

impl Policy {
    pub fn new(defaults: &FaultTolerance, annotations: &Strings) -> Self {
        let revision = annotations.get(names::REVISION).and_then(|count| count.parse::<i32>().ok());
        Self { revision: revision.unwrap_or(0).into(), ..Self::read(defaults, &mut Reader::new(annotations)) }
    }

    /// For the settings that have no default in the configuration.
    pub fn of_annotations(annotations: &Strings) -> Self {
        Self::new(&FaultTolerance::default(), annotations)
    }

    /// One sentence for each annotation of ours that is malformed or unknown.
    pub fn warnings(annotations: &Strings) -> Vec<String> {
        let mut reader = Reader::new(annotations);
        Self::read(&FaultTolerance::default(), &mut reader);
        reader.finish()
    }

    /// The short names of the annotations that it reads.
    #[cfg(test)]
    pub fn annotation_names() -> Vec<&'static str> {
        let none = Strings::new();
        let mut reader = Reader::new(&none);
        Self::read(&FaultTolerance::default(), &mut reader);
        reader.known
    }

    fn read(defaults: &FaultTolerance, reader: &mut Reader) -> Self {
        let ceiling = defaults.grace_period_ceiling.0;
        let clamp = |period: GoDuration| period.0.min(ceiling).max(TimeDelta::zero());
        let retry_limit = reader.count("retryLimit").unwrap_or(defaults.retry_limit.into());
        let never_twice = (retry_limit == 0).then_some(0);
        let unless_off = |period: TimeDelta| Some(period).filter(|period| *period > TimeDelta::zero());
        let mut period = |name, default| clamp(reader.duration(name).unwrap_or(default));
        let failure_grace = period("failureGracePeriodDuration", defaults.failure_grace_period);
        Self {
            admission_grace: period("admissionGracePeriodDuration", defaults.admission_grace_period),
            warmup_grace: period("warmupGracePeriodDuration", defaults.warmup_grace_period),
            failure_grace,
            forceful_deletion_grace: period("forcefulDeletionGracePeriodDuration", defaults.deletion_grace_period),
            dead_node_deletion_grace: period(
                "deadNodeDeletionGracePeriodDuration",
                defaults.dead_node_deletion_grace_period,
            ),
            silent_node_grace: unless_off(period("silentNodeGracePeriodDuration", defaults.silent_node_grace_period)),
            stable_run: unless_off(period("stableRunDuration", defaults.stable_run)),
            deletion_on_failure_grace: period(
                "deletionOnFailureGracePeriodDuration",
                defaults.deletion_on_failure_grace_period,
            ),
            completion_grace: period("completionGracePeriodDuration", defaults.completion_grace_period),
            node_flag_grace: period("nodeFlagGracePeriodDuration", defaults.node_flag_grace_period).min(failure_grace),
            progress_timeout: unless_off(period("progressTimeoutDuration", defaults.progress_timeout)),
            restart_grace: period("restartGracePeriodDuration", GoDuration(TimeDelta::seconds(5))),
            retry_pause: period("retryPausePeriodDuration", defaults.reset_pause),
            retry_window: unless_off(reader.duration("retryWindowDuration").unwrap_or(defaults.retry_window).0),
            success_ttl: (reader.duration("successTTLDuration").filter(|ttl| ttl.0 > TimeDelta::zero()))
                .map_or(defaults.success_ttl_ceiling, |ttl| ttl.min(defaults.success_ttl_ceiling))
                .0,
            capacity_timeout: reader
                .duration("capacityTimeoutDuration")
                .filter(|timeout| timeout.0 > TimeDelta::zero()),
            ttl_after_finished: unless_off(reader.limit("ttlAfterFinishedDuration", defaults.ttl_after_finished)),
            restart_attempt: reader.count("restartAttempt").unwrap_or(0),
            retry_limit,
            disruption_limit: reader
                .count("disruptionLimit")
                .or(never_twice)
                .unwrap_or(defaults.disruption_limit.into()),
            retry_pause_growth: reader.factor("retryPauseGrowthFactor").unwrap_or(defaults.retry_pause_growth_factor),
            capture_log_tail: reader.switch("captureLogTail").unwrap_or(defaults.capture_log_tail),
            keep_logs: reader.switch("keepLogs").unwrap_or(defaults.keep_logs),
            avoid_failed_nodes: reader.switch("avoidFailedNodes").unwrap_or(defaults.avoid_failed_nodes),
            on_pod_failure: reader.read("onPodFailure", str::parse).unwrap_or(defaults.on_pod_failure),
            honors_do_not_retry: reader.switch("honorDoNotRetry").unwrap_or(defaults.honor_do_not_retry),
            paused: reader.switch("paused").unwrap_or(false),
            agent: reader
                .read("agent", |text| read_on_or_off(text).ok_or("\"on\" or \"off\""))
                .unwrap_or(defaults.agent),
            progress_pattern: (reader.read("progressPattern", |text| progress_pattern(text).map(|_| text.to_owned())))
                .filter(|pattern| !pattern.is_empty()),
            fenced: reader.switch("fenced").unwrap_or(false),
            restarts_in_place: reader.switch("restartInPlace").unwrap_or(false),
            spares: reader.count("spares").unwrap_or(0),
            terminal_exit_codes: reader.exit_codes("terminalExitCodes"),
            retryable_exit_codes: reader.exit_codes("retryableExitCodes"),
            time_limit: unless_off(reader.limit("timeLimitDuration", defaults.time_limit)),
            time_limit_signal: reader.read("timeLimitSignal", str::parse).unwrap_or(defaults.time_limit_signal),
            on_time_limit: reader.read("onTimeLimit", str::parse).unwrap_or(defaults.on_time_limit),
            after: names_in(reader.text("after").unwrap_or_default()).map(str::to_owned).collect(),
            cancelled: reader.switch("cancelled").unwrap_or(false),
            notify: Some(reader.text("notify").unwrap_or(&defaults.notify).to_owned()).filter(|name| !name.is_empty()),
            revision: 0,
            termination_grace: None,
            maxima: Limits::default(),
            longest_pause: ceiling,
            ceiling,
        }
    }

    /// The job's owner has asked for this attempt to end, or has edited what it runs.
    pub fn restarts(&self, status: &Status) -> bool {
        status.attempt.number > 0 && (self.restart_attempt == status.attempt.number || self.is_edited(status))
    }

    /// The templates have changed since the attempt's pods were made.
    pub fn is_edited(&self, status: &Status) -> bool {
        self.revision != status.attempt.revision
    }

    /// How much of a cause's limit is used up.
    pub fn used(&self, cause: Cause, status: &Status, now: Time) -> i64 {
        status.charges_since(cause, self.retry_window.map_or(Time::MIN_UTC, |window| now - window))
    }

    pub fn has_exit_code_rules(&self) -> bool {
        !self.terminal_exit_codes.is_empty() || !self.retryable_exit_codes.is_empty()
    }

    pub fn lists_as_terminal(&self, code: i32) -> bool {
        code != 0 && self.terminal_exit_codes.contains(code)
    }

    /// A container that ends with `code` rules out a retry.
    pub fn is_terminal(&self, code: i32) -> bool {
        let retryable = self.retryable_exit_codes.is_empty() || self.retryable_exit_codes.contains(code);
        self.lists_as_terminal(code) || (code != 0 && !retryable)
    }
}

/// A name that no AppWrapper can have is kept too, so that a typing error starts nothing early.
pub(crate) fn names_in(list: &str) -> impl Iterator<Item = &str> {
    list.split(|character: char| character == ',' || character.is_whitespace()).filter(|name| !name.is_empty())
}

pub(crate) fn progress_pattern(text: &str) -> Result<regex::bytes::Regex, &'static str> {
    let compiled =
        (text.len() <= 256).then(|| regex::bytes::RegexBuilder::new(text).unicode(false).size_limit(64 << 10).build());
    compiled.and_then(Result::ok).ok_or("a short regular expression")
}

/// What a component's own annotations say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ComponentPolicy {
    pub auxiliary: bool,
    pub spare: bool,
    pub on_pod_failure: Option<OnPodFailure>,
    pub min_pods: Option<i64>,
    pub lifetime: Option<Lifetime>,
}

impl ComponentPolicy {
    pub fn new(annotations: &Strings) -> Self {
        Self::read(&mut Reader::new(annotations))
    }

    /// One sentence for each annotation of ours that is malformed or unknown.
    pub fn warnings(annotations: &Strings) -> Vec<String> {
        let mut reader = Reader::new(annotations);
        Self::read(&mut reader);
        reader.finish()
    }

    fn read(reader: &mut Reader) -> Self {
        let at_least_one = |text: &str| text.parse::<i32>().ok().filter(|count| *count > 0).map(i64::from);
        let auxiliary = reader.switch("auxiliary").unwrap_or(false);
        Self {
            auxiliary,
            spare: reader.switch("spare").unwrap_or(false) && auxiliary,
            on_pod_failure: reader.read("onPodFailure", str::parse),
            min_pods: reader.read("minPods", |text| at_least_one(text).ok_or("a whole number of at least 1")),
            lifetime: reader.read("lifetime", str::parse),
        }
    }
}

/// Reads "true" or "false", in any case.
pub(crate) fn switch(text: &str) -> Option<bool> {
    text.trim().to_lowercase().parse().ok()
}

/// Reads annotations by their short names, and keeps track of what it was asked for and could not read.
struct Reader<'a> {
    annotations: Vec<(&'a str, &'a str)>,
    known: Vec<&'static str>,
    warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    fn new(annotations: &'a Strings) -> Self {
        let settings = annotations.iter().filter(|(key, _)| !names::BOOKKEEPING.contains(&key.as_str()));
        let annotations =
            settings.filter_map(|(key, value)| Some((key.strip_prefix(ANNOTATION_PREFIX)?, value.trim()))).collect();
        Self { annotations, known: Vec::new(), warnings: Vec::new() }
    }

    fn text(&mut self, name: &'static str) -> Option<&'a str> {
        self.known.push(name);
        self.annotations.iter().find(|(key, _)| *key == name).map(|(_, value)| *value)
    }

    fn warn(&mut self, name: &str, value: &str, form: &str, consequence: &str) {
        let value = one_line(value, 40);
        self.warnings.push(format!("annotation {ANNOTATION_PREFIX}{name}: \"{value}\" is not {form}; {consequence}"));
    }

    /// Nothing is ended or deleted sooner than its owner may have meant.
    fn limit(&mut self, name: &'static str, default: GoDuration) -> TimeDelta {
        let Some(value) = self.text(name) else { return default.0 };
        let limit = value.parse::<GoDuration>().map_err(|form| self.warn(name, value, form, "that time never comes"));
        limit.unwrap_or_default().0
    }

    fn read<T>(&mut self, name: &'static str, parse: impl Fn(&str) -> Result<T, &'static str>) -> Option<T> {
        let value = self.text(name)?;
        parse(value).map_err(|form| self.warn(name, value, form, "the default applies")).ok()
    }

    fn duration(&mut self, name: &'static str) -> Option<GoDuration> {
        self.read(name, str::parse)
    }

    fn count(&mut self, name: &'static str) -> Option<i64> {
        self.read(name, |text| {
            text.parse::<i32>().map(|count| count.max(0).into()).or(Err("a whole number such as \"3\""))
        })
    }

    fn factor(&mut self, name: &'static str) -> Option<f64> {
        let growing = |factor: &f64| (1.0..f64::INFINITY).contains(factor);
        self.read(name, |text| text.parse().ok().filter(growing).ok_or("a number of at least 1, such as \"1.5\""))
    }

    fn switch(&mut self, name: &'static str) -> Option<bool> {
        self.read(name, |text| switch(text).ok_or("\"true\" or \"false\""))
    }

    fn exit_codes(&mut self, name: &'static str) -> ExitCodes {
        let value = self.text(name).unwrap_or_default();
        value.parse().unwrap_or_else(|readable| {
            self.warn(name, value, exit_codes::FORM, "its unreadable items are ignored");
            readable
        })
    }

    fn finish(mut self) -> Vec<String> {
        for (name, _) in self.annotations.iter().filter(|(name, _)| !self.known.contains(name)) {
            let of_components = [names::AUXILIARY, names::MIN_PODS, names::LIFETIME];
            let hint = if of_components.iter().any(|key| key.strip_prefix(ANNOTATION_PREFIX) == Some(name)) {
                "it belongs in a component's annotations".to_owned()
            } else {
                let near = nearest(name, self.known.iter().copied());
                near.map_or("the manual lists the known ones".into(), |near| format!("did you mean {near}?"))
            };
            self.warnings.push(format!("annotation {ANNOTATION_PREFIX}{name} is unknown and has no effect; {hint}"));
        }
        self.warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotations(pairs: &[(&str, &str)]) -> Strings {
        pairs.iter().map(|(name, value)| (format!("{ANNOTATION_PREFIX}{name}"), value.to_string())).collect()
    }

    fn policy(pairs: &[(&str, &str)]) -> Policy {
        Policy::new(&FaultTolerance::default(), &annotations(pairs))
    }

    #[test]
    fn periods_are_clamped_and_the_success_ttl_can_only_shrink() {
        let policy = policy(&[
            ("warmupGracePeriodDuration", "48h"),
            ("failureGracePeriodDuration", " -5s "),
            ("successTTLDuration", "9999h"),
        ]);
        assert_eq!(policy.warmup_grace, TimeDelta::hours(24));
        assert_eq!((policy.failure_grace, policy.node_flag_grace), (TimeDelta::zero(), TimeDelta::zero()));
        assert_eq!(policy.success_ttl, TimeDelta::days(7));
    }

    #[test]
    fn a_job_that_must_never_run_twice_has_no_disruption_budget_unless_it_asks() {
        assert_eq!(policy(&[]).disruption_limit, 20);
        assert_eq!(policy(&[("retryLimit", "0")]).disruption_limit, 0);
        assert_eq!(policy(&[("retryLimit", "0"), ("disruptionLimit", "2")]).disruption_limit, 2);
    }

    #[test]
    fn a_switch_that_is_gone_draws_a_warning_and_changes_nothing() {
        for pair in [
            ("waitForNodeFlag", "true"),
            ("honorTerminationGracePeriod", "false"),
            ("waitForObstacles", "false"),
            ("onPodFailure", "resetAfterGrace"),
        ] {
            assert_eq!((policy(&[pair]), Policy::warnings(&annotations(&[pair])).len()), (policy(&[]), 1), "{pair:?}");
        }
    }

    #[test]
    fn a_limit_that_cannot_be_read_ends_and_deletes_nothing() {
        let minute = GoDuration::seconds(60);
        let defaults = FaultTolerance { ttl_after_finished: minute, time_limit: minute, ..Default::default() };
        for (value, seconds) in [(None, Some(60)), (Some("2m"), Some(120)), (Some("30d"), None), (Some("0s"), None)] {
            let pairs = value.map(|it| [("ttlAfterFinishedDuration", it), ("timeLimitDuration", it)]);
            let policy = Policy::new(&defaults, &annotations(pairs.as_slice().as_flattened()));
            let limits = [policy.ttl_after_finished, policy.time_limit].map(|it| it.map(|it| it.num_seconds()));
            assert_eq!(limits, [seconds; 2], "{value:?}");
        }
    }

    #[test]
    fn exit_codes_outside_the_retryable_list_are_terminal() {
        let policy = policy(&[("terminalExitCodes", "3, 42"), ("retryableExitCodes", "1-50")]);
        assert_eq!([0, 1, 42, 51].map(|code| policy.is_terminal(code)), [false, false, true, true]);
    }

    #[test]
    fn mistakes_are_named_and_fall_back_to_the_default() {
        let pairs = [("retryPausePeriodDuration", "90"), ("retrylimits", "1")];
        assert_eq!(policy(&pairs), policy(&[]));
        let warnings = Policy::warnings(&annotations(&pairs));
        assert!(warnings[0].contains("retryPausePeriodDuration: \"90\" is not a duration with a unit"), "{warnings:?}");
        assert!(warnings[1].ends_with("did you mean retryLimit?"), "{warnings:?}");
    }
}
