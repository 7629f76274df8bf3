//! Compiling and running the programs in `programs/`.

use std::env;
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// The shared library of the build that this test belongs to.
pub fn library() -> PathBuf {
    env::current_exe().unwrap().with_file_name("librawpmc_c.so")
}

/// Whether `tool` runs. If not, it says so where libtest does not hide it.
pub fn has(tool: &str) -> bool {
    let runs = Command::new(tool).arg("--version").output().is_ok();
    if !runs {
        let _ = write!(io::stdout(), "SKIPPED (no {tool}) ");
    }
    runs
}

/// Requires status 0, and gives standard output and standard error.
#[track_caller]
pub fn succeed(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    (stdout, stderr)
}

pub struct Program(TempDir);

impl Program {
    /// `source` is relative to `programs/`. `None` if there is no compiler.
    pub fn build(source: &str, flags: &[&str]) -> Option<Self> {
        let (compiler, standard) =
            if source.ends_with(".c") { ("cc", "-std=c11") } else { ("c++", "-std=c++11") };
        has(compiler).then_some(())?;
        let program = Self(TempDir::new().unwrap());
        let soname = program.directory().join("librawpmc.so.0");
        symlink(library(), &soname).unwrap();
        succeed(
            Command::new(compiler)
                .current_dir(Path::new(PACKAGE).join("tests/programs"))
                .args([standard, "-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread", source])
                .args(["-I../../include", "-I../../include/rawpmc/compat", "-Wl,-rpath,$ORIGIN,--as-needed"])
                .args(flags)
                .arg(soname)
                .arg("-o")
                .arg(program.path()),
        );
        Some(program)
    }

    pub fn directory(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self) -> PathBuf {
        self.directory().join("program")
    }

    /// With no counters, so that it does the same on every machine.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.path());
        command.current_dir(self.directory()).env_clear().env("RAWPMC_BACKEND", "clock");
        command
    }
}
