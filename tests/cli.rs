//! What the program does with no cluster to talk to.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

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
fn every_command_flag_and_default_of_each_release_is_still_offered() {
    let releases =
        [include_str!("released/0.1.0/commands.json"), include_str!("released/0.1.0-56b5e17/commands.json")];
    let read = |text| serde_json::from_str::<BTreeMap<String, Vec<String>>>(text).unwrap();
    for (command, parts) in releases.into_iter().flat_map(read) {
        let output = program(&format!("{command} -h")).output().unwrap();
        assert!(output.status.success(), "{command} is gone");
        let help = text(&output);
        parts.iter().for_each(|part| assert!(help.contains(part), "{command} has lost {part}:\n{help}"));
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let script = text(&program("completions bash").output().unwrap());
    assert!(script.contains("NODE_RECOVERY_COMPLETE"), "{script}");
    for (typed, offered) in [("pre", "preflight"), ("status --kubec", "--kubeconfig")] {
        let mut command = program(&format!("-- node-recovery {typed}"));
        command.env("NODE_RECOVERY_COMPLETE", "bash");
        command.env("_CLAP_COMPLETE_INDEX", typed.split(' ').count().to_string());
        assert_eq!(text(&command.output().unwrap()), offered);
    }
}

#[test]
fn mistakes_get_one_line_and_their_own_exit_code() {
    let output = program("status --kubeconfig /no/such/file").output().unwrap();
    assert_eq!((output.status.code(), text(&output).lines().count()), (Some(1), 1), "{}", text(&output));
    assert!(text(&output).contains("/no/such/file"));
    assert_eq!(program("status -o xml").output().unwrap().status.code(), Some(2));
}

/// `status` with a kubeconfig of this name, for a cluster at this address.
fn status_of(server: SocketAddr, name: &str, user: &str) -> Command {
    let kubeconfig = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.kubeconfig"));
    let clusters =
        format!("[{{name: c, cluster: {{server: 'https://{server}', insecure-skip-tls-verify: true}}}}]");
    let rest = "contexts: [{name: c, context: {cluster: c, user: u}}]\ncurrent-context: c";
    fs::write(&kubeconfig, format!("clusters: {clusters}\nusers: [{{name: u, user: {user}}}]\n{rest}\n"))
        .unwrap();
    let mut command = program("status");
    command.env("KUBECONFIG", kubeconfig);
    command
}

/// A server on loopback that closes every connection.
fn rude_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    address
}

#[test]
fn the_environments_proxy_is_used_unless_it_exempts_the_cluster() {
    let (tls_greeting, socks_greeting) = ([0x16, 3], [5, 1]);
    for (scheme, exempt, greeting) in [
        ("http", "", b"CO"),
        ("https", "", &tls_greeting),
        ("socks5", "", &socks_greeting),
        ("http", "127.0.0.1", &tls_greeting),
    ] {
        let [proxy, cluster] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let mut command = status_of(cluster.local_addr().unwrap(), "proxied", "{}");
        command.env("NO_PROXY", exempt).stderr(Stdio::null());
        command.env("HTTPS_PROXY", format!("{scheme}://{}", proxy.local_addr().unwrap()));
        let mut child = command.spawn().unwrap();
        let reached = if exempt.is_empty() { proxy } else { cluster };
        reached.set_nonblocking(true).unwrap();
        let mut connection = loop {
            match reached.accept() {
                Ok((connection, _)) => break connection,
                Err(_) => {
                    assert!(child.try_wait().unwrap().is_none(), "it ended with {scheme} and {exempt:?}")
                }
            }
            std::thread::yield_now();
        };
        let mut first = [0; 2];
        connection.read_exact(&mut first).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(&first, greeting);
    }
}

#[test]
fn a_problem_with_the_proxy_is_blamed_on_the_proxy_and_shows_no_password() {
    let (proxy, cluster) = (rude_server(), rude_server());
    let through = format!("through the proxy {proxy}");
    for (scheme, exempt, expected) in [
        ("http://", "", &*through),
        ("socks5://", "", &through),
        ("", "", "must begin with http://, https:// or socks5://"),
        ("http://a b", "", "the proxy's URL, in HTTPS_PROXY or"),
        ("http://", "a.test,,b.test", "NO_PROXY must be"),
    ] {
        let mut command = status_of(cluster, "badly-proxied", "{}");
        command.env("HTTPS_PROXY", format!("{scheme}me:hunter2@{proxy}")).env("NO_PROXY", exempt);
        let said = text(&command.output().unwrap());
        assert!(said.contains(expected) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_missing_file_in_the_list_of_kubeconfigs_is_named() {
    let said = text(&program("status").env("KUBECONFIG", "/dev/null:/no/such/file").output().unwrap());
    assert!(said.contains("KUBECONFIG names /no/such/file, which does not exist"), "{said}");
}

#[test]
fn a_client_certificate_of_version_1_is_not_blamed_on_the_server() {
    let made =
        rcgen::generate_simple_self_signed(["a-name-that-is-long-enough.lab.test".to_owned()]).unwrap();
    // In Base64, this changes the certificate's first field from version 3 to version 1.
    let certificate = made.cert.pem().replacen("AwIBAg", "AwIBAA", 1);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::write(folder.join("old.crt"), certificate).unwrap();
    fs::write(folder.join("old.key"), made.signing_key.serialize_pem()).unwrap();
    let user = "{client-certificate: old.crt, client-key: old.key}";
    let said = text(&status_of(rude_server(), "old", user).output().unwrap());
    assert!(said.contains("client certificate") && !said.contains("peer"), "{said}");
}

#[test]
fn the_agents_own_binary_has_the_flags_of_the_agent_command() {
    let own = Command::new(env!("CARGO_BIN_EXE_node-recovery-agent")).arg("-h").output().unwrap();
    let flags = |output: &Output| {
        let mut flags = Vec::from_iter(text(output).split_whitespace().map(str::to_owned));
        flags.retain(|word| word.starts_with("--") && word != "--version");
        std::collections::BTreeSet::from_iter(flags)
    };
    assert!(flags(&own).contains("--shutdown-timeout"), "{}", text(&own));
    assert_eq!(flags(&own), flags(&program("agent -h").output().unwrap()));
}
