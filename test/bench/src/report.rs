//! The table of results.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// One figure from one run.
#[derive(Clone, Deserialize, Serialize)]
pub struct Figure {
    what: String,
    value: f64,
    unit: String,
    /// Its title in the chart, if it belongs there.
    #[serde(skip)]
    headline: Option<&'static str>,
}

impl Figure {
    pub fn new(what: impl Into<String>, value: f64, unit: &str) -> Self {
        Self { what: what.into(), value, unit: unit.into(), headline: None }
    }

    pub fn count(what: impl Into<String>, count: usize) -> Self {
        Self::new(what, count as f64, "")
    }

    pub fn headline(self, headline: Option<&'static str>) -> Self {
        Self { headline, ..self }
    }

    pub fn value(&self) -> f64 {
        self.value
    }
}

pub fn median_and_slowest(what: &str, delays: &[Duration]) -> Vec<Figure> {
    let figure = |what: &str, delay: &Duration| Figure::new(what, delay.as_secs_f64(), "s");
    let slowest = delays.iter().max().map(|delay| figure(&format!("{what}: slowest of {}", delays.len()), delay));
    delays.iter().map(|delay| figure(what, delay)).chain(slowest).collect()
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(format!("{} {}", rounded(self.value), self.unit).trim_end())
    }
}

pub struct Comparison {
    pub title: &'static str,
    pub ours: Figure,
    pub peer: Figure,
}

pub struct Report {
    charted: Vec<Comparison>,
}

impl Report {
    pub fn begin() -> Self {
        println!("| Measure | Ours | Peer | Ours ÷ peer |\n|---|--:|--:|--:|");
        Self { charted: Vec::new() }
    }

    /// Prints a heading, and a row for each of our figures. Figures that share a name are samples of one measure.
    pub fn section(&mut self, heading: &str, ours: &[Figure], peer: &[Figure]) {
        println!("| **{heading}** | | | |");
        let peer = medians(peer);
        for ours in medians(ours) {
            let Some(peer) = peer.iter().find(|peer| peer.what == ours.what) else {
                println!("| {} | {ours} | | |", ours.what);
                continue;
            };
            let ratio = if peer.value > 0.0 { rounded(ours.value / peer.value) } else { String::new() };
            println!("| {} | {ours} | {peer} | {ratio} |", ours.what);
            self.charted.extend(ours.headline.map(|title| Comparison { title, ours, peer: peer.clone() }));
        }
    }

    pub fn charted(&self) -> &[Comparison] {
        &self.charted
    }
}

/// The median of each measure, in the order of their first samples. Of an even number, it is the upper one.
fn medians(samples: &[Figure]) -> Vec<Figure> {
    let mut medians: Vec<Figure> = Vec::new();
    for sample in samples {
        if medians.iter().all(|median| median.what != sample.what) {
            let mut alike: Vec<_> = samples.iter().filter(|other| other.what == sample.what).collect();
            alike.sort_by(|a, b| a.value.total_cmp(&b.value));
            medians.push(alike[alike.len() / 2].clone());
        }
    }
    medians
}

/// About three significant digits, and no decimals on a whole number.
fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_of_one_measure_give_their_median() {
        let samples = [("b", 9.0), ("a", 0.0123), ("b", 1.0), ("b", 2.5)].map(|(what, v)| Figure::new(what, v, "ms"));
        let shown: Vec<_> = medians(&samples).iter().map(|median| format!("{}: {median}", median.what)).collect();
        assert_eq!(shown, ["b: 2.50 ms", "a: 0.012 ms"]);
    }
}
