//! A line in which namespaces take turns, so that one's flood delays another by one place at most.

use std::collections::{HashMap, VecDeque};

pub(super) struct FairLine<T> {
    turns: VecDeque<String>,
    waiting: HashMap<String, VecDeque<T>>,
}

impl<T> Default for FairLine<T> {
    fn default() -> Self {
        Self { turns: VecDeque::new(), waiting: HashMap::new() }
    }
}

impl<T> FairLine<T> {
    pub fn push(&mut self, namespace: &str, item: T) {
        match self.waiting.get_mut(namespace) {
            Some(line) => line.push_back(item),
            None => {
                self.turns.push_back(namespace.to_owned());
                self.waiting.insert(namespace.to_owned(), [item].into());
            }
        }
    }

    pub fn waiting_in(&self, namespace: &str) -> usize {
        self.waiting.get(namespace).map_or(0, VecDeque::len)
    }

    pub fn namespaces(&self) -> usize {
        self.turns.len()
    }

    /// From the first namespace that `may_go`.
    pub fn pop(&mut self, may_go: impl Fn(&str) -> bool) -> Option<T> {
        let namespace = self.turns.remove(self.turns.iter().position(|namespace| may_go(namespace))?)?;
        let line = self.waiting.get_mut(&namespace)?;
        let item = line.pop_front();
        match line.is_empty() {
            true => drop(self.waiting.remove(&namespace)),
            false => self.turns.push_back(namespace),
        }
        item
    }
}
