//! `init`: prints a policy that fits the cluster, and on standard error how to go on.

use std::io::{self, Write};

use super::output::{BOLD, Line, PLAIN, WARN, wrap, wrapped};
use crate::client::Connection;
use crate::report::some_of;
use crate::setup::{Entry, Proposal};

/// Print a commented policy that fits this cluster. It changes nothing, and needs nothing installed
#[derive(clap::Args)]
#[command(after_help = "\
The Helm values, the next steps and the workloads that would still need a person go to standard error.

Examples:
  node-recovery init > policy.yaml
  node-recovery init | node-recovery preflight -f -")]
pub struct Init {}

impl Init {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        let (facts, applied) = tokio::join!(cluster.facts(), cluster.policies());
        let mut proposal = Proposal::of(facts?)?;
        let (is_installed, applied) = (applied.is_ok(), applied.unwrap_or_default());
        if !applied.is_empty() {
            let names = some_of(&Vec::from_iter(applied.iter().map(|it| &*it.name)), str::to_owned);
            proposal.advice.insert(0, format!("The cluster has policies already: {names}. Only one governs a node, and applying this one replaces any of its name."));
        }
        write_policy(&mut io::stdout().lock(), &proposal.entries)?;
        Ok(write_steps(&mut anstream::stderr().lock(), &proposal, is_installed)?)
    }
}

fn write_policy(out: &mut dyn Write, entries: &[Entry]) -> io::Result<()> {
    for Entry { indent, comment, yaml } in entries {
        let margin = " ".repeat(*indent);
        // The wrapping indents each line to match this, and leaves no line break or control character in it.
        let lines =
            if comment.is_empty() { Vec::new() } else { wrap(PLAIN, &format!("{margin}  "), comment) };
        for line in lines {
            Line { text: format!("{margin}# {}", line.text.trim_start()), ..line }.write(out)?;
        }
        writeln!(out, "{margin}{yaml}")?;
    }
    out.flush()
}

fn write_steps(out: &mut dyn Write, proposal: &Proposal, is_installed: bool) -> io::Result<()> {
    writeln!(out)?;
    if proposal.leftovers.is_empty() {
        wrapped(out, PLAIN, "", "Under this policy, no stateful pod that runs now would wait for a person.")?;
    } else {
        wrapped(out, BOLD, "", "WORKLOADS THAT WOULD STILL NEED A PERSON")?;
    }
    for leftover in &proposal.leftovers {
        let pods = some_of(&Vec::from_iter(leftover.pods.iter().map(|pod| &**pod)), str::to_owned);
        wrapped(out, WARN, "! ", &format!("{pods}: {}", leftover.cause))?;
    }
    proposal.advice.iter().try_for_each(|advice| wrapped(out, PLAIN, "- ", advice))?;

    let has_agents = !proposal.helm_values.is_empty();
    let helm = |verb: &str, flags: &str| {
        let values =
            if has_agents { format!(" \\\n      --set {}", proposal.helm_values) } else { String::new() };
        format!(
            "helm {verb} node-recovery charts/node-recovery -n node-recovery --wait \\\n      {flags}{values}"
        )
    };
    let mut steps = Vec::new();
    if !is_installed {
        let install = helm("install", "--create-namespace --set image.repository=\"${IMAGE:?}\"");
        steps.push(("Install the chart from a clone, with your image in IMAGE", install));
    } else if has_agents {
        steps.push((
            "Add the agents to the chart, from a clone",
            helm("upgrade", "--reset-then-reuse-values"),
        ));
    }
    steps.push(("With the policy saved as policy.yaml, apply it", "kubectl apply -f policy.yaml".into()));
    steps.push(("See what a failure of each node would do", "node-recovery preflight".into()));
    if has_agents {
        steps.push((
            "Once you have set mode: Enforce, test the fence on one node",
            "node-recovery drill NODE".into(),
        ));
    }
    writeln!(out)?;
    wrapped(out, BOLD, "", "NEXT STEPS")?;
    for (number, (step, command)) in (1..).zip(steps) {
        wrapped(out, PLAIN, &format!("{number}. "), &format!("{step}:"))?;
        command
            .lines()
            .try_for_each(|line| Line::command(if line.starts_with(' ') { 0 } else { 4 }, line).write(out))?;
    }
    Ok(())
}
