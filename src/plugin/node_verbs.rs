//! `nodes flag` and `nodes clear`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use chrono::{SubsecRound, Utc};
use clap::Subcommand;
use clap::builder::NonEmptyStringValueParser;
use serde_json::{Value, json};

use super::output::say;
use super::session::Session;
use crate::api::Time;
use crate::api::meta::Key;
use crate::config::node_rules::Effect;
use crate::model::error::Refusal;
use crate::model::nodes::flag::{self, Flag};
use crate::model::patch::Patch;
use crate::model::resource::nodes;
use crate::util::json::text;
use crate::util::text::is_dns_subdomain;

/// The taints are one list, so a patch is refused if a kubelet has reported since they were read.
const MOST_TRIES: usize = 5;

#[derive(Subcommand)]
pub(super) enum Verb {
    /// Take a node out of use, and say why
    #[command(override_usage = "kubectl appwrapper nodes flag NODE [OPTIONS] --reason TEXT")]
    Flag {
        /// The node's name
        #[arg(value_parser = node_name)]
        node: String,
        /// NoExecute, NoSchedule or PreferNoSchedule
        #[arg(long, value_parser = effect, required_unless_present_any = ["dead", "at"])]
        effect: Option<Effect>,
        /// The node is off, so no job need wait for its pods
        #[arg(long, conflicts_with = "effect")]
        dead: bool,
        /// A maintenance begins then: a UTC time, or as in 2h
        #[arg(long, value_name = "TIME", value_parser = time, conflicts_with_all = ["effect", "dead"])]
        at: Option<Time>,
        /// Shown by `nodes`, and to the jobs moved
        #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
        reason: String,
    },
    /// Take the flag off, and pardon a repeat offender
    Clear {
        /// The node's name
        #[arg(value_parser = node_name)]
        node: String,
    },
}

fn effect(text: &str) -> Result<Effect, &'static str> {
    Effect::named(text).ok_or("expected NoExecute, NoSchedule or PreferNoSchedule")
}

fn time(text: &str) -> Result<Time, &'static str> {
    let from_now = || super::duration::parse(text).ok().map(|period| Utc::now() + period.0);
    let to_the_minute =
        || chrono::NaiveDateTime::parse_from_str(text.trim(), "%Y-%m-%dT%H:%MZ").ok().map(|it| it.and_utc());
    let time = text.trim().parse().ok().or_else(to_the_minute).or_else(from_now);
    let time = time.ok_or("expected a time with its zone, such as 2027-01-31T08:00Z, or a duration from now")?;
    // A mistyped year would move every job at once.
    (time > Utc::now())
        .then(|| time.trunc_subsecs(0))
        .ok_or("that is in the past; `--effect NoExecute` moves the jobs now")
}

fn node_name(text: &str) -> Result<String, &'static str> {
    let name = text.strip_prefix("node/").unwrap_or(text);
    is_dns_subdomain(name).then(|| name.to_owned()).ok_or("a name has only lower-case letters, digits, '-' and '.'")
}

pub(super) async fn run(session: &Session, verb: &Verb) -> Result<ExitCode> {
    match verb {
        Verb::Flag { node, effect, dead, at, reason } => {
            let effect = effect.unwrap_or(if at.is_some() { Effect::NoSchedule } else { Effect::NoExecute });
            let me = session.cluster.review("authentication.k8s.io/v1", "SelfSubjectReview", Value::Null).await?;
            let flag = Flag { effect, by: text(&me["userInfo"]["username"]).into(), reason: reason.clone(), at: *at };
            store(session, node, Some(&flag), *dead).await?;
            let consequence = match effect {
                _ if let Some(at) = at => &format!("it takes only jobs that end before {at}, and the rest move then"),
                Effect::NoExecute => "new pods keep off it, and its AppWrappers move",
                Effect::NoSchedule => "new pods keep off it, and running ones stay",
                Effect::PreferNoSchedule => "new pods prefer other nodes",
            };
            say(&format!("{node} is flagged: {consequence}"))?;
        }
        Verb::Clear { node } => {
            let had_flag = flag::is_on(&store(session, node, None, false).await?);
            let done = if had_flag { "is cleared" } else { "had no admin's flag; its past failures are pardoned" };
            say(&format!("{node} {done}. `kubectl appwrapper nodes` shows any checker that still flags it"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the node as it was.
async fn store(session: &Session, name: &str, flag: Option<&Flag>, is_dead: bool) -> Result<Value> {
    let (key, mut tries) = (Key::cluster_wide(name), 1);
    loop {
        let node = session.object("v1", "nodes", &key).await?.with_context(|| format!("there is no node {name}"))?;
        let mut patch = flag::patch(&node, flag, Utc::now());
        if is_dead {
            patch["metadata"]["annotations"][flag::DEAD] = json!(Utc::now());
        }
        match session.cluster.patch(&nodes(), &key, &Patch::Merge(patch)).await {
            Err(error) if error.is(Refusal::Conflict) && tries < MOST_TRIES => tries += 1,
            patched => return Ok(patched.map(|_| node)?),
        }
    }
}
