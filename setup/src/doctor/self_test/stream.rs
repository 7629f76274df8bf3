//! A buffer whose bytes are known to travel to DRAM and back, whatever the size of the caches.

#![allow(unsafe_code)]

use std::arch::asm;

/// Its alignment is that of a cache line, and more than the instructions need.
#[derive(Clone)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only the assembly reads it")] [u8; 64]);

pub(super) struct Stream(Vec<Line>);

impl Stream {
    pub(super) const BYTES: usize = 64 << 20;

    /// Its pages are on the node of the calling thread, and in no cache. `None` without SSE 4.1 or the memory.
    pub(super) fn new() -> Option<Self> {
        is_x86_feature_detected!("sse4.1").then_some(())?;
        let mut lines = Vec::new();
        lines.try_reserve_exact(Self::BYTES / size_of::<Line>()).ok()?;
        lines.resize(Self::BYTES / size_of::<Line>(), Line([1; 64]));
        let mut stream = Self(lines);
        stream.write();
        Some(stream)
    }

    /// Non-temporal stores write whole lines without reading them first, and leave them in no cache.
    pub(super) fn write(&mut self) {
        let range = self.0.as_mut_ptr_range();
        // SAFETY: it writes the whole lines of a buffer that is not empty, and the fence ends the weak ordering.
        unsafe {
            asm!(
                "pcmpeqd {data}, {data}",
                "2:",
                ".irp offset, 0, 16, 32, 48",
                "movntdq [{at} + \\offset], {data}",
                ".endr",
                "add {at}, 64",
                "cmp {at}, {end}",
                "jb 2b",
                "sfence",
                at = inout(reg) range.start => _,
                end = in(reg) range.end,
                data = out(xmm_reg) _,
                options(nostack),
            );
        }
    }

    /// Just after [`write`](Self::write), every line comes from DRAM.
    pub(super) fn read(&self) {
        let range = self.0.as_ptr_range();
        // SAFETY: it reads the whole lines of a buffer that is not empty, and `new` has found SSE 4.1.
        unsafe {
            asm!(
                "2:",
                ".irp offset, 0, 16, 32, 48",
                "movntdqa {data}, [{at} + \\offset]",
                ".endr",
                "add {at}, 64",
                "cmp {at}, {end}",
                "jb 2b",
                at = inout(reg) range.start => _,
                end = in(reg) range.end,
                data = out(xmm_reg) _,
                options(nostack, readonly),
            );
        }
    }
}
