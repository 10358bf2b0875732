//! Whose turn it is to collect nodes. Two gangs that collect at once can each hold half of a limit for ever.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::placeholder::Placeholder;
use crate::api::Time;
use crate::api::meta::Key;

/// By AppWrapper. A new leader starts with none, and knows those that have begun by their placeholders.
#[derive(Default)]
pub(crate) struct Turns(HashMap<Key, Ticket>);

pub(crate) struct Ticket {
    pub flavors: Vec<String>,
    /// Priority, then age: the least goes first.
    pub rank: (Reverse<i64>, Option<Time>),
    pub granted: bool,
}

impl Turns {
    /// Whether this gang may collect now. If not, it keeps its place in line.
    pub(crate) fn ask<'a>(
        &mut self,
        gang: &Key,
        mut ticket: Ticket,
        placeholders: impl Iterator<Item = &'a Placeholder>,
        at_once: usize,
    ) -> bool {
        ticket.granted |= self.0.get(gang).is_some_and(|held| held.granted && held.flavors == ticket.flavors);
        if !ticket.granted {
            let in_line =
                self.0.iter().filter(|(key, other)| other.granted || (other.rank, *key) < (ticket.rank, gang));
            let begun = placeholders.filter(|held| held.is_unbound()).map(|held| (&held.owner, &held.flavors));
            let ahead: BTreeSet<_> = in_line.map(|(key, other)| (key, &other.flavors)).chain(begun).collect();
            let rivals =
                |flavor| ahead.iter().filter(|(key, flavors)| *key != gang && flavors.contains(flavor)).count();
            ticket.granted = ticket.flavors.iter().all(|flavor| rivals(flavor) < at_once);
        }
        self.0.entry(gang.clone()).insert_entry(ticket).get().granted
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
        let ask = |turns: &mut Turns, name, flavor: &str, priority| {
            let ticket = Ticket { flavors: vec![flavor.into()], rank: (Reverse(priority), None), granted: false };
            turns.ask(&Key::new("team", name), ticket, std::iter::empty(), 1)
        };
        assert!(ask(&mut turns, "first", "gpu", 0));
        assert!(!ask(&mut turns, "low", "gpu", 1) && !ask(&mut turns, "urgent", "gpu", 9));
        assert!(ask(&mut turns, "first", "gpu", 0) && ask(&mut turns, "elsewhere", "cpu", 0));
        turns.leave(&Key::new("team", "first"));
        assert!(!ask(&mut turns, "low", "gpu", 1) && ask(&mut turns, "urgent", "gpu", 9));
    }
}
