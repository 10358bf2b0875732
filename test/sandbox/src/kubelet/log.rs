//! A simulated container's log.

use chrono::TimeDelta;

use super::container::Time;

const CHATTER_INTERVAL: TimeDelta = TimeDelta::milliseconds(250);
const TAIL_LINES: usize = 80;
const TAIL_BYTES: usize = 2048;

#[derive(Default)]
pub struct Log {
    /// In order of time. A script's lines are entered ahead, and hidden until their time.
    lines: Vec<(Time, String)>,
    next_chatter: Option<Time>,
}

impl Log {
    pub fn write(&mut self, time: Time, line: &str) {
        self.lines.insert(self.lines.partition_point(|(earlier, _)| *earlier <= time), (time, line.to_owned()));
    }

    /// Starts or stops a steady flow of lines.
    pub fn set_chatter(&mut self, now: Time, chatters: bool) {
        self.catch_up(now);
        self.next_chatter = chatters.then_some(now);
    }

    /// Drops all that the container would have written later.
    pub fn end(&mut self, now: Time) {
        self.set_chatter(now, false);
        self.lines.retain(|(time, _)| *time <= now);
    }

    pub fn read(&mut self, now: Time) -> &[(Time, String)] {
        self.catch_up(now);
        &self.lines[..self.lines.partition_point(|(time, _)| *time <= now)]
    }

    /// The end of the log, as a termination message.
    pub fn tail(&mut self, now: Time) -> String {
        let lines = self.read(now);
        let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
        let mut tail: String = last.iter().map(|(_, line)| format!("{line}\n")).collect();
        tail.split_off(tail.ceil_char_boundary(tail.len().saturating_sub(TAIL_BYTES)))
    }

    /// Only the newest file is served, and it starts empty.
    pub fn rotate(&mut self, now: Time) {
        self.catch_up(now);
        self.lines.retain(|(time, _)| *time > now);
    }

    fn catch_up(&mut self, now: Time) {
        while let Some(due) = self.next_chatter.filter(|due| *due <= now) {
            self.write(due, "still working");
            self.next_chatter = Some(due + CHATTER_INTERVAL);
        }
    }
}
