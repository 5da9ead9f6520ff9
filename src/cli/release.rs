//! `release`: gives a person's permission to remove a node's taint without the usual checks.

use anyhow::{Context, ensure};

use super::{
    Connection,
    explain::Explanation,
    output::{BAD, GOOD, PLAIN, say},
    prompt::Prompt,
};
use crate::{
    api::{Phase, keys},
    model::Node,
};

/// Put a returned node back into service now, skipping the checks that it is waiting for
#[derive(clap::Args)]
#[command(
    after_help = "The operator removes its taint once the node renews its Lease.\n\nExample:\n  node-recovery release worker-3"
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

        let explanation = Explanation::read(&cluster, name).await?;
        let outlook = match explanation.reason.filter(|_| explanation.phase == Some(Phase::Releasing)) {
            Some(reason) => &format!("is back and waiting ({reason:?}). Its taint will come off now."),
            None => "is not back. Its taint will come off as soon as it renews its Lease, with no checks.",
        };
        say(PLAIN, &format!("{name} {outlook}"))?;
        for warning in explanation.record.iter().flat_map(|record| &record.warnings) {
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
