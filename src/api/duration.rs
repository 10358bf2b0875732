//! Durations in Go's syntax, as annotations and the configuration hold them.

use std::fmt;
use std::str::FromStr;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, Eq, JsonSchema, Ord, PartialEq, PartialOrd)]
#[schemars(with = "String")]
pub(crate) struct GoDuration(pub TimeDelta);

impl GoDuration {
    pub const fn seconds(seconds: i64) -> Self {
        Self(TimeDelta::seconds(seconds))
    }
}

const FORM: &str = "a duration with a unit, such as \"90s\" or \"1h30m\"";

impl FromStr for GoDuration {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        // kube's parser takes "" and "--5s", and its conversion drops the sign.
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') || unsigned.contains(['-', '+']) {
            return Err(FORM);
        }
        // The parser's sums panic past 2^64 seconds, which no text this short with numbers this short can reach.
        if unsigned.len() > 64 || unsigned.split(char::is_alphabetic).any(|number| number.parse().unwrap_or(0.0) > 1e13)
        {
            return Err(FORM);
        }
        let length: std::time::Duration = unsigned.parse::<kube::core::Duration>().map_err(|_| FORM)?.into();
        let nanoseconds = i64::try_from(length.as_nanos()).map_err(|_| FORM)?;
        Ok(Self(TimeDelta::nanoseconds(if text.starts_with('-') { -nanoseconds } else { nanoseconds })))
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.0 < TimeDelta::zero() { "-" } else { "" };
        let length = self.0.abs();
        let seconds = (length - TimeDelta::minutes(length.num_minutes())).as_seconds_f64();
        let parts = [(length.num_hours() as f64, 'h'), ((length.num_minutes() % 60) as f64, 'm'), (seconds, 's')];
        let text: String = parts.iter().filter(|(n, _)| *n > 0.0).map(|(n, unit)| format!("{n}{unit}")).collect();
        write!(formatter, "{sign}{}", if text.is_empty() { "0s" } else { &text })
    }
}

impl Serialize for GoDuration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.num_seconds() {
            seconds @ 61..120 if self.0.subsec_nanos() == 0 => serializer.collect_str(&format_args!("{seconds}s")),
            _ => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = crate::util::json::normalized(&Value::deserialize(deserializer)?);
        let parsed = match value.as_i64() {
            // Whoever writes 90 means seconds or minutes, not the 90 ns that the Go operator would make of it.
            Some(1..1_000_000) => Err(FORM),
            Some(nanoseconds) => Ok(Self(TimeDelta::nanoseconds(nanoseconds))),
            None => crate::util::json::text(&value).parse(),
        };
        parsed.map_err(|form| de::Error::custom(format!("{value} is not {form}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    #[test]
    fn reads_what_go_reads() {
        for (text, milliseconds) in [("90s", 90_000), (" 1h30m ", 5_400_000), ("1.5s", 1500), ("-2ms", -2), ("0", 0)] {
            assert_eq!(text.parse(), Ok(GoDuration(TimeDelta::milliseconds(milliseconds))), "{text}");
        }
        for text in ["", "90", "--5s", "5 s", "1d", "s", "1h-5m", "9999999999999999999999h", "3000000h"] {
            assert_eq!(text.parse::<GoDuration>(), Err(FORM), "{text}");
        }
    }

    #[test]
    fn the_configuration_may_hold_nanoseconds_but_not_a_bare_small_number() {
        assert_eq!(GoDuration::deserialize(json!(90_000_000_000_i64)).unwrap(), GoDuration::seconds(90));
        assert_eq!(GoDuration::deserialize(json!(6e10)).unwrap(), GoDuration::seconds(60));
        assert!(GoDuration::deserialize(json!(90)).unwrap_err().to_string().contains("with a unit"));
    }

    #[test]
    fn it_is_written_as_an_admin_would_type_it() {
        let written = [0, 200, 60_000, 90_000, 600_000, 5_400_000].map(|ms| GoDuration(TimeDelta::milliseconds(ms)));
        assert_eq!(json!(written), json!(["0s", "0.2s", "1m", "90s", "10m", "1h30m"]));
    }

    proptest! {
        #![proptest_config(crate::util::seeded(2000))]

        #[test]
        fn any_text_gets_an_answer_that_prints_back(text in r"[-+]?([0-9.]{0,22}(ns|us|ms|s|m|h|e)?){0,4}|\PC*") {
            if let Ok(duration) = text.parse::<GoDuration>() {
                let again: GoDuration = duration.to_string().parse().unwrap();
                prop_assert!((again.0 - duration.0).abs() < TimeDelta::microseconds(10));
            }
        }
    }
}
