//! What a container's command would do, read without running it.

use chrono::TimeDelta;
use serde_json::Value;

use crate::json::{items, text};

#[derive(Debug, Default, PartialEq)]
pub struct Script {
    /// Log lines, each with its time from the start.
    pub output: Vec<(TimeDelta, String)>,
    /// Absent if it never ends by itself.
    pub duration: Option<TimeDelta>,
    pub exit_code: i32,
    pub termination_message: String,
    /// What it exits with on SIGTERM, if it has a trap for that.
    pub code_on_sigterm: Option<i32>,
}

impl Script {
    pub fn of(container: &Value) -> Self {
        let words: Vec<_> = items(&container["command"]).iter().chain(items(&container["args"])).map(text).collect();
        // The agent's init container copies a file and ends.
        if words.starts_with(&["/appwrapper-agent", "install"]) {
            return Self::parse("exit 0");
        }
        let words = words.strip_prefix(&["/.appwrapper/agent", "run"]).unwrap_or(&words);
        let shell_script = words.iter().position(|&word| word == "-c").and_then(|flag| words.get(flag + 1));
        Self::parse(&shell_script.map_or_else(|| words.join(" "), |&script| script.to_owned()))
    }

    /// Understands a sequence of `sleep`, `echo`, `trap` and `exit`. It ends only if it has a `sleep` or `exit`, and
    /// no `if` and no loop but a counted one.
    fn parse(source: &str) -> Self {
        let mut script = Self::default();
        let mut elapsed = TimeDelta::zero();
        for statement in unroll(source) {
            let statement = statement.trim_end_matches(" & wait");
            let (command, argument) = statement.split_once(' ').unwrap_or((statement, ""));
            match (command, argument.parse::<f64>()) {
                ("sleep", Ok(seconds)) if seconds < f64::from(u32::MAX) => {
                    elapsed += TimeDelta::milliseconds((seconds * 1000.0) as i64);
                    script.duration = Some(elapsed);
                }
                ("sleep" | "while" | "until" | "for" | "if", _) => return Self { duration: None, ..script },
                ("exit", code) => {
                    return Self { duration: Some(elapsed), exit_code: code.unwrap_or(0.0) as i32, ..script };
                }
                ("trap", _) if argument.contains("TERM") => {
                    let code = argument.split_once("exit ").and_then(|(_, rest)| rest.split(['\'', '"']).next());
                    script.code_on_sigterm = code.and_then(|code| code.parse().ok());
                }
                ("echo", _) => match argument.split_once('>') {
                    Some((message, file)) if file.trim() == "/dev/termination-log" => {
                        script.termination_message = unquote(message) + "\n";
                    }
                    _ => script.output.push((elapsed, unquote(argument))),
                },
                _ => {}
            }
        }
        script
    }
}

/// The statements, with those in `for i in $(seq N); do ...; done` repeated.
fn unroll(source: &str) -> Vec<String> {
    let mut rest = source.split([';', '\n']).flat_map(|part| part.split("&&")).map(str::trim);
    let mut statements = Vec::new();
    while let Some(statement) = rest.next() {
        let count = statement.strip_prefix("for i in $(seq ").and_then(|count| count.strip_suffix(')')?.parse().ok());
        let Some(count): Option<u16> = count else {
            statements.push(statement.to_owned());
            continue;
        };
        let body: Vec<_> = rest.by_ref().take_while(|inner| *inner != "done").collect();
        for round in 1..=count {
            statements
                .extend(body.iter().map(|inner| inner.trim_start_matches("do ").replace("$i", &round.to_string())));
        }
    }
    statements
}

fn unquote(words: &str) -> String {
    words.trim().trim_matches(['"', '\'']).to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_output_duration_message_and_code() {
        let script = Script::parse("sleep 1.5 && echo 'half way'; sleep 1; echo oom > /dev/termination-log; exit 9");
        let expected = Script {
            output: vec![(TimeDelta::milliseconds(1500), "half way".into())],
            duration: Some(TimeDelta::milliseconds(2500)),
            exit_code: 9,
            termination_message: "oom\n".into(),
            code_on_sigterm: None,
        };
        assert_eq!(script, expected);
    }

    #[test]
    fn a_progress_bar_runs_its_course_and_logs_nothing() {
        let script = Script::parse("for i in $(seq 3); do printf '\\rstep %s' $i >&2; sleep 1; done");
        assert_eq!((script.duration, script.output), (Some(TimeDelta::seconds(3)), vec![]));
    }

    #[test]
    fn reads_a_command_without_a_shell() {
        assert_eq!(Script::of(&json!({"command": ["sleep"], "args": ["2"]})).duration, Some(TimeDelta::seconds(2)));
    }

    #[test]
    fn anything_else_runs_for_ever() {
        for source in ["", "python train.py", "sleep infinity; exit 1", "sleep 1; while true; do sleep 1; done"] {
            assert_eq!(Script::parse(source).duration, None, "{source}");
        }
    }
}
