//! Functions that libc calls when a process or a thread begins or ends, and around `fork`.

use std::ffi::c_void;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;
use std::{env, ptr};

use nix::libc;

/// When the program began, and in which directory.
static BEGINNING: OnceLock<(SystemTime, PathBuf)> = OnceLock::new();
/// What `at_exit` and `at_thread_end` were given.
static AT_EXIT: OnceLock<fn()> = OnceLock::new();
static AT_THREAD_END: OnceLock<Option<KeyAndHook>> = OnceLock::new();

type KeyAndHook = (libc::pthread_key_t, fn());

// SAFETY: these sections hold functions, which libc calls before `main` and during `exit`.
// With the lowest priority, one runs before every constructor and the other after every destructor
// and `atexit` handler.
#[used]
#[unsafe(link_section = ".init_array.00000")]
static ON_LOAD: extern "C" fn() = on_load;
#[used]
#[unsafe(link_section = ".fini_array.00000")]
static ON_UNLOAD: extern "C" fn() = on_unload;

extern "C" fn on_load() {
    beginning();
}

extern "C" fn on_unload() {
    AT_EXIT.get().into_iter().for_each(|hook| hook());
    if let Some(&Some((key, _))) = AT_THREAD_END.get() {
        // SAFETY: the key is ours. After `dlclose` its destructor would be gone.
        unsafe { libc::pthread_key_delete(key) };
    }
}

/// When the program was loaded, and its working directory then.
pub(crate) fn beginning() -> (SystemTime, &'static Path) {
    let (time, directory) =
        BEGINNING.get_or_init(|| (SystemTime::now(), env::current_dir().unwrap_or_default()));
    (*time, directory)
}

/// Has `hook` run as the last thing in `exit`. There is room for one.
pub(crate) fn at_exit(hook: fn()) {
    // This reference keeps the linker from dropping the two hooks from a static library.
    black_box((&ON_LOAD, &ON_UNLOAD));
    let _ = AT_EXIT.set(hook);
}

/// Has `hook` run when the calling thread ends, after its thread-local destructors and those of other keys.
/// Every call must give the same hook. Unlike a thread-local destructor it is not run by `exit`, whose
/// handlers may still enter regions.
pub(crate) fn at_thread_end(hook: fn()) {
    struct KeepsCodeLoaded;
    impl Drop for KeepsCodeLoaded {
        fn drop(&mut self) {}
    }
    // `dlclose` leaves a library alone while one of its thread-local destructors is due.
    thread_local!(static LOADED: KeepsCodeLoaded = const { KeepsCodeLoaded });
    let _ = LOADED.try_with(|_| ());

    AT_THREAD_END.get_or_init(|| {
        let mut key = 0;
        // SAFETY: it writes `key`, and the destructor is a safe function.
        (unsafe { libc::pthread_key_create(&mut key, Some(on_thread_end)) } == 0).then_some((key, hook))
    });
    // libc runs the destructors of keys in up to four rounds. Rust cleans up in the second, so wait for the third.
    wait_rounds(3);
}

/// Sets the key again, which makes libc call its destructor in the next round.
fn wait_rounds(rounds: usize) {
    if let Some(&Some((key, _))) = AT_THREAD_END.get() {
        // SAFETY: the key is ours, and its value is only a number.
        unsafe { libc::pthread_setspecific(key, ptr::without_provenance(rounds)) };
    }
}

extern "C" fn on_thread_end(rounds: *mut c_void) {
    match (rounds.addr(), AT_THREAD_END.get()) {
        (1, Some(Some((_, hook)))) => hook(),
        (rounds, _) => wait_rounds(rounds - 1),
    }
}

pub(crate) fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the hooks are safe functions, and libc forgets them when their code is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
