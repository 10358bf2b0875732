//! Lists of exit codes, such as "3, 42, 64-78".

use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ExitCodes(Vec<RangeInclusive<i32>>);

pub(crate) const FORM: &str = "a list of exit codes or ranges, such as \"3, 42, 64-78\"";

impl ExitCodes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, code: i32) -> bool {
        self.0.iter().any(|range| range.contains(&code))
    }
}

impl FromStr for ExitCodes {
    /// The items that could be read. They still count, as they do with the Go operator.
    type Err = Self;

    fn from_str(text: &str) -> Result<Self, Self> {
        let items: Vec<_> = text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(range).collect();
        let codes = Self(items.iter().flatten().cloned().collect());
        if codes.0.len() == items.len() { Ok(codes) } else { Err(codes) }
    }
}

fn range(item: &str) -> Option<RangeInclusive<i32>> {
    if let Ok(code) = item.parse() {
        return Some(code..=code);
    }
    let (low, high) = item.split_once('-')?;
    Some(low.trim().parse().ok()?..=high.trim().parse().ok()?).filter(|range| !range.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn spaces_and_ranges_are_understood() {
        let codes: ExitCodes = " 3, 42 ,64 - 78,".parse().unwrap();
        assert_eq!(
            [3, 42, 64, 70, 78, 4, 79].map(|code| codes.contains(code)),
            [true, true, true, true, true, false, false]
        );
    }

    #[test]
    fn a_bad_item_is_reported_and_the_rest_still_count() {
        assert_eq!("3,x,9-5".parse::<ExitCodes>(), Err(ExitCodes(vec![3..=3])));
    }

    proptest! {
        #![proptest_config(crate::util::seeded(2000))]

        #[test]
        fn junk_beside_a_code_never_hides_it(junk in r"[-0-9, ]{0,30}|\PC*", code in 1..256) {
            let (Ok(codes) | Err(codes)) = format!("{junk}, {code}").parse::<ExitCodes>();
            prop_assert!(codes.contains(code));
        }
    }
}
