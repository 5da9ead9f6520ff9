//! `node-recovery-agent`: the agent alone. It locks its whole binary in memory, so it has a small one.

fn main() -> std::process::ExitCode {
    node_recovery::run_agent()
}
