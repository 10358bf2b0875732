//! Writing to the terminal. All text passes through here, so nobody's control characters reach it.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use chrono::TimeDelta;
use clap::builder::styling::{AnsiColor, Style};
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::api::Time;
use crate::api::quantity::{Quantity, Resources};
use crate::util::text::is_control;

const WIDTH: usize = 80;
/// Of the labels of [`Page::field`].
const LABEL_WIDTH: usize = 10;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(super) const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub(super) const BAD: Style = AnsiColor::Red.on_default().bold();

#[derive(Args)]
pub(super) struct Output {
    /// Print json or yaml instead of text
    #[arg(short = 'o', long = "output", hide_possible_values = true)]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &impl Serialize) -> Result<()> {
        print(&match self {
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => serde_saphyr::to_string(value)?,
        })
    }
}

impl Output {
    pub fn show<T: Serialize>(&self, report: &T, render: impl FnOnce(&T, &mut Page)) -> Result<()> {
        if let Some(format) = self.format {
            return format.print(report);
        }
        let mut page = Page::new();
        render(report, &mut page);
        page.print()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the reader has gone")]
pub(super) struct ClosedPipe;

pub(super) fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => Ok(written?),
    }
}

/// One paragraph on standard output.
pub(super) fn say(words: &str) -> Result<()> {
    let mut page = Page::new();
    page.paragraph(PLAIN, "", words);
    page.print()
}

/// Writes to standard error, and keeps the lines of `text`.
pub(super) fn remark(lead: &str, text: &str) {
    let lines: Vec<String> = text.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "{lead}{}", lines.join("\n"));
}

/// `line` with its control characters spelt out. Unlike a stored message, it keeps its tabs and indentation.
pub(super) fn printable(line: &str) -> String {
    let mut shown = String::with_capacity(line.len());
    for character in line.chars() {
        match character {
            control if is_control(control) && control != '\t' => shown.extend(control.escape_default()),
            plain => shown.push(plain),
        }
    }
    shown
}

/// Text for people, laid out for 80 columns.
pub(super) struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn new() -> Self {
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { text: String::new(), colour: io::stdout().is_terminal() && !declined }
    }

    pub fn print(self) -> Result<()> {
        print(&self.text)
    }

    fn start(&mut self, style: Style, lead: &str) {
        let style = if self.colour { style } else { PLAIN };
        self.text += &format!("{style}{}{style:#}", printable(lead));
    }

    /// One line, however long.
    pub fn line(&mut self, style: Style, lead: &str, rest: &str) {
        self.start(style, lead);
        self.text += &(printable(rest) + "\n");
    }

    pub fn heading(&mut self, title: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.line(BOLD, title, "");
    }

    /// `words` after `lead`, folded at spaces so that they stay to its right.
    pub fn paragraph(&mut self, style: Style, lead: &str, words: &str) {
        self.start(style, lead);
        let margin = lead.chars().count();
        let mut column = margin;
        for word in words.split_ascii_whitespace().map(printable) {
            let length = word.chars().count();
            if column > margin && column + 1 + length > WIDTH {
                self.text += &format!("\n{:margin$}", "");
                column = margin;
            } else if column > margin {
                self.text.push(' ');
                column += 1;
            }
            self.text += &word;
            column += length;
        }
        self.text.push('\n');
    }

    pub fn field(&mut self, label: &str, words: &str) {
        self.paragraph(BOLD, &format!("{label:LABEL_WIDTH$}"), words);
    }

    pub fn table(&mut self, margin: &str, rows: &[Vec<String>]) {
        self.aligned(margin, rows, &mut Vec::new());
    }

    /// A table whose columns are at least `widths` wide, so that later rows can line up with it.
    pub fn aligned(&mut self, margin: &str, rows: &[Vec<String>], widths: &mut Vec<usize>) {
        for row in rows {
            widths.resize(widths.len().max(row.len()), 0);
            widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        for row in rows {
            let line: String = row.iter().zip(&*widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            self.line(PLAIN, margin, line.trim_end());
        }
    }

    /// Ends the page with what could not be read.
    pub fn gaps(&mut self, gaps: &[String]) {
        if !gaps.is_empty() {
            self.text.push('\n');
            self.paragraph(DOUBTFUL, "Could not read ", &(gaps.join("; ") + "."));
        }
    }
}

pub(super) fn row(cells: &[&str]) -> Vec<String> {
    cells.iter().map(ToString::to_string).collect()
}

/// In its two largest units, such as `6d23h` or `1m30s`.
pub(super) fn span(length: TimeDelta) -> String {
    let seconds = length.num_seconds().max(0);
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let largest = parts.iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    let text: String = largest.map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

/// To the minute, in UTC.
pub(super) fn date(time: Option<Time>) -> String {
    time.map_or("-".into(), |time| time.format("%Y-%m-%dT%H:%MZ").to_string())
}

/// A sum such as 1Gi and 500M has no short exact form, so it is rounded.
fn size(amount: Quantity) -> String {
    let (exact, number) = (amount.to_string(), amount.as_f64());
    let units =
        ["Mi", "Gi", "Ti", "Pi"].into_iter().zip(2..).map(|(unit, power)| (number / 1024_f64.powi(power), unit));
    match units.take_while(|(count, _)| *count >= 1.0).last() {
        Some((count, unit)) if exact.bytes().filter(u8::is_ascii_digit).count() > 3 => {
            format!("{}{unit}", (count * 10.0).round() / 10.0)
        }
        None if number > 1.0 => number.to_string(),
        _ => exact,
    }
}

#[test]
fn sizes_are_as_people_write_them() {
    let cases = [
        ("8", "8"),
        ("500m", "500m"),
        ("1500m", "1.5"),
        ("16Gi", "16Gi"),
        ("500M", "500M"),
        ("1536Mi", "1.5Gi"),
        ("1573741824", "1.5Gi"),
        ("2048", "2048"),
    ];
    for (amount, shown) in cases {
        assert_eq!(size(amount.parse().unwrap()), shown);
    }
    assert_eq!(printable("a\u{202e}b"), "a\\u{202e}b");
}

pub(super) fn amounts(resources: &Resources) -> String {
    let each: Vec<String> = resources.iter().map(|(name, amount)| format!("{} {name}", size(*amount))).collect();
    if each.is_empty() { "no resources".into() } else { each.join(", ") }
}

/// The chain of causes, without those that an outer one has already quoted.
pub(super) fn describe(error: &anyhow::Error) -> String {
    let mut causes = error.chain().map(ToString::to_string);
    let first = causes.next().unwrap_or_default();
    causes.fold(first, |said, cause| if said.contains(&cause) { said } else { format!("{said}: {cause}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paragraph_stays_right_of_its_lead_and_within_the_width() {
        let mut page = Page { text: String::new(), colour: false };
        page.field("Why:", &format!("{}\n\u{1b}[2J", "word ".repeat(14)));
        assert_eq!(page.text, format!("Why:      {}\n          \\u{{1b}}[2J\n", "word ".repeat(14).trim_end()));
    }

    #[test]
    fn a_span_keeps_its_two_largest_units() {
        let spans = [-5, 59, 90, 3605, 604_799].map(|seconds| span(TimeDelta::seconds(seconds)));
        assert_eq!(spans, ["0s", "59s", "1m30s", "1h", "6d23h"]);
    }
}
