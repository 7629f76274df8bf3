//! The calls that are open when their thread or the program ends.
//!
//! A running thread that published its open calls would pay for that in every call. So at exit the kernel
//! copies them out of the thread's recorder, which needs no help from that thread.

use std::io::IoSliceMut;
use std::iter::successors;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::gettid;
use rawpmc_model::{Code, Reason};

/// What is known of the calls that a thread will never end.
#[derive(Clone, Copy, Default)]
pub enum OpenCalls {
    /// The log is of no single thread, or of one that has entered no region yet.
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

    /// The reason to give the region `node`, if a call of it was or may have been left open.
    pub(super) fn reason_for(
        self,
        node: usize,
        parent_of: impl Fn(usize) -> Option<usize>,
    ) -> Option<Reason> {
        let (cause, cure) = match self {
            Self::Innermost(innermost)
                if successors(Some(innermost), |&it| parent_of(it)).any(|it| it == node) =>
            {
                (
                    "a call was still open when its thread or the program ended, and is not counted",
                    "stop every region, and join the threads, before the program exits",
                )
            }
            Self::Unknown => (
                "its thread was still running at exit, and may have had a call open",
                "join the threads before the program exits",
            ),
            _ => return None,
        };
        Some(Code::LeftOpen.because(cause).with_cure(cure))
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
