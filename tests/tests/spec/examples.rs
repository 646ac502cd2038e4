//! Every example decodes to its type, and encodes to what it was.

use std::{error::Error, fmt::Debug, fs, path::PathBuf};

use mcp_proto::{types::*, *};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

type Checked = Result<(), Box<dyn Error>>;

#[test]
#[ignore = "needs MCP_SPEC_DIR"]
fn every_example_survives_a_round_trip() {
    let (mut count, mut faults) = (0, Vec::new());
    for folder in entries(crate::spec_dir().join("2026-07-28/examples")) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        let check = check_for(name).unwrap_or_else(|| panic!("no type stands for {name}"));
        for file in entries(folder) {
            count += 1;
            if let Err(error) = check(&crate::read(&file)) {
                faults.push(format!("{}: {error}", file.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(count > 0, "there are no examples");
    eprintln!("{count} examples");
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(&folder).unwrap_or_else(|e| panic!("{}: {e}", folder.display()));
    entries.map(|entry| entry.unwrap().path())
}

fn check_for(definition: &str) -> Option<fn(&Value) -> Checked> {
    Some(match definition {
        "CallToolRequest" => request::<CallTool>,
        "CompleteRequest" => request::<Complete>,
        "CreateMessageRequest" => request::<CreateMessage>,
        "DiscoverRequest" => request::<Discover>,
        "ElicitRequest" => request::<Elicit>,
        "GetPromptRequest" => request::<GetPrompt>,
        "ListPromptsRequest" => request::<ListPrompts>,
        "ListResourceTemplatesRequest" => request::<ListResourceTemplates>,
        "ListResourcesRequest" => request::<ListResources>,
        "ListRootsRequest" => request::<ListRoots>,
        "ListToolsRequest" => request::<ListTools>,
        "ReadResourceRequest" => request::<ReadResource>,
        "SubscriptionsListenRequest" => request::<Listen>,

        "CallToolResultResponse" => response::<CallTool>,
        "CompleteResultResponse" => response::<Complete>,
        "DiscoverResultResponse" => response::<Discover>,
        "GetPromptResultResponse" => response::<GetPrompt>,
        "ListPromptsResultResponse" => response::<ListPrompts>,
        "ListResourceTemplatesResultResponse" => response::<ListResourceTemplates>,
        "ListResourcesResultResponse" => response::<ListResources>,
        "ListToolsResultResponse" => response::<ListTools>,
        "ReadResourceResultResponse" => response::<ReadResource>,
        "SubscriptionsListenResultResponse" => response::<Listen>,

        "CancelledNotification" => notification::<Cancelled>,
        "LoggingMessageNotification" => notification::<LogMessage>,
        "ProgressNotification" => notification::<Progress>,
        "PromptListChangedNotification" => notification::<PromptsChanged>,
        "ResourceListChangedNotification" => notification::<ResourcesChanged>,
        "ResourceUpdatedNotification" => notification::<ResourceUpdated>,
        "SubscriptionsAcknowledgedNotification" => notification::<ListenAcknowledged>,
        "ToolListChangedNotification" => notification::<ToolsChanged>,

        "CallToolRequestParams" => value::<CallTool>,
        "CancelledNotificationParams" => value::<Cancelled>,
        "CompleteRequestParams" => value::<Complete>,
        "CreateMessageRequestParams" => value::<CreateMessage>,
        "ElicitRequestFormParams" | "ElicitRequestURLParams" => value::<Elicit>,
        "GetPromptRequestParams" => value::<GetPrompt>,
        "LoggingMessageNotificationParams" => value::<LogMessage>,
        "PaginatedRequestParams" => value::<ListTools>,
        "ProgressNotificationParams" => value::<Progress>,
        "ResourceUpdatedNotificationParams" => value::<ResourceUpdated>,

        "CallToolResult" => value::<CallToolResult>,
        "CompleteResult" => value::<CompleteResult>,
        "CreateMessageResult" => value::<CreateMessageResult>,
        "DiscoverResult" => value::<DiscoverResult>,
        "ElicitResult" => value::<ElicitResult>,
        "GetPromptResult" => value::<GetPromptResult>,
        "ListPromptsResult" => value::<ListPromptsResult>,
        "ListResourceTemplatesResult" => value::<ListResourceTemplatesResult>,
        "ListResourcesResult" => value::<ListResourcesResult>,
        "ListRootsResult" => value::<ListRootsResult>,
        "ListToolsResult" => value::<ListToolsResult>,
        "ReadResourceResult" => value::<ReadResourceResult>,
        "SubscriptionsListenResult" => value::<EmptyResult>,
        "InputRequiredResult" => input_required,
        "InputRequests" => input_requests,
        "InputResponses" => input_responses,

        "AudioContent" | "EmbeddedResource" | "ImageContent" | "ResourceLink" | "TextContent"
        | "ToolResultContent" | "ToolUseContent" => value::<Content>,
        "BlobResourceContents" | "TextResourceContents" => value::<ResourceContents>,
        "ClientCapabilities" | "ServerCapabilities" => value::<Capabilities>,
        "ModelPreferences" => value::<ModelPreferences>,
        "Resource" => value::<Resource>,
        "Root" => value::<Root>,
        "SamplingMessage" => value::<SamplingMessage>,
        "Tool" => value::<Tool>,

        "BooleanSchema" => |v| field(v, FieldKind::Boolean),
        "NumberSchema" => |v| field(v, FieldKind::Number),
        "StringSchema" => |v| field(v, FieldKind::String),
        "TitledSingleSelectEnumSchema" | "UntitledSingleSelectEnumSchema" => {
            |v| field(v, FieldKind::Select)
        }
        "TitledMultiSelectEnumSchema" | "UntitledMultiSelectEnumSchema" => {
            |v| field(v, FieldKind::MultiSelect)
        }

        "InternalError" => |v| error(v, ErrorCode::INTERNAL_ERROR),
        "InvalidParamsError" => |v| error(v, ErrorCode::INVALID_PARAMS),
        "MethodNotFoundError" => |v| error(v, ErrorCode::METHOD_NOT_FOUND),
        "ParseError" => |v| error(v, ErrorCode::PARSE_ERROR),
        "HeaderMismatchError" => |v| error(&v["error"], ErrorCode::HEADER_MISMATCH),
        "MissingRequiredClientCapabilityError" => {
            |v| error(&v["error"], ErrorCode::MISSING_CAPABILITY)
        }
        "UnsupportedProtocolVersionError" => {
            |v| error(&v["error"], ErrorCode::UNSUPPORTED_REVISION)
        }
        _ => return None,
    })
}

fn request<M: Method + Debug>(example: &Value) -> Checked {
    message::<M>(example, M::NAME)
}

fn notification<N: Notify + Debug>(example: &Value) -> Checked {
    message::<N>(example, N::NAME)
}

fn response<M: Method<Result: Wire>>(example: &Value) -> Checked {
    value::<RequestId>(&example["id"])?;
    value::<M::Result>(&example["result"])
}

fn message<T: Wire>(example: &Value, method: &str) -> Checked {
    same(&method.into(), &example["method"])?;
    example.get("id").map_or(Ok(()), value::<RequestId>)?;
    value::<T>(example.get("params").unwrap_or(&json!({})))
}

fn error(example: &Value, code: ErrorCode) -> Checked {
    let error = decode::<RpcError>(example)?;
    same(&json!(code), &example["code"])?;
    match code {
        ErrorCode::MISSING_CAPABILITY => {
            same(&json!(error.required_capabilities()), &example["data"]["requiredCapabilities"])
        }
        ErrorCode::UNSUPPORTED_REVISION => {
            same(&json!(error.supported_revisions()), &example["data"]["supported"])
        }
        _ => Ok(()),
    }
}

fn field(example: &Value, kind: FieldKind) -> Checked {
    let field = decode::<Field>(example)?;
    if field.kind() != kind {
        return Err(format!("it was read as {:?}", field.kind()).into());
    }
    Ok(Form::builder().required("field", field).build().map(drop)?)
}

fn input_required(example: &Value) -> Checked {
    value::<InputRequiredResult>(example)?;
    example.get("inputRequests").map_or(Ok(()), input_requests)
}

fn input_requests(example: &Value) -> Checked {
    example.as_object().ok_or("not an object")?.values().try_for_each(|question| match &*decode::<
        InputRequest,
    >(
        question
    )?
    .method
    {
        Elicit::NAME => request::<Elicit>(question),
        CreateMessage::NAME => request::<CreateMessage>(question),
        _ => request::<ListRoots>(question),
    })
}

fn input_responses(example: &Value) -> Checked {
    example.as_object().ok_or("not an object")?.values().try_for_each(|answer| {
        value::<ElicitResult>(answer)
            .or_else(|_| value::<CreateMessageResult>(answer))
            .or_else(|_| value::<ListRootsResult>(answer))
    })
}

trait Wire: Serialize + DeserializeOwned + Debug {}

impl<T: Serialize + DeserializeOwned + Debug> Wire for T {}

fn value<T: Wire>(example: &Value) -> Checked {
    decode::<T>(example).map(drop)
}

/// Decodes `example`, and checks that it encodes to the same.
fn decode<T: Wire>(example: &Value) -> Result<T, Box<dyn Error>> {
    let decoded = Json::from(example.clone()).parse::<T>()?;
    same(&Json::new(&decoded)?.parse()?, example)?;

    // A member or a variant that we had misspelled would survive too, as an unknown one. `Debug`
    // shows those at any depth. Only the members that sessions handle themselves belong there.
    let shown = format!("{decoded:?}");
    let of_session = [
        "}",
        "\"resultType\": String(\"complete\")}",
        "\"resultType\": String(\"input_required\")}",
    ];
    let has_extra = |rest: &str| !of_session.iter().any(|known| rest.starts_with(known));
    if shown.split("extra: {").skip(1).any(has_extra)
        || shown.contains("Unknown(")
        || shown.contains("Other(")
    {
        return Err(format!("part of it is unknown to us: {shown}").into());
    }
    Ok(decoded)
}

fn same(ours: &Value, theirs: &Value) -> Checked {
    match by_value(ours) == by_value(theirs) {
        true => Ok(()),
        false => Err(format!("we have {ours} for {theirs}").into()),
    }
}

/// Makes `50` and `50.0` the same.
fn by_value(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(by_value).collect(),
        Value::Object(members) => members.iter().map(|(key, v)| (key, by_value(v))).collect(),
        _ => value.clone(),
    }
}
