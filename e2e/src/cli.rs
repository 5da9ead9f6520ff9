//! The program's commands, as a cluster administrator would type them.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::proxy::Proxy;
use crate::sandbox::random_hex;
use crate::{Lab, operator};

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Lab {
    /// The words of `line` are its arguments.
    pub async fn command(&self, line: &str) -> Result<Command> {
        self.command_with(line, &self.control_plane.admin_kubeconfig()).await
    }

    async fn command_with(&self, line: &str, kubeconfig: &Path) -> Result<Command> {
        let mut command = Command::from(self.control_plane.sandbox.command(operator::binary().await?));
        command.args(line.split_whitespace()).arg("--kubeconfig").arg(kubeconfig);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Ok(command)
    }

    /// Runs a command to its end, with `input` typed at it.
    pub async fn run_typing(&self, line: &str, input: &str) -> Result<Ran> {
        Ran::of(self.command(line).await?, line, input).await
    }

    pub async fn run(&self, line: &str) -> Result<Ran> {
        self.run_typing(line, "").await
    }

    /// The command is killed if this is dropped.
    pub async fn begin(&self, line: &str) -> Result<Running> {
        Ok(Running { child: self.command(line).await?.spawn()?, line: line.to_owned() })
    }

    /// What bash would offer for the last of these words.
    pub async fn completions(&self, line: &str) -> Result<String> {
        let mut command = Command::from(self.control_plane.sandbox.command(operator::binary().await?));
        command.args(["--", "node-recovery", "--kubeconfig"]).arg(self.control_plane.admin_kubeconfig());
        command.args(line.split(' ')).env("NODE_RECOVERY_COMPLETE", "bash");
        command.env("_CLAP_COMPLETE_INDEX", (line.split(' ').count() + 2).to_string());
        Ok(String::from_utf8(command.output().await?.stdout)?)
    }

    pub async fn run_behind(&self, proxy: &Proxy, line: &str) -> Result<Ran> {
        let (plane, name) = (&self.control_plane, format!("admin-{}", random_hex(4)));
        let kubeconfig = plane.write_kubeconfig(&name, &proxy.url(), &plane.admin_token)?;
        self.run_as(&kubeconfig, line).await
    }

    pub async fn run_as(&self, kubeconfig: &Path, line: &str) -> Result<Ran> {
        Ran::of(self.command_with(line, kubeconfig).await?, line, "").await
    }

    /// The kubeconfig of a new service account that has a ClusterRole with these rules.
    pub async fn kubeconfig_with(&self, name: &str, rules: Value) -> Result<PathBuf> {
        let (plane, account) = (&self.control_plane, format!("--serviceaccount=default:{name}"));
        let version = "rbac.authorization.k8s.io/v1";
        let role =
            json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules});
        self.cluster.apply(role).await?;
        plane.kubectl(&["create", "serviceaccount", name]).await?;
        plane.kubectl(&["create", "clusterrolebinding", name, "--clusterrole", name, &account]).await?;
        plane.write_kubeconfig(name, &plane.url(), plane.kubectl(&["create", "token", name]).await?.trim())
    }
}

/// A command that has been started, and whose output is kept until it ends.
pub struct Running {
    child: Child,
    line: String,
}

impl Running {
    /// Does what Ctrl-C does.
    pub async fn interrupt(self) -> Result<Ran> {
        let id = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed())).context("it has ended")?;
        kill_process(id, Signal::INT)?;
        self.end().await
    }

    pub async fn end(self) -> Result<Ran> {
        Ran::at_the_end_of(self.child, &self.line).await
    }
}

impl Ran {
    async fn of(mut command: Command, line: &str, input: &str) -> Result<Self> {
        let mut child = command.spawn()?;
        child.stdin.take().context("it has no input")?.write_all(input.as_bytes()).await?;
        Self::at_the_end_of(child, line).await
    }

    async fn at_the_end_of(child: Child, line: &str) -> Result<Self> {
        let output = child.wait_with_output().await?;
        let ran = Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        };
        println!("$ node-recovery {line}\n{}{}", ran.stdout, ran.stderr);
        ensure!(!ran.stdout.contains('\x1b'), "it writes colour into a pipe");
        Ok(ran)
    }

    /// Checks the exit code, that each part was printed, and that no line is wider than 100 columns.
    #[track_caller]
    pub fn shows(&self, code: i32, parts: &[&str]) -> &Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        let unwrapped =
            Vec::from_iter(self.stdout.split_whitespace().chain(self.stderr.split_whitespace())).join(" ");
        for part in parts {
            assert!(unwrapped.contains(part), "no {part:?} in {self:#?}");
        }
        assert!(self.stdout.lines().all(|line| line.chars().count() <= 100), "too wide: {self:#?}");
        self
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("{self:#?}"))
    }
}
