//! Configuration values as admins type them, with or without quotes.

use std::fmt::Display;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

/// A scalar as it was spelt, so that `8` is as good as `"8"`.
pub(crate) fn spelt<'de, D: Deserializer<'de>, T: From<String>>(deserializer: D) -> Result<T, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(text.trim().to_owned().into()),
        Value::Null => Ok(String::new().into()),
        scalar @ (Value::Bool(_) | Value::Number(_)) => Ok(scalar.to_string().into()),
        _ => Err(de::Error::custom("expected a single value")),
    }
}

/// A number or a boolean, quoted or not.
pub(crate) fn lenient<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(deserializer: D) -> Result<T, D::Error> {
    let text: String = spelt(deserializer)?;
    text.parse().map_err(|error| de::Error::custom(format!("{text:?}: {error}")))
}

pub(crate) fn lenient_option<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    lenient(deserializer).map(Some)
}

/// YAML reads an unquoted `off` as false, so both spellings count.
pub(crate) fn read_on_or_off(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "on" | "true" => Some(true),
        "off" | "false" => Some(false),
        _ => None,
    }
}

pub(crate) fn on_or_off<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let text: String = spelt(deserializer)?;
    read_on_or_off(&text).ok_or_else(|| de::Error::custom(format!("{text:?} is not on or off")))
}
