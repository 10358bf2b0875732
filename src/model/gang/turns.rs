//! Gangs take turns to collect nodes. Two gangs that collect at once can each hold half of a limit for ever.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::placeholder::Placeholder;
use crate::api::Time;
use crate::api::meta::Key;
use crate::config::autoscaler::GangCapacity;

/// By AppWrapper. A new leader starts with none, and knows those that have begun by their placeholders.
#[derive(Default)]
pub(crate) struct Turns(HashMap<Key, Ticket>);

pub(crate) struct Ticket {
    pub flavors: Vec<String>,
    /// Priority, then age: the least goes first.
    pub rank: (Reverse<i64>, Option<Time>),
    pub granted: Option<Time>,
}

impl Turns {
    /// A gang that may not collect now keeps its place in line. However a gang's owner meddles with its
    /// placeholders, its turn keeps others waiting for no longer than the timeout.
    pub fn ask<'a>(
        &mut self,
        gang: &Key,
        mut ticket: Ticket,
        unbound: impl Iterator<Item = &'a Placeholder>,
        settings: &GangCapacity,
        now: Time,
    ) -> bool {
        let held = self.0.get(gang).filter(|held| held.flavors == ticket.flavors);
        ticket.granted = held.and_then(|held| held.granted).or(ticket.granted);
        if ticket.granted.is_none() {
            let is_ahead = |(key, other): &(&Key, &Ticket)| match other.granted {
                Some(granted) => now < granted + settings.timeout.0,
                None => (other.rank, *key) < (ticket.rank, gang),
            };
            let in_line = self.0.iter().filter(is_ahead).map(|(key, other)| (key, &other.flavors));
            let begun =
                unbound.filter(|held| !self.0.contains_key(&held.owner)).map(|held| (&held.owner, &held.flavors));
            let ahead: BTreeSet<_> = in_line.chain(begun).collect();
            let rivals =
                |flavor| ahead.iter().filter(|(key, flavors)| *key != gang && flavors.contains(flavor)).count();
            ticket.granted =
                ticket.flavors.iter().all(|flavor| rivals(flavor) < settings.gangs_per_flavor).then_some(now);
        }
        self.0.entry(gang.clone()).insert_entry(ticket).get().granted.is_some()
    }

    /// Returns whether it was in line.
    pub fn leave(&mut self, gang: &Key) -> bool {
        self.0.remove(gang).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flavor_goes_to_one_gang_at_a_time_by_priority() {
        let mut turns = Turns::default();
        let now = std::cell::Cell::new(Time::default());
        let ask = |turns: &mut Turns, name, flavor: &str, priority| {
            let ticket = Ticket { flavors: vec![flavor.into()], rank: (Reverse(priority), None), granted: None };
            turns.ask(&Key::new("team", name), ticket, std::iter::empty(), &GangCapacity::default(), now.get())
        };
        assert!(ask(&mut turns, "first", "gpu", 0));
        assert!(!ask(&mut turns, "low", "gpu", 1) && !ask(&mut turns, "urgent", "gpu", 9));
        assert!(ask(&mut turns, "first", "gpu", 0) && ask(&mut turns, "elsewhere", "cpu", 0));
        turns.leave(&Key::new("team", "first"));
        assert!(!ask(&mut turns, "low", "gpu", 1) && ask(&mut turns, "urgent", "gpu", 9));
        now.set(now.get() + GangCapacity::default().timeout.0);
        assert!(ask(&mut turns, "low", "gpu", 1));
    }
}
