//! What each message does, and who may send it.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::net::SocketAddrV4;
use std::path::Path;
use std::time::UNIX_EPOCH;
use std::{process, slice};

use nix::unistd::Pid;
use rawpmc::Error;
use rawpmc::internal::report::text::{plural, printable};

use super::directory::Directory;
use super::instrument::{Figures, Instrument, Record, Running};
use super::log::Log;
use super::message::{Message, parse};
use super::sockets::Sender;
use super::{native, tlpc};
use crate::output::{Format, tell};
use crate::results;

const MOST_OPEN: usize = 65_536;
/// Open regions count too, so that no `stop` is refused for want of room.
const MOST_RECORDS: usize = 1_000_000;

struct Open {
    running: Running,
    /// Set by `read`.
    frozen: Option<Figures>,
    /// The UDP socket, known to be the user's, that started it.
    origin: Option<SocketAddrV4>,
}

pub(crate) struct Service {
    pub(super) instrument: Instrument,
    directory: Directory,
    /// `None` is TLPC-sensor's layout.
    format: Option<Format>,
    open: HashMap<String, Open>,
    pending: Vec<Record>,
    /// The UDP sockets that both started and stopped a pending record.
    recorders: HashSet<SocketAddrV4>,
    log: Log,
}

impl Service {
    pub fn new(instrument: Instrument, directory: Directory, format: Option<Format>) -> Self {
        let (open, pending, recorders, log) = Default::default();
        Self { instrument, directory, format, open, pending, recorders, log }
    }

    /// Carries out `datagram`, and gives the reply.
    pub(super) fn answer(&mut self, datagram: &[u8], sender: Sender) -> String {
        let Err(error) = self.obey(datagram, sender) else { return "ACK".into() };
        let reason = printable(&error.one_line());
        self.log.line(&format!("refused: {reason}"));
        format!("ERR {reason}")
    }

    fn obey(&mut self, datagram: &[u8], sender: Sender) -> Result<(), Error> {
        if let Some(user) = sender.user.filter(|&user| user != self.instrument.user) {
            return Err(Error::unavailable(format!("this sensor serves another user than {user}")));
        }
        let message = parse(datagram).map_err(|fault| Error::invalid(fault.to_string()))?;
        if sender.user.is_none() && !sender.address.is_some_and(|address| self.remembers(address, message)) {
            return Err(Error::unavailable("the sender's socket is closed, so its user is unknown")
                .with_cure("wait for the reply"));
        }
        match message {
            Message::Start { pid, name } => self.start(Pid::from_raw(pid), name, sender.address),
            Message::Stop { name } => self.stop(name, sender.address),
            Message::Report { path } => self.report(path),
            Message::Read { name, path } => self.read(name, path),
        }
    }

    /// A socket that has closed may finish what it began while it was known to be the user's, and no more.
    fn remembers(&self, address: SocketAddrV4, message: Message<'_>) -> bool {
        match message {
            Message::Start { .. } => false,
            Message::Stop { name } | Message::Read { name, .. } => {
                self.open.get(name).is_some_and(|open| open.origin == Some(address))
            }
            Message::Report { .. } => self.recorders.contains(&address),
        }
    }

    fn start(&mut self, pid: Pid, name: &str, origin: Option<SocketAddrV4>) -> Result<(), Error> {
        // Even if this start is refused: the client's `stop` must not record the earlier one as its own.
        self.open.remove(name);
        if self.instrument.is_full() {
            self.instrument.close_unused();
        }
        if self.open.len() >= MOST_OPEN || self.instrument.is_full() {
            self.drop_orphans();
        }
        if self.open.len() >= MOST_OPEN {
            let cause = format!("{MOST_OPEN} regions are open, which is the limit");
            return Err(Error::unavailable(cause).with_cure("stop some"));
        }
        if self.open.len() + self.pending.len() >= MOST_RECORDS {
            let cause = format!("{MOST_RECORDS} records are open or pending, which is the limit");
            return Err(Error::unavailable(cause).with_cure("report"));
        }
        let running = self.instrument.begin(pid)?;
        self.open.insert(name.into(), Open { running, frozen: None, origin });
        Ok(())
    }

    /// A region can be stopped after its process has gone, but crashed clients must not fill the sensor.
    fn drop_orphans(&mut self) {
        let dropped = self.open.extract_if(|_, open| open.running.process.is_gone()).count() as u64;
        if dropped > 0 {
            self.log.line(&format!(
                "warning: dropped {} of processes that are gone",
                plural(dropped, "open region")
            ));
        }
    }

    fn stop(&mut self, name: &str, address: Option<SocketAddrV4>) -> Result<(), Error> {
        let (name, mut open) = self.open.remove_entry(name).ok_or_else(|| not_open(name))?;
        let figures = open.frozen.unwrap_or_else(|| self.instrument.figures(&mut open.running));
        self.pending.push(Record { name, figures });
        self.recorders.extend(address.filter(|_| address == open.origin));
        Ok(())
    }

    fn report(&mut self, path: &Path) -> Result<(), Error> {
        if self.pending.is_empty() {
            return Err(Error::unavailable("there is nothing to report").with_cure("stop a region first"));
        }
        let warnings = self.save(path, &self.pending)?;
        (self.pending, self.recorders) = Default::default();
        self.warn(path, &warnings);
        Ok(())
    }

    fn read(&mut self, name: &str, path: &Path) -> Result<(), Error> {
        let open = self.open.get_mut(name).ok_or_else(|| not_open(name))?;
        let figures = open.frozen.clone().unwrap_or_else(|| self.instrument.figures(&mut open.running));
        let record = Record { name: name.into(), figures };
        let warnings = self.save(path, slice::from_ref(&record))?;
        self.open.entry(record.name).and_modify(|open| open.frozen = Some(record.figures));
        self.warn(path, &warnings);
        Ok(())
    }

    fn save(&self, path: &Path, records: &[Record]) -> Result<Vec<String>, Error> {
        let mut warnings = Vec::new();
        self.directory.replace(path, |out| self.write(out, records).map(|all| warnings = all))?;
        Ok(warnings)
    }

    /// Returns the warnings that the format has no place for.
    fn write(&self, out: &mut dyn Write, records: &[Record]) -> io::Result<Vec<String>> {
        let Some(format) = self.format else { return tlpc::write(out, records, &self.instrument) };
        out.write_all(results::render(&native::report(records, &self.instrument), format).as_bytes())?;
        Ok(Vec::new())
    }

    fn warn(&mut self, path: &Path, warnings: &[String]) {
        warnings.iter().for_each(|warning| self.log.line(&format!("warning: {}: {warning}", path.display())));
    }

    /// Saves the pending records under a name that no report has, or else prints them.
    pub(super) fn finish(mut self) -> Result<(), Error> {
        if !self.open.is_empty() {
            tell(format_args!("warning: no record of {}", plural(self.open.len() as u64, "open region")));
        }
        if self.pending.is_empty() {
            return Ok(());
        }
        let extension = match self.format {
            Some(Format::Table) => "txt",
            Some(Format::Csv) => "csv",
            Some(Format::Json) | None => "json",
        };
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let path = self.directory.path().join(format!("pending-{now}-{}.{extension}", process::id()));
        let records = plural(self.pending.len() as u64, "pending record");
        self.report(&path).map_err(|error| match self.write(&mut io::stdout(), &self.pending) {
            Ok(_) => error.in_context(format_args!("{records} went to standard output")),
            Err(_) => error,
        })?;
        tell(format_args!("saved {records} in {}", path.display()));
        Ok(())
    }
}

fn not_open(name: &str) -> Error {
    Error::invalid(format!("no region called `{name}` is open")).with_cure("start it first")
}
