//! `node-recovery`: the command line, and the operator.

fn main() -> std::process::ExitCode {
    node_recovery::run_cli()
}
