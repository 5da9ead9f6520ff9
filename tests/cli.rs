//! What the program does with no cluster to talk to.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Output, Stdio},
};

fn program(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_node-recovery"));
    command.args(arguments.split_whitespace()).env_clear();
    command
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for arguments in ["crd", "completions zsh"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = program(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), text(&output).as_str()), (Some(0), ""), "{arguments}");
    }
}

#[test]
fn help_has_examples_and_speaks_of_the_plugin_when_kubectl_calls_it() {
    let help = text(&program("preflight --help").arg0("kubectl-node_recovery").output().unwrap());
    assert!(help.contains("Usage: kubectl node-recovery preflight") && help.contains("Examples:"), "{help}");
}

#[test]
fn every_command_flag_and_default_of_the_first_release_is_still_offered() {
    let released: BTreeMap<String, Vec<String>> =
        serde_json::from_str(include_str!("released/0.1.0/commands.json")).unwrap();
    for (command, parts) in released {
        let output = program(&format!("{command} -h")).output().unwrap();
        assert!(output.status.success(), "{command} is gone");
        let help = text(&output);
        parts.iter().for_each(|part| assert!(help.contains(part), "{command} has lost {part}:\n{help}"));
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let script = text(&program("completions bash").output().unwrap());
    assert!(script.contains("preflight") && script.contains("--kubeconfig"));
}

#[test]
fn mistakes_get_one_line_and_their_own_exit_code() {
    let output = program("status --kubeconfig /no/such/file").output().unwrap();
    assert_eq!((output.status.code(), text(&output).lines().count()), (Some(1), 1), "{}", text(&output));
    assert!(text(&output).contains("/no/such/file"));
    assert_eq!(program("status -o xml").output().unwrap().status.code(), Some(2));
}

#[test]
fn the_environments_proxy_is_used_unless_it_exempts_the_cluster() {
    let [proxy, cluster] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let server = cluster.local_addr().unwrap();
    let kubeconfig = Path::new(env!("CARGO_TARGET_TMPDIR")).join("proxied.kubeconfig");
    let clusters =
        format!("[{{name: c, cluster: {{server: 'https://{server}', insecure-skip-tls-verify: true}}}}]");
    let contexts = "[{name: c, context: {cluster: c}}]";
    fs::write(&kubeconfig, format!("clusters: {clusters}\ncontexts: {contexts}\ncurrent-context: c\n"))
        .unwrap();

    let tls_greeting = [0x16, 3];
    for (exempt, reached, greeting) in [("", &proxy, b"CO"), ("127.0.0.1", &cluster, &tls_greeting)] {
        let mut command = program("status");
        command.env("KUBECONFIG", &kubeconfig).env("NO_PROXY", exempt).stderr(Stdio::null());
        command.env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
        let mut child = command.spawn().unwrap();
        reached.set_nonblocking(true).unwrap();
        let mut connection = loop {
            match reached.accept() {
                Ok((connection, _)) => break connection,
                Err(_) => assert!(child.try_wait().unwrap().is_none(), "it ended with NO_PROXY={exempt:?}"),
            }
            std::thread::yield_now();
        };
        let mut first = [0; 2];
        connection.read_exact(&mut first).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(&first, greeting);
    }

    let socks = format!("socks5://me:hunter2@{}", proxy.local_addr().unwrap());
    let refusal =
        text(&program("status").env("KUBECONFIG", &kubeconfig).env("HTTPS_PROXY", socks).output().unwrap());
    assert!(refusal.contains("proxy") && !refusal.contains("hunter2"), "{refusal}");
}
