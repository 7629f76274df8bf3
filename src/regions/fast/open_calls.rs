//! The calls that are open when their thread or the program ends.
//!
//! A running thread that published its open calls would pay for that in every call. So at exit the kernel
//! copies them out of the thread's recorder, which needs no help from that thread.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::gettid;
use rawpmc_model::Code;

use crate::regions::summary::{Path, Summary};

/// What is known of the calls that a thread will never end.
#[derive(Clone, Copy, Default)]
pub enum OpenCalls {
    /// The thread has entered no region yet.
    #[default]
    None,
    /// The thread is running, and may yet end the calls on this stack.
    Running(StackAddress),
    /// The node of the innermost region that was left open, or 0.
    Innermost(usize),
    /// The thread's stack could not be read at exit.
    Unknown,
}

impl OpenCalls {
    /// At exit, records which calls the thread has open, if it is still running.
    pub fn give_up(&mut self) {
        if let Self::Running(stack) = *self {
            *self = stack.innermost().map_or(Self::Unknown, Self::Innermost);
        }
    }

    /// Gives a reason to each region that was left open. Both lists begin with node 1.
    pub(super) fn mark(self, parents: &[usize], summaries: &mut [(Path, Summary)]) {
        match self {
            Self::None | Self::Running(_) => {}
            Self::Innermost(mut node) => {
                while let Some(at) = node.checked_sub(1).filter(|&at| at < parents.len()) {
                    let reason = Code::LeftOpen
                        .because(
                            "a call was still open when its thread or the program ended, and is not counted",
                        )
                        .with_cure("stop every region, and join the threads, before the program exits");
                    summaries[at].1.region.reasons.push(reason);
                    node = parents[at];
                }
            }
            Self::Unknown => {
                let reason = Code::LeftOpen
                    .because("its thread was still running at exit, and may have had a call open")
                    .with_cure("join the threads before the program exits");
                summaries.iter_mut().for_each(|(_, summary)| summary.region.reasons.push(reason.clone()));
            }
        }
    }
}

/// The addresses at which a recorder keeps its stack of open regions.
#[derive(Clone, Copy)]
pub struct StackAddress {
    /// The address of the number of open regions.
    pub depth: usize,
    /// The address of the region's node in frame 0.
    pub first_node: usize,
    pub frame_bytes: usize,
    pub deepest: usize,
}

impl StackAddress {
    /// The node of the innermost open region, which is 0 if none is open. `None` if the kernel refuses.
    pub fn innermost(self) -> Option<usize> {
        read_word(self.first_node + read_word(self.depth)?.min(self.deepest) * self.frame_bytes)
    }
}

fn read_word(base: usize) -> Option<usize> {
    let mut bytes = [0; size_of::<usize>()];
    let word = RemoteIoVec { base, len: bytes.len() };
    // The id of the process would not do once its first thread has ended.
    process_vm_readv(gettid(), &mut [IoSliceMut::new(&mut bytes)], &[word]).ok()?;
    Some(usize::from_ne_bytes(bytes))
}
