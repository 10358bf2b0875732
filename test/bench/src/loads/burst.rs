//! Many AppWrappers at once: how fast they start, and what each costs.

use std::time::Instant;

use anyhow::Result;
use sandbox::prelude::*;

use crate::report::{Figure, Report};
use crate::stage::{ASIDE, LOAD, SUBMITTERS, Stage, side_by_side, training, with_external_kueue, writes};
use crate::{Bench, usage};

const APPWRAPPERS: usize = 200;
const NODES: usize = 60;
/// Lets the requests that trail the last start, such as events, reach the audit log.
const AFTERMATH: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, PartialEq)]
pub enum Pods {
    /// The Jobs are left to a controller that does not exist, so the cores serve the AppWrappers alone.
    None,
    Made,
}

#[derive(Clone, Copy)]
struct Burst {
    size: usize,
    pods: Pods,
    is_queued: bool,
}

pub fn compare(bench: &Bench, pods: Pods, report: &mut Report) -> Result<()> {
    let burst = Burst { size: bench.size(APPWRAPPERS), pods, is_queued: false };
    let (mut ours, mut peer) = (Vec::new(), Vec::new());
    for _ in 0..bench.repeats {
        ours.push(burst.floor(&bench.ours)?);
        ours.extend(burst.run(&bench.ours)?);
        if let Some(options) = &bench.peer {
            peer.extend(burst.run(options)?);
        }
    }
    let variant = if pods == Pods::Made { "with their pods" } else { "no pods" };
    report.section(&format!("Burst of {} AppWrappers, {variant}", burst.size), &ours, &peer);
    Ok(())
}

pub fn through_kueue(bench: &Bench, report: &mut Report) -> Result<()> {
    let burst = Burst { size: bench.size(APPWRAPPERS), pods: Pods::None, is_queued: true };
    let built_in = json!({"appwrapper": {"kueue": {"mode": "builtin"}}});
    let built_in = bench.ours.clone().kueue(KueueOptions::built_in()).config(built_in);
    let mut modes = [("external", with_external_kueue(&bench.ours), Vec::new()), ("builtin", built_in, Vec::new())];
    // In turns, as a machine's speed drifts by more than the modes differ.
    for _ in 0..bench.repeats {
        for (_, options, figures) in &mut modes {
            figures.extend(burst.run(options)?);
        }
    }
    for (mode, _, figures) in &modes {
        report.section(&format!("Burst of {} through Kueue, mode `{mode}`", burst.size), figures, &[]);
    }
    Ok(())
}

impl Burst {
    fn run(self, options: &Options) -> Result<Vec<Figure>> {
        let stage = Stage::start(options, NODES)?;
        if self.is_queued {
            [ASIDE, LOAD].into_iter().try_for_each(|namespace| stage.create_queue(namespace, 2 * APPWRAPPERS))?;
        }
        let submit = |namespace: &str, appwrapper| stage.create(namespace, appwrapper).map(drop);
        self.rate(&stage, ASIDE, SUBMITTERS, submit)?;

        let (cpu, neighbours) = (stage.operator_cpu_ms()?, usage::neighbours_cpu_ms(stage.operator_pid())?);
        let earlier = stage.requests()?.len();
        let rate = self.rate(&stage, LOAD, self.size, submit)?;
        let requests = stage.requests()?.split_off(earlier);

        let each = |what: &str, total: f64, unit| Figure::new(what, total / self.size as f64, unit);
        let headline = |title| (self.pods == Pods::None).then_some(title);
        let mut figures = vec![
            Figure::new("Started", rate, "/s").headline(headline("AppWrappers started in a burst (more is better)")),
            each("API writes each", writes(&requests) as f64, "").headline(headline("API writes per AppWrapper")),
            each("API requests each", requests.len() as f64, ""),
            each("CPU each: controller", stage.operator_cpu_ms()? - cpu, "ms").headline(headline("CPU per AppWrapper")),
        ];
        for (program, total) in usage::neighbours_cpu_ms(stage.operator_pid())? {
            let spent = total - neighbours.get(&program).unwrap_or(&0.0);
            if spent > 0.0 {
                figures.push(each(&format!("CPU each: {program}"), spent, "ms"));
            }
        }
        Ok(figures)
    }

    /// The submitters make the same objects and two status writes themselves, with no webhook and no controller.
    fn floor(self, options: &Options) -> Result<Figure> {
        let stage = Stage::start(&options.clone().replicas(0), NODES)?;
        let api = stage.cluster.api();
        api.delete_all("MutatingWebhookConfiguration", "", "")?;
        api.delete_all("ValidatingWebhookConfiguration", "", "")?;
        // The API server takes a moment to learn that they have gone.
        let probe = training("probe").with("/metadata/namespace", ASIDE);
        sandbox::wait::until_true("the webhooks to go", || Ok(api.dry_run(&probe).is_ok()))?;

        let start = |namespace: &str, appwrapper: Value| {
            let appwrapper = stage.create(namespace, appwrapper)?;
            let enter = |phase| api.patch_status("AppWrapper", namespace, appwrapper.name(), &json!({"phase": phase}));
            enter("Resuming")?;
            for component in items(&appwrapper["spec"]["components"]) {
                stage.create(namespace, component["template"].clone())?;
            }
            Ok(enter("Running").map(drop)?)
        };
        self.rate(&stage, ASIDE, SUBMITTERS, start)?;
        Ok(Figure::new("Floor: started with no controller", self.rate(&stage, LOAD, self.size, start)?, "/s"))
    }

    /// AppWrappers per second, from the first submission until the last is Running.
    fn rate(
        self,
        stage: &Stage,
        namespace: &str,
        count: usize,
        submit: impl Fn(&str, Value) -> Result<()> + Sync,
    ) -> Result<f64> {
        let mut running = stage.appwrappers(namespace, |appwrapper| appwrapper.phase() == "Running")?;
        let began = Instant::now();
        side_by_side(count, |index| submit(namespace, self.appwrapper(index)))?;
        let elapsed = running.wait_for_count(count)? - began;
        std::thread::sleep(AFTERMATH);
        Ok(count as f64 / elapsed.as_secs_f64())
    }

    fn appwrapper(self, index: usize) -> Value {
        let mut appwrapper = training(&format!("burst-{index}"));
        if self.pods == Pods::None {
            for job in 0..2 {
                let field = format!("/spec/components/{job}/template/spec/managedBy");
                appwrapper = appwrapper.with(&field, "sandbox.test/nobody");
            }
        }
        if self.is_queued { appwrapper.queued() } else { appwrapper }
    }
}
