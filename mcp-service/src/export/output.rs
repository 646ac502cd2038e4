//! Reduces a tool's result to what a model can take: a text, and attachments that it mentions.

use mcp_proto::types::{CallToolResult, Content, Resource, ResourceContents, Role};
use serde_json::Value;

use super::{media::Media, rules::Intake};

/// In base64. This is Anthropic's limit for an image, and ours for the rest, since an attachment is
/// sent again with each request.
const MAX_ATTACHMENT: usize = 5 << 20;

pub(super) struct Output<'a> {
    /// Never blank, which Anthropic refuses.
    pub(super) text: String,
    pub(super) attachments: Vec<Attachment<'a>>,
    pub(super) failed: bool,
}

pub(super) struct Attachment<'a> {
    pub(super) mime_type: &'static str,
    pub(super) base64: &'a str,
}

impl<'a> Output<'a> {
    pub(super) fn new(result: &'a CallToolResult, intake: &Intake) -> Self {
        let mut output =
            Self { text: String::new(), attachments: Vec::new(), failed: result.failed() };
        let mut lines =
            Vec::from_iter(result.content.iter().map(|block| output.add(block, intake)));

        let texts = Vec::from_iter(result.content.iter().filter_map(Content::as_text));
        let data = result.structured_content.as_ref().filter(|data| !repeats(data, &texts));
        lines.extend(data.map(Value::to_string));
        lines.retain(|line| !line.trim().is_empty());

        let text = if lines.is_empty() { "[no output]".into() } else { lines.join("\n") };
        Self { text: shorten(text, intake.max_text), ..output }
    }

    /// Returns the text that stands for `block`.
    fn add(&mut self, block: &'a Content, intake: &Intake) -> String {
        match block {
            _ if is_for_the_user(block) => "[left out: content for the user only]".into(),
            Content::Text(block) => block.text.clone(),
            Content::Image(media) | Content::Audio(media) => {
                self.attach(&media.mime_type, &media.data, media.bytes(), intake)
            }
            Content::ResourceLink(link) => describe(link),
            Content::Resource(block) => {
                let ResourceContents { uri, mime_type, blob, .. } = &block.resource;
                let body = text_of(&block.resource).unwrap_or_else(|| {
                    let label = mime_type.as_deref().unwrap_or("binary data");
                    let base64 = blob.as_deref().unwrap_or_default();
                    self.attach(label, base64, block.resource.bytes(), intake)
                });
                format!("[resource {uri}]\n{body}")
            }
            _ => "[left out: content of an unknown kind]".into(),
        }
    }

    /// Returns a note that says where the file is, or why it is missing.
    fn attach(
        &mut self,
        label: &str,
        base64: &'a str,
        bytes: Option<Vec<u8>>,
        intake: &Intake,
    ) -> String {
        let media = bytes.as_deref().and_then(Media::of);
        let why = match media.filter(|media| intake.media.contains(&media.mime_type)) {
            None => "is damaged or in a format that this model cannot take",
            Some(_) if self.failed && !intake.media_in_errors => "cannot be sent with an error",
            Some(media)
                if base64.len() > MAX_ATTACHMENT || media.longest_side > intake.max_side =>
            {
                "is too large"
            }
            Some(Media { mime_type, .. }) => {
                self.attachments.push(Attachment { mime_type, base64 });
                return format!("[attachment {}: {mime_type}]", self.attachments.len());
            }
        };
        format!("[left out: {label}, which {why}]")
    }
}

impl Attachment<'_> {
    pub(super) fn url(&self) -> String {
        format!("data:{};base64,{}", self.mime_type, self.base64)
    }
}

fn is_for_the_user(block: &Content) -> bool {
    let annotations = match block {
        Content::Text(block) => &block.annotations,
        Content::Image(block) | Content::Audio(block) => &block.annotations,
        Content::ResourceLink(block) => &block.annotations,
        Content::Resource(block) => &block.annotations,
        _ => return false,
    };
    let audience = annotations.as_ref().and_then(|annotations| annotations.audience.as_ref());
    audience.is_some_and(|roles| roles.contains(&Role::User) && !roles.contains(&Role::Assistant))
}

fn describe(link: &Resource) -> String {
    let details = [Some(&link.name), link.mime_type.as_ref(), link.description.as_ref()];
    let details = details.into_iter().flatten().filter(|detail| !detail.is_empty());
    details.fold(format!("[link to the resource {}", link.uri), |all, next| all + "; " + next) + "]"
}

/// Some servers send every file as a blob.
fn text_of(resource: &ResourceContents) -> Option<String> {
    resource.text.clone().or_else(|| {
        let mime_type = resource.mime_type.as_deref()?;
        let is_text = mime_type.starts_with("text/") || mime_type.ends_with("json");
        String::from_utf8(is_text.then(|| resource.bytes())??).ok()
    })
}

/// Whether the text blocks already say what `data` does. Servers wrap a value that is no object in
/// one, as in `{"result": 3}`, and may give a block for each item of a list.
fn repeats(data: &Value, texts: &[&str]) -> bool {
    let says = |text: &str, value: &Value| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|said| said == *value)
    };
    match data {
        _ if texts.iter().any(|text| says(text, data)) => true,
        Value::Object(wrapper) if wrapper.len() == 1 => {
            wrapper.values().all(|value| repeats(value, texts))
        }
        Value::Array(items) if !items.is_empty() && items.len() == texts.len() => {
            texts.iter().zip(items).all(|(text, item)| says(text, item))
        }
        _ => false,
    }
}

fn shorten(text: String, max_chars: usize) -> String {
    let Some((at, _)) = text.char_indices().nth(max_chars) else { return text };
    let (kept, rest) = text.split_at(at);
    format!("{kept}\n[left out: {} more characters; ask for less]", rest.chars().count())
}
