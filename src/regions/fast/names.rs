//! One thread's regions, found by parent and name.

use std::sync::Arc;

use super::calls::{Calls, Form};

/// Up to this length, two words hold all of a name.
pub(super) const SHORT: usize = 16;
/// The hash's multiplier: 2^32 divided by the square of the golden ratio. It fits in an immediate operand.
/// A wider one would need a register, which the compiler might load inside a stretch.
const MIXER: u64 = 0x61c8_8647;

/// A name with two words that make comparing it cheap. For a literal, the compiler works them out.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub bytes: &'a [u8],
    /// A hash of the whole name.
    pub head: u64,
    /// The last bytes of the name.
    pub tail: u64,
    /// False promises a length of at most [`SHORT`], so that comparing takes no loop.
    pub may_be_long: bool,
}

impl<'a> Name<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let [first, tail] = ends(bytes);
        let head = middle(bytes).iter().fold(first, |hash, chunk| mix(hash) ^ u64::from_le_bytes(*chunk));
        Self { bytes, head: mix(head ^ tail.rotate_left(29)), tail, may_be_long: true }
    }
}

/// The first bytes and the last. With the length, they are all of a short name.
#[inline(always)]
pub(super) fn ends(bytes: &[u8]) -> [u64; 2] {
    let length = bytes.len();
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].as_chunks().0[0]);
    let half = |at: usize| u64::from(u32::from_le_bytes(bytes[at..at + 4].as_chunks().0[0]));
    match length {
        8.. => [word(0), word(length - 8)],
        4.. => [half(0), half(length - 4)],
        1.. => [u64::from(bytes[0]) << 8 | u64::from(bytes[length / 2]), bytes[length - 1].into()],
        0 => [0, 0],
    }
}

/// A step of the hash. No two words give the same result, so `head` and `tail` identify a short name.
#[inline(always)]
fn mix(word: u64) -> u64 {
    word.wrapping_mul(MIXER).rotate_left(40).wrapping_mul(MIXER)
}

/// The words of a long name that its [`ends`] do not cover.
#[inline(always)]
fn middle(bytes: &[u8]) -> &[[u8; 8]] {
    if bytes.len() > SHORT { bytes[8..bytes.len() - 1].as_chunks().0 } else { &[] }
}

/// The node that stands for no region, and is the parent of the outermost ones.
pub const TOP: usize = 0;

/// This bit is set in the `parent` of a diverted node. The fast form then fails to find the node, with no test
/// of its own.
const DIVERTED: usize = 1 << 63;

/// A region in one place of the tree.
#[repr(align(64))]
pub(super) struct Node {
    parent: usize,
    first: u64,
    head: u64,
    tail: u64,
    pub name: Box<[u8]>,
    pub calls: Arc<Calls>,
}

impl Node {
    /// Whether only the general form may enter it.
    pub fn is_diverted(&self) -> bool {
        self.parent & DIVERTED != 0
    }

    #[inline(always)]
    pub fn is_named(&self, name: Name<'_>) -> bool {
        self.head == name.head
            && self.tail == name.tail
            && self.name.len() == name.bytes.len()
            && (!name.may_be_long || self.has_middle_of(name))
    }

    /// Compares a short name by its [`ends`], which need no mixing.
    #[inline(always)]
    pub fn has_ends(&self, length: usize, first: u64, tail: u64) -> bool {
        self.first == first && self.tail == tail && self.name.len() == length
    }

    /// Compares the [`middle`] words with those of a name of the same length.
    #[inline(always)]
    fn has_middle_of(&self, name: Name<'_>) -> bool {
        let mut end = 16;
        while end < name.bytes.len() {
            if name.bytes.get(end - 8..end) != self.name.get(end - 8..end) {
                return false;
            }
            end += 8;
        }
        true
    }
}

/// An outermost region that was entered lately.
#[derive(Clone, Copy)]
struct Recent {
    head: u64,
    tail: u64,
    length: usize,
    node: usize,
}

impl Recent {
    const NONE: Self = Self { head: 0, tail: 0, length: usize::MAX, node: TOP };
}

/// The nodes, and a hash table of them with linear probing, at most a quarter full. A look-up in the
/// standard one would cost more than all the rest of a region's bookkeeping.
pub(super) struct Names {
    /// In the order of their first calls.
    pub nodes: Vec<Node>,
    /// The hash table of indices into `nodes`. Its length is a power of two, and [`TOP`] marks a free place.
    slots: Vec<usize>,
    /// A cache, indexed by the highest byte of `head`. A hit takes a third of the instructions of a look-up.
    recent: [Recent; 256],
}

impl Names {
    pub fn new() -> Self {
        // No name matches this node, since the `tail` of the empty name is 0.
        let top = Node {
            parent: TOP,
            first: 0,
            head: 0,
            tail: 1,
            name: Box::default(),
            calls: Arc::new(Calls::new(0, Form::OneThread)),
        };
        Self { nodes: vec![top], slots: vec![TOP; 256], recent: [Recent::NONE; 256] }
    }

    #[inline(always)]
    pub fn find_recent(&self, name: Name<'_>) -> Option<usize> {
        let recent = &self.recent[(name.head >> 56) as usize];
        let is_hit =
            recent.head == name.head && recent.tail == name.tail && recent.length == name.bytes.len();
        (is_hit && (!name.may_be_long || self.nodes.get(recent.node)?.has_middle_of(name)))
            .then_some(recent.node)
    }

    #[inline(always)]
    pub fn set_recent(&mut self, name: Name<'_>, node: usize) {
        let Name { head, tail, .. } = name;
        self.recent[(head >> 56) as usize] = Recent { head, tail, length: name.bytes.len(), node };
    }

    /// Keeps the fast form from entering `node`, or allows it again.
    pub fn set_diverted(&mut self, node: usize, is_diverted: bool) {
        let node = &mut self.nodes[node];
        node.parent &= !DIVERTED;
        if is_diverted {
            node.parent |= DIVERTED;
            self.recent[(node.head >> 56) as usize] = Recent::NONE;
        }
    }

    /// Finds a region that is not diverted.
    #[inline(always)]
    pub fn find(&self, parent: usize, name: Name<'_>) -> Option<usize> {
        self.find_by(parent, name, |node| node.parent == parent)
    }

    /// Finds a region, whether it is diverted or not.
    pub fn find_any(&self, parent: usize, name: Name<'_>) -> Option<usize> {
        self.find_by(parent, name, |node| node.parent & !DIVERTED == parent)
    }

    #[inline(always)]
    fn find_by(&self, parent: usize, name: Name<'_>, has_parent: impl Fn(&Node) -> bool) -> Option<usize> {
        let mut place = hash(parent, name.head);
        loop {
            let index = *self.slots.get(place & self.slots.len().wrapping_sub(1))?;
            let node = self.nodes.get(index)?;
            if has_parent(node) && node.is_named(name) {
                return Some(index);
            } else if index == TOP {
                return None;
            }
            place += 1;
        }
    }

    /// Adds a region that is not there yet, and gives its node.
    pub fn insert(&mut self, parent: usize, name: Name<'_>, calls: Arc<Calls>) -> usize {
        let new = self.nodes.len();
        let [first, _] = ends(name.bytes);
        self.nodes.push(Node {
            parent,
            first,
            head: name.head,
            tail: name.tail,
            name: name.bytes.into(),
            calls,
        });
        let is_crowded = self.nodes.len() * 4 > self.slots.len();
        if is_crowded {
            self.slots = vec![TOP; self.slots.len() * 2];
        }
        for (index, node) in self.nodes.iter().enumerate().skip(if is_crowded { 1 } else { new }) {
            let mut places =
                (hash(node.parent & !DIVERTED, node.head)..).map(|place| place % self.slots.len());
            let free = places.find(|&place| self.slots[place] == TOP).expect("most slots are free");
            self.slots[free] = index;
        }
        new
    }
}

/// The factor spreads out one name under successive parents, which would otherwise fill adjacent places.
#[inline(always)]
fn hash(parent: usize, head: u64) -> usize {
    (head.swap_bytes() & 0xffff_ffff) as usize + parent * 9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digit_anywhere_in_a_name_spreads_it_over_the_recent_ones() {
        for (length, at) in (1..40).flat_map(|length| (0..length).map(move |at| (length, at))) {
            let place = |digit| {
                let mut text = vec![b'a'; length];
                text[at] = digit;
                Name::new(&text).head >> 56
            };
            let places: std::collections::BTreeSet<_> = (b'0'..=b'9').map(place).collect();
            assert!(places.len() >= 7, "byte {at} of {length}: {places:?}");
        }
    }

    #[test]
    fn names_that_differ_in_any_one_byte_are_told_apart_even_if_their_words_agree() {
        for length in 0..50 {
            let (mut names, text) = (Names::new(), vec![b'a'; length]);
            let name = Name::new(&text);
            let node = names.insert(TOP, name, Arc::new(Calls::new(0, Form::OneThread)));
            assert_eq!((names.find(TOP, name), names.find(node, name)), (Some(node), None));
            for at in 0..length {
                let mut other = text.clone();
                other[at] = b'b';
                assert_eq!(names.find(TOP, Name::new(&other)), None, "byte {at} of {length}");
                if length > SHORT && (8..length - 8).contains(&at) {
                    assert_eq!(
                        names.find(TOP, Name { bytes: &other, ..name }),
                        None,
                        "byte {at} of {length}"
                    );
                }
            }
        }
    }
}
