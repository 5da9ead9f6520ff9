//! `confirm`: records a person's confirmation that a node is off, which counts as proof.

use anyhow::{Context, bail, ensure};

use super::{
    Connection,
    output::{BAD, GOOD, PLAIN, WARN, say},
    prompt::Prompt,
};
use crate::{
    api::{Reason, keys},
    forecast::{Fate, Forecaster},
    model::{Node, Readiness},
};

/// Confirm that a node is switched off, so that it is recovered at once
#[derive(clap::Args)]
#[command(after_help = "\
A confirmation counts as proof for the current boot, until the node renews its Lease again.
The node is then recovered even if more nodes are down than limits.maxUnhealthy allows.

Example:
  node-recovery confirm worker-3")]
pub struct Confirm {
    node: String,
    #[command(flatten)]
    prompt: Prompt,
}

impl Confirm {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        let node = cluster.node(&self.node).await?;
        let (name, dead) = (&node.name, [node.name.clone()].into());
        if node.ready != Readiness::Unknown {
            say(PLAIN, &format!("Kubernetes has not marked {name} unreachable. Watching its Lease..."))?;
            let renewals = cluster.await_renewals(&dead).await?;
            ensure!(renewals.is_empty(), "{name} is not off: its kubelet renews its Lease");
        }

        let mut inventory = cluster.inventory().await?;
        for listed in inventory.nodes.iter_mut().filter(|it| it.node.uid == node.uid) {
            listed.node.confirmed_off = Some(node.boot_id.clone());
        }
        let forecast = Forecaster::new(&inventory).forecast(&dead).nodes.pop().context("the node is gone")?;
        match forecast.held {
            Some(Reason::NoPolicy) => bail!("no policy selects {name}, so confirming would do nothing"),
            Some(reason) => say(WARN, &format!("{name} will still be held ({reason:?}). Once that ends:"))?,
            None => {}
        }
        let deleted =
            forecast.pods.iter().filter(|pod| !matches!(pod.fate, Fate::Pinned | Fate::LeftToKubernetes));
        let deleted: Vec<&str> = deleted.map(|pod| &*pod.name).collect();
        let pods = if deleted.is_empty() { "none".to_owned() } else { deleted.join(", ") };
        let outlook = "will be tainted out-of-service, its volumes detached, and these pods deleted";
        say(PLAIN, &format!("{name} {outlook}: {pods}"))?;
        say(BAD, "If the machine is still running, two pods may write the same data.")?;
        self.prompt.ask(&format!("Is {name} switched off?"))?;

        // The value is the boot ID, so the annotation is ignored if the node has rebooted meanwhile.
        cluster.annotate::<Node>(name, None, keys::CONFIRMED_OFF, Some(&node.boot_id)).await?;
        Ok(say(GOOD, &format!("Confirmed. To follow it: {} explain {name}", super::program_name()))?)
    }
}
