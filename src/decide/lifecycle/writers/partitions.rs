//! Seeded histories of the lease protocol: the agents' own leases, and the real replies and decisions, under partitions
//! of every shape, late messages and changes of leader.

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::json;

use crate::api::Time;
use crate::decide::agents::fence::TOKEN_OUTLASTS_POD;
use crate::decide::lifecycle::scene::{Scene, job};
use crate::model::agents::lease::Lease;
use crate::model::agents::protocol::{BEAT, Fallback, Order, Reply, Report, Terms};
use crate::model::agents::table::JobAgents;
use crate::model::pods::fixtures::{TestPod, at, pod};
use crate::model::request::{Collection, Verb};

const STEP: u64 = 500;
const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];
const OPERATOR: usize = NAMES.len();
const API: usize = OPERATOR + 1;
const UNTIL_UNREACHABLE: u64 = 50_000;
const TOKEN_CACHE: u64 = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Weather {
    /// The operator or the API server is away for up to two minutes at a time.
    Outages,
    /// One node is cut off for good.
    OneCut,
    Anything,
}

#[derive(Clone, Copy, PartialEq)]
enum Program {
    Runs,
    Halts,
    Idle,
}

enum InFlight {
    Report(Report),
    Reply(Reply),
}

struct Rank {
    pod: TestPod,
    lease: Lease,
    program: Program,
    /// None until a restart in place.
    attempt: Option<i64>,
    /// When it arrives, and when the report was made.
    in_flight: Option<(u64, u64, InFlight)>,
    next_beat: u64,
    exited: bool,
    kubelet_heard: u64,
    is_unreachable: bool,
    removed_at: Option<u64>,
}

impl Rank {
    fn report(&self, clock: u64) -> Report {
        Report { attempt: self.attempt, idle: self.program == Program::Idle, ..self.lease.report(clock) }
    }

    fn obey(&mut self, reply: &Reply, asked: u64) {
        self.lease.take_reply(reply, asked);
        self.exited |= reply.stop.is_some();
        match (&reply.order, self.program) {
            (Some(Order::Halt(_)), Program::Runs) => self.program = Program::Halts,
            (Some(Order::Start(run)), Program::Idle) => {
                (self.program, self.attempt) = (Program::Runs, Some(run.attempt));
                self.lease = self.lease.clone().reopened();
            }
            _ => {}
        }
    }
}

struct History {
    random: Rng,
    weather: Weather,
    ranks: Vec<Rank>,
    /// Whether a message gets from one to another.
    links: [[bool; API + 1]; API + 1],
    is_led: bool,
    /// How many times too slowly the agents' clocks run.
    slowness: u64,
    now: u64,
}

#[derive(Debug, Default)]
struct Outcome {
    second_writer: bool,
    froze: bool,
    reset: bool,
    restarted_in_place: bool,
    /// When a pod was first forced out whose program was still there.
    fenced_at: Option<u64>,
}

impl History {
    fn time(&self) -> Time {
        at(0) + TimeDelta::milliseconds(self.now as i64)
    }

    fn talk(&self, one: usize, other: usize) -> bool {
        self.links[one][other] && self.links[other][one]
    }

    /// Only links between the two sides break.
    fn split(&mut self, side: impl Fn(usize) -> bool) {
        self.links = std::array::from_fn(|one| std::array::from_fn(|other| side(one) == side(other)));
    }

    fn change_weather(&mut self) {
        let (one, bits, period) = (self.random.usize(..self.ranks.len()), self.random.u32(..), self.now % 150_000);
        match (self.weather, self.random.u8(..5)) {
            (Weather::Outages, shape) if period == 20_000 => {
                self.split(|it| it == [OPERATOR, API][usize::from(shape % 2)])
            }
            (Weather::Outages, _) if period == 140_000 => self.split(|_| true),
            (Weather::OneCut, _) if self.now == 20_000 => self.split(|it| it == one),
            (Weather::Anything, _) if self.random.u8(..40) > 0 => {}
            (Weather::Anything, 0) => self.split(|_| true),
            (Weather::Anything, 1) => self.split(|it| it == one),
            (Weather::Anything, 2) => self.split(|it| bits >> it & 1 == 1 && it < OPERATOR),
            (Weather::Anything, 3) => self.links[OPERATOR][API] ^= true,
            (Weather::Anything, _) => {
                (0..8).for_each(|_| self.links[self.random.usize(..=API)][self.random.usize(..=API)] = false)
            }
            _ => {}
        }
    }

    fn agent(&mut self, index: usize, scene: &mut Scene) {
        let (now, time, clock) = (self.now, self.time(), self.now / self.slowness);
        let is_connected = self.is_led && self.talk(index, OPERATOR);
        let delay =
            if self.weather == Weather::Anything && self.random.u8(..10) == 0 { self.random.u64(..9_000) } else { 0 };
        let rank = &mut self.ranks[index];
        if rank.program == Program::Halts && rank.lease.may_run(clock) && self.random.u8(..8) == 0 {
            rank.program = Program::Idle;
        }
        rank.in_flight = match rank.in_flight.take_if(|(due, ..)| *due <= now) {
            // A reply that has left a leader arrives even if that has since lost its place.
            Some((_, asked, InFlight::Reply(reply))) => {
                rank.obey(&reply, asked);
                None
            }
            Some((_, asked, InFlight::Report(report))) => {
                let reply = is_connected.then(|| scene.answers(NAMES[index], report, time)).flatten();
                reply.map(|reply| (now + delay, asked, InFlight::Reply(reply)))
            }
            None if rank.in_flight.is_none() && now >= rank.next_beat => {
                rank.next_beat = now + u64::from(BEAT);
                Some((now + delay, clock, InFlight::Report(rank.report(clock))))
            }
            None => rank.in_flight.take(),
        };
        for terms in Vec::from_iter(rank.lease.to_ask(clock).cloned()) {
            if self.fallback_agrees(index, &terms) {
                self.ranks[index].lease.take_answer(&terms, clock);
            }
        }
    }

    fn fallback_agrees(&mut self, index: usize, terms: &Terms) -> bool {
        let Fallback::Witnesses(witnesses) = &terms.fallback else {
            let (rank, deletion) = (&self.ranks[index], self.ranks[index].pod.read().deletion.clone());
            let is_valid = deletion.is_none_or(|deletion| self.time() < deletion.due + TOKEN_OUTLASTS_POD);
            return self.talk(index, API) && is_valid && rank.removed_at.is_none_or(|at| self.now < at + TOKEN_CACHE);
        };
        let answers = witnesses.iter().map(|witness| {
            let other = NAMES
                .iter()
                .position(|it| witness.address.ip().to_string() == format!("10.0.0.{}", it.as_bytes()[0]))
                .unwrap();
            let has_its_key = self.ranks[index].attempt == self.ranks[other].attempt;
            let is_asked = self.links[index][other] && !self.ranks[other].exited && has_its_key;
            is_asked && self.ranks[other].lease.vouch(self.now / self.slowness) && self.links[other][index]
        });
        answers.filter(|agrees| *agrees).count() == witnesses.len()
    }

    fn kubelet(&mut self, index: usize, mut scene: Scene) -> Scene {
        let (name, second, is_heard) = (NAMES[index], self.now as i64 / 1000, self.talk(index, API));
        let (is_connected, clock, time) =
            (self.is_led && self.talk(index, OPERATOR), self.now / self.slowness, self.time());
        let crashes = self.weather == Weather::Anything && self.random.u16(..1500) == 0;
        let rank = &mut self.ranks[index];
        // Kubernetes gives up on no node while it hears from none.
        if is_heard || self.weather == Weather::Outages {
            rank.kubelet_heard = self.now;
        }
        let is_unreachable = self.now > rank.kubelet_heard + UNTIL_UNREACHABLE;
        let ready = json!({"type": "Ready", "status": if is_unreachable { "Unknown" } else { "True" }});
        if std::mem::replace(&mut rank.is_unreachable, is_unreachable) != is_unreachable {
            scene = scene.node(name, json!({"status": {"conditions": [ready]}}));
        }
        let Some(stored) = scene.pods.get(name) else { return scene };
        rank.exited |= crashes || (is_heard && stored.deletion.is_some() && self.random.u8(..8) == 0);
        if is_heard && rank.exited && stored.live {
            // An agent says farewell, and confirms a close.
            for _ in (0..2).filter(|_| is_connected) {
                let reply = scene.answers(name, Report { ended: true, idle: false, ..rank.report(clock) }, time);
                reply.inspect(|reply| rank.lease.take_reply(reply, clock));
            }
            rank.pod = rank.pod.clone().exited(1, second);
            scene = scene.sees(rank.pod.clone());
        }
        scene
    }

    fn operator(&mut self, mut scene: Scene, outcome: &mut Outcome) -> Scene {
        let (was_led, second) = (self.is_led, self.now as i64 / 1000);
        self.is_led = self.talk(OPERATOR, API);
        if !self.is_led {
            return scene;
        } else if !was_led {
            (scene.agents, scene.steady_since) = (JobAgents::default(), self.time());
        }
        let silent = || self.ranks.iter().zip(NAMES).filter(|(rank, _)| rank.kubelet_heard + 10_000 < self.now);
        let last = silent().map(|(rank, _)| rank.kubelet_heard as i64 / 1000).max().unwrap_or(second);
        scene = scene.hears_nothing_from(&Vec::from_iter(silent().map(|(_, name)| name)), last, second);
        // The Job replaces a pod at once, and the new one waits idle.
        let replaced =
            self.ranks.iter().zip(NAMES).filter_map(|(rank, name)| Some((rank.removed_at?, name.to_uppercase())));
        for (removed_at, name) in Vec::from_iter(replaced.filter(|_| scene.appwrapper.status.is_restarting_in_place()))
        {
            scene = scene.sees(pod(&name).writing().supervised().created(removed_at as i64 / 1000));
            scene.answers(&name, Report { idle: true, ..Report::default() }, self.time());
        }
        scene = scene.decides_at(self.time());
        for write in scene.plan.writes.clone().into_iter().filter(|write| write.collection == Collection::Pods) {
            let (Some(index), Verb::Delete { force, .. }) =
                (NAMES.iter().position(|it| *it == write.key.name()), write.verb)
            else {
                continue;
            };
            let rank = &mut self.ranks[index];
            if force || !rank.pod.read().live {
                outcome.fenced_at =
                    outcome.fenced_at.or((!rank.exited && rank.program != Program::Idle).then_some(self.now));
                rank.removed_at = Some(self.now);
                scene = scene.loses(NAMES[index], second);
            } else {
                rank.pod = rank.pod.clone().deleted(second);
                scene = scene.sees(rank.pod.clone());
            }
        }
        scene
    }
}

fn play(seed: u64, weather: Weather, slowness: u64) -> (usize, Outcome) {
    let mut random = Rng::with_seed(seed);
    let pods =
        Vec::from_iter(NAMES[..random.usize(1..=NAMES.len())].iter().map(|name| pod(name).writing().supervised()));
    let rank = |pod: &TestPod| Rank {
        pod: pod.clone(),
        lease: Lease::default(),
        program: Program::Runs,
        attempt: None,
        in_flight: None,
        next_beat: random.u64(..u64::from(BEAT)),
        exited: false,
        kubelet_heard: 0,
        is_unreachable: false,
        removed_at: None,
    };
    let (ranks, size) = (pods.iter().map(rank).collect(), pods.len());
    let mut history =
        History { random, weather, ranks, links: [[true; API + 1]; API + 1], is_led: true, slowness, now: 0 };
    let (mut scene, mut outcome) =
        (Scene::with_agents(job(size as i64), pods).node("spare", json!({})), Outcome::default());
    if seed % 2 == 1 {
        scene = scene.setting("restartInPlace", "true").setting("stableRunDuration", "1s");
        scene.lingering.push("Job");
    }
    // A lone pod's lease is long, and so must its partitions be.
    let (length, calm) = if size == 1 { (900_000, 12) } else { (160_000, 1) };
    for now in (0..length).step_by(STEP as usize) {
        history.now = now;
        if weather != Weather::Anything || history.random.u8(..calm) == 0 {
            history.change_weather();
        }
        for index in 0..size {
            if !history.ranks[index].exited {
                history.agent(index, &mut scene);
            }
            if now % 1000 == 0 {
                scene = history.kubelet(index, scene);
            }
        }
        if now % 1000 == 0 && scene.appwrapper.status.attempt.number == 1 {
            scene = history.operator(scene, &mut outcome);
        }
        for rank in history.ranks.iter().filter(|rank| !rank.exited && rank.program != Program::Idle) {
            let runs = rank.lease.may_run(now / slowness);
            outcome.froze |= !runs;
            outcome.second_writer |= runs && rank.removed_at.is_some();
        }
    }
    let status = scene.appwrapper.status;
    (
        size,
        Outcome {
            reset: !status.failures.is_empty(),
            restarted_in_place: status.attempt.deployed_by.is_some(),
            ..outcome
        },
    )
}

fn assert_no_second_writer(seeds: std::ops::Range<u64>) {
    let (mut fenced, mut replaced) = ([0, 0], 0);
    for seed in seeds.clone() {
        let (size, outcome) = play(seed, Weather::Anything, 1);
        assert!(!outcome.second_writer, "seed {seed}");
        fenced[usize::from(size > 1)] += u64::from(outcome.fenced_at.is_some());
        replaced += u64::from(outcome.fenced_at.is_some() && outcome.restarted_in_place);
    }
    let count = seeds.end - seeds.start;
    assert!(fenced[0] >= count / 100 && fenced[1] >= count / 10, "too few lone pods and ranks were fenced: {fenced:?}");
    assert!(replaced >= count / 100, "too few fenced ranks were replaced alone: {replaced}");
}

#[test]
fn no_pod_is_forced_out_while_its_program_may_run() {
    assert_no_second_writer(0..200);
}

#[test]
#[ignore = "takes minutes"]
fn no_pod_is_forced_out_while_its_program_may_run_in_many_more_histories() {
    assert_no_second_writer(200..10_200);
}

#[test]
fn agents_whose_leases_last_too_long_are_caught() {
    assert!((0..20).any(|seed| play(seed, Weather::OneCut, 2).1.second_writer));
}

#[test]
fn an_outage_of_the_operator_or_the_api_server_freezes_nothing() {
    for seed in 0..20 {
        let (_, outcome) = play(seed, Weather::Outages, 1);
        assert!(!outcome.froze && !outcome.reset, "seed {seed}: {outcome:?}");
    }
}

#[test]
fn a_rank_that_is_cut_off_is_forced_out_in_seconds_and_a_lone_pod_in_minutes() {
    for seed in 0..20 {
        let (size, outcome) = play(seed, Weather::OneCut, 1);
        let within = 20_000 + if size > 1 { 15_000 } else { 350_000 };
        assert!(outcome.fenced_at.is_some_and(|at| at <= within) && !outcome.second_writer, "seed {seed}: {outcome:?}");
        assert_eq!(outcome.restarted_in_place, seed % 2 == 1 && size > 1, "seed {seed}");
    }
}
