//! One message, in the form and within the limits of each chat service.

use serde_json::{Value, json};

use super::Message;
use crate::api::{NotifyEvent, SinkFormat};

/// Discord refuses a longer `content`.
const DISCORD_CHARACTERS: usize = 2000;
/// Discord's flag that leaves out the previews of links.
const SUPPRESS_EMBEDS: u8 = 1 << 2;

/// What to post to a sink's URL.
pub struct Payload {
    pub headers: Vec<(&'static str, &'static str)>,
    pub query: Option<(&'static str, &'static str)>,
    pub body: String,
}

impl Message {
    pub fn payload(&self, format: SinkFormat) -> Payload {
        let as_json = |body: Value| Payload {
            headers: vec![("content-type", "application/json")],
            query: None,
            body: body.to_string(),
        };
        match format {
            SinkFormat::Slack => as_json(json!(self)),
            // Without `wait`, Discord reports success even for a message that it has not saved.
            SinkFormat::Discord => Payload {
                query: Some(("wait", "true")),
                ..as_json(json!({
                    "content": shortened(&self.text, DISCORD_CHARACTERS),
                    "allowed_mentions": {"parse": []},
                    "flags": SUPPRESS_EMBEDS,
                }))
            },
            SinkFormat::Teams => as_json(adaptive_card(&self.text)),
            // Any text of ours is below the 4,096 bytes above which ntfy makes an attachment of it.
            SinkFormat::Ntfy => Payload {
                headers: vec![
                    ("content-type", "text/plain; charset=utf-8"),
                    ("x-title", "node-recovery"),
                    ("x-priority", if self.event == NotifyEvent::NeedsAction { "high" } else { "default" }),
                ],
                query: None,
                body: self.text.replace('`', ""),
            },
        }
    }
}

/// A Teams workflow posts nothing but a card. Its text runs are not read as Markdown, unlike its text blocks.
fn adaptive_card(text: &str) -> Value {
    let paragraph = |line: &str| {
        let spans = line.split('`').zip(["Default", "Monospace"].into_iter().cycle());
        let runs = spans
            .filter(|(span, _)| !span.is_empty())
            .map(|(span, font)| json!({"type": "TextRun", "text": span, "fontType": font}));
        json!({"type": "RichTextBlock", "inlines": Vec::from_iter(runs)})
    };
    let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": Vec::from_iter(text.lines().map(paragraph))});
    json!({
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    })
}

/// Keeps the last line, which says what to do next, and leaves no code span open. No character takes fewer
/// bytes than any service counts for it.
fn shortened(text: &str, most: usize) -> String {
    let Some((news, next)) = text.rsplit_once('\n').filter(|_| text.len() > most) else {
        return text.to_owned();
    };
    let kept = &news[..news.floor_char_boundary(most.saturating_sub(next.len() + "…`\n".len()))];
    let closing = if kept.matches('`').count() % 2 == 1 { "`" } else { "" };
    format!("{kept}…{closing}\n{next}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saying(text: &str) -> Message {
        Message { text: text.to_owned(), ..Message::about_lost_ones("default") }
    }

    fn body(message: &Message, format: SinkFormat) -> Value {
        serde_json::from_str(&message.payload(format).body).unwrap()
    }

    #[test]
    fn discord_gets_at_most_2000_characters_with_the_next_step_and_no_open_code_span() {
        for length in [10, 900, 995, 1500] {
            let text = format!("Not serving: `{}`\nNext: `status`", "é".repeat(length));
            let body = body(&saying(&text), SinkFormat::Discord);
            let content = body["content"].as_str().unwrap();
            assert!(content.chars().count() <= 2000 && content.ends_with("`\nNext: `status`"), "{content}");
            assert_eq!((content.matches('`').count(), content == text), (4, length <= 900));
        }
    }

    #[test]
    fn teams_gets_a_card_in_which_no_text_is_markup() {
        let body = body(&saying("Down: `[a](b)`\nNext"), SinkFormat::Teams);
        let run = |text, font| json!({"type": "TextRun", "text": text, "fontType": font});
        assert_eq!(
            body["attachments"][0]["content"]["body"],
            json!([
                {"type": "RichTextBlock", "inlines": [run("Down: ", "Default"), run("[a](b)", "Monospace")]},
                {"type": "RichTextBlock", "inlines": [run("Next", "Default")]},
            ])
        );
    }
}
