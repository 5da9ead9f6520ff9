use anyhow::{Context, ensure};

use super::{
    Connection,
    explain::Story,
    output::{BAD, GOOD, PLAIN, say},
    prompt::Prompt,
};
use crate::{
    api::{Phase, keys},
    model::Node,
};

/// Let a returned node back into service now, whatever it still waits for
#[derive(clap::Args)]
#[command(
    after_help = "The operator takes its taint off once the node shows life.\n\nExample:\n  node-recovery release worker-3"
)]
pub struct Release {
    node: String,
    #[command(flatten)]
    prompt: Prompt,
}

impl Release {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        let name = &self.node;
        let node = cluster.node(name).await?;
        let checkpoint =
            node.checkpoint().with_context(|| format!("{name} has no taint of ours to take off"))?;

        let story = Story::read(&cluster, name).await?;
        match story.reason.filter(|_| story.phase == Some(Phase::Releasing)) {
            Some(reason) => {
                say(PLAIN, &format!("{name} is back, and waits ({reason:?}). Its taint will come off now."))?
            }
            None => say(
                PLAIN,
                &format!(
                    "{name} is not back. Its taint will come off at its first sign of life, with no checks."
                ),
            )?,
        }
        for warning in story.record.iter().flat_map(|record| &record.warnings) {
            say(BAD, &warning.message)?;
        }
        self.prompt.ask(&format!("Release {name}?"))?;

        let now = cluster.node(name).await?;
        let is_same_recovery =
            now.checkpoint().is_some_and(|it| it.node == checkpoint.node && it.lease == checkpoint.lease);
        ensure!(is_same_recovery, "the recovery of {name} has moved on meanwhile, so nothing was changed");
        cluster.annotate::<Node>(name, Some(now.version), keys::RELEASE, Some("true")).await?;
        Ok(say(GOOD, &format!("{name} may be released."))?)
    }
}
