//! `pause`, and `resume` which undoes it.

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::duration_or_days;
use super::operator::Operator;
use super::output::{GOOD, PLAIN, WARN, say};
use super::prompt::Prompt;
use crate::api::{self, GoDuration, Reason, Time, keys};
use crate::client::{Cluster, Connection};
use crate::model::Policy;

/// Stop taints, deletes and power-offs, in a way that GitOps does not revert
#[derive(clap::Args)]
#[command(
    after_help = "Nodes that return are still released.\n\nExample:\n  node-recovery pause --for 2h --reason 'switch firmware upgrade'"
)]
pub struct Pause {
    /// [default: every policy]
    #[arg(value_name = "POLICY")]
    policies: Vec<String>,
    /// Why, for whoever finds it paused
    #[arg(long, value_name = "TEXT", default_value = "no reason given")]
    reason: String,
    /// End the pause by itself after this long. Nodes that are due by then are recovered at once
    #[arg(long = "for", value_name = "DURATION", value_parser = duration_or_days)]
    duration: Option<GoDuration>,
}

/// Undo a pause
#[derive(clap::Args)]
#[command(after_help = "Example:\n  node-recovery resume default")]
pub struct Resume {
    /// [default: every policy]
    #[arg(value_name = "POLICY")]
    policies: Vec<String>,
    #[command(flatten)]
    prompt: Prompt,
}

impl Pause {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        let policies = named(&cluster, &self.policies).await?;
        let until =
            self.duration.map(|it| Timestamp::now().checked_add(it.0).map(Time::in_seconds)).transpose()?;
        // Someone else may be relying on a pause that lasts longer.
        let lasts_longer =
            |pause: &api::Pause| until.is_some() && pause.until.is_none_or(|end| Some(end) > until);
        let (kept, policies): (Vec<_>, Vec<_>) =
            policies.into_iter().partition(|it| it.paused.as_ref().is_some_and(lasts_longer));
        set_paused(&cluster, &policies, Some(&api::Pause { reason: self.reason, until }.to_string())).await?;
        for (name, pause) in kept.iter().filter_map(|it| Some((&it.name, it.paused.as_ref()?))) {
            say(WARN, &format!("{name} keeps its longer pause, unless you resume it first: {pause}"))?;
        }
        let end = until.map_or("until it is resumed".to_owned(), |until| format!("until {}", until.0));
        Ok(policies.iter().try_for_each(|policy| say(GOOD, &format!("Paused {} {end}.", policy.name)))?)
    }
}

impl Resume {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        let policies = named(&cluster, &self.policies).await?;
        let resuming = policies.iter().filter(|policy| policy.paused.is_some() && !policy.spec.suspend);
        let due =
            resuming.flat_map(|policy| &policy.status.nodes).filter(|node| node.reason == Reason::Suspended);
        let due: Vec<&str> = due.map(|node| &*node.name).collect();
        if !due.is_empty() {
            let due = due.join(", ");
            say(WARN, &format!("These nodes are due, and their recovery will go on at once: {due}"))?;
            self.prompt.ask("Resume?")?;
        }
        set_paused(&cluster, &policies, None).await?;
        for policy in &policies {
            let name = &policy.name;
            match (policy.spec.suspend, &policy.paused) {
                (true, _) => say(WARN, &format!("{name} stays suspended, as its spec has suspend: true."))?,
                (_, Some(_)) => say(GOOD, &format!("Resumed {name}."))?,
                (_, None) => say(PLAIN, &format!("{name} was not paused."))?,
            }
        }
        Ok(())
    }
}

async fn named(cluster: &Cluster, names: &[String]) -> anyhow::Result<Vec<Policy>> {
    Operator::warn_if_down(cluster, true).await?;
    let policies = cluster.policies().await?;
    ensure!(!policies.is_empty(), "there is no NodeRecoveryPolicy");
    if names.is_empty() {
        return Ok(policies);
    }
    let find = |name: &String| {
        let policy = policies.iter().find(|it| *it.name == **name);
        policy.cloned().with_context(|| format!("there is no policy {name:?}"))
    };
    names.iter().map(find).collect()
}

/// Annotates every policy before anything is printed, so that a closed pipe cannot stop it halfway.
async fn set_paused(cluster: &Cluster, policies: &[Policy], reason: Option<&str>) -> anyhow::Result<()> {
    for policy in policies {
        let written = cluster.annotate::<Box<Policy>>(&policy.name, None, &[(keys::PAUSED, reason)]).await;
        written.with_context(|| format!("cannot change policy {}", policy.name))?;
    }
    Ok(())
}
