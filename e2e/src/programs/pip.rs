//! Installs simulators from PyPI, each into a Python environment of its own.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::cache;

pub const SUSHY_TOOLS: Package = Package { name: "sushy-tools", version: "2.2.0" };
pub const FAKEPVE: Package = Package { name: "fakepve", version: "0.5.0" };

pub struct Package {
    name: &'static str,
    version: &'static str,
}

impl Package {
    /// A Python that has the package. The environment is moved once it is whole, which breaks its
    /// scripts but not `python -m`.
    pub fn python(&self) -> Result<PathBuf> {
        let folder = format!("{}-{}", self.name, self.version);
        Ok(cache::get_or_install(&cache::root()?, &folder, |prefix| self.install(prefix))?.join("bin/python"))
    }

    fn install(&self, prefix: &Path) -> Result<()> {
        let package = format!("{}=={}", self.name, self.version);
        eprintln!("Installing {package} with pip");
        run(Command::new("python3").args(["-m", "venv"]).arg(prefix)).with_context(|| {
            format!(
                "{package} needs python3, 3.10 or later, with its venv module. On Debian and Ubuntu: \
                 apt-get install python3-venv"
            )
        })?;
        run(Command::new(prefix.join("bin/python")).args(["-m", "pip", "install", "--quiet", &package]))
            .with_context(|| {
                format!("could not install {package}. It needs the network, and Python 3.10 or later")
            })
    }
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status()?;
    ensure!(status.success(), "{} failed: {status}", command.get_program().display());
    Ok(())
}
