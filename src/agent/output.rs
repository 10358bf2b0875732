//! Passing the program's output on unchanged, and reading it on the way for progress and for tracebacks.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use memchr::memmem::Finder;
use regex::bytes::Regex;
use rustix::stdio::{dup2_stderr, dup2_stdout};

use super::ends::TRACEBACK;
use super::state::{Shared, now};
use crate::config::policy::progress_pattern;

/// Of a longer line, only the start is read.
const LONGEST_LINE: usize = 4096;
/// So many lines after a traceback's first may belong to it.
const LONGEST_TRACEBACK: usize = 500;
/// A process of another user may hold a pipe open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(5);

/// While this lives, the agent's own output is the program's, since programs also log by writing to `/proc/1/fd/1`.
pub(super) struct Copiers {
    finished: mpsc::Receiver<()>,
    originals: [OwnedFd; 2],
}

impl Drop for Copiers {
    fn drop(&mut self) {
        let _ = (dup2_stdout(&self.originals[0]), dup2_stderr(&self.originals[1]));
        let _ = self.finished.recv_timeout(LAST_OUTPUT);
    }
}

/// Puts pipes in the place of the standard output and error, for the program to inherit.
pub(super) fn copy(shared: &Arc<Shared>, pattern: Option<&str>) -> io::Result<Copiers> {
    let (pattern, (running, finished)) = (pattern.and_then(|it| progress_pattern(it).ok()), mpsc::channel());
    let start = |to: File| {
        let ((from, pipe), shared, running) = (io::pipe()?, shared.clone(), running.clone());
        let lines = Lines::new(pattern.clone());
        thread::Builder::new().spawn(move || (pass_on(from, to, lines, &shared), drop(running)))?;
        io::Result::Ok(pipe)
    };
    let originals = [io::stdout().as_fd().try_clone_to_owned()?, io::stderr().as_fd().try_clone_to_owned()?];
    let (stdout, stderr) = (start(originals[0].try_clone()?.into())?, start(originals[1].try_clone()?.into())?);
    let copiers = Copiers { finished, originals };
    dup2_stdout(stdout).and(dup2_stderr(stderr))?;
    Ok(copiers)
}

fn pass_on(mut from: PipeReader, mut to: File, mut lines: Lines, shared: &Shared) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let chunk = match from.read(&mut buffer) {
            Ok(length) if length > 0 => &buffer[..length],
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            _ => return,
        };
        let (time, mut is_news) = (now(), false);
        if lines.read(chunk, |line| is_news |= shared.lock().ends.read(line, time)) {
            shared.lock().note_progress(time);
        }
        if is_news {
            shared.change(|state| state.has_news = true);
        }
        let _ = to.write_all(chunk);
    }
}

struct Lines {
    pattern: Option<Regex>,
    traceback: Finder<'static>,
    unfinished: Vec<u8>,
    left_of_traceback: usize,
}

impl Lines {
    fn new(pattern: Option<Regex>) -> Self {
        Self { pattern, traceback: Finder::new(TRACEBACK), unfinished: Vec::new(), left_of_traceback: 0 }
    }

    /// Hands over the lines of tracebacks, and returns whether the chunk shows progress. A `\r` ends a line too.
    fn read(&mut self, chunk: &[u8], mut of_traceback: impl FnMut(&str)) -> bool {
        let (mut start, mut is_progress) = (0, self.pattern.is_none());
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk).chain([chunk.len()]) {
            let piece = &chunk[start..end];
            self.unfinished.extend_from_slice(&piece[..piece.len().min(LONGEST_LINE - self.unfinished.len())]);
            // A bar's last state has no end yet, and counts all the same.
            let is_new = !piece.is_empty() || self.unfinished.is_empty();
            is_progress =
                is_progress || (is_new && self.pattern.as_ref().is_some_and(|it| it.is_match(&self.unfinished)));
            if end == chunk.len() {
                break;
            }
            if self.traceback.find(&self.unfinished).is_some() {
                self.left_of_traceback = LONGEST_TRACEBACK;
            }
            if self.left_of_traceback > 0 {
                self.left_of_traceback -= 1;
                of_traceback(&String::from_utf8_lossy(&self.unfinished));
            }
            self.unfinished.clear();
            start = end + 1;
        }
        is_progress
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn any_byte_is_progress_unless_a_pattern_says_which_lines_are() {
        let cases: [(Option<&str>, &[&str], &[bool]); 4] = [
            (None, &["\r 5%", "."], &[true, true]),
            (Some(r"^step \d+"), &["alive\n", "step 7\nalive\n", "a step 8\n"], &[false, true, false]),
            (Some(r"^step \d+"), &["st", "ep 7", "\n"], &[false, true, false]),
            (Some("%$"), &["\r 5%", "\r 6%"], &[true, true]),
        ];
        for (pattern, chunks, expected) in cases {
            let mut lines = Lines::new(pattern.map(|it| progress_pattern(it).unwrap()));
            assert_eq!(
                Vec::from_iter(chunks.iter().map(|it| lines.read(it.as_bytes(), |_| {}))),
                expected,
                "{chunks:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::util::seeded(200))]

        #[test]
        fn a_traceback_is_found_after_any_bytes_however_they_are_cut(
            before in prop::collection::vec(any::<u8>(), 0..9000),
            size in 1..5000_usize,
        ) {
            let output = [&before, format!("\n[rank1]: {TRACEBACK}:\r\nOSError\n").as_bytes()].concat();
            let (mut lines, mut found) = (Lines::new(None), Vec::new());
            output.chunks(size).for_each(|chunk| _ = lines.read(chunk, |line| found.push(line.to_owned())));
            prop_assert_eq!(found, [format!("[rank1]: {TRACEBACK}:"), String::new(), "OSError".into()]);
        }
    }
}
