//! The program's commands, as a cluster administrator would type them.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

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
        let mut command = Command::from(self.control_plane.sandbox.command(operator::binary().await?));
        command.args(line.split_whitespace()).arg("--kubeconfig").arg(self.control_plane.admin_kubeconfig());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Ok(command)
    }

    /// Runs a command to its end, with `input` typed at it.
    pub async fn run_typing(&self, line: &str, input: &str) -> Result<Ran> {
        let mut child = self.command(line).await?.spawn()?;
        child.stdin.take().context("it has no input")?.write_all(input.as_bytes()).await?;
        let output = child.wait_with_output().await?;
        let ran = Ran {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        };
        println!("$ node-recovery {line}\n{}{}", ran.stdout, ran.stderr);
        ensure!(!ran.stdout.contains('\x1b'), "it writes colour into a pipe");
        Ok(ran)
    }

    pub async fn run(&self, line: &str) -> Result<Ran> {
        self.run_typing(line, "").await
    }
}

impl Ran {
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
