//! A set of indexes, written as a Job writes it: "1,3-5".

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The ranges are in order, and none touches another.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct Indexes(Vec<Range<i64>>);

impl Indexes {
    pub fn count(&self) -> i64 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub fn contains(&self, index: i64) -> bool {
        self.0.get(self.0.partition_point(|range| range.end <= index)).is_some_and(|range| range.start <= index)
    }

    pub fn add(&mut self, new: Range<i64>) {
        if new.is_empty() {
            return;
        }
        let touched = self.0.partition_point(|it| it.end < new.start)..self.0.partition_point(|it| it.start <= new.end);
        let merged = self.0[touched.clone()].iter().fold(new, |all, it| all.start.min(it.start)..all.end.max(it.end));
        self.0.splice(touched, [merged]);
    }

    /// The indexes within `span`, counted from its start.
    pub fn within(&self, span: Range<i64>) -> Self {
        let from_there = &self.0[self.0.partition_point(|range| range.end <= span.start)..];
        let inside = from_there.iter().take_while(|range| range.start < span.end);
        Self(inside.map(|it| it.start.max(span.start) - span.start..it.end.min(span.end) - span.start).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> {
        self.0.iter().cloned().flatten()
    }
}

/// Items that cannot be read are left out, so their work is done again.
impl From<String> for Indexes {
    fn from(text: String) -> Self {
        let mut indexes = Self::default();
        for item in text.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            if let (Ok(first), Ok(last)) = (first.parse::<u32>(), last.parse::<u32>()) {
                indexes.add(first.into()..i64::from(last) + 1);
            }
        }
        indexes
    }
}

impl From<Indexes> for String {
    fn from(indexes: Indexes) -> Self {
        indexes.to_string()
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let item = |Range { start, end }: &Range<i64>| match end - start {
            1 => start.to_string(),
            _ => format!("{start}-{}", end - 1),
        };
        formatter.write_str(&Vec::from_iter(self.0.iter().map(item)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn any_series_of_additions_agrees_with_a_plain_set() {
        for seed in 0..300 {
            let (mut random, mut indexes, mut plain) =
                (fastrand::Rng::with_seed(seed), Indexes::default(), BTreeSet::new());
            for _ in 0..random.usize(..12) {
                let start = random.i64(0..30);
                let range = start..start + random.i64(0..4);
                indexes.add(range.clone());
                plain.extend(range);
            }
            assert_eq!(Vec::from_iter(indexes.iter()), Vec::from_iter(plain.iter().copied()), "seed {seed}");
            assert!((0..35).all(|index| indexes.contains(index) == plain.contains(&index)), "seed {seed}");
            assert!(indexes.within(10..20).iter().eq(plain.range(10..20).map(|index| index - 10)), "seed {seed}");
            assert_eq!((indexes.count(), Indexes::from(indexes.to_string())), (plain.len() as i64, indexes));
        }
    }

    #[test]
    fn it_is_written_as_a_job_writes_it() {
        for (given, written) in [("", ""), ("4,0-2,3,7", "0-4,7"), ("5-3,x,-1,9", "9")] {
            assert_eq!(Indexes::from(given.to_owned()).to_string(), written);
        }
    }
}
