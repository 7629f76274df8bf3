//! `rawpmc manual`, which the installer runs.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;
use rawpmc_linux::save::replace_file;

use super::Cli;

/// Each shell, the directory under `share/` in which it looks for completions, and the name of the file.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "rawpmc"),
    (Shell::Fish, "fish/vendor_completions.d", "rawpmc.fish"),
    (Shell::Zsh, "zsh/site-functions", "_rawpmc"),
];

/// Write the manual pages, and completions for bash, fish and zsh
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A `share` directory, such as ~/.local/share
    #[arg(value_name = "DIRECTORY")]
    share: PathBuf,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let directory = |name: &str| {
        let path = args.share.join(name);
        fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display())).map(|()| path)
    };
    let pages = directory("man/man1")?;
    clap_mangen::generate_to(Cli::command(), &pages)
        .with_context(|| format!("cannot write in {}", pages.display()))?;
    for (shell, place, name) in COMPLETIONS {
        let (path, mut script) = (directory(place)?.join(name), Vec::new());
        clap_complete::generate(shell, &mut Cli::command(), "rawpmc", &mut script);
        replace_file(&path, str::from_utf8(&script)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
