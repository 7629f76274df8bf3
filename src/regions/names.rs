//! One thread's regions, found by parent and name.

use std::rc::Rc;
use std::sync::Arc;

use super::tally::Tally;

/// Up to this length, two words hold all of a name.
const SHORT: usize = 16;
/// 2^64 divided by the golden ratio.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A name with two words of its text, which the compiler works out for a literal.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub bytes: &'a [u8],
    pub head: u64,
    pub tail: u64,
}

impl<'a> Name<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let word = |chunk: &[u8; 8]| u64::from_le_bytes(*chunk);
        let half = |chunk: &[u8; 4]| u64::from(u32::from_le_bytes(*chunk));
        let (head, tail) = if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
            let middle = if bytes.len() > SHORT { bytes[8..].as_chunks().0 } else { &[] };
            let mix = |hash: u64, chunk| hash.wrapping_mul(MIXER).rotate_left(32) ^ word(chunk);
            (middle.iter().fold(word(first), mix), word(last))
        } else if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
            (half(first), half(last))
        } else {
            (bytes.iter().fold(0, |text, &byte| text << 8 | u64::from(byte)), 0)
        };
        Self { bytes, head, tail }
    }

    #[inline(always)]
    fn hash(self, parent: usize) -> usize {
        let mixed = (self.head.wrapping_mul(MIXER) ^ self.tail).wrapping_add(parent as u64);
        ((mixed ^ mixed >> 32).wrapping_mul(MIXER) >> 32) as usize
    }
}

/// The parent of the outermost regions.
pub(super) const TOP: usize = 0;

/// A region in one place of the tree.
pub(super) struct Node {
    /// From 1, in the order of first calls.
    pub id: usize,
    parent: usize,
    head: u64,
    tail: u64,
    pub name: Box<[u8]>,
    pub tally: Arc<Tally>,
}

impl Node {
    pub fn new(id: usize, parent: usize, name: Name<'_>, tally: Arc<Tally>) -> Self {
        Self { id, parent, head: name.head, tail: name.tail, name: name.bytes.into(), tally }
    }

    /// Stands for no region. No name matches it, as no empty name has a head.
    pub fn top(tally: Arc<Tally>) -> Self {
        Self::new(TOP, TOP, Name { bytes: &[], head: 1, tail: 1 }, tally)
    }

    #[inline(always)]
    pub fn is_named(&self, name: Name<'_>) -> bool {
        self.head == name.head
            && self.tail == name.tail
            && self.name.len() == name.bytes.len()
            && (name.bytes.len() <= SHORT || *self.name == *name.bytes)
    }

    #[inline(always)]
    pub fn is(&self, parent: usize, name: Name<'_>) -> bool {
        self.parent == parent && self.is_named(name)
    }
}

/// A hash table with linear probing, at most a quarter full. A look-up in the standard one would
/// cost more than all the rest of a region's bookkeeping.
pub(super) struct Names {
    /// A power of two of them.
    slots: Vec<Option<Rc<Node>>>,
    count: usize,
}

impl Names {
    pub fn new() -> Self {
        Self { slots: vec![None; 64], count: 0 }
    }

    pub fn next_id(&self) -> usize {
        self.count + 1
    }

    #[inline(always)]
    pub fn find(&self, parent: usize, name: Name<'_>) -> Option<&Rc<Node>> {
        self.slots[self.place(parent, name)].as_ref()
    }

    /// `node` is not in the table yet.
    pub fn insert(&mut self, node: Rc<Node>) {
        self.count += 1;
        let mut nodes = vec![node];
        if self.count * 4 > self.slots.len() {
            nodes.extend(self.slots.iter_mut().filter_map(Option::take));
            self.slots.resize(self.slots.len() * 2, None);
        }
        for node in nodes {
            let place = self.place(node.parent, Name::new(&node.name));
            self.slots[place] = Some(node);
        }
    }

    /// The slot that has the region, or the free one that would.
    #[inline(always)]
    fn place(&self, parent: usize, name: Name<'_>) -> usize {
        let mask = self.slots.len() - 1;
        let mut place = name.hash(parent) & mask;
        while self.slots[place].as_ref().is_some_and(|node| !node.is(parent, name)) {
            place = (place + 1) & mask;
        }
        place
    }
}
