//! From paths to text.

use std::{
    borrow::Cow,
    collections::HashSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{Error, finding::ParseError};

pub const MAX_BYTES: usize = 16 << 20;
const STANDARD_INPUT: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub struct Source {
    pub path: PathBuf,
    pub is_from_folder: bool,
}

impl Source {
    /// Stops just past the limit, so that an endless input is refused at once.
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

/// Each file once, however many of the paths lead to it.
pub fn find(paths: &[PathBuf]) -> Result<Vec<Source>, Error> {
    let mut search = Search::default();
    paths.iter().try_for_each(|path| search.visit(path, false))?;
    Ok(search.found)
}

pub fn name(path: &Path) -> String {
    if path.as_os_str() == STANDARD_INPUT { "<stdin>".to_owned() } else { path.display().to_string() }
}

#[derive(Default)]
struct Search {
    /// Folders too, as links can form a loop.
    seen: HashSet<PathBuf>,
    found: Vec<Source>,
}

impl Search {
    fn visit(&mut self, path: &Path, is_from_folder: bool) -> Result<(), Error> {
        // A pipe has no canonical path.
        if !self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned())) {
            return Ok(());
        }
        if !path.is_dir() {
            self.found.push(Source { path: path.to_owned(), is_from_folder });
            return Ok(());
        }
        let list = || fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
        let mut entries = list().map_err(unreadable(path))?;
        entries.sort();
        entries.iter().filter(|it| may_hold_manifests(it)).try_for_each(|it| self.visit(it, true))
    }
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
