//! After Sieve: record a story's writes in a clean run, then play it again for each, with one fault at that write.
//!
//! Every point: `cargo test --workspace --test e2e -- --ignored --nocapture faults::sweep`.
//! Each run takes another sample, and prints its seed. `SWEEP_SEED` plays one again.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{fmt, thread};

use sandbox::prelude::*;
use sandbox::proxy::Call;

use super::exclusive::exclusive;
use super::stories::{Story, generated_job, outcome};

const FAULTS: [Fault; 2] = [Fault::KillOperator, Fault::DropReply];
const LANES: usize = 10;
/// Of each story and fault.
const SAMPLE: usize = 2;
/// A write that only some runs make, such as a report on a pod that is slow to start, gets this many chances.
const TRIES: usize = 3;
/// Events are sent in the background, and may trail the story.
const TRAILING: Duration = Duration::from_secs(3);

struct Point {
    story: Story,
    fault: Fault,
    call: Call,
    /// Among the accepted writes with this verb and resource, from 1.
    position: usize,
    clean_outcome: Arc<Value>,
}

impl fmt::Display for Point {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { story, fault, call, position, .. } = self;
        write!(formatter, "{story:?}: {fault:?} at {} {} {position}", call.verb, call.resource)
    }
}

fn points(cluster: &Arc<Cluster>, story: Story) -> Vec<Point> {
    let s = Scenario::new(cluster);
    story.play(&s);
    let clean_outcome = Arc::new(outcome(&s));
    assert_eq!(clean_outcome["story"], story.expected());
    thread::sleep(TRAILING);

    let accepted = cluster.proxy().writes().into_iter().filter(|write| write.code < 300);
    let calls: Vec<_> = accepted.map(|write| write.call).filter(|call| call.namespace == s.namespace()).collect();
    let at = |(index, call): (usize, &Call)| {
        let is_alike = |other: &&Call| (other.verb, &other.resource) == (call.verb, &call.resource);
        let position = calls[..=index].iter().filter(is_alike).count();
        FAULTS.map(|fault| Point { story, fault, call: call.clone(), position, clean_outcome: clean_outcome.clone() })
    };
    calls.iter().enumerate().flat_map(at).collect()
}

impl Point {
    /// Returns whether the run came to that write. Panics on another outcome, or a broken promise.
    fn strikes(&self, cluster: &Arc<Cluster>) -> bool {
        let s = Scenario::new(cluster);
        let write = Requests::verb(self.call.verb).to(&self.call.resource).accepted().nth(self.position);
        let fault = s.inject(write, self.fault);
        self.story.play(&s);
        let end = Instant::now() + TRAILING;
        s.wait_until("the last events", || fault.hits() > 0 || Instant::now() > end);
        let struck = fault.hits() > 0;
        drop(fault);

        // The next operator gets time to do harm, also if the story ended with the write that killed the last.
        let probe = appwrapper("probe", [generated_job()]).with("/metadata/namespace", s.namespace());
        s.wait_until("an operator to answer", || cluster.api().dry_run(&probe).is_ok());
        thread::sleep(Duration::from_secs(1));
        assert_eq!(outcome(&s), *self.clean_outcome, "{self}");
        struck
    }

    fn verdict(&self, cluster: &Arc<Cluster>) -> Verdict {
        let verdict = match catch_unwind(AssertUnwindSafe(|| (0..TRIES).any(|_| self.strikes(cluster)))) {
            Ok(true) => Verdict::Same,
            Ok(false) => Verdict::NotReached,
            Err(_) => Verdict::Failed,
        };
        println!("{self}: {verdict:?}");
        verdict
    }
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Same,
    NotReached,
    Failed,
}

/// Does the work for each job, several at once, and calls `meanwhile` until all is done.
fn in_lanes<J: Send, R: Send>(jobs: Vec<J>, work: impl Fn(J) -> R + Sync, meanwhile: impl Fn()) -> Vec<R> {
    let waiting = Mutex::new(jobs.into_iter().enumerate());
    let next = || waiting.lock().unwrap().next();
    let lane = || std::iter::from_fn(next).map(|(index, job)| (index, work(job))).collect::<Vec<_>>();
    thread::scope(|scope| {
        let lanes: [_; LANES] = std::array::from_fn(|_| scope.spawn(lane));
        while !lanes.iter().all(|lane| lane.is_finished()) {
            meanwhile();
            thread::sleep(Duration::from_millis(50));
        }
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect::<BTreeMap<_, _>>().into_values().collect()
    })
}

/// `choose` picks among the points of one story and one fault.
fn sweep(mut choose: impl FnMut(&mut Vec<&Point>)) {
    let (_turn, s) = exclusive();
    let (cluster, operator) = (s.cluster(), s.cluster().operator());
    let stories = in_lanes(Story::ALL.into(), |story| points(cluster, story), || ());
    let mut run = |fault: Fault, meanwhile: &dyn Fn()| {
        let chosen = stories.iter().flat_map(|points| {
            let mut points = points.iter().filter(|point| point.fault == fault).collect();
            choose(&mut points);
            points
        });
        in_lanes(chosen.collect(), |point: &Point| point.verdict(cluster), meanwhile)
    };
    // A kill strikes the stories in the other lanes too, which only adds faults. Lost replies get a round without
    // restarts, which would wipe whatever the operator wrongly believes.
    let mut verdicts = run(Fault::DropReply, &|| ());
    verdicts.extend(run(Fault::KillOperator, &|| {
        if operator.replicas().is_empty() {
            // It may be killed again before it is ready.
            let _ = operator.start_replica();
        }
    }));

    let [same, not_reached, failed] = [Verdict::Same, Verdict::NotReached, Verdict::Failed]
        .map(|wanted| verdicts.iter().filter(|verdict| **verdict == wanted).count());
    println!("{} points: {same} ended as the clean run, {not_reached} not reached, {failed} failed", verdicts.len());
    assert!(failed == 0 && not_reached * 5 <= verdicts.len());
    assert!(!operator.log().contains("panicked"));
}

#[test]
fn a_seeded_sample_of_points() {
    let seed =
        std::env::var("SWEEP_SEED").map_or(fastrand::u64(..), |seed| seed.parse().expect("SWEEP_SEED is a number"));
    println!("SWEEP_SEED={seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    sweep(|points| {
        random.shuffle(points);
        points.truncate(SAMPLE);
    });
}

#[test]
#[ignore = "plays each story twice for every write"]
fn every_point() {
    sweep(|_| ());
}
