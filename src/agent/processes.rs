//! The container's processes, as `/proc` shows them.

use std::fs;

use rustix::process::Signal;

use super::ends::Exit;

pub(super) struct Stat {
    pub parent: i32,
    /// Known from its end until its parent collects it.
    pub exit: Option<Exit>,
    /// One bit for each signal that it has a handler for.
    caught: u64,
}

impl Stat {
    pub fn of(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split_whitespace());
        let status = fields.get(49).and_then(|status| status.parse().ok()).filter(|_| fields[0] == "Z");
        let caught = fields.get(31).and_then(|mask| mask.parse().ok()).unwrap_or_default();
        Some(Self { parent: fields.get(1)?.parse().ok()?, exit: status.map(Exit::of), caught })
    }
}

pub(super) fn processes() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// Each process with its parent, from one reading.
pub(super) struct Family(Vec<(i32, i32)>);

impl Family {
    pub fn read() -> Self {
        Self(processes().filter_map(|pid| Some((pid, Stat::of(pid)?.parent))).collect())
    }

    pub fn children(&self, of: i32) -> impl Iterator<Item = i32> {
        self.0.iter().filter(move |(_, parent)| *parent == of).map(|(pid, _)| *pid)
    }

    /// The process if it handles the signal, and otherwise its nearest descendants that do. Any other would die of it.
    pub fn handlers(&self, pid: i32, signal: Signal) -> Vec<i32> {
        if Stat::of(pid).is_some_and(|stat| stat.caught & (1 << (signal.as_raw() - 1)) != 0) {
            return vec![pid];
        }
        self.children(pid).flat_map(|child| self.handlers(child, signal)).collect()
    }
}

#[test]
fn a_warning_reaches_the_outermost_handler_and_no_process_without_one() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    // Each script prints the processes that are to get the signal, and ends with its input.
    let scripts = [
        "echo; read end",
        "trap : USR2; echo; read end",
        "trap : USR1; echo $$; read end",
        "sh -c 'trap : USR1; echo $$; read end'; true",
        "trap : USR1; sh -c 'trap : USR1; echo $PPID; read end'; true",
    ];
    for script in scripts {
        let shell = Command::new("sh").args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut shell = shell.unwrap();
        let said = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let found = Family::read().handlers(shell.id().try_into().unwrap(), Signal::USR1);
        shell.wait().unwrap();
        assert_eq!(found, Vec::from_iter(said.parse::<i32>()), "{script}");
    }
}
