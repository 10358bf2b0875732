//! The agent on real nodes, with no setting changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};
use sandbox::prelude::*;
use sandbox::ranks::{Folder, Launch, manifest, wait_leased};
use sandbox::tools;

use crate::report::Figure;
use crate::usage;

const REST: Duration = Duration::from_secs(60);
const STEPS_IN_HALF_A_MINUTE: usize = 60;
const STARTS: usize = 7;
const MEGABYTES: u32 = 200;

fn with_every_kind(options: &Options) -> Result<Arc<Cluster>> {
    use Controller::*;
    Cluster::start(options.clone().node_folder("pytorch", tools::pytorch()?).controllers([JobSet, Trainer, PyTorchJob]))
}

pub fn cost(options: &Options) -> Result<Vec<Figure>> {
    let s = Scenario::with_nodes(&Cluster::start(options.clone())?, 2);
    let gang = s.submit(appwrapper("gang", [job("gang", runs_forever().gpus(8)).ranks(2)]));
    wait_leased(&gang);
    let processes = usage::agents_under(std::process::id())?;
    let for_a_pod = |of: fn(u32) -> Result<f64>| {
        Ok::<_, anyhow::Error>(processes.iter().copied().map(of).sum::<Result<f64>>()? / 2.0)
    };
    let before = for_a_pod(usage::exact_cpu_ms)?;
    thread::sleep(REST);
    let mut figures = vec![
        Figure::new("Resident memory", for_a_pod(usage::proportional_mib)?, "MiB"),
        Figure::new(
            "The same, with what its two processes share counted twice",
            for_a_pod(usage::resident_mib)?,
            "MiB",
        ),
        Figure::new(
            "Share of a core at rest",
            (for_a_pod(usage::exact_cpu_ms)? - before) / REST.as_secs_f64() / 10.0,
            "%",
        ),
    ];
    gang.delete();
    gang.wait_gone();

    let folder = Folder::new(&s, "times");
    // Lines of 100 bytes, through the runtime into its log.
    let script = "echo >/shared/$APPWRAPPER_NAME-start; yes $(seq -s '' 54) | head -c $BYTES; cut -d ' ' -f 14,15 /proc/1/stat >/shared/$APPWRAPPER_NAME-end";
    for (round, setting) in (0..STARTS).flat_map(|round| ["on", "off"].map(|setting| (round, setting))) {
        let (name, bytes) = (format!("{setting}-{round}"), if round < 3 { MEGABYTES * 1_000_000 } else { 0 });
        let pod = folder
            .mounted_in(runs(script))
            .with("/containers/0/env/-", json!({"name": "BYTES", "value": bytes.to_string()}));
        let (submitted, aw) =
            (Instant::now(), s.submit(appwrapper(&name, [job(&name, pod)]).setting("agent", setting)));
        let [start, end] = ["start", "end"].map(|mark| {
            s.wait_until(mark, || !folder.lines(&format!("{name}-{mark}")).is_empty());
            submitted.elapsed().as_secs_f64()
        });
        figures.push(Figure::new(format!("From submission to the program, agent {setting}"), start, "s"));
        figures
            .extend((bytes > 0).then(|| {
                Figure::new(format!("Output, agent {setting}"), f64::from(MEGABYTES) / (end - start), "MB/s")
            }));
        // The runtime sets the pace, so the agent's own limit shows only in the time that it takes.
        let ticks: f64 = folder.lines(&format!("{name}-end")).concat().split(' ').flat_map(str::parse::<f64>).sum();
        let own = Figure::new("Output for each second of the agent's CPU", f64::from(MEGABYTES) * 100.0 / ticks, "MB");
        figures.extend((bytes > 0 && setting == "on").then_some(own));
        aw.wait_phase("Succeeded");
    }
    Ok(figures)
}

/// Each crash is of another rank than the last, and every fifth is a SIGKILL. All ranks take 5 s to save.
pub fn blame(options: &Options, crashes: usize) -> Result<Vec<Figure>> {
    let cluster = with_every_kind(options)?;
    let named = |launch| {
        let s = Scenario::with_nodes(&cluster, 2);
        let is_named = |round: &usize| {
            let (job, folder) = manifest(&s, launch, &format!("crash-{round}"), "lines");
            let (aw, rank) = (s.submit(job), round % 4);
            let pod = aw.wait_running_pods(2).remove(rank / 2);
            // A kind whose containers restart gets over a crash until its attempt is stable.
            if launch != Launch::Job {
                (0..2).for_each(|_| folder.wait_more(&s, "steps", 1, STEPS_IN_HALF_A_MINUTE));
            }
            folder.wait_more(&s, "steps", 1, 4);
            folder.write(&format!("fault-1-{rank}"), if round % 5 == 4 { "kill" } else { "raise" });
            let found = aw.wait("to end an attempt", |it| it["status"]["failures"][0].is_object());
            let is_its = |log: &Value| log.name().starts_with(&format!("crash-{round}-"));
            let log = s.wait_for("its log", || {
                s.list("workload.codeflare.dev/v1beta2/AppWrapperLog").into_iter().find(is_its)
            });
            let record = &found["status"]["failures"][0];
            let has_exception = round % 5 == 4 || log.to_string().contains(&format!("[rank{rank}]: ValueError"));
            let is_named =
                record["rank"] == rank && record["pod"] == pod.name() && record["node"] == pod.node() && has_exception;
            eprintln!("{launch:?} {round}: rank {rank}, named {is_named}: {}", record["message"]);
            aw.delete();
            aw.wait_gone();
            is_named
        };
        Figure::count(format!("As a {launch:?}, of {crashes}"), (0..crashes).filter(is_named).count())
    };
    thread::scope(|scope| {
        let kinds = Launch::ALL.map(|launch| scope.spawn(move || named(launch)));
        kinds.into_iter().map(|kind| kind.join().ok().context("a job did not run")).collect()
    })
}

pub fn busy(options: &Options, period: Duration) -> Result<Vec<Figure>> {
    let s = Scenario::with_nodes(&with_every_kind(options)?, 2);
    let (job, folder) = manifest(&s, Launch::Job, "train", "lines");
    let aw = s.submit(job);
    wait_leased(&aw);
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        thread::sleep(period);
        is_over.store(true, Ordering::Relaxed);
    });
    Ok(vec![
        Figure::count(format!("Steps in {} minutes", period.as_secs() / 60), folder.lines("steps").len()),
        Figure::count("Attempts that ended", items(&aw.get()["status"]["failures"]).len()),
        Figure::count("Ranks that were frozen and thawed", folder.lines("thaws").len()),
    ])
}
