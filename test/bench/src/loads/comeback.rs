//! From a fault to the next training step, on real nodes.

use anyhow::{Context, Result};
use sandbox::prelude::*;

use crate::report::Figure;
use crate::training::{Training, Trouble, now, sleep_until};

pub const HEADING: &str = "From a fault to the next training step";
/// An attempt is stable after a minute.
const SECONDS_BEFORE_FAULT: f64 = 65.0;
const CASES: [(&str, Trouble); 3] =
    [("A rank raises", Trouble::Exception), ("`EVICT` label", Trouble::Flag), ("Power cut", Trouble::PowerCut)];

/// The job has PyTorch's own timeout for a silent peer, which is half an hour.
pub fn measure(options: &Options, repeats: u8, is_in_place: bool) -> Result<Vec<Figure>> {
    let (training, mut figures) = (Training::prepare(options, is_in_place)?, Vec::new());
    for round in 0..repeats {
        let name = format!("job-{round}");
        let (submitted, mut first) = training.start(&training.job(&name, 1800))?;
        figures.push(Figure::new("Cold start", first.ended - submitted, "s"));
        for (what, trouble) in CASES {
            sleep_until(first.ended + SECONDS_BEFORE_FAULT);
            let struck = now();
            let node = training.strike(&name, trouble)?.with_context(|| format!("{name} stopped by itself"))?;
            first = training.first_step_after(&name, &first.attempt)?;
            figures.push(Figure::new(what, first.ended - struck, "s"));
            eprintln!("{what}: {:.1} s", first.ended - struck);
            training.mend(&node, trouble)?;
        }
        training.delete(&name)?;
    }
    Ok(figures)
}
