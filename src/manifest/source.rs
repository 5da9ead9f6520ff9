//! Finds policy files and decodes their text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Error;
use super::finding::ParseError;

pub const MAX_BYTES: usize = 16 << 20;
const STANDARD_INPUT: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub struct Source {
    pub path: PathBuf,
    pub is_from_folder: bool,
}

impl Source {
    /// Reads at most one byte past the size limit, so that an endless input is refused quickly.
    pub fn read(&self) -> Result<Vec<u8>, Error> {
        let input: Box<dyn Read> = match self.path.as_os_str() == STANDARD_INPUT {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&self.path).map_err(unreadable(&self.path))?),
        };
        let mut bytes = Vec::new();
        input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable(&self.path))?;
        Ok(bytes)
    }
}

/// Finds the files under the paths, in order. Each is returned once, however many paths lead to it.
pub fn find(paths: &[PathBuf]) -> Result<Vec<Source>, Error> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut stack: Vec<_> = paths.iter().rev().map(|path| (path.clone(), false)).collect();
    while let Some((path, is_from_folder)) = stack.pop() {
        // Folders count too, because links can form a loop. A pipe has no canonical path.
        let is_new = seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()));
        if is_new && path.is_dir() {
            let list = || fs::read_dir(&path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
            let mut entries = list().map_err(unreadable(&path))?;
            entries.sort();
            stack.extend(entries.into_iter().rev().filter(|it| may_hold_manifests(it)).map(|it| (it, true)));
        } else if is_new {
            found.push(Source { path, is_from_folder });
        }
    }
    Ok(found)
}

pub fn name(path: &Path) -> String {
    if path.as_os_str() == STANDARD_INPUT { "<stdin>".to_owned() } else { path.display().to_string() }
}

fn may_hold_manifests(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_manifest =
        path.extension().is_some_and(|it| EXTENSIONS.iter().any(|of| it.eq_ignore_ascii_case(of)));
    !is_hidden && (path.is_dir() || is_manifest && path.is_file())
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Unreadable { path: path.to_owned(), source }
}

/// Decodes UTF-8, or the UTF-16 that Windows PowerShell makes of `kubectl get -o yaml > file`.
///
/// serde-saphyr's reader uses the same decoder, but does not say on which line a bad byte is.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    if bytes.len() > MAX_BYTES {
        return Err(ParseError::new(
            1,
            format!("the file is larger than the limit of {} MiB", MAX_BYTES >> 20),
        ));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // A parser may take a NUL for the end of the file, and never see the rest.
    let is_bad = |it| it == '\0' || is_malformed && it == char::REPLACEMENT_CHARACTER;
    match text.lines().position(|line| line.contains(is_bad)) {
        Some(index) => Err(ParseError::new(index + 1, "this is not UTF-8 text; save the file as UTF-8")),
        None => Ok(text),
    }
}
