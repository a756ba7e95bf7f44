//! Resolves name collisions, and puts a run's tools in order.
//!
//! Invariant: one tool survives per name: the program's own, then the earlier source, then the
//! earlier tool in a source. Own tools keep their order, and the rest follow by name.
//!
//! Invariant: what is remembered between runs holds positions, never tools.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Offer, ToolSet};

/// The index of a set, and of a tool in it. Set 0 is the program's own.
type Position = (usize, usize);

#[derive(Default)]
pub(super) struct Merger(Mutex<Arc<Index>>);

#[derive(Default)]
struct Index {
    revision: u64,
    set_ids: Vec<u64>,
    order: Vec<Position>,
    by_name: HashMap<String, Position>,
    collisions: HashSet<String>,
}

pub(super) struct Merged {
    sets: Vec<ToolSet>,
    index: Arc<Index>,
}

impl Merger {
    pub(super) fn merge(&self, sets: Vec<ToolSet>) -> Merged {
        let mut last = self.0.lock();
        if !last.set_ids.iter().eq(sets.iter().map(|set| &set.id)) {
            let index = Index { revision: last.revision + 1, ..Index::of(&sets) };
            for collision in index.collisions.difference(&last.collisions) {
                tracing::warn!("{collision}");
            }
            *last = Arc::new(index);
        }
        Merged { sets, index: last.clone() }
    }
}

impl Merged {
    pub(super) fn revision(&self) -> u64 {
        self.index.revision
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Offer> {
        self.index.order.iter().map(|&position| at(&self.sets, position))
    }

    pub(super) fn get(&self, name: &str) -> Option<&Offer> {
        Some(at(&self.sets, *self.index.by_name.get(name)?))
    }
}

impl Index {
    fn of(sets: &[ToolSet]) -> Self {
        let mut index =
            Self { set_ids: sets.iter().map(|set| set.id).collect(), ..Self::default() };
        for (set, tools) in sets.iter().enumerate() {
            for (tool, offer) in tools.iter().enumerate() {
                match index.by_name.entry(offer.name().to_owned()) {
                    Entry::Vacant(free) => index.order.push(*free.insert((set, tool))),
                    Entry::Occupied(taken) => {
                        index.collisions.insert(collision(sets, *taken.get(), (set, tool)));
                    }
                }
            }
        }
        let own = index.order.partition_point(|&(set, _)| set == 0);
        index.order[own..].sort_unstable_by_key(|&position| at(sets, position).name());
        index
    }
}

fn at(sets: &[ToolSet], (set, tool): Position) -> &Offer {
    &sets[set].offers[tool]
}

fn collision(sets: &[ToolSet], winner: Position, loser: Position) -> String {
    let owner = |position: Position| match (at(sets, position).plugin(), position.0) {
        (Some(plugin), _) => format!("plugin {plugin}"),
        (None, 0) => "the program".to_owned(),
        (None, source) => format!("source {source}"),
    };
    let hidden = at(sets, loser);
    let fix = if hidden.plugin().is_some() { "set a `prefix`" } else { "rename one" };
    let (name, winner, loser) = (hidden.name(), owner(winner), owner(loser));
    format!("tool {name} of {loser} is hidden by that of {winner}; {fix} to keep both")
}
