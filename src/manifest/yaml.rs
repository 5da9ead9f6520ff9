//! Reads YAML or JSON text into trees in which every value knows its line.
//!
//! serde-saphyr parses the text, expands aliases, gives scalars their types and enforces the
//! limits. This module adds only what kubectl reads differently.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DefaultMessageFormatter, DuplicateKeyPolicy, Error, MergeKeyPolicy, MessageFormatter,
    NonFiniteFloatPolicy, Options, Spanned, Tagged,
};

use super::finding::ParseError;

pub const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 1_000_000;
const MAX_ALIASED_MIB: usize = 1;
const SYNTAX_HINT: &str =
    "if this is a template, render it first; if not, look for a Markdown fence, a no-break space or //";

#[derive(Clone, Debug)]
pub struct Node {
    /// For a value in a map, this is the line of its key.
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    /// Repeated keys are kept, because they are an error only in a policy.
    Map(Vec<(String, Node)>),
}

/// Returns every document that is not empty.
pub fn parse(text: &str) -> Result<Vec<Node>, ParseError> {
    // kubectl reads a value with this tag as text, and serde-saphyr has no option to do so.
    let text = &text.replace("!!timestamp ", "!!str ");
    let list = json_objects(text).map(|objects| format!("[{}]", objects.join(",")));
    let documents = match &list {
        Some(list) => serde_saphyr::from_str_with_options(list, options(text, MAX_DEPTH + 1)),
        None => serde_saphyr::from_multiple_with_options(text, options(text, MAX_DEPTH)),
    };
    let documents: Vec<_> = documents.map_err(|error| explain(&error))?;
    documents.into_iter().map(|document| node(document, list.as_deref().unwrap_or(text))).collect()
}

/// Splits JSON objects that follow each other, as `jq` prints them. kubectl reads that form, but it
/// is not YAML. Each object keeps the line breaks before it, so that line numbers do not change.
fn json_objects(text: &str) -> Option<Vec<&str>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut objects, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        objects.push(text.get(start..stream.byte_offset()).filter(|it| it.ends_with('}'))?);
        start = stream.byte_offset();
    }
    Some(objects)
}

fn options(text: &str, max_depth: usize) -> Options {
    serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        // See `map` for why the library does not merge.
        merge_keys: MergeKeyPolicy::AsOrdinary,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: max_depth,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: text.len() + (MAX_ALIASED_MIB << 20),
            // The limit on values bounds all of these, and their defaults would refuse large files.
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_anchors: usize::MAX,
            max_aliases: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn explain(error: &Error) -> ParseError {
    let message = match error {
        Error::AliasError { error, .. } => explain(error).message,
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("nested deeper than the limit of {MAX_DEPTH} levels")
        }
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            format!("the file has more than the limit of {MAX_VALUES} keys and values")
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            format!("aliases expand to more than the limit of {MAX_ALIASED_MIB} MiB")
        }
        Error::RecursiveReferencesRequireWeakTypes { .. } => "this alias is inside its own anchor".to_owned(),
        _ => format!("not valid YAML: {}; {SYNTAX_HINT}", DefaultMessageFormatter.format_message(error)),
    };
    ParseError::new(error.location().map_or(1, |at| at.line() as usize), message)
}

fn node(parsed: Located, text: &str) -> Result<Node, ParseError> {
    let Spanned { value: Tagged(value, tag), defined, .. } = parsed;
    let bytes = defined.span().byte_offset().zip(defined.span().byte_len());
    let written = bytes.and_then(|(at, len)| text.get(at as usize..(at + len) as usize)).unwrap_or_default();
    let nodes = |all: Vec<_>| all.into_iter().map(|it| node(it, text)).collect::<Result<Vec<_>, _>>();
    let content = match value {
        Parsed::List(items) => Content::List(nodes(items)?),
        Parsed::Map(keys_and_values) => map(&nodes(keys_and_values)?)?,
        Parsed::Scalar(Value::String(_))
            if tag.is_none()
                && let Some(number) = unusual_number(written) =>
        {
            number
        }
        Parsed::Scalar(value @ Value::String(_)) => Content::Scalar(value),
        // kubectl reads these as text: a word with a custom tag, a word such as `TRue`, and a
        // commit hash such as `1234e567` that is too large for a float.
        _ if tag.is_some_and(|tag| tag.starts_with('!')) => Content::Scalar(written.into()),
        Parsed::Scalar(Value::Bool(_)) if is_mixed_case(written) => Content::Scalar(written.into()),
        Parsed::Float(float) if !float.is_finite() => Content::Scalar(written.into()),
        // kubectl sends JSON to the API server, so 2.0 arrives as 2.
        Parsed::Float(it) => Content::Scalar(it.to_string().parse::<i64>().map_or(it.into(), Value::from)),
        Parsed::Scalar(value) => Content::Scalar(value),
    };
    Ok(Node { line: defined.line() as usize, content })
}

/// kubectl ignores case and underscores in a number, where serde-saphyr reads `0X10` and `1_0.5` as text.
fn unusual_number(word: &str) -> Option<Content> {
    let is_numeric = |c: char| c.is_ascii_hexdigit() || "+-._xXoO".contains(c);
    let is_candidate =
        word.starts_with(|c: char| !c.is_alphabetic() && c != '_') && word.chars().all(is_numeric);
    let usual = is_candidate.then(|| word.replace('_', "").to_lowercase()).filter(|usual| usual != word)?;
    Some(parse(&usual).ok()?.pop()?.content).filter(|it| matches!(it, Content::Scalar(Value::Number(_))))
}

fn is_mixed_case(word: &str) -> bool {
    word.contains(char::is_lowercase) && word.chars().skip(1).any(char::is_uppercase)
}

/// Applies merge keys. A key after `<<` replaces a merged one. Clients disagree about a key before
/// `<<`, so it is kept as a repeated key, where serde-saphyr would silently let it win.
fn map(keys_and_values: &[Node]) -> Result<Content, ParseError> {
    let mut entries = Vec::new();
    let mut seen = HashSet::new();
    for [key, value] in keys_and_values.as_chunks().0.iter().rev() {
        let name = match &key.content {
            Content::Scalar(Value::String(name)) => name.clone(),
            Content::Scalar(other) => other.to_string(),
            _ => return Err(ParseError::new(key.line, format!("a key must be text; {SYNTAX_HINT}"))),
        };
        if name != "<<" {
            seen.insert(name.clone());
            entries.push((name, Node { line: key.line, ..value.clone() }));
            continue;
        }
        for merged in value.items().unwrap_or(std::slice::from_ref(value)) {
            let Content::Map(merged) = &merged.content else {
                return Err(ParseError::new(key.line, "<< takes a map, or a list of maps"));
            };
            entries.extend(merged.iter().rev().filter(|(name, _)| seen.insert(name.clone())).cloned());
        }
    }
    entries.reverse();
    Ok(Content::Map(entries))
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Scalar(value) = &self.content { value.as_str() } else { None }
    }

    pub fn items(&self) -> Option<&[Node]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    /// Returns no entries unless the node is a map.
    pub fn entries(&self) -> &[(String, Node)] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }
}

type Located = Spanned<Tagged<Parsed>>;

/// A value as serde-saphyr reads it. An untagged enum would lose the locations, so it has a visitor.
enum Parsed {
    Scalar(Value),
    Float(f64),
    List(Vec<Located>),
    /// Keys and values alternate.
    Map(Vec<Located>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ParsedVisitor)
    }
}

struct ParsedVisitor;

macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Parsed, E> { Ok(Parsed::Scalar(value.into())) })*
    };
}

impl<'de> Visitor<'de> for ParsedVisitor {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML value")
    }

    fn visit_unit<E>(self) -> Result<Parsed, E> {
        Ok(Parsed::Scalar(Value::Null))
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));

    fn visit_f64<E>(self, value: f64) -> Result<Parsed, E> {
        Ok(Parsed::Float(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Parsed, A::Error> {
        Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(items)).map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Parsed, A::Error> {
        let mut keys_and_values = Vec::new();
        while let Some((key, value)) = entries.next_entry()? {
            keys_and_values.extend([key, value]);
        }
        Ok(Parsed::Map(keys_and_values))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(word: &str) -> Value {
        match &parse(&format!("key: {word}")).unwrap()[0].entries()[0].1.content {
            Content::Scalar(value) => value.clone(),
            other => panic!("{other:?} is not a scalar"),
        }
    }

    #[test]
    fn numbers_are_read_as_kubectl_reads_them() {
        let words =
            ["0", "-5", "010", "09", "0x1F", "1_000", "2.0", "1e3", "1.5", "0-1", "1.2.3", "5m", "-inf"];
        let values = json!([0, -5, 8, 9, 31, 1000, 2, 1000, 1.5, "0-1", "1.2.3", "5m", "-inf"]);
        assert_eq!(json!(words.map(resolve)), values);
    }

    #[test]
    fn case_and_underscores_do_not_matter_in_an_unquoted_number() {
        let words = ["0X10", "1__0", "1_0.5", "'0X10'", "!!str 1__0", "1A", "_1"];
        assert_eq!(json!(words.map(resolve)), json!([16, 10, 10.5, "0X10", "1__0", "1A", "_1"]));
    }

    #[test]
    fn a_tagged_timestamp_is_text() {
        assert_eq!(resolve("!!timestamp 2024-01-02"), "2024-01-02");
    }

    #[test]
    fn words_that_only_look_like_booleans_or_numbers_are_text() {
        let words = ["Yes", "OFF", "n", "TRue", "oN", "1234e567", "!custom 5"];
        assert_eq!(json!(words.map(resolve)), json!([true, false, false, "TRue", "oN", "1234e567", "5"]));
    }
}
