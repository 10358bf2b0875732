//! How many handshakes each namespace may have, so that one which floods the port crowds out only itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Handshakes under way, and handshakes in a second. Ten thousand agents find a new leader in half a minute.
const OF_A_NAMESPACE: (usize, u32) = (256, 400);
/// All addresses that are no supervised pod's share this, which serves pods whose address is rewritten on the way.
const OF_STRANGERS: (usize, u32) = (64, 100);

#[derive(Default)]
pub(super) struct Budgets(HashMap<Option<String>, Budget>);

struct Budget {
    /// Each handshake that is under way holds a clone.
    tickets: Arc<()>,
    second_began: Instant,
    used: u32,
}

impl Budgets {
    /// The ticket is to be held until the caller has proved who it is.
    pub fn admit(&mut self, namespace: Option<String>, now: Instant) -> Option<Arc<()>> {
        let (at_once, in_a_second) = if namespace.is_some() { OF_A_NAMESPACE } else { OF_STRANGERS };
        let is_current = |budget: &Budget| now < budget.second_began + Duration::from_secs(1);
        if !self.0.contains_key(&namespace) {
            self.0.retain(|_, budget| is_current(budget) || Arc::strong_count(&budget.tickets) > 1);
        }
        let budget =
            self.0.entry(namespace).or_insert_with(|| Budget { tickets: Arc::new(()), second_began: now, used: 0 });
        if !is_current(budget) {
            (budget.second_began, budget.used) = (now, 0);
        }
        let has_room = budget.used < in_a_second && Arc::strong_count(&budget.tickets) <= at_once;
        budget.used += u32::from(has_room);
        has_room.then(|| budget.tickets.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_uses_up_only_its_own_budget() {
        let (mut budgets, now) = (Budgets::default(), Instant::now());
        let [loud, quiet] = ["loud", "quiet"].map(|name| Some(name.to_owned()));
        assert_eq!((0..1000).filter_map(|_| budgets.admit(loud.clone(), now)).count(), 400);
        let held = Vec::from_iter((0..1000).filter_map(|_| budgets.admit(None, now)));
        assert_eq!(held.len(), 64);
        assert!(budgets.admit(quiet, now).is_some());
        let later = now + Duration::from_secs(1);
        assert!(budgets.admit(loud, later).is_some() && budgets.admit(None, later).is_none());
    }
}
