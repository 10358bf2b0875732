//! From a fault to the next training step, on real nodes and with no setting changed.

use anyhow::{Context, Result};
use sandbox::prelude::*;

use crate::report::Figure;
use crate::training::{Training, Trouble, now, sleep_until};

pub const HEADING: &str = "From a fault to the next training step";
const SECONDS_BEFORE_FAULT: f64 = 70.0;
/// Each with the job's timeout for a silent peer, in seconds, and its `restartInPlace`. PyTorch's own timeout is half an hour.
const CASES: [(&str, Trouble, u32, &str); 7] = [
    ("`EVICT` label", Trouble::Flag, 10, "false"),
    ("`EVICT` label, with `restartInPlace`", Trouble::Flag, 10, "true"),
    ("A rank crashes", Trouble::Crash, 10, "false"),
    ("A rank raises, with `restartInPlace`", Trouble::Exception, 10, "true"),
    ("Power cut", Trouble::PowerCut, 10, "false"),
    ("Power cut, and the other rank hangs", Trouble::PowerCut, 1800, "false"),
    ("The same, with `restartInPlace`", Trouble::PowerCut, 1800, "true"),
];

pub fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (training, mut figures) = (Training::prepare(options)?, Vec::new());
    for (index, (what, trouble, timeout, in_place)) in CASES.into_iter().enumerate() {
        let name = format!("job-{index}");
        let (submitted, first) = training.start(&training.job(&name, timeout).setting("restartInPlace", in_place))?;
        figures.push(Figure::new("Cold start", first.ended - submitted, "s"));
        sleep_until(first.ended + SECONDS_BEFORE_FAULT);
        let struck = now();
        let node = training.strike(&name, trouble)?.with_context(|| format!("{name} stopped by itself"))?;
        let figure = Figure::new(what, training.first_step_after(&name, &first.attempt)?.ended - struck, "s");
        eprintln!("{what}: {figure}, after a cold start of {:.1} s", first.ended - submitted);
        figures.push(figure);
        training.mend(&node, trouble)?;
        training.delete(&name)?;
    }
    Ok(figures)
}
