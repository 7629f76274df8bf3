//! The machine that the command runs on.

use std::fs::{self, File, OpenOptions, Permissions};
use std::hint::black_box;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use nix::sys::signal::{self, Signal};
use nix::unistd::{Pid, geteuid};
use rawpmc_linux::affinity::pin;
use rawpmc_model::processor::{Cpuid, KernelView, Processor};
use rawpmc_model::record::{DIRECTORY, GENERATION_STEP, READERS_LOCK, generation_path};
use rawpmc_model::{CpuList, Error};

use super::{Access, Guard, HolderOptions, Machine, sys};
use crate::child::DeferredSignals;
use crate::holder::{self, MappedWord, process};
use crate::output::tell;

const READABLE_BY_ALL: u32 = 0o644;
const ROOT_ONLY: u32 = 0o600;
/// Every distribution has `modprobe` here, if only as a link. Under sudo, `PATH` may be the caller's and
/// cannot be trusted.
const MODPROBE: &str = "/sbin/modprobe";

pub(crate) struct Host;

impl Machine for Host {
    fn is_root(&self) -> bool {
        geteuid().is_root()
    }

    fn note(&self, text: &str) {
        tell(format_args!("note: {text}"));
    }

    fn sleep(&self, time: Duration) {
        thread::sleep(time);
    }

    fn try_pin(&self, cpu: usize) -> Guard {
        Box::new(pin(cpu))
    }

    fn processor(&self, cpu: usize, kernel: &KernelView) -> Result<Processor, Error> {
        let _pinned = pin(cpu)?;
        Ok(Cpuid::here().processor(cpu, kernel))
    }

    fn spin(&self, cpu: usize, instructions: u64) -> Result<(), Error> {
        let _pinned = pin(cpu)?;
        (0..instructions).for_each(|round| _ = black_box(round));
        Ok(())
    }

    fn switch_address_space(&self, cpu: usize) -> Result<(), Error> {
        let _pinned = pin(cpu)?;
        let _allowed = holder::allow_rdpmc(cpu)?;
        sys::run_empty_process()
            .map_err(|cause| Error::io(format_args!("start a process on CPU {cpu}"), cause))
    }

    fn load_msr_driver(&self) -> io::Result<()> {
        let output = Command::new(MODPROBE).arg("msr").output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        output.status.success().then_some(()).ok_or_else(|| io::Error::other(complaint.trim()))
    }

    fn probe_msr_writes(&self, cpu: usize) -> io::Result<()> {
        // The driver checks permission before the length, so an empty write tests the permission.
        OpenOptions::new().write(true).open(msr_device(cpu))?.write_at(&[], 0).map(drop)
    }

    fn read_msr(&self, cpu: usize, address: u32) -> io::Result<u64> {
        let mut bytes = [0; 8];
        File::open(msr_device(cpu))?.read_exact_at(&mut bytes, address.into())?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn write_msr(&self, cpu: usize, address: u32, value: u64) -> io::Result<()> {
        let device = OpenOptions::new().write(true).open(msr_device(cpu))?;
        device.write_all_at(&value.to_le_bytes(), address.into())
    }

    fn read(&self, path: &Path) -> io::Result<String> {
        fs::read_to_string(path)
    }

    fn read_bytes(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn list(&self, directory: &Path) -> Vec<PathBuf> {
        fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    fn write_setting(&self, path: &Path, value: &str) -> io::Result<()> {
        OpenOptions::new().write(true).open(path)?.write_all(value.as_bytes())
    }

    fn access(&self, path: &Path) -> io::Result<Access> {
        fs::metadata(path).map(|file| Access { group: file.gid(), mode: file.mode() & 0o7777 })
    }

    fn set_access(&self, path: &Path, access: Access) -> io::Result<()> {
        chown(path, None, Some(access.group))?;
        fs::set_permissions(path, Permissions::from_mode(access.mode))
    }

    fn lock(&self) -> io::Result<Guard> {
        fs::create_dir_all(DIRECTORY)?;
        fs::set_permissions(DIRECTORY, Permissions::from_mode(0o755))?;
        create(Path::new(READERS_LOCK), READABLE_BY_ALL)?;
        let file = create(&Path::new(DIRECTORY).join("setup.lock"), ROOT_ONLY)?;
        let lock = Flock::lock(file, FlockArg::LockExclusive).map_err(|(_, cause)| cause)?;
        Ok(Box::new((lock, DeferredSignals::new()?)))
    }

    fn exclude_readers(&self) -> io::Result<Option<Guard>> {
        match Flock::lock(File::open(READERS_LOCK)?, FlockArg::LockExclusiveNonblock) {
            Ok(lock) => Ok(Some(Box::new(lock))),
            Err((_, Errno::EWOULDBLOCK)) => Ok(None),
            Err((_, cause)) => Err(cause.into()),
        }
    }

    fn wait_for_readers(&self) -> io::Result<()> {
        File::open(READERS_LOCK)?.lock()
    }

    fn start_waiter(&self) -> Result<u32, Error> {
        process::spawn(&["restore-rdpmc"])
    }

    fn kill(&self, process: u32) {
        let _ = signal::kill(Pid::from_raw(process.cast_signed()), Signal::SIGKILL);
    }

    fn hold(&self, cpus: &CpuList, options: HolderOptions) -> Result<(), Error> {
        if !options.is_lasting {
            return holder::start(cpus, options.readers, options.force, &mpsc::channel().0);
        }
        let (cpus, readers) = (cpus.to_string(), options.readers.to_string());
        let force = options.force.then_some("--force");
        process::spawn(&["hold", &cpus, &readers].into_iter().chain(force).collect::<Vec<_>>()).map(drop)
    }

    fn end_holder(&self, cpu: usize) -> io::Result<()> {
        holder::end(cpu)
    }

    fn generation(&self, cpu: usize) -> io::Result<u64> {
        let mut word = [0; 8];
        File::open(generation_path(cpu))?.read_exact_at(&mut word, 0).map(|()| u64::from_le_bytes(word))
    }

    fn publish(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        // The lock makes one temporary name enough, and a killed command then leaves at most one file behind.
        let draft = Path::new(DIRECTORY).join("draft");
        self.remove(&draft)?;
        create(&draft, READABLE_BY_ALL)?.write_all(content)?;
        fs::rename(draft, path)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        holder::remove_if_there(path)
    }

    fn advance_generation(&self, cpu: usize) -> io::Result<()> {
        let word = MappedWord::of(&create(&generation_path(cpu), READABLE_BY_ALL)?)?;
        let next = (word.get().load(SeqCst) / GENERATION_STEP + 1).wrapping_mul(GENERATION_STEP);
        word.get().store(next.max(GENERATION_STEP), SeqCst);
        Ok(())
    }
}

fn msr_device(cpu: usize) -> String {
    format!("/dev/cpu/{cpu}/msr")
}

/// Opens `path`, creating it if need be, and gives it `mode` whatever the umask.
fn create(path: &Path, mode: u32) -> io::Result<File> {
    let file =
        OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(mode).open(path)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    Ok(file)
}
