//! How much of some work each namespace may cause, so that one which floods us crowds out only itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub at_once: usize,
    pub in_a_second: u32,
}

#[derive(Default)]
pub(super) struct Budgets(HashMap<Option<String>, Budget>);

struct Budget {
    /// Each piece of work that is under way holds a clone.
    tickets: Arc<()>,
    second_began: Instant,
    used: u32,
}

impl Budgets {
    /// The ticket is to be held until the work is done.
    pub fn admit(&mut self, namespace: Option<String>, limit: Limit, now: Instant) -> Option<Arc<()>> {
        let is_current = |budget: &Budget| now < budget.second_began + Duration::from_secs(1);
        if !self.0.contains_key(&namespace) {
            self.0.retain(|_, budget| is_current(budget) || Arc::strong_count(&budget.tickets) > 1);
        }
        let budget =
            self.0.entry(namespace).or_insert_with(|| Budget { tickets: Arc::new(()), second_began: now, used: 0 });
        if !is_current(budget) {
            (budget.second_began, budget.used) = (now, 0);
        }
        let has_room = budget.used < limit.in_a_second && Arc::strong_count(&budget.tickets) <= limit.at_once;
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
        let mut admit =
            |namespace: Option<String>, at| budgets.admit(namespace, Limit { at_once: 64, in_a_second: 400 }, at);
        let [loud, quiet] = ["loud", "quiet"].map(|name| Some(name.to_owned()));
        assert_eq!((0..1000).filter_map(|_| admit(loud.clone(), now)).count(), 400);
        let held = Vec::from_iter((0..1000).filter_map(|_| admit(None, now)));
        assert_eq!(held.len(), 64);
        assert!(admit(quiet, now).is_some());
        let later = now + Duration::from_secs(1);
        assert!(admit(loud, later).is_some() && admit(None, later).is_none());
    }
}
