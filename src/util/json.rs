//! Working with objects that must stay JSON, so that no field is lost.

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// The text at `value`, or "" if it is anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of `value`, or none if it is no list.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The map at `keys` below `value`. Whatever stands in the way, usually a null, is replaced.
pub(crate) fn map_at<'a>(value: &'a mut Value, keys: &[&str]) -> &'a mut Map<String, Value> {
    if !value.is_object() {
        *value = Value::Object(Map::new());
    }
    let map = value.as_object_mut().expect("made an object above");
    match keys.split_first() {
        Some((key, rest)) => map_at(map.entry(*key).or_insert(Value::Null), rest),
        None => map,
    }
}

/// The list under `key`, made if there is none.
pub(crate) fn list_at<'a>(map: &'a mut Map<String, Value>, key: &str) -> &'a mut Vec<Value> {
    let value = map.entry(key).or_insert(Value::Null);
    if !value.is_array() {
        *value = Value::Array(Vec::new());
    }
    value.as_array_mut().expect("made a list above")
}

/// `value` in the form in which the API server's round trips leave it alike: no null members, and `1.0` as `1`.
pub(crate) fn normalized(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let members = map.iter().filter(|(_, member)| !member.is_null());
            members.map(|(key, member)| (key.clone(), normalized(member))).collect()
        }
        Value::Array(list) => list.iter().map(normalized).collect(),
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 && float.abs() < 9e15 => Value::from(float as i64),
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

/// For `deserialize_with`: an explicit null counts as an absent field, as it does in Go.
pub(crate) fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn nulls_and_number_spellings_do_not_tell_values_apart() {
        let spelt = json!({"volumes": null, "list": [{"cpu": 1.0, "gpu": 0.5}]});
        assert_eq!(normalized(&spelt), json!({"list": [{"cpu": 1, "gpu": 0.5}]}));
    }
}
