//! Measures a region, closes every descriptor as a daemon does, and goes on with files of its own. It
//! prints how many of those are still whole after more regions, and the count of its last region.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::{env, thread};

use hardware_tests::{measure, spin};
use nix::libc;
use rawpmc::{Error, Metrics};

fn main() -> Result<(), Error> {
    let open = || Metrics::builder().events("instructions").energy(true).open();
    let (dropped_later, mut used_later) = (open()?, open()?);
    // SAFETY: this program owns no descriptor yet. The library must cope with losing its own.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    let program = env::current_exe().expect("it has a path");
    let files: Vec<File> = (0..20).map(|_| File::open(&program).expect("it can be read")).collect();

    drop(dropped_later);
    measure(&mut used_later, spin::<1000>);
    let count = used_later.get("instructions");
    drop(used_later);
    thread::scope(|scope| (0..30).for_each(|_| drop(scope.spawn(|| rawpmc::measure("work", spin::<10>)))));
    let is_whole = |mut file: &File| {
        let mut start = [0; 4];
        file.read_exact(&mut start).is_ok() && start == *b"\x7fELF"
    };
    println!("{} {count:?}", files.iter().filter(|file| is_whole(file)).count());
    Ok(())
}
