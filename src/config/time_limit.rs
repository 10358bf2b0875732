//! What happens as a time limit nears, and when it is reached.

use std::fmt;
use std::str::FromStr;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::api::duration::GoDuration;
use crate::api::time_limit::Signal;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnTimeLimit {
    #[default]
    Fail,
    Requeue,
}

impl FromStr for OnTimeLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "fail" => Ok(Self::Fail),
            "requeue" => Ok(Self::Requeue),
            _ => Err("\"fail\" or \"requeue\""),
        }
    }
}

/// A signal, and how long before the limit it is sent. Empty text is none.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Warning(pub Option<(Signal, TimeDelta)>);

impl FromStr for Warning {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |(signal, lead): (&str, &str)| {
            let lead = lead.parse::<GoDuration>().ok().filter(|lead| lead.0 >= TimeDelta::zero())?;
            Some((signal.trim().to_uppercase().trim_start_matches("SIG").parse().ok()?, lead.0))
        };
        match text.split_once('@').and_then(read) {
            None if !text.is_empty() => Err("USR1 or USR2 and a duration, such as \"USR1@5m\""),
            warning => Ok(Self(warning)),
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.map_or(Ok(()), |(signal, lead)| write!(formatter, "{signal}@{}", GoDuration(lead)))
    }
}

impl TryFrom<String> for Warning {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|form| format!("{text:?} is not {form}"))
    }
}

impl From<Warning> for String {
    fn from(warning: Warning) -> Self {
        warning.to_string()
    }
}

#[test]
fn a_warning_is_a_signal_and_a_lead() {
    let cases = [
        ("USR1@5m", Some("USR1@5m")),
        ("sigusr2 @ 90s", Some("USR2@1m30s")),
        ("TERM@5m", None),
        ("", Some("")),
        ("KILL@5m", None),
        ("USR1@300", None),
        ("USR1@-5m", None),
        ("USR1", None),
    ];
    for (text, expected) in cases {
        assert_eq!(text.parse::<Warning>().ok().map(String::from).as_deref(), expected, "{text}");
    }
}
