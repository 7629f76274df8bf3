//! A thousand threads measure a region each and stay alive, while the program opens 900 files.

use std::fs::File;
use std::sync::Barrier;
use std::thread;

use hardware_tests::spin;

const THREADS: usize = 1000;

fn main() {
    let (measured, opened) = (Barrier::new(THREADS + 1), Barrier::new(THREADS + 1));
    thread::scope(|scope| {
        for _ in 0..THREADS {
            let work = || {
                rawpmc::measure("work", spin::<1000>);
                measured.wait();
                opened.wait();
            };
            thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work).expect("a thread starts");
        }
        measured.wait();
        let files: Vec<File> = (0..900).map_while(|_| File::open("/dev/null").ok()).collect();
        println!("{}", files.len());
        opened.wait();
    });
}
