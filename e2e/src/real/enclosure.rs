//! Runs a test again in namespaces of its own, where it can build a network and break it.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use super::{Kernel, guest, host, more_of_usr, products, registry, script};
use crate::sandbox::random_hex;
use crate::{Programs, programs};

pub(super) const PREFIX: &str = "node-recovery-lab-";
const INSIDE: &str = "LAB_ENCLOSURE";
const PASSED: &str = "The enclosed scenario has passed.";

#[derive(Default)]
pub struct Enclosure {
    settings: Vec<(&'static str, OsString)>,
    needs_binaries: bool,
    kernel: Option<Kernel>,
}

impl Enclosure {
    /// Sets an environment variable for the scenario.
    pub fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.settings.push((name, value.into()));
        self
    }

    /// Also builds the binaries that cargo installs.
    pub fn after_binaries(self) -> Self {
        Self { needs_binaries: true, ..self }
    }

    /// Also fetches the kernel of a [`Guest`](super::Guest), and makes the shipped binary the lab's.
    pub fn for_a_guest(self, kernel: Kernel) -> Result<Self> {
        Ok(Self { kernel: Some(kernel), ..self }.with("NODE_RECOVERY_BIN", products::shipped_binary()?))
    }

    /// Whether this process is the one that runs the scenario.
    pub fn is_inside() -> bool {
        name().is_ok()
    }

    /// Runs the scenario of the calling test, and checks that it leaves nothing on the machine.
    pub fn run(self, scenario: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
        if Self::is_inside() {
            tokio::runtime::Runtime::new()?.block_on(scenario())?;
            println!("{PASSED}");
            return Ok(());
        }
        self.prepare()?;
        let name = format!("{PREFIX}{}", random_hex(4));
        let before = host::traces(&name)?;
        let outcome = self.run_inside(&name);
        let after = host::traces(&name)?;
        let left: Vec<_> = after.difference(&before).collect();
        ensure!(left.is_empty(), "the scenario left this on the machine: {left:#?}");
        outcome
    }

    /// This runs beforehand, because nothing can be downloaded inside the enclosure.
    fn prepare(&self) -> Result<()> {
        host::ensure_fit()?;
        Programs::find()?;
        programs::find_one("kubelet")?;
        registry::program()?;
        programs::pip::FAKEPVE.python()?;
        programs::find_with("helm", |name| {
            let own = self.settings.iter().find(|setting| setting.0 == name).map(|it| it.1.clone());
            own.or_else(|| env::var_os(name))?.into_string().ok().filter(|value| !value.is_empty())
        })?;
        if let Some(kernel) = self.kernel {
            kernel.fetch()?;
            programs::debian::find(guest::NBD_SERVER)?;
        }
        products::build("images")?;
        if self.needs_binaries { products::build("binaries") } else { Ok(()) }
    }

    fn run_inside(&self, name: &str) -> Result<()> {
        let test = thread::current().name().context("only a test can be enclosed")?.to_owned();
        let (mut reader, writer) = io::pipe()?;
        let proxies = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
        let mut command = Command::new(script("enclose.sh"));
        command
            .arg(name)
            .arg(env::current_exe()?)
            .args(["--exact", &test, "--nocapture"])
            .envs(self.settings.iter().cloned())
            .env(INSIDE, name)
            .env("MORE_OF_USR", more_of_usr()?)
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            // Ctrl-C must not reach it, as it cleans up after this process has died.
            .process_group(0);
        for proxy in proxies {
            command.env_remove(proxy);
        }
        let mut child = command.spawn()?;
        drop(command);
        let mut output = Vec::new();
        reader.read_to_end(&mut output)?;
        let output = String::from_utf8_lossy(&output);
        // The inner run's summary is left out, because it would look like a second result.
        output.lines().filter(|line| !line.starts_with("test result:")).for_each(|line| println!("{line}"));
        // The cause is repeated, because hundreds of lines of logs may stand between it and the end.
        let cause = output.lines().rev().find_map(|line| line.strip_prefix("Error: ")).unwrap_or("see above");
        ensure!(child.wait()?.success() && output.contains(PASSED), "the enclosed scenario failed: {cause}");
        Ok(())
    }
}

/// The name of the enclosure that this process runs in.
pub(super) fn name() -> Result<String> {
    env::var(INSIDE).context("real nodes would change this machine's network: use an Enclosure")
}
