//! Checks a document's fields and types against a schema, and converts it to the JSON that the API
//! server would store.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::finding::Notes;
use super::spelling;
use super::yaml::{Content, Node};

/// Converts the node to JSON. A value that has an error becomes null.
pub fn conform(node: &Node, schema: &Value, field: &str, notes: &mut Notes) -> Value {
    notes.locate(field, node.line);
    let choices: Vec<_> = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let fix = match (schema["type"].as_str(), &node.content) {
        _ if !choices.is_empty() => match node.text() {
            Some(text) if choices.contains(&text) => return text.into(),
            text => choose(text.unwrap_or_default(), &choices),
        },
        (Some("object"), Content::Map(entries)) => return object(entries, schema, field, notes),
        (Some("array"), Content::List(items)) => {
            let item = |(index, item)| conform(item, &schema["items"], &format!("{field}[{index}]"), notes);
            return items.iter().enumerate().map(item).collect();
        }
        (Some("string"), Content::Scalar(value @ Value::String(_)))
        | (Some("boolean"), Content::Scalar(value @ Value::Bool(_)))
        | (None, Content::Scalar(value)) => return value.clone(),
        (Some("integer"), Content::Scalar(value)) if value.is_i64() => return value.clone(),
        // A field with no type is either unchecked, or checked later by a rule that gives better advice.
        (None, _) => return Value::Null,
        (Some("string"), Content::Scalar(value @ (Value::Bool(_) | Value::Number(_)))) => {
            format!("must be text, but YAML reads this as {value}; put it in quotes")
        }
        (Some("string"), _) => "must be text".to_owned(),
        (Some("boolean"), _) => "must be true or false, with no quotes".to_owned(),
        (Some("integer"), _) => "must be a whole number, with no quotes".to_owned(),
        (Some("array"), _) => "must be a list".to_owned(),
        (Some(_), _) => "must be a map of fields".to_owned(),
    };
    notes.error(field, fix);
    Value::Null
}

fn object(entries: &[(String, Node)], schema: &Value, parent: &str, notes: &mut Notes) -> Value {
    let mut fields = Map::new();
    let mut seen = HashSet::new();
    for (key, node) in entries {
        let field = if parent.is_empty() { key.clone() } else { format!("{parent}.{key}") };
        notes.locate(&field, node.line);
        match schema["properties"].get(key).or(schema.get("additionalProperties")) {
            _ if !seen.insert(key) => notes.error(&field, repeated(parent)),
            None => notes.error(&field, unknown(key, schema)),
            // An empty `fencing:` or label value looks like a safeguard, but has no effect.
            Some(_) if node.is_null() && field.starts_with("spec.") => {
                notes.warn(
                    &field,
                    "has no value, so the API server drops it, and server-side apply may refuse it",
                );
            }
            Some(_) if node.is_null() => {}
            Some(schema) => {
                fields.insert(key.clone(), conform(node, schema, &field, notes));
            }
        }
    }
    fields.into()
}

fn choose(given: &str, choices: &[&str]) -> String {
    let fix = format!("must be {}", choices.join(" or "));
    match spelling::nearest(given, choices.iter().copied()) {
        Some(near) if choices.len() > 1 => format!("{fix}; did you mean {near}?"),
        _ => fix,
    }
}

fn repeated(parent: &str) -> &'static str {
    match parent {
        "" => "is given twice; is a --- missing between two documents?",
        _ => "is given twice; keep one, and if the other comes from <<, put the << first",
    }
}

fn unknown(key: &str, schema: &Value) -> String {
    let names: Vec<_> = properties(schema).map(|(name, _)| name).collect();
    if let Some(near) = spelling::nearest(key, names.iter().copied()) {
        return format!("unknown field; did you mean {near}?");
    }
    // Wrong indentation puts a good field one level too high.
    match properties(schema).find(|(_, child)| child["properties"].get(key).is_some()) {
        Some((parent, _)) => format!("unknown field here; did you mean {parent}.{key}?"),
        None if names.is_empty() => "unknown field; there are no fields here".to_owned(),
        None => format!("unknown field; the fields here are {}", names.join(", ")),
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, child)| (name.as_str(), child))
}
