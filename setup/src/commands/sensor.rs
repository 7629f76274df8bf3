//! `rawpmc sensor`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use nix::sys::prctl;
use nix::unistd::Uid;
use rawpmc_model::{Error, Ring};

use crate::output::{Format, tell};
use crate::sensor::{
    Clients, Directory, Instrument, Server, Service, Socket, Udp, Unix, Wanted, block_signals, open_energy,
};
use crate::user::User;

/// Measure named regions for other processes, as TLPC-sensor does
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The user to serve, and to become. Root must name one
    #[arg(long, value_name = "NAME")]
    user: Option<String>,

    /// Open the energy counters as root, and so let the served user read them
    #[arg(long, requires = "user")]
    share_energy: bool,

    /// Reports go only beneath this directory
    #[arg(long, value_name = "DIR", default_value = ".")]
    directory: PathBuf,

    /// The UDP port on 127.0.0.1; 0 takes any that is free
    #[arg(long, default_value_t = 2000)]
    port: u16,

    /// Listen on this Unix datagram socket too
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,

    /// Listen on the Unix socket only
    #[arg(long, requires = "socket", conflicts_with = "port")]
    no_udp: bool,

    /// The events to count, comma-separated or repeated [default: instructions, llc-misses, cycles]
    #[arg(short, long, value_name = "EVENTS")]
    events: Vec<String>,

    /// Count the events of this group
    #[arg(short, long = "group", value_name = "GROUP")]
    groups: Vec<String>,

    /// Count in `user` mode, `kernel` mode or `all` [default: all if the served user may, else user]
    #[arg(long)]
    ring: Option<Ring>,

    /// Count all threads and children of the process, not only the thread that `start` names
    #[arg(long)]
    children: bool,

    /// Write rawpmc's own results; `report` and `compare` read the JSON [default: TLPC-sensor's layout]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let other_user = user_to_become(args)?;
    let signals = block_signals()?;
    let (udp, owners) = (!args.no_udp).then(|| Udp::bind(args.port)).transpose()?.unzip();
    let shared_energy = args.share_energy.then(open_energy);
    if let Some(user) = other_user {
        user.assume().map_err(|cause| Error::io(format_args!("become user {}", user.uid()), cause))?;
    }
    prctl::set_no_new_privs()?;

    let wanted = Wanted { events: &args.events, groups: &args.groups, ring: args.ring };
    let instrument = Instrument::new(&wanted, shared_energy.unwrap_or_else(open_energy), args.children)?;
    let directory = Directory::open(&args.directory)?;
    let unix = args.socket.as_deref().map(Unix::bind).transpose()?;
    announce(&instrument, &directory, udp.is_some());
    let sockets: Vec<_> = udp.map(boxed).into_iter().chain(unix.map(boxed)).collect();
    let names: Vec<_> = sockets.iter().map(|socket| socket.name()).collect();
    // A script may wait for this line before it connects. If the output is closed, the sensor still serves.
    let _ = writeln!(io::stdout(), "listening on {}", names.join(" and "));

    Server {
        sockets,
        signals,
        service: Service::new(instrument, Clients::new(owners), directory, args.format),
    }
    .run()?;
    Ok(ExitCode::SUCCESS)
}

fn boxed(socket: impl Socket + 'static) -> Box<dyn Socket> {
    Box::new(socket)
}

/// The user whose rights the sensor must take on. It is `None` if the process already runs as the served user.
fn user_to_become(args: &Args) -> Result<Option<User>, Error> {
    let own = Uid::effective();
    let needs_root = |what: &str| Error::unavailable(format!("only root may {what}")).with_cure("sudo");
    match args.user.as_deref().map(User::named).transpose()? {
        None if own.is_root() => {
            Err(Error::invalid("started as root, the sensor must be told whom to serve")
                .with_cure("rawpmc sensor --user NAME --share-energy"))
        }
        _ if args.share_energy && !own.is_root() => Err(needs_root("share energy")),
        Some(user) if user.uid() != own && !own.is_root() => Err(needs_root("serve another user")),
        user => Ok(user.filter(|user| user.uid() != own)),
    }
}

fn announce(instrument: &Instrument, directory: &Directory, has_udp: bool) {
    let (user, path) = (Uid::effective(), directory.path().display());
    tell(format_args!("serving user {user}; reports go beneath {path}"));
    instrument.notices().iter().for_each(tell);
    if !directory.is_writable() {
        tell(format_args!("warning: user {user} may not write to {path}; try: --directory"));
    }
    if user.is_root() && has_udp {
        tell("warning: reports are written as root, and UDP cannot always tell who asks; try: --no-udp");
    }
}
