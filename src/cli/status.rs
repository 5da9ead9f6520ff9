//! `status`: shows the outage, what needs a person, which workloads are down, the nodes in trouble and the policies.

mod fold;
mod headline;
mod page;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use self::screen::Screen;
use super::output::{BAD, Output, say};
use crate::client::Connection;

const REFRESH: Duration = Duration::from_secs(2);

/// Show what has failed, which workloads are down, what happens next and what needs a person
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  node-recovery status --watch\n  node-recovery status -o json | jq '.nodes[] | select(.phase == \"Held\")'"
)]
pub struct Status {
    /// Keep the screen up to date
    #[arg(short, long)]
    watch: bool,
    /// Fold nothing: list every node and workload, however long that gets
    #[arg(long)]
    all: bool,
    /// Show only the workloads of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        let read = || Screen::read(&cluster, self.namespace.as_deref());
        let mut shown = read().await?;
        let redraws = self.watch && self.output.is_for_people() && io::stdout().is_terminal();
        loop {
            if redraws {
                write!(io::stdout(), "\x1b[H\x1b[2J")?;
            }
            self.output.print_or_fail(&shown, |out| page::write(out, &shown, self.all))?;
            if !self.watch {
                return Ok(());
            }
            shown = loop {
                tokio::time::sleep(REFRESH).await;
                match read().await {
                    Ok(screen) if redraws || screen.differs_from(&shown) => break screen,
                    Ok(_) => {}
                    // Keep watching: the API server is most likely to be unreliable during an outage.
                    Err(error) if self.output.is_for_people() => say(BAD, &format!("Out of date: {error}"))?,
                    Err(error) => writeln!(io::stderr(), "out of date: {error}")?,
                }
            };
        }
    }
}
