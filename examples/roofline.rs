//! Two kernels that declare their work: a triad that waits for memory, and a matrix product that does not.
//!
//! ```sh
//! cargo build --release --example roofline
//! taskset -c 1 rawpmc roofline -- target/release/examples/roofline
//! ```

use std::hint::black_box;

/// Three vectors of this many numbers take 768 MiB, which few caches hold.
const LENGTH: usize = 1 << 25;
/// The rows and columns of a matrix, and those of a block. Three blocks fit any L2.
const ORDER: usize = 1024;
const BLOCK: usize = 64;

fn main() {
    let (mut a, b, c) = (vec![1.0; LENGTH], vec![2.0; LENGTH], vec![3.0; LENGTH]);
    for _ in 0..10 {
        let _region = rawpmc::region("triad");
        rawpmc::work("flops", 2 * LENGTH as u64);
        // A store first loads its line, so an element moves four numbers.
        rawpmc::work("bytes", 4 * 8 * LENGTH as u64);
        triad(black_box(&mut a), &b, &c);
    }

    let _region = rawpmc::region("matrix product");
    let order = ORDER as u64;
    rawpmc::work("flops", 2 * order.pow(3));
    // Each product of blocks loads two of them. A block of the result is loaded and stored once.
    rawpmc::work("bytes", 8 * (2 * order.pow(3) / BLOCK as u64 + 2 * order.pow(2)));
    product(black_box(&mut a), &b, &c);
}

fn triad(a: &mut [f64], b: &[f64], c: &[f64]) {
    for ((a, b), c) in a.iter_mut().zip(b).zip(c) {
        *a = b + 3.0 * c;
    }
}

type Block = [[f64; BLOCK]; BLOCK];

/// Adds `b` times `c` to `a`. Each matrix is stored block by block.
fn product(a: &mut [f64], b: &[f64], c: &[f64]) {
    const BLOCKS: usize = ORDER / BLOCK;
    let a: &mut [Block] = a.as_chunks_mut().0.as_chunks_mut().0;
    let [b, c]: [&[Block]; 2] = [b, c].map(|matrix| matrix.as_chunks().0.as_chunks().0);
    for (at, a) in a[..BLOCKS * BLOCKS].iter_mut().enumerate() {
        for k in 0..BLOCKS {
            block_product(a, &b[at / BLOCKS * BLOCKS + k], &c[k * BLOCKS + at % BLOCKS]);
        }
    }
}

fn block_product(a: &mut Block, b: &Block, c: &Block) {
    /// This many sums stay in registers.
    const STRIP: usize = 16;
    for (a, b) in a.iter_mut().zip(b) {
        for (strip, a) in a.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
            let mut sums = *a;
            for (b, c) in b.iter().zip(c) {
                sums.iter_mut().zip(&c[strip * STRIP..][..STRIP]).for_each(|(sum, c)| *sum += b * c);
            }
            *a = sums;
        }
    }
}
