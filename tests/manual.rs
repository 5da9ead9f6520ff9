//! The manual stays short, its links lead somewhere, and the program takes its commands and policies.
//!
//! `e2e/tests/real_nodes/manual.rs` runs the commands of the README and the guides on a cluster.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex_lite::Regex;
use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PROGRAM: &str = env!("CARGO_BIN_EXE_node-recovery");

#[derive(Default)]
struct Page {
    anchors: BTreeSet<String>,
    links: Vec<String>,
    /// Inline code has no language.
    code: Vec<(String, String)>,
}

impl Page {
    fn read(file: &Path) -> Self {
        let (markdown, mut page, mut text) =
            (fs::read_to_string(file).unwrap(), Self::default(), String::new());
        let mut language = String::new();
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => drop(page.anchors.insert(anchor_of(&text))),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    (language, text) = (name.into_string(), String::new());
                }
                Event::End(TagEnd::CodeBlock) => page.code.push((language.clone(), text.clone())),
                Event::Text(words) => text += &words,
                Event::Code(words) => {
                    text += &words;
                    page.code.push((String::new(), words.into_string()));
                }
                _ => {}
            }
        }
        page
    }
}

/// As GitHub makes it.
fn anchor_of(heading: &str) -> String {
    let is_kept = |it: &char| it.is_alphanumeric() || [' ', '-', '_'].contains(it);
    heading.chars().filter(is_kept).collect::<String>().to_lowercase().replace(' ', "-")
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect()
}

fn files_in(paths: &[&str]) -> Vec<PathBuf> {
    paths.iter().flat_map(|path| files_under(&Path::new(ROOT).join(path))).collect()
}

fn manual() -> Vec<PathBuf> {
    let mut pages = files_in(&["README.md", "docs"]);
    pages.retain(|file| file.extension().is_some_and(|it| it == "md"));
    pages
}

fn leads_somewhere(link: &str, from: &Path) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { from.to_owned() } else { from.with_file_name(path) };
    target.exists() && (anchor.is_empty() || Page::read(&target).anchors.contains(anchor))
}

#[test]
fn the_manual_can_be_read_in_an_evening() {
    let pages = manual();
    let words: usize =
        pages.iter().map(|it| fs::read_to_string(it).unwrap().split_whitespace().count()).sum();
    assert!(pages.len() <= 12 && words <= 17_500, "it has {words} words in {} pages", pages.len());
}

#[test]
fn every_link_and_anchor_leads_somewhere() {
    let mut links = Vec::new();
    for file in [manual(), files_in(&["CHANGELOG.md"])].concat() {
        let inside = Page::read(&file).links.into_iter().filter(|link| !link.starts_with("https://"));
        links.extend(inside.map(|link| (link, file.clone())));
    }
    // Comments name pages from the root of the repository.
    let mention = Regex::new(r"docs/[\w-]+\.md(#[\w-]+)?").unwrap();
    for file in files_in(&["README.md", "charts", "examples", "src", "e2e/src", "e2e/tests"]) {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        links.extend(
            mention.find_iter(&text).map(|it| (it.as_str().to_owned(), Path::new(ROOT).join("README.md"))),
        );
    }
    assert!(links.len() > 100, "only {} links were found", links.len());
    links.retain(|(link, from)| !leads_somewhere(link, from));
    assert_eq!(links, []);
}

#[test]
fn the_program_has_every_command_and_flag_that_is_shown() {
    let command = Regex::new(r"(?m)(?:^|\| )node-recovery ([^#>|\n]+)").unwrap();
    let code = manual().into_iter().flat_map(|file| Page::read(&file).code).map(|(_, code)| code);
    let lines = BTreeSet::from_iter(
        code.flat_map(|code| Vec::from_iter(command.captures_iter(&code).map(|it| it[1].to_owned()))),
    );
    assert!(lines.len() > 15, "only these were found: {lines:?}");
    let quoted = Regex::new(r#""[^"]*""#).unwrap();
    for line in lines {
        // A mistake is reported before the last flag is reached, and so nothing is carried out.
        let arguments = quoted.replace_all(&line, "TEXT");
        let output = Command::new(PROGRAM).args(arguments.split_whitespace()).arg("--help").output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn every_policy_that_is_shown_is_valid() {
    let code = manual().into_iter().flat_map(|file| Page::read(&file).code);
    let documents = code.filter(|(language, _)| language == "yaml");
    let documents = documents.map(|(_, yaml)| serde_saphyr::from_str::<Value>(&yaml).unwrap());
    let specs = Vec::from_iter(documents.filter_map(|it| it.get("spec").cloned()));
    assert!(specs.len() >= 5, "only these were found: {specs:?}");
    for spec in specs {
        let policy = json!({
            "apiVersion": "noderecovery.dev/v1alpha1",
            "kind": "NodeRecoveryPolicy",
            "metadata": {"name": "shown"},
            "spec": spec,
        });
        let mut validate = Command::new(PROGRAM);
        let mut validate = validate.args(["validate", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        validate.stdin.take().unwrap().write_all(policy.to_string().as_bytes()).unwrap();
        assert!(validate.wait().unwrap().success(), "{spec}");
    }
}
