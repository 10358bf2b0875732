//! Durations as people type them. Annotations take only Go's form, which has no days.

use chrono::TimeDelta;

use crate::api::duration::GoDuration;

pub(super) fn parse(text: &str) -> Result<GoDuration, String> {
    let wrong = |form| format!("expected {form}, or days as in \"7d\"");
    let Some((days, rest)) = text.trim().split_once('d') else { return text.parse().map_err(wrong) };
    let as_hours =
        format!("{days}h{}", if rest.is_empty() { "0s" } else { rest }).parse::<GoDuration>().map_err(wrong)?;
    let days = format!("{days}h").parse::<GoDuration>().map_err(wrong)?;
    // The sum has counted each day as one hour.
    let whole = days.0.checked_mul(23).and_then(|missing| missing.checked_add(&as_hours.0));
    whole.filter(|it| it.num_nanoseconds().is_some()).map(GoDuration).ok_or_else(|| "it is too long".into())
}

pub(super) fn positive(text: &str) -> Result<GoDuration, String> {
    Some(parse(text)?).filter(|period| period.0 > TimeDelta::zero()).ok_or_else(|| "it must be above 0s".into())
}

/// The value of an annotation. Anything but a duration with days stays as it was typed.
pub(super) fn without_days(text: &str) -> String {
    parse(text).ok().filter(|_| text.contains('d')).map_or(text.to_owned(), |period| period.to_string())
}

#[test]
fn a_day_is_24_hours() {
    let cases = [("7d", "168h"), ("1d12h", "36h"), ("0.5d", "12h"), ("90s", "90s"), ("d", "d"), ("999999d", "999999d")];
    for (typed, stored) in cases {
        assert_eq!(without_days(typed), stored);
    }
}
