//! Holds each namespace's history to its bounds. Records are never cached, and only the oldest few are read.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::api::Time;
use crate::api::meta::Meta;
use crate::api::record::{KEPT_FOR, stem};
use crate::client::backoff::persist;
use crate::model::error::{Result, found};
use crate::model::resource::records;
use crate::model::wakeups::Monitor;
use crate::operator::cluster_io::ClusterIo;
use crate::reconcile::io::Io;

const MOST_PER_NAMESPACE: usize = 2000;
const AT_ONCE: u32 = 20;
/// The records that follow one are gathered for this long.
const INTERVAL: Duration = Duration::from_secs(5);
/// Namespaces in which nothing ends are looked at too, and first so long after the start of a term.
const BETWEEN_ROUNDS: (Duration, Duration) = (Duration::from_mins(10), Duration::from_hours(6));

pub(in crate::operator) async fn run(io: &ClusterIo) {
    let mut next_round = Instant::now() + BETWEEN_ROUNDS.0;
    loop {
        let is_round = timeout_at(next_round, io.shared.due(Monitor::History).notified()).await.is_err()
            || next_round < Instant::now();
        sleep(INTERVAL).await;
        let mut namespaces = std::mem::take(&mut io.world().wakeups.recorded);
        if is_round {
            namespaces.extend(io.world().namespaces.iter().map(|(key, _)| key.name().to_owned()));
            next_round = Instant::now() + BETWEEN_ROUNDS.1;
        }
        for namespace in namespaces {
            persist("prune the history", || prune(io, &namespace)).await;
        }
    }
}

async fn prune(io: &ClusterIo, namespace: &str) -> Result<()> {
    while let Some((oldest, all)) = found(io.cluster.first(&records(), namespace, AT_ONCE).await)? {
        let surplus = surplus(&oldest, all, io.now());
        for record in surplus {
            io.cluster.delete(&records(), &record.key(), &record.uid, false).await?;
        }
        if surplus.len() < AT_ONCE as usize || surplus.iter().all(Meta::is_deleting) {
            break;
        }
    }
    Ok(())
}

/// `oldest` are the first of so many in `all`.
fn surplus(oldest: &[Meta], all: usize, now: Time) -> &[Meta] {
    let expired = oldest.partition_point(|record| record.name < stem(now - KEPT_FOR));
    &oldest[..expired.max(all.saturating_sub(MOST_PER_NAMESPACE)).min(oldest.len())]
}

#[test]
fn a_record_goes_when_it_is_too_old_or_one_too_many() {
    let day = |number| Time::UNIX_EPOCH + chrono::TimeDelta::days(number);
    let oldest = [1, 2, 40].map(|number| Meta { name: format!("{}-uid", stem(day(number))), ..Meta::default() });
    for (all, today, expected) in
        [(3, 31, 0), (3, 33, 2), (3, 99, 3), (2000, 31, 0), (2001, 31, 1), (2001, 33, 2), (9000, 31, 3)]
    {
        assert_eq!(surplus(&oldest, all, day(today)).len(), expected, "{all} {today}");
    }
}
