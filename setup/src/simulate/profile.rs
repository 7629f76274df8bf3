//! All that Callgrind counts in one execution of a command.
//!
//! Its files are read and removed while the command runs. So they do not fill the disk, and a process that calls
//! `exec` does not overwrite those of its former program.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use rawpmc_linux::simulation::{LEDGER, Ledger, PROCESS_CALL_BEGINS, PROCESS_CALL_ENDS};
use rawpmc_model::{Code, Error, Reason};

use super::dump::{Calls, Column, Costs, Dump, add, is_whole};
use super::forks::Forks;

/// The files are `dump.PID.PART`, `dump.PID` at the end of a process, and `log.PID`.
pub(super) const DUMP: &str = "dump";
pub(super) const LOG: &str = "log";

/// The place of a process's last dump among its others.
const FINAL: u64 = u64::MAX;
/// Callgrind logs this when it starts a program, and not after a fork.
const PROGRAM_STARTS: &str = "For interactive control, run ";
/// A line of the log that says why Valgrind gave up has one of these.
const COMPLAINERS: [&str; 3] = ["valgrind: ", "Valgrind: ", "Callgrind: "];
const UNKNOWN_INSTRUCTION: &str = "unhandled instruction bytes: ";
const KILLED_BY_SIGILL: &str = "Process terminating with default action of signal 4 ";

#[derive(Default)]
pub(crate) struct Profile {
    pub(super) total: Costs,
    pub(super) forks: Forks,
    processes: HashMap<u32, Process>,
    /// The log of each process that did not come to its last dump.
    unfinished: BTreeMap<u32, String>,
    /// The log of a process that an unknown instruction has ended.
    illegal: Option<String>,
}

/// What is known of the program that a process ran last.
#[derive(Default)]
pub(super) struct Process {
    has_ended: bool,
    /// Whether another process had its id before.
    is_ambiguous: bool,
    pub(super) ledger: Option<Ledger>,
    pub(super) accounts: HashMap<usize, Calls>,
    /// What all threads counted during the calls of each process-wide account.
    pub(super) process_wide: HashMap<usize, Calls>,
    total: Costs,
    summary: Costs,
    /// The value of `summary` at the start of each such call that is open.
    began: HashMap<usize, Costs>,
}

impl Profile {
    /// Takes in the dumps that are complete.
    pub(crate) fn update(&mut self, directory: &Path) -> Result<(), Error> {
        for ((process, _), _) in logs(directory).into_iter().filter(|((_, part), _)| *part == FINAL) {
            self.note_start(directory, process)?;
        }
        let mut waiting = None;
        for ((process, part), path) in files(directory, |name| name.strip_prefix(DUMP)?.strip_prefix('.')) {
            let text = read(&path);
            if waiting == Some(process) || !is_whole(&text) {
                waiting = Some(process);
                continue;
            }
            let dump = Dump::parse(&text).ok_or_else(|| {
                Error::unavailable("Callgrind wrote a profile that rawpmc cannot read")
                    .with_cure("Valgrind 3.19, which is known to work")
            })?;
            remove(&path)?;
            add(&mut self.total, &dump.total);
            self.forks.add_dump(process, &dump, part == FINAL);
            self.processes.entry(process).or_default().add(dump, part == FINAL);
            if part == FINAL {
                self.note_start(directory, process)?;
                let is_illegal =
                    |log: &String| log.contains(UNKNOWN_INSTRUCTION) && log.contains(KILLED_BY_SIGILL);
                for path in log_names(directory, process).iter().filter(|path| path.exists()) {
                    self.illegal = self.illegal.take().or(Some(read(path)).filter(is_illegal));
                    remove(path)?;
                }
            }
        }
        Ok(())
    }

    /// Counts a program that `process` has started. Its log is renamed, so that the next program's is a new file.
    fn note_start(&mut self, directory: &Path, process: u32) -> Result<(), Error> {
        let [new, noted] = log_names(directory, process);
        if read(&new).contains(PROGRAM_STARTS) {
            self.forks.add_start(process);
            fs::rename(&new, noted)
                .map_err(|cause| Error::io(format_args!("rename {}", new.display()), cause))?;
        }
        Ok(())
    }

    /// Takes in all that is left once the command has ended.
    pub(crate) fn finish(&mut self, directory: &Path) -> Result<(), Error> {
        self.update(directory)?;
        for ((process, _), path) in logs(directory) {
            self.unfinished.insert(process, read(&path));
            remove(&path)?;
        }
        for ((process, _), path) in files(directory, |name| name.strip_suffix(LEDGER)?.strip_suffix('.')) {
            let ledger = fs::read(&path).ok().and_then(|bytes| Ledger::from_bytes(&bytes));
            self.processes.entry(process).or_default().ledger = ledger;
            remove(&path)?;
        }
        Ok(())
    }

    /// The process with this id, if all its dumps are known.
    pub(super) fn process(&self, id: u32) -> Option<&Process> {
        self.processes.get(&id).filter(|process| process.has_ended && !process.is_ambiguous)
    }

    pub(super) fn check_instructions(&self) -> Result<(), Error> {
        let Some((before, after)) =
            self.illegal.as_ref().and_then(|log| log.rsplit_once(UNKNOWN_INSTRUCTION))
        else {
            return Ok(());
        };
        let command = before.lines().find_map(|line| line.split_once("Command: ")).map_or("", |(_, it)| it);
        let place = after.lines().find_map(|line| line.split_once("   at ")).map_or("", |(_, it)| it);
        let bytes = after.lines().next().unwrap_or_default();
        // In 64-bit code this byte begins the EVEX prefix, and nothing else.
        let (what, cure) = match bytes.starts_with("0x62 ") {
            true => {
                ("an AVX-512 instruction", "a build without it: -march=x86-64-v3, or -C target-cpu=x86-64-v3")
            }
            false => ("an instruction", "a build without it, a newer Valgrind, or no --simulate"),
        };
        let cause = format!("Valgrind cannot run {what} of `{command}`, at {place} (bytes {bytes})");
        Err(Error::unavailable(cause).with_cure(cure))
    }

    /// Why there are no counts, if the command's first process gave none.
    pub(super) fn why_lost(&self, first: u32) -> Option<Reason> {
        if self.processes.get(&first).is_some_and(|process| process.has_ended) {
            return None;
        }
        let lines = self.unfinished.get(&first).into_iter().flat_map(|log| log.lines());
        let complaints = lines
            .filter_map(|line| Some(COMPLAINERS.iter().find_map(|name| line.split_once(name))?.1.trim()));
        let complaint = Vec::from_iter(complaints).join(" ");
        Some(match &complaint[..] {
            "" => Code::Incomplete
                .because("Callgrind wrote no profile: the command did not start, or was killed"),
            _ => Code::Incomplete
                .because(format_args!("Valgrind gave up: {complaint}"))
                .with_cure("a newer Valgrind, or -gdwarf-4 if it cannot read the debug information"),
        })
    }

    pub(super) fn why_incomplete(&self) -> Option<Reason> {
        let (process, _) = self.unfinished.first_key_value()?;
        let cause = format!("process {process} was killed or is still running, so its counts are missing");
        Some(Code::Incomplete.because(cause))
    }
}

impl Process {
    /// Whether signal handlers are known to have run. They are in Callgrind's total and not in its summary, which has
    /// a few instructions more for each call of a region. So less work than that goes unnoticed.
    pub(super) fn has_run_signal_handlers(&self) -> bool {
        self.total[Column::Ir as usize] > self.summary[Column::Ir as usize]
    }

    fn add(&mut self, dump: Dump, is_final: bool) {
        if self.has_ended || dump.blocks.start == 0 {
            *self = Self { is_ambiguous: self.is_ambiguous || self.has_ended, ..Self::default() };
        }
        self.has_ended = is_final;
        for (account, calls) in dump.accounts {
            let sum = self.accounts.entry(account).or_default();
            sum.count += calls.count;
            add(&mut sum.costs, &calls.costs);
        }
        add(&mut self.total, &dump.total);
        add(&mut self.summary, &dump.summary);
        let account = |prefix| dump.name.as_ref()?.strip_prefix(prefix)?.parse().ok();
        self.began.extend(account(PROCESS_CALL_BEGINS).map(|account| (account, self.summary)));
        if let Some((account, began)) = account(PROCESS_CALL_ENDS).and_then(|it| self.began.remove_entry(&it))
        {
            let sum = self.process_wide.entry(account).or_default();
            sum.count += 1;
            add(&mut sum.costs, &std::array::from_fn(|column| self.summary[column] - began[column]));
        }
    }
}

/// The name that Valgrind gives the log of `process`, and its name once its program has been counted.
fn log_names(directory: &Path, process: u32) -> [PathBuf; 2] {
    ["", ".0"].map(|end| directory.join(format!("{LOG}.{process}{end}")))
}

fn logs(directory: &Path) -> BTreeMap<(u32, u64), PathBuf> {
    files(directory, |name| name.strip_prefix(LOG)?.strip_prefix('.'))
}

/// The files in whose name `numbers` finds `PID` or `PID.PART`, in the order of those.
fn files(directory: &Path, numbers: fn(&str) -> Option<&str>) -> BTreeMap<(u32, u64), PathBuf> {
    let numbered = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let mut numbers = numbers(name.to_str()?)?.split('.');
        let key = (numbers.next()?.parse().ok()?, numbers.next().map_or(Ok(FINAL), str::parse).ok()?);
        Some((key, entry.path()))
    };
    fs::read_dir(directory).into_iter().flatten().flatten().filter_map(numbered).collect()
}

/// Callgrind removes some of its own files, so one may be gone.
fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn remove(path: &Path) -> Result<(), Error> {
    fs::remove_file(path).map_err(|cause| Error::io(format_args!("remove {}", path.display()), cause))
}
