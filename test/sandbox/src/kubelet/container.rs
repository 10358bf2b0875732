//! The life of one simulated container.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use super::log::Log;
use super::script::Script;
use crate::json::text;

pub type Time = DateTime<Utc>;

pub const KILLED: i32 = 137;
const STATUS_UNKNOWN: &str = "ContainerStatusUnknown";
const NOT_LOCATED: &str = "The container could not be located when the pod was terminated";
const FIRST_BACK_OFF_SECONDS: i64 = 10;
const LONGEST_BACK_OFF_SECONDS: i64 = 300;

pub fn timestamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Init,
    Sidecar,
    Main,
}

/// A reason and its message.
#[derive(Clone)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

enum State {
    Waiting(Option<Cause>),
    Running { since: Time },
    BackingOff { until: Time },
    Ended,
}

struct Exit {
    code: i32,
    reason: String,
    message: String,
    /// When it started and finished. Unknown if the kubelet lost it.
    times: Option<(Time, Time)>,
}

pub struct Container {
    pub name: String,
    pub role: Role,
    pub log: Log,
    image: String,
    script: Script,
    restart_policy: String,
    log_as_message: bool,
    state: State,
    restarts: u32,
    /// The end of the current run if it has ended, else of the one before.
    last_exit: Option<Exit>,
    exit_before_last: Option<Exit>,
}

impl Container {
    pub fn new(spec: &Value, role: Role, pod_restart_policy: &str) -> Self {
        let mut script = Script::of(spec);
        let mut restart_policy = spec["restartPolicy"].as_str().unwrap_or(pod_restart_policy);
        if role == Role::Init {
            // One that waits for something real, as PyTorchJob's does, passes at once.
            if !spec.to_string().contains("sleep infinity") {
                script.duration.get_or_insert_default();
            }
            if restart_policy == "Always" {
                restart_policy = "OnFailure";
            }
        }
        Self {
            name: text(&spec["name"]).to_owned(),
            image: text(&spec["image"]).to_owned(),
            restart_policy: restart_policy.to_owned(),
            log_as_message: spec["terminationMessagePolicy"] == "FallbackToLogsOnError",
            log: Log::default(),
            state: State::Waiting(None),
            restarts: 0,
            last_exit: None,
            exit_before_last: None,
            role,
            script,
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.state, State::Waiting(_))
    }

    /// Its exit code, once it has ended for good.
    pub fn outcome(&self) -> Option<i32> {
        self.last_exit.as_ref().filter(|_| matches!(self.state, State::Ended)).map(|exit| exit.code)
    }

    /// When it next changes by itself.
    pub fn deadline(&self) -> Option<Time> {
        match self.state {
            State::Running { since } => Some(since + self.script.duration?),
            State::BackingOff { until } => Some(until),
            State::Waiting(_) | State::Ended => None,
        }
    }

    /// Starts it unless something holds it back, and lets all that is due happen.
    pub fn advance(&mut self, now: Time, held: Option<&Cause>) {
        if !self.has_started() {
            match held.cloned().or_else(|| image_error(&self.image)) {
                Some(cause) => self.state = State::Waiting(Some(cause)),
                None => self.start(now),
            }
        }
        while self.deadline().is_some_and(|deadline| deadline <= now) {
            if self.is_running() {
                self.exit(now, self.script.exit_code, &self.script.termination_message.clone());
            } else {
                self.restarts += 1;
                self.start(now);
            }
        }
    }

    pub fn exit(&mut self, now: Time, code: i32, message: &str) {
        self.exit_because(now, code, if code == 0 { "Completed" } else { "Error" }, message);
    }

    /// Ends the current run. As on a real node, the first restart is immediate and later ones back off.
    pub fn exit_because(&mut self, now: Time, code: i32, reason: &str, message: &str) {
        let State::Running { since } = self.state else { return };
        self.log.end(now);
        let falls_back = self.log_as_message && message.is_empty() && code != 0;
        let message = if falls_back { self.log.tail(now) } else { message.to_owned() };
        let times = (reason != STATUS_UNKNOWN).then_some((since, now));
        self.exit_before_last = self.last_exit.replace(Exit { code, reason: reason.to_owned(), message, times });
        self.state = match (self.restart_policy.as_str(), code, self.restarts) {
            ("Never", ..) | ("OnFailure", 0, _) => State::Ended,
            (.., 0) => State::BackingOff { until: now },
            (.., restarts) => {
                let seconds = (FIRST_BACK_OFF_SECONDS << (restarts - 1).min(5)).min(LONGEST_BACK_OFF_SECONDS);
                State::BackingOff { until: now + TimeDelta::seconds(seconds) }
            }
        };
    }

    /// The kubelet no longer finds it in the runtime.
    pub fn lose(&mut self, now: Time) {
        self.exit_because(now, KILLED, STATUS_UNKNOWN, NOT_LOCATED);
    }

    /// Its pod has ended. If it was next to start, the kubelet reports it as lost.
    pub fn give_up_on_start(&mut self) {
        if !self.has_started() {
            let lost = Exit { code: KILLED, reason: STATUS_UNKNOWN.into(), message: NOT_LOCATED.into(), times: None };
            (self.state, self.last_exit) = (State::Ended, Some(lost));
        }
    }

    /// Ends it for good. If it is running, it exits with what its trap for SIGTERM says, or else with this code.
    pub fn stop(&mut self, now: Time, code: i32) {
        self.exit(now, self.script.code_on_sigterm.unwrap_or(code), "");
        if self.has_started() {
            self.state = State::Ended;
        }
    }

    pub fn status(&self) -> Value {
        let last_exit = self.last_exit.as_ref().map_or(json!({}), Exit::state);
        let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
        let (state, last_state) = match &self.state {
            State::Waiting(None) => (waiting("PodInitializing", ""), last_exit),
            State::Waiting(Some(cause)) => (waiting(&cause.reason, &cause.message), last_exit),
            State::Running { since } => (json!({"running": {"startedAt": timestamp(*since)}}), last_exit),
            State::BackingOff { .. } => {
                (waiting("CrashLoopBackOff", "back-off restarting failed container"), last_exit)
            }
            State::Ended => (last_exit, self.exit_before_last.as_ref().map_or(json!({}), Exit::state)),
        };
        json!({
            "name": self.name,
            "image": self.image,
            "imageID": "",
            "ready": if self.role == Role::Init { self.outcome() == Some(0) } else { self.is_running() },
            "started": self.is_running(),
            "restartCount": self.restarts,
            "state": state,
            "lastState": last_state,
        })
    }

    fn start(&mut self, now: Time) {
        self.state = State::Running { since: now };
        for (delay, line) in &self.script.output {
            self.log.write(now + *delay, line);
        }
    }
}

impl Exit {
    fn state(&self) -> Value {
        json!({"terminated": {
            "exitCode": self.code,
            "reason": self.reason,
            "message": self.message,
            "startedAt": self.times.map(|(started, _)| timestamp(started)),
            "finishedAt": self.times.map(|(_, finished)| timestamp(finished)),
        }})
    }
}

/// Catches the common mistakes: an empty part, a capital in the repository, or a stray character.
fn image_error(image: &str) -> Option<Cause> {
    let repository = image.split('@').next()?.rsplit('/').next()?.split(':').next()?;
    let is_word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let is_valid = image.split(['/', ':', '@']).all(is_word) && !repository.contains(char::is_uppercase);
    (!is_valid).then(|| Cause {
        reason: "InvalidImageName".into(),
        message: format!("couldn't parse image name {image:?}: invalid reference format"),
    })
}
