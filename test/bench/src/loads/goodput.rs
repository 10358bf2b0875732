//! The share of one long job's time that is productive, under a fixed schedule of faults.

use std::path::Path;

use anyhow::{Context, Result};
use sandbox::prelude::*;
use sandbox::tools::output;

use crate::report::Figure;
use crate::training::{NAMESPACE, Training, Trouble, sleep_until};

pub const HEADING: &str = "One job through two flags, two crashes and two power cuts in 24 minutes";
const NAME: &str = "long";
const SEED: u64 = 1;
/// Each has one fault, in its first half.
const SLOT_SECONDS: u32 = 240;
const REPAIR_SECONDS: f64 = 110.0;

/// Seconds after the submission.
fn schedule() -> Vec<(f64, Trouble)> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut troubles = [Trouble::Flag, Trouble::Exception, Trouble::PowerCut].repeat(2);
    random.shuffle(&mut troubles);
    let times = (0..).map(|slot| f64::from(slot * SLOT_SECONDS + random.u32(SLOT_SECONDS / 8..SLOT_SECONDS / 2)));
    times.zip(troubles).collect()
}

/// `plugin` is None for an operator that keeps no accounts.
pub fn measure(options: &Options, plugin: Option<&Path>, is_in_place: bool) -> Result<Vec<Figure>> {
    let (training, schedule) = (Training::prepare(options, is_in_place)?, schedule());
    // With the default limit, an operator that charges power cuts to the job would end it.
    let (submitted, _) = training.start(&training.job(NAME, 10).setting("retryLimit", "100"))?;
    let mut struck = 0;
    for &(time, trouble) in &schedule {
        sleep_until(submitted + time);
        let Some(node) = training.strike(NAME, trouble)? else { continue };
        struck += 1;
        sleep_until(submitted + time + REPAIR_SECONDS);
        training.mend(&node, trouble)?;
    }
    let length = f64::from(SLOT_SECONDS) * schedule.len() as f64;
    sleep_until(submitted + length);

    let productive: f64 = training.steps(NAME).iter().map(|step| step.ended - step.began).sum();
    let mut figures = vec![
        Figure::count("Faults that found it training", struck),
        Figure::new("Productive, by the job's step log", 100.0 * productive / length, "%"),
    ];
    if let Some(plugin) = plugin {
        let report = output(training.cluster.command(plugin).args(["report", "-n", NAMESPACE, "-o", "json"]))?;
        let share = serde_json::from_str::<Value>(&report)?["total"]["productiveShare"].as_f64();
        figures.push(Figure::new("Productive, by `report`", 100.0 * share.context("no share")?, "%"));
    }
    Ok(figures)
}
