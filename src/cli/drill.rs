//! `drill`: tests one node's fence for real, and shows each step.
//!
//! The command drains the node and stores a request. The operator does the rest, and also ends the request and
//! its cordon. So the node comes back even if the command is killed.

mod drain;
mod follow;
mod steps;

use anyhow::{Context, anyhow, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};

use self::follow::Verdict;
use self::steps::Steps;
use super::conflict::retry_on_conflict;
use super::fence_methods::{able_to_stop, effect_of, ensure_quorum_without, policies_in_force};
use super::output::{BAD, GOOD, PLAIN, WARN, say};
use super::prompt::Prompt;
use super::{Exit, duration_or_days, fence, node_names};
use crate::api::{GoDuration, Method};
use crate::client::{Cluster, Connection};
use crate::model::{FenceRequest, MethodId, Node, Policy, Purpose};

/// Rehearse a failure: drain a node, fence it for real, and see it return
#[derive(clap::Args)]
#[command(after_help = "\
Disruption budgets are respected, with --live too. Ctrl-C ends the drill at any step: the node is
uncordoned, and the operator still switches it on again. A method that cannot do that is tested only
if --method names it.
Exits with 3 if the fence fails. A method that leaves the machine running is then distrusted.

Examples:
  node-recovery drill worker-3
  node-recovery drill worker-3 --live --method gate")]
pub struct Drill {
    #[arg(value_name = "NODE", value_parser = node_names::parse, add = node_names::completer())]
    node: String,
    /// Do not drain the node, and measure each stateful pod's downtime
    #[arg(long)]
    live: bool,
    /// The fence method to test, such as redfish [default: the one that was proven longest ago, or never]
    #[arg(long, value_name = "KEY")]
    method: Option<String>,
    /// Give up on a step that takes longer
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration_or_days)]
    timeout: GoDuration,
    #[command(flatten)]
    prompt: Prompt,
}

impl Drill {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<Exit> {
        let cluster = connection.open().await?;
        let policies = policies_in_force(&cluster).await?;
        let node = cluster.node(&self.node).await?;
        let refused = || format!("nothing was changed, because {} cannot be drilled", node.name);
        let method = self.choose_method(&cluster, &policies, &node).await.with_context(refused)?;
        let outlook = drain::outlook(&cluster, &node, self.live).await.with_context(refused)?;
        say(PLAIN, &outlook)?;
        say(WARN, &format!("Then {}.", effect_of(&method)))?;
        self.prompt.ask(&format!("Drill {}?", node.name))?;

        let request = FenceRequest {
            boot_id: node.boot_id.clone(),
            purpose: Purpose::Drill,
            method: Some(method.key().into()),
            uncordon: !self.live,
            user: cluster.user().await.ok().flatten(),
            ..FenceRequest::default()
        };
        let [mut interrupt, mut terminate, mut hang_up] = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ];
        let mut steps = Steps::new(self.timeout);
        let outcome = tokio::select! {
            outcome = self.run(&cluster, &node, &method, &request, &mut steps) => outcome,
            _ = interrupt.recv() => Err(anyhow!("the drill was interrupted")),
            _ = terminate.recv() => Err(anyhow!("the drill was interrupted")),
            _ = hang_up.recv() => Err(anyhow!("the drill was interrupted")),
        };
        let withdrawn = withdraw(&cluster, &node).await;
        steps.summarise()?;
        if let Err(error) = withdrawn {
            say(
                WARN,
                &format!(
                    "Cannot withdraw the request: {error:#}. The operator ends it, and its cordon, within ten minutes."
                ),
            )?;
        }
        let (key, name) = (method.key(), &node.name);
        match outcome {
            Ok(Verdict::Passed(what)) => {
                say(GOOD, &format!("PASSED: the {key} method is proven on {name}. {what}"))?
            }
            Ok(Verdict::Failed(why)) => {
                say(BAD, &format!("FAILED: the {key} method is not proven on {name}. {why}"))?;
                return Ok(Exit::Findings);
            }
            Err(error) => {
                say(WARN, &left_behind(&cluster, &node, &method).await)?;
                return Err(error);
            }
        }
        Ok(Exit::Success)
    }

    async fn choose_method(
        &self,
        cluster: &Cluster,
        policies: &[Policy],
        node: &Node,
    ) -> anyhow::Result<Method> {
        ensure!(node.request.is_none(), "a fence or another drill of it is under way");
        ensure!(node.is_ready() && node.checkpoint().is_none(), "it is not Ready, or is being recovered");
        ensure!(!node.cordoned, "it is cordoned, so it may be in maintenance");
        let methods = able_to_stop(cluster, policies, node).await?;
        ensure_quorum_without(cluster, node).await?;
        let keys = Vec::from_iter(methods.iter().map(Method::key)).join(", ");
        let asked = methods.into_iter().filter(|it| self.method.as_ref().is_none_or(|key| key == it.key()));
        let order = |method: &Method| (!brings_it_back(method), MethodId::of(method, node).proven_at(node));
        let Some(method) = asked.min_by_key(order) else {
            bail!("only these of its methods can stop it now: {keys}");
        };
        ensure!(
            self.method.is_some() || brings_it_back(&method),
            "none of its methods switches it on again. If you will, pass --method {}",
            method.key()
        );
        Ok(method)
    }

    async fn run(
        &self,
        cluster: &Cluster,
        node: &Node,
        method: &Method,
        request: &FenceRequest,
        steps: &mut Steps,
    ) -> anyhow::Result<Verdict> {
        if !self.live {
            drain::drain(cluster, node, request, steps).await?;
        }
        drain::ensure_budgets_allow_a_cut(cluster, node).await?;
        fence::store(cluster, &node.name, request).await?;
        follow::until_the_end(cluster, node, method, self.live, steps).await
    }
}

/// Takes the drill's request and its cordon off the node, unless the operator has.
async fn withdraw(cluster: &Cluster, shown: &Node) -> anyhow::Result<()> {
    retry_on_conflict(cluster, &shown.name, async |node| {
        match node.request.as_ref().filter(|request| request.purpose != Purpose::Fence) {
            Some(request) => Ok(cluster.withdraw_request(node, request).await?),
            None => Ok(()),
        }
    })
    .await
}

fn brings_it_back(method: &Method) -> bool {
    method.abilities().powers_on || method.abilities().only_resets
}

/// What becomes of the node after a drill that was cut short.
async fn left_behind(cluster: &Cluster, shown: &Node, method: &Method) -> String {
    let name = &shown.name;
    match cluster.node(name).await {
        Ok(node) if node.checkpoint().is_none() => format!("{name} is in service."),
        _ if brings_it_back(method) => {
            format!(
                "The fence may have begun. The operator brings {name} back by itself, unless the method has stopped working: node-recovery explain {name}"
            )
        }
        _ => format!("The fence may have begun. If {name} is off, switch it on yourself."),
    }
}
