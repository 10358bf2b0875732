//! What the blamed pod's kept log says of its failure.

use serde::Serialize;

use crate::api::appwrapper::AppWrapper;
use crate::api::status::{Cause, Failure};
use crate::plugin::output::{PLAIN, Page};
use crate::plugin::past_logs;
use crate::plugin::session::Session;

const TRACEBACK: &str = "Traceback (most recent call last)";
/// `torchrun` reports a worker's exception with one of its own, which says less.
const OF_LAUNCHER: &str = "ChildFailedError";
const MOST_LINES: usize = 12;
const LINES_WITHOUT_EXCEPTION: usize = 5;

#[derive(Serialize)]
pub(super) struct LastWords {
    attempt: i64,
    pod: String,
    lines: Vec<String>,
}

/// Only a failure of the job's own has its cause in a log.
pub(super) async fn read(session: &Session, appwrapper: &AppWrapper) -> Option<LastWords> {
    let Failure { attempt, rank, .. } =
        *appwrapper.status.failures.iter().rfind(|it| it.cause == Cause::Workload && appwrapper.is_ours())?;
    let kept = session.optional("the kept log", past_logs::read(session, appwrapper, attempt).await)??;
    let first = kept.pods.into_iter().next()?;
    let lines = Vec::from_iter(telling_lines(&first.log, rank).into_iter().map(str::to_owned));
    (!lines.is_empty()).then_some(LastWords { attempt, pod: first.pod, lines })
}

pub(super) fn render(LastWords { attempt, pod, lines }: &LastWords, page: &mut Page) {
    page.heading(&format!("Last words of pod {pod}, in attempt {attempt}"));
    lines.iter().for_each(|line| page.line(PLAIN, "  ", line));
}

/// The last Python exception, of that rank if it has one, with its innermost frames, or else the last lines.
fn telling_lines(log: &str, rank: Option<u32>) -> Vec<&str> {
    let lines = Vec::from_iter(log.lines().filter(|line| !line.trim().is_empty()));
    let exception_from = |start: usize| {
        // A launcher puts its own prefix before each of a rank's lines, and other ranks' lines come between them.
        let (prefix, _) = lines[start].split_once(TRACEBACK)?;
        let mut own = Vec::from_iter(lines[start..].iter().filter_map(|line| line.strip_prefix(prefix)));
        own.truncate(own.iter().skip(1).position(|line| !line.starts_with(' '))? + 2);
        Some(own).filter(|own| own.last().is_some_and(|last| !last.contains(OF_LAUNCHER)))
    };
    let (label, starts) = (rank.map(|rank| format!("[rank{rank}]:")), (0..lines.len()).rev());
    let of_rank = starts.clone().filter(|start| label.as_ref().is_some_and(|label| lines[*start].contains(label)));
    let (mut found, most) = match of_rank.chain(starts).find_map(exception_from) {
        Some(exception) => (exception, MOST_LINES),
        None => (lines.clone(), LINES_WITHOUT_EXCEPTION),
    };
    found.split_off(found.len().saturating_sub(most))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_exception_of_the_job_is_found_among_other_lines() {
        let own = format!("{TRACEBACK}:\n  File \"train.py\", line 3\nValueError: loss is nan");
        let launcher = format!("{TRACEBACK}:\n  File \"run.py\"\ntorch.errors.{OF_LAUNCHER}:\n=====");
        let ranks = format!("[rank1]: {TRACEBACK}:\n[rank0]: step 9\n[rank1]:   File \"a.py\"\n[rank1]: OSError: full");
        let cases = [
            (String::new(), String::new()),
            ("1\n2\n3\r\n\n4\n5\n6\n".into(), "2\n3\n4\n5\n6".into()),
            (format!("step 1\n{own}\nsaving\n"), own.clone()),
            (format!("{}\n{own}\nW0101 closing\n{launcher}", own.replace("Value", "Key")), own.clone()),
            (ranks, format!("{TRACEBACK}:\n  File \"a.py\"\nOSError: full")),
            (format!("cut\n{TRACEBACK}:\n  File"), format!("cut\n{TRACEBACK}:\n  File")),
        ];
        for (log, expected) in cases {
            assert_eq!(telling_lines(&log, None).join("\n"), expected, "{log}");
        }
        let both = format!("[rank3]: {TRACEBACK}:\n[rank3]: ValueError\n[rank2]: {TRACEBACK}:\n[rank2]: RuntimeError");
        assert_eq!([Some(3), Some(7)].map(|rank| telling_lines(&both, rank)[1]), ["ValueError", "RuntimeError"]);
    }
}
