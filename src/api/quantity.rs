//! Kubernetes quantities, on integers.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// Amounts by resource name.
pub(crate) type Resources = BTreeMap<String, Quantity>;

/// An amount in thousandths, rounded up, which is all the precision that quota has.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Quantity(i128);

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const LARGEST: i128 = i64::MAX as i128 * 1000;

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1000);

    /// Reads a JSON string or number.
    pub fn from_json(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => text.parse().ok(),
            Value::Number(number) => number.to_string().parse().ok(),
            _ => None,
        }
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

/// The readable entries of a JSON map of quantities.
pub(crate) fn resources(map: &Value) -> Resources {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(name, amount)| Some((name.clone(), Quantity::from_json(amount)?))).collect()
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        thousandths(text.trim()).map(Self).ok_or_else(|| format!("{text:?} is not a quantity such as 2, 500m or 16Gi"))
    }
}

fn thousandths(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let (factor, exponent) = if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        (1024_i128.pow(index as u32 + 1), 0)
    } else if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        (1, 3 * index as i64 - 9)
    } else {
        (1, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into())
    };
    let scaled = digits.saturating_mul(factor);
    let shift = exponent + 3 - fraction.len() as i64;
    let power = 10_i128.saturating_pow(shift.unsigned_abs().min(64) as u32);
    let amount =
        if shift >= 0 { scaled.saturating_mul(power) } else { scaled / power + i128::from(scaled % power > 0) };
    Some(if text.starts_with('-') { -amount.min(LARGEST) } else { amount.min(LARGEST) })
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(formatter, "{}m", self.0);
        }
        let whole = self.0 / 1000;
        // Counts of devices and cores stay plain; only sizes get a suffix.
        let units = (1..6).map(|index| (1024_i128.pow(index as u32 + 1), BINARY[index]));
        let units = units.chain((5..10).map(|index| (1000_i128.pow(index as u32 - 3), DECIMAL[index])));
        match units.filter(|(unit, _)| whole != 0 && whole % unit == 0).max() {
            Some((unit, suffix)) => write!(formatter, "{}{suffix}", whole / unit),
            None => write!(formatter, "{whole}"),
        }
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, count: i64) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Self::from_json(&value).ok_or_else(|| de::Error::custom(format!("{value} is not a quantity")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    #[test]
    fn every_spelling_gives_its_value() {
        let cases = [
            (json!(0.5), "500m"),
            (json!(8), "8"),
            (json!("1.5Gi"), "1536Mi"),
            (json!("2G"), "2G"),
            (json!("1e3"), "1000"),
            (json!("1E"), "1E"),
            (json!("100u"), "1m"),
            (json!(" .25 "), "250m"),
            (json!("-1k"), "-1000"),
            (json!("9007199254740993"), "9007199254740993"),
        ];
        for (spelt, value) in cases {
            assert_eq!(Quantity::from_json(&spelt).unwrap().to_string(), value, "{spelt}");
        }
    }

    #[test]
    fn a_missing_number_is_not_zero() {
        for text in ["", "Gi", ".", "1.2.3", "1GB", "1 Gi", "--1", "1e"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::util::seeded(2000))]

        #[test]
        fn whatever_is_read_prints_back(text in r"[-+]?[0-9.]{0,45}([KMGTPE]i?|[numk]|e-?[0-9]{1,12})?|\PC*") {
            if let Ok(quantity) = text.parse::<Quantity>() {
                prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
            }
        }
    }
}
