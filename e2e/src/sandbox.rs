//! A private folder and a process group that never outlive their owner.

use std::fs::{self, DirBuilder, File};
use std::os::unix::{fs::DirBuilderExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use ring::rand::{SecureRandom, SystemRandom};
use rustix::process::{Pid, Signal, kill_process};

use crate::wait::wait_for;

/// Holds a lab's files and processes.
///
/// No destructor runs after Ctrl-C or SIGKILL, but the kernel always closes a dead process's pipes.
/// So clean-up is left to two shells, chained by pipes, that wait for the end of their input.
pub struct Sandbox {
    folder: PathBuf,
    /// Leads the process group, and kills all of it when our pipe closes.
    killer: Child,
    /// Stands outside the group, and removes the folder when the killer is gone.
    sweeper: Child,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let folder = std::env::temp_dir().join(format!("node-recovery-lab-{}", random_hex(4)));
        let mut killer = shell("read -r _; kill -s KILL 0")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("the lab needs `sh` on the PATH")?;
        // The second try catches a file that a dying process wrote during the first.
        let sweeper = shell(r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#)
            .arg(&folder)
            .stdin(killer.stdout.take().expect("stdout is piped"))
            .stdout(Stdio::null())
            .spawn()?;
        DirBuilder::new()
            .mode(0o700)
            .create(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Self { folder, killer, sweeper })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// A command that runs in the folder, keeps its caches there, and dies with the sandbox.
    pub fn command(&self, program: &Path) -> Command {
        self.commands()(program)
    }

    /// Makes such commands for a task that cannot borrow the sandbox.
    pub(crate) fn commands(&self) -> impl Fn(&Path) -> Command + Send + Sync + use<> {
        let (folder, group) = (self.folder.clone(), self.killer.id().cast_signed());
        move |program| {
            let mut command = Command::new(program);
            command
                .current_dir(&folder)
                .env_clear()
                .env("HOME", &folder)
                .stdin(Stdio::null())
                .process_group(group);
            command
        }
    }

    /// Starts a server, with its output in `NAME.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        Process::spawn(name, command, self.folder.join(format!("{name}.log")))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the killer's input first.
        let _ = self.killer.wait();
        let _ = self.sweeper.wait();
    }
}

/// A running server. Dropping it is a crash: SIGKILL, with no warning.
pub struct Process {
    name: String,
    log: PathBuf,
    child: Child,
}

impl Process {
    /// The command must come from [`Sandbox::command`].
    pub(crate) fn spawn(name: &str, command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        let child = command
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { name: name.to_owned(), log, child })
    }

    /// Its input, if that was piped.
    pub(crate) fn input(&mut self) -> Option<&mut ChildStdin> {
        self.child.stdin.as_mut()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// For one of the lab's own scripts, which print that word.
    pub async fn until_listening(&mut self) -> Result<()> {
        crate::wait::poll("a simulator listens", async || {
            self.ensure_running()?;
            Ok(self.log().contains("listening").then_some(()))
        })
        .await
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        let exit = self.child.try_wait()?;
        ensure!(exit.is_none(), "{} has exited:\n{}", self.name, last_lines(&self.log(), 15));
        Ok(())
    }

    pub(crate) fn signal(&mut self, signal: Signal) -> Result<()> {
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        let what = format!("{} exits after SIGTERM", self.name);
        Ok(wait_for(&what, || self.child.try_wait().transpose()).await??)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a command to its end, and returns what it printed.
pub async fn output_of(command: Command) -> Result<String> {
    let described =
        format!("{} {:?}", command.get_program().display(), command.get_args().collect::<Vec<_>>());
    let output = tokio::process::Command::from(command)
        .kill_on_drop(true)
        .output()
        .await
        .with_context(|| format!("cannot run {described}"))?;
    ensure!(output.status.success(), "{described} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub(crate) fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    SystemRandom::new().fill(&mut random).expect("the system gives random bytes");
    random.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A shell in a process group of its own, where the terminal's Ctrl-C does not reach it.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).stderr(Stdio::null()).process_group(0);
    command
}
