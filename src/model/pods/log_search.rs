//! One look through a workload's logs for a sign of life.

use std::collections::BTreeMap;

use crate::api::Time;

/// By pod and container, since when a log has been empty at every look.
pub(crate) type EmptyLogs = BTreeMap<(String, String), Time>;

pub(crate) struct LogSearch {
    since: Time,
    were_empty: EmptyLogs,
    /// For the next search.
    pub empty: EmptyLogs,
    /// A time after `since` at which the workload was, or may have been, alive.
    pub activity: Option<Time>,
}

impl LogSearch {
    pub fn new(since: Time, were_empty: EmptyLogs) -> Self {
        Self { since, were_empty, empty: EmptyLogs::new(), activity: None }
    }

    /// Takes a log's last line, which starts with its time, or None if it cannot be read. Returns whether to stop.
    pub fn finds_life(&mut self, pod: &str, container: &str, last_line: Option<&str>, now: Time) -> bool {
        let written = match last_line {
            // The log may have been rotated just before it was first found empty.
            Some("") => {
                let log = (pod.to_owned(), container.to_owned());
                let first_found = self.were_empty.get(&log).copied().unwrap_or(now);
                self.empty.insert(log, first_found);
                first_found
            }
            line => line.and_then(|line| line.split(' ').next()?.parse().ok()).map_or(now, |time: Time| time.min(now)),
        };
        self.activity = self.activity.max(Some(written).filter(|written| *written > self.since));
        written > self.since && last_line != Some("")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::pods::fixtures::at;

    /// Looks at one log at each of these seconds, with a timeout of 10 s, and returns the last sign of life.
    fn activity(looks: &[(i64, Option<&str>)]) -> Option<Time> {
        let mut search = LogSearch::new(at(0), EmptyLogs::new());
        for (second, line) in looks {
            search = LogSearch::new(at(second - 10), search.empty);
            search.finds_life("pod", "main", *line, at(*second));
        }
        search.activity
    }

    #[test]
    fn only_an_old_line_or_a_log_that_stays_empty_is_silence() {
        let (line, empty) = (Some("2030-01-01T00:00:15.000000000Z step"), Some(""));
        let cases = [
            ("a recent line", vec![(20, line)], Some(15)),
            ("an old line", vec![(30, line)], None),
            ("unreadable", vec![(20, None), (30, None)], Some(30)),
            ("the kubelet's complaint in place of a line", vec![(20, Some("failed to open log"))], Some(20)),
            ("just rotated", vec![(20, empty)], Some(20)),
            ("empty for less than the timeout", vec![(20, empty), (25, empty)], Some(20)),
            ("empty for the whole timeout", vec![(20, empty), (25, empty), (30, empty)], None),
            ("rotated again", vec![(10, empty), (20, line), (30, empty)], Some(30)),
        ];
        for (case, looks, expected) in cases {
            assert_eq!(activity(&looks), expected.map(at), "{case}");
        }
    }

    #[test]
    fn an_empty_log_does_not_end_the_search() {
        let mut search = LogSearch::new(at(0), EmptyLogs::new());
        assert_eq!([Some(""), None].map(|line| search.finds_life("pod", "main", line, at(10))), [false, true]);
    }
}
