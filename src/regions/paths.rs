//! The regions of all threads as one tree, in which a path of names has one number.
//!
//! The threads of a team enter a region from different places: the workers as their outermost region, and the main
//! thread inside whichever it had open. All those calls have one sum, at the workers' path.

use std::iter::successors;
use std::sync::Arc;

use indexmap::IndexSet;

use super::fast::{Entries, Place, TOP};

/// Where one thread's region is in the report.
#[derive(Clone, Copy)]
pub(super) struct Location {
    /// The path that it has on that thread.
    pub path: usize,
    /// The path of the sum that it is a part of.
    pub sum: usize,
    /// Whether other threads have this region, or one around it. A region inside it then stays there, so a
    /// recursive call is not added to the call around it.
    is_shared: bool,
}

/// Paths are numbered from 1, parents first. [`TOP`] is the empty path.
#[derive(Default)]
pub(super) struct Paths {
    places: IndexSet<Place>,
    /// For each of `places`, how many threads have a region there.
    threads: Vec<u32>,
}

impl Paths {
    /// Adds the regions of one log, which stands for this many `threads`.
    pub fn add_log(&mut self, entries: &Entries, threads: u32) {
        let mut paths = vec![TOP];
        for (parent, name) in entries.places() {
            let path = self.add(paths[*parent], name);
            self.threads[path - 1] += threads;
            paths.push(path);
        }
    }

    /// Where each node of a log belongs, from [`TOP`] on. All logs must have been added.
    pub fn locate(&mut self, entries: &Entries) -> Vec<Location> {
        let mut nodes = vec![Location { path: TOP, sum: TOP, is_shared: false }];
        for (parent, name) in entries.places() {
            let (parent, outermost) = (nodes[*parent], (TOP, Arc::clone(name)));
            let path = self.add(parent.path, name);
            let is_shared = parent.is_shared || self.threads[path - 1] > 1;
            let is_others = |&at: &usize| self.threads[at] > entries.has(&outermost).into();
            nodes.push(match self.places.get_index_of(&outermost).filter(is_others) {
                Some(at) if !is_shared => Location { path, sum: at + 1, is_shared: true },
                _ => Location { path, sum: self.add(parent.sum, name), is_shared },
            });
        }
        nodes
    }

    /// The name of a region, and those of the regions around it, outermost first.
    pub fn names(&self, path: usize) -> (String, Vec<String>) {
        let text = |path: usize| String::from_utf8_lossy(&self.places[path - 1].1).into_owned();
        let mut parents = Vec::from_iter(self.outwards(path).skip(1).map(text));
        parents.reverse();
        (text(path), parents)
    }

    /// `path`, then its parent, and so on up to the outermost region.
    pub fn outwards(&self, path: usize) -> impl Iterator<Item = usize> {
        successors(Some(path), |&path| Some(self.places[path - 1].0).filter(|&parent| parent != TOP))
    }

    fn add(&mut self, parent: usize, name: &Arc<[u8]>) -> usize {
        let (at, _) = self.places.insert_full((parent, Arc::clone(name)));
        self.threads.resize(self.places.len(), 0);
        at + 1
    }
}
