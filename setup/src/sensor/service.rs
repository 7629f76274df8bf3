//! What each message does, and who may send it.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::mem;
use std::path::Path;
use std::time::UNIX_EPOCH;

use nix::unistd::Pid;
use rawpmc_linux::source::Sample;
use rawpmc_linux::task;
use rawpmc_model::Error;
use rawpmc_model::report::text::{plural, printable};

use super::clients::{Client, Clients, Origin, Peer, Sender, unknown_sender};
use super::directory::Directory;
use super::instrument::{Instrument, Record, Running};
use super::log::Log;
use super::message::{Message, parse};
use super::{native, tlpc};
use crate::output::{Format, tell};
use crate::results;

const MOST_OPEN: usize = 65_536;
/// Open regions count too, so that no `stop` is refused for want of room.
const MOST_RECORDS: usize = 1_000_000;

struct OpenRegion {
    running: Running,
    /// The sample that a `read` message took. The region's `stop` records it too.
    frozen: Option<Sample>,
    client: Client,
}

struct PendingRecord {
    record: Record,
    client: Client,
}

pub(crate) struct Service {
    pub(super) instrument: Instrument,
    pub(super) clients: Clients,
    directory: Directory,
    /// `None` is TLPC-sensor's layout.
    format: Option<Format>,
    /// The open regions by name. Each client has at most one region of a name.
    open: HashMap<String, Vec<OpenRegion>>,
    open_count: usize,
    pending: Vec<PendingRecord>,
    log: Log,
}

impl Service {
    pub fn new(
        instrument: Instrument,
        clients: Clients,
        directory: Directory,
        format: Option<Format>,
    ) -> Self {
        let (open, open_count, pending, log) = Default::default();
        Self { instrument, clients, directory, format, open, open_count, pending, log }
    }

    /// Carries out `datagram`, and gives the reply.
    pub(super) fn answer(&mut self, datagram: &[u8], origin: Origin) -> String {
        let Err(error) = self.obey(datagram, origin) else { return "ACK".into() };
        let reason = printable(&error.reason().to_string());
        self.log.line(&format!("refused: {reason}"));
        format!("ERR {reason}")
    }

    fn obey(&mut self, datagram: &[u8], origin: Origin) -> Result<(), Error> {
        let sender = self.clients.sender(origin)?;
        let message = parse(datagram).map_err(|fault| Error::invalid(fault.to_string()))?;
        if sender.is_presumed && !self.finishes_own_work(&sender.peer, message) {
            return Err(unknown_sender());
        }
        match message {
            Message::Start { pid, name } => self.start(Pid::from_raw(pid), name, sender.peer),
            Message::Stop { name } => self.stop(name, &sender.peer),
            Message::Report { path } => self.report(path, sender),
            Message::Read { name, path } => self.read(name, path, sender),
        }
    }

    /// TLPC-sensor's C client closes its socket with its last `stop`s and its `report` still queued.
    fn finishes_own_work(&self, peer: &Peer, message: Message<'_>) -> bool {
        match message {
            Message::Start { .. } | Message::Read { .. } => false,
            Message::Stop { name } => {
                self.open.get(name).into_iter().flatten().any(|it| it.client.peer.is(peer))
            }
            Message::Report { .. } => self.pending.iter().any(|it| it.client.peer.is(peer)),
        }
    }

    fn start(&mut self, thread: Pid, name: &str, peer: Peer) -> Result<(), Error> {
        // An earlier start is dropped even if this one is refused, or the next `stop` would record it.
        while let Some(earlier) = self
            .open
            .get(name)
            .and_then(|all| all.iter().position(|it| self.clients.is_again(&it.client, &peer, thread)))
        {
            self.remove(name, earlier);
        }
        if self.instrument.is_full() || self.open_count >= MOST_OPEN {
            self.drop_orphans();
        }
        if self.open_count >= MOST_OPEN {
            let cause = format!("{MOST_OPEN} regions are open, which is the limit");
            return Err(Error::unavailable(cause).with_cure("stop some"));
        }
        if self.open_count + self.pending.len() >= MOST_RECORDS {
            let cause = format!("{MOST_RECORDS} records are open or pending, which is the limit");
            return Err(Error::unavailable(cause).with_cure("report"));
        }
        let running = self.instrument.begin(thread)?;
        let client = Client { peer, thread, process: running.process.group };
        let all = self.open.entry(name.into()).or_insert_with(|| Vec::with_capacity(1));
        all.push(OpenRegion { running, frozen: None, client });
        self.open_count += 1;
        self.clients.remember(peer);
        Ok(())
    }

    /// A region can be stopped after its process has gone, but crashed clients must not fill the sensor.
    fn drop_orphans(&mut self) {
        self.open.values_mut().for_each(|all| all.retain(|open| !open.running.process.is_gone()));
        self.open.retain(|_, all| !all.is_empty());
        let before = mem::replace(&mut self.open_count, self.open.values().map(Vec::len).sum());
        if before > self.open_count {
            let dropped = plural((before - self.open_count) as u64, "open region");
            self.log.line(&format!("warning: dropped {dropped} of processes that are gone"));
        }
    }

    /// Which of the open regions called `name` a message from `peer` means.
    fn find(&self, name: &str, peer: &Peer) -> Result<usize, Error> {
        let all = self.open.get(name).ok_or_else(|| not_open(name))?;
        if let Some(own) = all.iter().position(|it| all.len() == 1 || it.client.peer.is(peer)) {
            return Ok(own);
        }
        let meant = self.clients.meant_by(peer, &all.iter().map(|it| it.client).collect());
        let mut places: Vec<_> = (0..all.len()).filter(|&place| meant.contains(&all[place].client)).collect();
        if places.len() > 1 {
            // A client that keeps its socket would have used it, and one that has crashed sends nothing.
            places.retain(|&it| {
                !self.clients.is_open(&all[it].client.peer) && !all[it].running.process.is_gone()
            });
        }
        match places[..] {
            [only] => Ok(only),
            _ => Err(Error::invalid(format!("several clients have a region called `{name}` open"))
                .with_cure("send this from the socket that started it, or give each region its own name")),
        }
    }

    fn remove(&mut self, name: &str, place: usize) -> OpenRegion {
        let all = self.open.get_mut(name).expect("the region was just found");
        let open = all.swap_remove(place);
        if all.is_empty() {
            self.open.remove(name);
        }
        self.open_count -= 1;
        open
    }

    fn stop(&mut self, name: &str, peer: &Peer) -> Result<(), Error> {
        let OpenRegion { mut running, frozen, client } = self.remove(name, self.find(name, peer)?);
        let sample = frozen.unwrap_or_else(|| self.instrument.sample(&mut running));
        self.pending.push(PendingRecord { record: Record { name: name.into(), sample }, client });
        Ok(())
    }

    /// Writes the pending records. It holds back those of other live clients that use the sender's names,
    /// since they may yet send a `report` of their own.
    fn report(&mut self, path: &Path, sender: Sender) -> Result<(), Error> {
        if self.pending.is_empty() {
            return Err(Error::unavailable("there is nothing to report").with_cure("stop a region first"));
        }
        let own = self.clients.meant_by(&sender.peer, &self.pending.iter().map(|it| it.client).collect());
        let (ours, theirs): (Vec<_>, Vec<_>) = self.pending.iter().partition(|it| own.contains(&it.client));
        let names: HashSet<&str> = ours.iter().map(|it| &it.record.name[..]).collect();
        let threads: HashSet<Pid> = own.iter().map(|it| it.thread).collect();
        let rivals: HashSet<Pid> = theirs
            .iter()
            .filter(|it| names.contains(&it.record.name[..]))
            .map(|it| it.client.thread)
            .collect();
        let live: HashSet<Pid> =
            rivals.iter().copied().filter(|&it| threads.contains(&it) || !task::has_ended(it)).collect();
        let is_of = |set: &HashSet<Pid>, it: &PendingRecord| {
            set.contains(&it.client.thread) && !own.contains(&it.client)
        };

        let mut written: Vec<_> = self.pending.iter().filter(|it| !is_of(&live, it)).collect();
        // The first record of a name gets the plain key.
        written.sort_by_key(|it| is_of(&rivals, it));
        let warnings =
            self.save(path, &Vec::from_iter(written.iter().map(|it| &it.record)), sender.is_presumed)?;
        self.pending.retain(|it| is_of(&live, it));
        self.pending.shrink_to_fit();
        self.warn(path, &warnings);
        Ok(())
    }

    fn read(&mut self, name: &str, path: &Path, sender: Sender) -> Result<(), Error> {
        let place = self.find(name, &sender.peer)?;
        let open = &mut self.open.get_mut(name).ok_or_else(|| not_open(name))?[place];
        let sample = open.frozen.clone().unwrap_or_else(|| self.instrument.sample(&mut open.running));
        let record = Record { name: name.into(), sample };
        let warnings = self.save(path, &[&record], sender.is_presumed)?;
        self.open.entry(record.name).and_modify(|all| all[place].frozen = Some(record.sample));
        self.warn(path, &warnings);
        Ok(())
    }

    /// Replaces only an earlier report. If the sender is certain, it also replaces an empty file, such as
    /// `mktemp` makes.
    fn save(&self, path: &Path, records: &[&Record], is_presumed: bool) -> Result<Vec<String>, Error> {
        let (text, warnings) = self.render(records);
        let may_replace =
            |old: &[u8]| tlpc::is_report(old) || native::is_report(old) || old.is_empty() && !is_presumed;
        self.directory.replace(path, text.as_bytes(), may_replace)?;
        Ok(warnings)
    }

    /// Gives the report's text, and the warnings that its format has no place for.
    fn render(&self, records: &[&Record]) -> (String, Vec<String>) {
        let Some(format) = self.format else { return tlpc::render(records, &self.instrument) };
        (results::render(&native::report(records, &self.instrument), format), Vec::new())
    }

    fn warn(&mut self, path: &Path, warnings: &[String]) {
        warnings.iter().for_each(|warning| self.log.line(&format!("warning: {}: {warning}", path.display())));
    }

    /// Saves the pending records under a name that no report has, or else prints them.
    pub(super) fn finish(mut self) -> Result<(), Error> {
        if !self.open.is_empty() {
            tell(format_args!("warning: no record of {}", plural(self.open_count as u64, "open region")));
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
        let path = self.directory.path().join(format!("pending-{now}-{}.{extension}", std::process::id()));
        let records = plural(self.pending.len() as u64, "pending record");
        let all: Vec<_> = self.pending.iter().map(|it| &it.record).collect();
        let print = |error: Error| match io::stdout().write_all(self.render(&all).0.as_bytes()) {
            Ok(()) => error.in_context(format_args!("{records} went to standard output")),
            Err(_) => error,
        };
        let warnings = self.save(&path, &all, false).map_err(print)?;
        self.warn(&path, &warnings);
        tell(format_args!("saved {records} in {}", path.display()));
        Ok(())
    }
}

fn not_open(name: &str) -> Error {
    Error::invalid(format!("no region called `{name}` is open")).with_cure("start it first")
}
