//! One namespace at its worst, and what that costs another.

use std::net::TcpListener;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sandbox::prelude::*;
use sandbox::tls::{Connection, decode};
use sandbox::tools::output;

use crate::Bench;
use crate::report::{Figure, Report, median_and_slowest};
use crate::sightings::Sightings;
use crate::stage::{ASIDE, LOAD, Stage, side_by_side, training};

const FLOOD: usize = 800;
const CRASH_LOOPS: usize = 31;
const HANGING: usize = 40;
const AT_THE_LIMIT: usize = 10;
const OVERSIZED: usize = 20;
/// The other namespace's starts, and its resets, at even steps through the flood.
const SAMPLES: usize = 9;
/// The shipped limit, in bytes.
const MEMORY_CAP: usize = 512 << 20;
const HANGS: &str = "sandbox.test/hangs";

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let runs = (0..bench.repeats).map(|_| run(bench)).collect::<Result<Vec<_>>>()?;
    let (oversized, beside): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    report.section(&format!("{OVERSIZED} submissions of 3 MiB at once"), &oversized.concat(), &[]);
    report.section("Beside a noisy neighbour", &beside.concat(), &[]);
    Ok(())
}

fn run(bench: &Bench) -> Result<(Vec<Figure>, Vec<Figure>)> {
    let stage = Stage::start(&bench.ours, 250)?;
    // The sandbox makes no cgroup. This counts all private memory, whether it has been touched or not.
    output(Command::new("prlimit").args([format!("--pid={}", stage.operator_pid()), format!("--data={MEMORY_CAP}")]))?;
    let lease = || -> Result<Value> {
        let leases = stage.cluster.api().list("Lease", stage.cluster.operator().namespace(), "")?;
        Ok(leases.first().context("nobody leads")?["spec"]["acquireTime"].clone())
    };
    let acquired = lease()?;
    let oversized = submit_oversized(&stage)?;
    let mut figures = beside_noise(&stage, bench)?;
    figures.push(Figure::new("Peak memory", stage.operator_peak_mib()?, "MiB"));
    ensure!(lease()? == acquired, "the Lease was broken");
    Ok((oversized, figures))
}

fn beside_noise(stage: &Stage, bench: &Bench) -> Result<Vec<Figure>> {
    let mut ready = stage.appwrappers(ASIDE, |appwrapper| appwrapper.is("PodsReady"))?;
    let mut running = stage.appwrappers(ASIDE, |appwrapper| appwrapper.phase() == "Running")?;
    let mut resetting = stage.appwrappers(ASIDE, |appwrapper| appwrapper.phase() == "Resetting")?;
    let owner = |pod: &Value| (pod.phase() == "Failed").then(|| pod.label(names::APPWRAPPER_LABEL).to_owned());
    let mut failed = Sightings::keyed(&stage.cluster, "Pod", ASIDE, owner)?;
    for name in (0..SAMPLES).map(|turn| format!("victim-{turn}")) {
        stage.create(ASIDE, appwrapper(&name, [job(&name, runs_forever())]).impatient())?;
    }
    ready.wait_for_count(SAMPLES)?;

    let _never_answers = hang_jobs(stage)?;
    let create_each = |count, kind: &str, make: fn(&str) -> Value| {
        side_by_side(bench.size(count), |index| stage.create(LOAD, make(&format!("{kind}-{index}"))).map(drop))
    };
    create_each(AT_THE_LIMIT, "large", |name| padded(name, 1275))?;
    create_each(CRASH_LOOPS, "loop", |name| {
        appwrapper(name, [pod(name, runs("exit 1"))]).impatient().setting("retryLimit", "1000000")
    })?;
    create_each(HANGING, "hanging", |name| appwrapper(name, [job(name, runs_forever()).labelled(HANGS, "true")]))?;

    let (flood, moments) = (bench.size(FLOOD), Mutex::new(Vec::new()));
    side_by_side(flood, |index| {
        for turn in (0..SAMPLES).filter(|turn| index == (turn + 1) * flood / (SAMPLES + 1)) {
            let (victim, submitted) = (stage.pod_of(ASIDE, &format!("victim-{turn}"))?, Instant::now());
            stage.create(ASIDE, training(&format!("newcomer-{turn}")))?;
            moments.lock().unwrap_or_else(PoisonError::into_inner).push((turn, submitted, Instant::now()));
            stage.cluster.kubelet().exit(&victim, 1);
        }
        stage.create(LOAD, training(&format!("flood-{index}"))).map(drop)
    })?;
    let (mut starts, mut resets, mut verdicts) = (Vec::new(), Vec::new(), Vec::new());
    for (turn, submitted, crashed) in moments.into_inner().unwrap_or_else(PoisonError::into_inner) {
        starts.push(running.wait_for(&format!("newcomer-{turn}"))? - submitted);
        let victim = format!("victim-{turn}");
        resets.push(resetting.wait_for(&victim)? - crashed);
        verdicts.push(resetting.wait_for(&victim)?.saturating_duration_since(failed.wait_for(&victim)?));
    }
    let starts = median_and_slowest("From a submission to `Running`", &starts);
    let verdicts = median_and_slowest("The same, from when a watch shows the crash", &verdicts);
    Ok([starts, median_and_slowest("From a crash to `Resetting`", &resets), verdicts].concat())
}

/// Sends the creates of labelled Jobs to a webhook whose port is open, and never accepts.
fn hang_jobs(stage: &Stage) -> Result<TcpListener> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let webhook = json!({
        "name": "hangs.sandbox.test", "clientConfig": {"url": format!("https://{}", listener.local_addr()?)},
        "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
        "objectSelector": {"matchLabels": {HANGS: "true"}},
        "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]}],
    });
    let kind = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"});
    stage.create("", kind.with("/metadata/name", "hangs").with("/webhooks/-", webhook))?;
    Ok(listener)
}

/// Through the API server, which must parse each, and straight to the webhook.
fn submit_oversized(stage: &Stage) -> Result<Vec<Figure>> {
    let (api, large) = (stage.cluster.api(), padded("oversized", 3070).with("/metadata/namespace", LOAD));
    let through_api = until_all_are_refused(|| Ok(api.create(&large).err().context("it was accepted")?.message))?;

    let configuration = api.get("MutatingWebhookConfiguration", "", "appwrapper-mutating-webhook-configuration")?;
    let client = &configuration.context("no webhook")?["webhooks"][0]["clientConfig"];
    let [name, namespace, path] = ["name", "namespace", "path"].map(|field| text(&client["service"][field]));
    let request = json!({"uid": "1", "operation": "CREATE", "namespace": LOAD, "userInfo": {}, "object": large});
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
    let post = format!("POST {path} HTTP/1.1\r\nHost: {name}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let (port, host) = (stage.cluster.operator().replica().ports.webhook, format!("{name}.{namespace}.svc"));
    let direct = until_all_are_refused(|| {
        let mut connection = Connection::open(port, &host, &decode(&client["caBundle"]))?;
        connection.send(&post)?;
        Ok(connection.response()?.1)
    })?;
    Ok(vec![
        Figure::new("All refused, through the API server", through_api, "s"),
        Figure::new("All refused, at the webhook", direct, "s"),
        Figure::new("Peak memory", stage.operator_peak_mib()?, "MiB"),
    ])
}

fn until_all_are_refused(submit: impl Fn() -> Result<String> + Sync) -> Result<f64> {
    let began = Instant::now();
    let answers: Vec<_> = thread::scope(|scope| {
        let submissions: Vec<_> = (0..OVERSIZED).map(|_| scope.spawn(&submit)).collect();
        submissions
            .into_iter()
            .map(|done| done.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    for answer in answers {
        let answer = answer?;
        ensure!(answer.contains("AppWrapper is too large"), "another answer: {answer:.300}");
    }
    Ok(began.elapsed().as_secs_f64())
}
