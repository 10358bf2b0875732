//! The process between the agent and the program. Only an ancestor may read a program's memory without `SYS_PTRACE`,
//! and a crash while doing so must not end the container. If the keeper dies, the program becomes the agent's child.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use py_spy::config::LockingStrategy;
use py_spy::{Config, Frame, PythonSpy};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::api::names::{AGENT_FOLDER, ATTEMPT_VARIABLE, LAST_CAUSE_VARIABLE, SCRATCH_VARIABLE};
use crate::model::agents::injection::SETUP;
use crate::model::agents::protocol::{Run, Stand, decode, encode};

const BETWEEN_LOOKS: Duration = Duration::from_millis(700);
const LONGEST_LOOK: Duration = Duration::from_secs(5);

pub(super) struct Keeper {
    stream: BufReader<UnixStream>,
    asked: u64,
}

fn socket() -> String {
    format!("{AGENT_FOLDER}/keeper")
}

fn receive<T: serde::de::DeserializeOwned>(stream: &mut BufReader<UnixStream>) -> Result<T> {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line)?;
    Ok(decode(&line)?)
}

impl Keeper {
    /// Returns the program too. After an error it has not been started.
    pub fn start(command: &[OsString], run: Option<&Run>) -> Result<(Self, Pid)> {
        let _ = fs::remove_file(socket());
        let listener = UnixListener::bind(socket())?;
        listener.set_nonblocking(true)?;
        // The command goes by the socket, so that a search for the program by its words does not find the keeper.
        let mut keeper = Command::new(std::env::current_exe()?);
        if let Some(Run { attempt, last_cause }) = run {
            keeper.env(ATTEMPT_VARIABLE, attempt.to_string()).env(LAST_CAUSE_VARIABLE, last_cause);
        }
        let scratch = format!("{AGENT_FOLDER}/scratch");
        let _ = (fs::remove_dir_all(&scratch), fs::create_dir(&scratch));
        let mut keeper = keeper.env(SCRATCH_VARIABLE, scratch).arg("keep").env_remove(SETUP).spawn()?;
        let stream = loop {
            match listener.accept() {
                Ok((stream, _)) => break stream,
                Err(_) => ensure!(keeper.try_wait()?.is_none(), "the keeper has ended"),
            }
            thread::sleep(Duration::from_millis(2));
        };
        let mut stream = BufReader::new(stream);
        stream.get_mut().write_all(&encode(&command))?;
        let program = Pid::from_raw(receive(&mut stream)?).context("the program cannot be started")?;
        let _ = stream.get_ref().set_read_timeout(Some(LONGEST_LOOK));
        Ok((Self { stream, asked: 0 }, program))
    }

    /// Where each process stands in its Python code, if it has any.
    pub fn look_at(&mut self, processes: &[i32]) -> Result<Vec<Option<Stand>>> {
        self.asked += 1;
        self.stream.get_mut().write_all(&encode(&(self.asked, processes)))?;
        loop {
            let (answered, stands): (u64, _) = receive(&mut self.stream)?;
            if answered == self.asked {
                return Ok(stands);
            }
        }
    }
}

/// The keeper's whole life.
pub(super) fn keep() -> Result<()> {
    let mut stream = BufReader::new(UnixStream::connect(socket())?);
    let command: Vec<OsString> = receive(&mut stream)?;
    // In a group of its own, as it would be without an agent, its `kill 0` reaches only its own processes.
    let Ok(program) = Command::new(&command[0]).args(&command[1..]).process_group(0).spawn() else { return Ok(()) };
    let program = Pid::from_child(&program);
    let _ = stream.get_mut().write_all(&encode(&program.as_raw_pid()));
    // Its output is the job's log.
    std::panic::set_hook(Box::new(|_| {}));
    let _ = thread::Builder::new().spawn(move || {
        while let Ok((asked, processes)) = receive::<(u64, Vec<i32>)>(&mut stream) {
            let looks = Vec::from_iter(processes.into_iter().map(|pid| thread::spawn(move || stand_of(pid))));
            let stands = Vec::from_iter(looks.into_iter().map(|look| look.join().ok().flatten()));
            let _ = stream.get_mut().write_all(&encode(&(asked, stands)));
        }
    });
    // The agent reaps the program once this process has gone.
    while waitid(WaitId::Pid(program), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
        .is_err_and(|it| it == rustix::io::Errno::INTR)
    {}
    Ok(())
}

/// The process is never stopped for this.
fn stand_of(pid: i32) -> Option<Stand> {
    let mut spy = PythonSpy::new(pid, &Config { blocking: LockingStrategy::NonBlocking, ..Config::default() }).ok()?;
    // The interpreter lists its oldest thread last.
    let mut look = || (0..3).find_map(|_| spy.get_stack_traces().ok()?.pop()).map(|thread| thread.frames);
    let first = look()?;
    thread::sleep(BETWEEN_LOOKS);
    Some(Stand { moves: look().is_none_or(|second| second != first), ..stand_in(&first)? })
}

/// `frames` start with the innermost.
fn stand_in(frames: &[Frame]) -> Option<Stand> {
    let is_own =
        |frame: &&Frame| !["-packages/", "/lib/python", "<frozen"].iter().any(|it| frame.filename.contains(it));
    let innermost = frames.first()?;
    let own = frames.iter().find(is_own).unwrap_or(innermost);
    Some(Stand {
        place: format!("{}:{} in {}", own.filename.rsplit('/').next()?, own.line, own.name),
        inside: if own == innermost { String::new() } else { innermost.name.clone() },
        // A backward pass ends by summing the gradients of all ranks.
        waits: innermost.filename.contains("torch/distributed/") || innermost.name == "_engine_run_backward",
        ..Stand::default()
    })
}
