//! The regions of all threads as one tree, in which a path of names has one number.

use std::iter::successors;
use std::sync::Arc;

use indexmap::IndexSet;

use super::fast::{Entries, Place, TOP};

/// Paths are numbered from 1, parents first. [`TOP`] is the empty path.
#[derive(Default)]
pub(super) struct Paths(IndexSet<Place>);

impl Paths {
    /// Adds the regions of one thread, and gives the path of each of its nodes.
    pub fn add_thread(&mut self, entries: &Entries) -> Vec<usize> {
        let mut paths = vec![TOP];
        for (parent, name) in entries.places() {
            paths.push(self.add(paths[*parent], Arc::clone(name)));
        }
        paths
    }

    /// The name of a region, and those of the regions around it, outermost first.
    pub fn names(&self, path: usize) -> (String, Vec<String>) {
        let text = |path: usize| String::from_utf8_lossy(&self.0[path - 1].1).into_owned();
        let mut parents = Vec::from_iter(self.outwards(path).skip(1).map(text));
        parents.reverse();
        (text(path), parents)
    }

    fn add(&mut self, parent: usize, name: Arc<[u8]>) -> usize {
        self.0.insert_full((parent, name)).0 + 1
    }

    /// `path`, then its parent, and so on up to the outermost region.
    fn outwards(&self, path: usize) -> impl Iterator<Item = usize> {
        successors(Some(path), |&path| Some(self.0[path - 1].0).filter(|&parent| parent != TOP))
    }
}
