//! Values with every member set, whatever the revision. Fitting them is the session's job.

use mcp_proto::{types::*, *};
use serde_json::{Value, json};

/// A key for `_meta` and other open maps.
pub(crate) const KEY: &str = "example.com/key";
pub(crate) const URI: &str = "file:///notes/a.txt";

fn object(value: Value) -> JsonObject {
    serde_json::from_value(value).unwrap()
}

fn icons() -> [Icon; 1] {
    let icon = Icon::new("https://example.com/icon.png").mime_type("image/png");
    [icon.sizes(["48x48".to_owned()]).theme(Theme::Dark)]
}

fn annotations() -> Annotations {
    let annotations = Annotations::new().audience([Role::User, Role::Assistant]);
    annotations.priority(0.5).last_modified("2026-01-01T00:00:00Z")
}

pub(crate) fn implementation() -> Implementation {
    let info = Implementation::new("name", "1.0").title("Title").description("Description");
    info.website_url("https://example.com").icons(icons())
}

pub(crate) fn capabilities(list: &[Capability]) -> Capabilities {
    let settings = object(json!({ KEY: true }));
    let capabilities = list.iter().copied().collect::<Capabilities>();
    capabilities.with_experimental(KEY, settings.clone()).with_extension(KEY, settings)
}

pub(crate) fn tools() -> Vec<Tool> {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": { "any": true, "none": false, "text": { "type": "string" } },
    });
    let hints = ToolAnnotations::new().title("Title").read_only_hint(true).destructive_hint(false);
    let tool = Tool::new("tool", object(schema.clone()))
        .title("Title")
        .description("Description")
        .output_schema(object(schema))
        .annotations(hints.idempotent_hint(true).open_world_hint(false))
        .execution(ToolExecution::new().task_support(TaskSupport::Optional))
        .icons(icons())
        .meta(KEY, 1);
    vec![
        tool,
        Tool::new("list", JsonObject::new()).output_schema(object(json!({ "type": "array" }))),
    ]
}

pub(crate) fn call_tool() -> CallTool {
    CallTool::new("tool").arguments(json!({ "text": "a" })).meta(KEY, 1)
}

pub(crate) fn tool_result(structured: Value) -> CallToolResult {
    CallToolResult::new(blocks()).structured_content(structured).is_error(false).meta(KEY, 1)
}

pub(crate) fn every_kind_of_json() -> [Value; 6] {
    [json!({ "text": "a" }), json!([1]), json!("a"), json!(1.5), json!(true), json!(null)]
}

pub(crate) fn prompt() -> Prompt {
    let argument = PromptArgument::new("a").title("Title").description("Description");
    let prompt = Prompt::new("prompt").title("Title").description("Description");
    prompt.arguments([argument.required(true)]).icons(icons()).meta(KEY, 1)
}

pub(crate) fn resource() -> Resource {
    let resource = Resource::new(URI, "name").title("Title").description("Description");
    resource.mime_type("text/plain").size(1).annotations(annotations()).icons(icons()).meta(KEY, 1)
}

pub(crate) fn template() -> ResourceTemplate {
    let template = ResourceTemplate::new("file:///notes/{name}", "name").title("Title");
    let template = template.description("Description").mime_type("text/plain");
    template.annotations(annotations()).icons(icons()).meta(KEY, 1)
}

pub(crate) fn contents() -> [ResourceContents; 2] {
    [ResourceContents::new(URI).text("a"), ResourceContents::from_bytes(URI, [0, 255])]
        .map(|contents| contents.mime_type("text/plain").meta(KEY, 1))
}

pub(crate) fn roots() -> Vec<Root> {
    vec![Root::new("file:///notes").name("name").meta(KEY, 1)]
}

/// Text, an image and audio, in that order.
pub(crate) fn media() -> [Content; 3] {
    let media = |kind| MediaContent::new("AP8=", kind).annotations(annotations()).meta(KEY, 1);
    let text = TextContent::new("a").annotations(annotations()).meta(KEY, 1);
    [Content::Text(text), Content::Image(media("image/png")), Content::Audio(media("audio/wav"))]
}

pub(crate) fn blocks() -> Vec<Content> {
    let embed = |contents| EmbeddedResource::new(contents).annotations(annotations()).meta(KEY, 1);
    let embedded = contents().map(|contents| Content::Resource(embed(contents).into()));
    media().into_iter().chain(embedded).chain([resource().into()]).collect()
}

pub(crate) fn sample(content: impl Into<Blocks>) -> CreateMessage {
    let preferences = ModelPreferences::new().hints([ModelHint::new().name("small")]);
    CreateMessage::new([SamplingMessage::new(Role::User, content).meta(KEY, 1)], 100)
        .model_preferences(
            preferences.cost_priority(0.1).speed_priority(1).intelligence_priority(0),
        )
        .system_prompt("Be brief")
        .include_context(IncludeContext::ThisServer)
        .temperature(0.7)
        .stop_sequences(["\n".to_owned()])
        .metadata(object(json!({ KEY: 1 })))
        .meta(KEY, 1)
}

pub(crate) fn tool_use() -> ToolUse {
    ToolUse::new("use-1", "tool", object(json!({ "text": "a" }))).meta(KEY, 1)
}

pub(crate) fn sample_with_tools(structured: Value) -> CreateMessage {
    let result = ToolResult::new("use-1", blocks()).structured_content(structured);
    let mut request = sample(media().to_vec());
    request.messages.extend([
        SamplingMessage::new(Role::Assistant, tool_use()),
        SamplingMessage::new(Role::User, vec![result.is_error(false).meta(KEY, 1).into()]),
    ]);
    request.tools(tools()).tool_choice(ToolChoice::new().mode(ToolChoiceMode::Required))
}

/// Every kind of field. No default is fractional: the schemas leave that out of answers.
pub(crate) fn form(multi_select: bool) -> Elicit {
    let (plain, titled) = (["a", "b"], [("a", "A"), ("b", "B")]);
    let named = json!({ "type": "string", "enum": plain, "enumNames": ["A", "B"] });
    let mut fields = vec![
        Field::string().min_length(1).max_length(9).default("a"),
        Field::number().minimum(0.5).maximum(9.5).default(1),
        Field::integer().minimum(1).maximum(9).default(1),
        Field::boolean().default(true),
        Field::select(plain).default("a"),
        Field::select(titled).default("a"),
        serde_json::from_value::<Field>(named).unwrap().default("a"),
    ];
    let formats = [Format::Email, Format::Uri, Format::Date, Format::DateTime];
    fields.extend(formats.map(|format| Field::string().format(format)));
    if multi_select {
        let lists = [Field::multi_select(plain), Field::multi_select(titled)];
        fields.extend(lists.map(|field| field.min_items(1).max_items(2).default(["a"])));
    }
    let fields = fields.into_iter().map(|field| field.title("Title").description("Description"));
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": (0..).map(|n| format!("f{n}")).zip(fields.map(|f| json!(f))).collect::<Value>(),
        "required": ["f0"],
    });
    Elicit::form("Fill this in", Form::from_schema(&schema).unwrap()).meta(KEY, 1)
}

pub(crate) fn filled_in() -> ElicitResult {
    ElicitResult::accept(json!({ "f0": "b", "f1": 2, "f5": "b", "f7": "ada@example.com" }))
        .meta(KEY, 1)
}

pub(crate) fn visit() -> Elicit {
    Elicit::url("Sign in", "https://example.com/sign-in").meta(KEY, 1)
}
