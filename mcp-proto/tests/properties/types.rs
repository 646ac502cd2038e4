//! Every wire type gives back what it was given, with the members that it does not know.

use std::fmt::Debug;

use proptest::strategy::Union;
use serde::{Serialize, de::DeserializeOwned};

use crate::support::*;

#[test]
fn decoding_then_encoding_is_the_identity() {
    let each = TYPES.iter().map(|row| (Just(row.name), of_kind(row.name)));
    let reached = check(800, Union::new(each), |(name, value), reached| {
        (row(name).round_trip)(&value);
        reached.note_if(value.as_object().unwrap().keys().any(|key| key.starts_with('~')), name);
    });
    reached.expect(TYPES.iter().map(|row| row.name));
}

fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(given: &Value) {
    let decoded = format!("{given:#}").parse::<Json>().unwrap().parse::<T>().unwrap();
    let encoded = Json::new(&decoded).unwrap();
    assert_eq!(&value(&encoded), given);
    assert_eq!(encoded.parse::<T>().unwrap(), decoded);

    // A misspelt field would survive too, but as an unknown member, under its name in quotes.
    let shown = format!("{decoded:?}");
    let extra = shown.rsplit_once("extra: ").map_or("", |(_, extra)| extra);
    for known in given.as_object().unwrap().keys().filter(|key| !key.starts_with('~')) {
        assert!(!extra.contains(&format!("{known:?}: ")), "`{known}` was not recognized");
    }
}

struct Row {
    name: &'static str,
    /// Each is `name:kind`, or `name?kind` if it may be absent.
    members: &'static str,
    round_trip: fn(&Value),
}

macro_rules! rows {
    ($($($name:ident)|+ = $members:literal;)*) => {
        &[$($(Row { name: stringify!($name), members: $members, round_trip: round_trip::<$name> },)+)*]
    };
}

type FormElicit = Elicit;
type UrlElicit = Elicit;

const TYPES: &[Row] = rows! {
    EmptyResult | Initialized | Discover | Ping | ListRoots | RootsChanged | ToolsChanged
        | PromptsChanged | ResourcesChanged = "_meta?object";
    Icon = "src:text mimeType?text sizes?[text] theme?'light|'dark|text";
    Annotations = "audience?[role] priority?float lastModified?text";
    InputRequiredResult = "inputRequests?object requestState?text _meta?object";
    InputRequest = "method:text params?object";

    Implementation = "name:text version:text title?text description?text websiteUrl?text icons?[Icon]";
    Initialize = "protocolVersion:text capabilities:object clientInfo:Implementation _meta?object";
    InitializeResult = "protocolVersion:text capabilities:object serverInfo:Implementation \
        instructions?text _meta?object";
    DiscoverResult = "supportedVersions:[text] capabilities:object instructions?text ttlMs?count \
        cacheScope?scope _meta?object";

    TextContent = "text:text annotations?Annotations _meta?object";
    MediaContent = "data:text mimeType:text annotations?Annotations _meta?object";
    EmbeddedResource = "resource:ResourceContents annotations?Annotations _meta?object";
    ToolUse = "id:text name:text input:object _meta?object";
    ToolResult = "toolUseId:text content:[block] structuredContent?any isError?bool _meta?object";

    ListTools | ListPrompts | ListResources | ListResourceTemplates | ListTasks
        = "cursor?text _meta?object";
    ListToolsResult = "tools:[Tool] nextCursor?text ttlMs?count cacheScope?scope _meta?object";
    Tool = "name:text inputSchema:object title?text description?text outputSchema?object \
        annotations?ToolAnnotations execution?ToolExecution icons?[Icon] _meta?object";
    ToolAnnotations = "title?text readOnlyHint?bool destructiveHint?bool idempotentHint?bool \
        openWorldHint?bool";
    ToolExecution = "taskSupport?'forbidden|'optional|'required|text";
    CallTool = "name:text arguments?object task?TaskParams _meta?object";
    CallToolResult = "content:[block] structuredContent?any isError?bool _meta?object";

    ListPromptsResult = "prompts:[Prompt] nextCursor?text ttlMs?count cacheScope?scope _meta?object";
    Prompt = "name:text title?text description?text arguments?[PromptArgument] icons?[Icon] \
        _meta?object";
    PromptArgument = "name:text title?text description?text required?bool";
    PromptMessage = "role:role content:block";
    GetPrompt = "name:text arguments?texts _meta?object";
    GetPromptResult = "messages:[PromptMessage] description?text _meta?object";

    ListResourcesResult = "resources:[Resource] nextCursor?text ttlMs?count cacheScope?scope \
        _meta?object";
    ListResourceTemplatesResult = "resourceTemplates:[ResourceTemplate] nextCursor?text \
        ttlMs?count cacheScope?scope _meta?object";
    Resource = "uri:text name:text title?text description?text mimeType?text size?count \
        annotations?Annotations icons?[Icon] _meta?object";
    ResourceTemplate = "uriTemplate:text name:text title?text description?text mimeType?text \
        annotations?Annotations icons?[Icon] _meta?object";
    ResourceContents = "uri:text mimeType?text text?text blob?text _meta?object";
    ReadResource | Subscribe | Unsubscribe | ResourceUpdated = "uri:text _meta?object";
    ReadResourceResult = "contents:[ResourceContents] ttlMs?count cacheScope?scope _meta?object";
    SubscriptionFilter = "toolsListChanged?bool promptsListChanged?bool resourcesListChanged?bool \
        resourceSubscriptions?[text] taskIds?[text]";
    Listen | ListenAcknowledged = "notifications:SubscriptionFilter _meta?object";

    Complete = "ref:Reference argument:CompletionArgument context?CompletionContext _meta?object";
    Reference = "type:text name?text uri?text";
    CompletionArgument = "name:text value:text";
    CompletionContext = "arguments?texts";
    CompleteResult = "completion:Completion _meta?object";
    Completion = "values:[text] total?count hasMore?bool";

    FormElicit = "mode?'form message:text requestedSchema:form task?TaskParams _meta?object";
    UrlElicit = "mode:'url message:text url:text elicitationId?text task?TaskParams _meta?object";
    ElicitResult = "action:'accept|'decline|'cancel content?object _meta?object";
    ElicitationComplete = "elicitationId:text _meta?object";

    CreateMessage = "messages:[SamplingMessage] maxTokens:count modelPreferences?ModelPreferences \
        systemPrompt?text includeContext?'none|'thisServer|'allServers|text temperature?float \
        stopSequences?[text] metadata?object tools?[Tool] toolChoice?ToolChoice task?TaskParams \
        _meta?object";
    CreateMessageResult = "role:role content:sampled|[sampled] model:text \
        stopReason?'endTurn|'stopSequence|'maxTokens|'toolUse|text _meta?object";
    SamplingMessage = "role:role content:sampled|[sampled] _meta?object";
    ModelPreferences = "hints?[ModelHint] costPriority?float speedPriority?float \
        intelligencePriority?float";
    ModelHint = "name?text";
    ToolChoice = "mode?'auto|'required|'none|text";

    Task | TaskStatusChanged | TaskChanged = "taskId:text status:status createdAt:text \
        lastUpdatedAt:text ttl:count|null statusMessage?text pollInterval?count \
        inputRequests?object result?object error?error _meta?object";
    TaskParams = "ttl?count";
    CreateTaskResult = "task:Task _meta?object";
    GetTask | GetTaskResult | CancelTask = "taskId:text _meta?object";
    UpdateTask = "taskId:text inputResponses:object _meta?object";
    ListTasksResult = "tasks:[Task] nextCursor?text _meta?object";

    Cancelled = "requestId:id reason?text _meta?object";
    Progress = "progress:float total?float message?text progressToken?id _meta?object";
    SetLevel = "level:level _meta?object";
    LogMessage = "level:level data:any logger?text _meta?object";
    ListRootsResult = "roots:[Root] _meta?object";
    Root = "uri:text name?text _meta?object";
};

fn row(name: &str) -> &'static Row {
    TYPES.iter().find(|row| row.name == name).expect(name)
}

/// `a|b` is either, `[a]` a list, `'a` that string, and `tag=Type` a block of content.
fn of_kind(kind: &'static str) -> BoxedStrategy<Value> {
    if kind.contains('|') {
        return Union::new(kind.split('|').map(of_kind)).boxed();
    } else if let Some(item) = kind.strip_prefix('[') {
        return vec(of_kind(item.trim_end_matches(']')), 0..3).prop_map_into().boxed();
    } else if let Some(literal) = kind.strip_prefix('\'') {
        return Just(literal.into()).boxed();
    } else if let Some((tag, kind)) = kind.split_once('=') {
        let tagged = move |mut block: Value| {
            block["type"] = tag.into();
            block
        };
        return of_kind(kind).prop_map(tagged).boxed();
    }
    match kind {
        "null" => Just(Value::Null).boxed(),
        "bool" => any::<bool>().prop_map_into().boxed(),
        "text" => text().prop_map_into().boxed(),
        "count" => prop_oneof![0..10_u64, 0..1_u64 << 53].prop_map_into().boxed(),
        "wide" => prop_oneof![any::<i64>().prop_map_into(), any::<u64>().prop_map_into()].boxed(),
        "float" => any::<f64>().prop_map_into().boxed(),
        "id" => of_kind("text|count|wide|float"),
        "scalar" => of_kind("null|bool|id"),
        "any" => prop_oneof![of_kind("scalar|[scalar]"), unknown("scalar").prop_map_into()].boxed(),
        "object" => unknown("any").prop_map_into().boxed(),
        "texts" => unknown("text").prop_map_into().boxed(),
        "role" => of_kind("'user|'assistant|text"),
        "scope" => of_kind("'public|'private|text"),
        "status" => of_kind("'working|'input_required|'completed|'failed|'cancelled"),
        "level" => of_kind("'debug|'info|'notice|'warning|'error|'critical|'alert|'emergency"),
        "block" => of_kind(
            "text=TextContent|image=MediaContent|audio=MediaContent|resource_link=Resource|\
             resource=EmbeddedResource|video=object",
        ),
        "sampled" => of_kind("block|tool_use=ToolUse|tool_result=ToolResult"),
        "form" => crate::elicitation::form().prop_map(|form| json!(form)).boxed(),
        // JSON-RPC allows an error no other members.
        "error" => (any::<i32>(), text(), of_kind("object"))
            .prop_map(|(code, text, data)| json!({ "code": code, "message": text, "data": data }))
            .boxed(),
        name => of_type(row(name)),
    }
}

fn of_type(row: &Row) -> BoxedStrategy<Value> {
    let members = row.members.split_whitespace().map(|member| {
        let (name, kind) = member.split_once([':', '?']).unwrap();
        let present = (Just(name.to_owned()), of_kind(kind));
        match member.contains('?') {
            true => option::of(present).boxed(),
            false => present.prop_map(Some).boxed(),
        }
    });
    (members.collect::<Vec<_>>(), unknown("any"))
        .prop_map(|(known, unknown)| known.into_iter().flatten().chain(unknown).collect())
        .boxed()
}

/// Members whose names start with `~`, as none in the specification does.
fn unknown(kind: &'static str) -> impl Strategy<Value = JsonObject> {
    let member = (text().prop_map(|name| format!("~{name}")), of_kind(kind));
    vec(member, 0..3).prop_map(JsonObject::from_iter)
}
