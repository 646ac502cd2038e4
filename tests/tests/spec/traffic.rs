//! Everything that we send validates against its own definition in the revision's schema.

use std::collections::{BTreeMap, BTreeSet};

use mcp_proto::{Json, Revision, Revisions, testing::Pair};
use serde_json::{Value, json};

use crate::{schema::Schema, script};

#[test]
#[ignore = "needs MCP_SPEC_DIR"]
fn what_we_send_validates() {
    let mut faults = Vec::new();
    for revision in Revisions::ALL.iter() {
        let mut judge = Judge::new(revision);
        script::run(revision).iter().for_each(|pair| judge.conversation(pair));
        judge.coverage();
        assert!(judge.messages > 0);
        eprintln!("{revision}: {} messages", judge.messages);
        faults.extend(judge.faults.iter().map(|fault| format!("{revision}: {fault}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs MCP_SPEC_DIR"]
fn the_check_catches_what_the_schemas_allow() {
    let schema = Schema::load("2025-03-26");
    let text = json!({ "type": "text", "text": "" });
    for (result, faults) in [
        (json!({ "content": [text] }), 0),
        (json!({ "content": [{ "type": "text" }] }), 1),
        (json!({ "content": [text], "structuredContent": {}, "resultType": "complete" }), 2),
        (json!({ "content": [{ "type": "text", "text": "", "_meta": {} }] }), 1),
        (json!({ "content": [], "_meta": { "io.modelcontextprotocol/serverInfo": {} } }), 1),
    ] {
        assert_eq!(schema.faults(&["CallToolResult"], &result).len(), faults, "{result}");
    }
}

struct Judge {
    revision: Revision,
    core: Schema,
    extension: Option<Schema>,
    /// Who has sent which method.
    sent: BTreeSet<(&'static str, String)>,
    /// The definitions that results and errors have been held to.
    replies: BTreeSet<String>,
    messages: usize,
    faults: BTreeSet<String>,
}

impl Judge {
    fn new(revision: Revision) -> Self {
        Self {
            revision,
            core: Schema::load(revision.as_str()),
            extension: revision.is_modern().then(|| Schema::load("tasks-extension")),
            sent: BTreeSet::new(),
            replies: BTreeSet::new(),
            messages: 0,
            faults: BTreeSet::new(),
        }
    }

    fn conversation(&mut self, pair: &Pair) {
        let parse =
            |log: &[Json]| log.iter().map(|json| json.parse().unwrap()).collect::<Vec<Value>>();
        let (client, server) = (parse(&pair.client_sent), parse(&pair.server_sent));
        for (sender, messages, theirs) in
            [("Client", &client, &server), ("Server", &server, &client)]
        {
            // The request that made each task, which says what the task's result must be.
            let mut origins = BTreeMap::new();
            for message in messages {
                self.messages += 1;
                if let Some(method) = message["method"].as_str() {
                    self.sent.insert((sender, method.to_owned()));
                    self.request(sender, method, message);
                } else if message.get("error").is_some() {
                    self.error(message);
                } else {
                    let is_it = |m: &&Value| m.get("method").is_some() && m["id"] == message["id"];
                    let request = theirs.iter().find(is_it).expect("a result answers a request");
                    if let Some(task) = message["result"]["task"]["taskId"].as_str() {
                        origins.insert(task, request);
                    }
                    self.result(request, message, &origins);
                }
            }
        }
    }

    fn request(&mut self, sender: &str, method: &str, message: &Value) {
        let kind = if message.get("id").is_some() { "Request" } else { "Notification" };
        let params = &message["params"];
        if let Some(name) = self.core.methods().get(method) {
            self.check(&[&format!("JSONRPC{kind}"), name], message);
            if !self.core.methods_in(&format!("{sender}{kind}")).iter().any(|known| known == method)
            {
                self.faults.insert(format!("the {sender} may not send {method}"));
            }
        } else if let Some(name) = self.extension.as_ref().and_then(|e| e.methods().remove(method))
        {
            self.check_in_extension(&name, message);
            self.task_result(params);
            if kind == "Request" {
                self.check(&["RequestMetaObject"], &params["_meta"]);
            }
        } else {
            self.faults.insert(format!("there is no method {method}"));
        }
        if let Some(ids) = params["notifications"].get("taskIds") {
            let name = match message.get("id") {
                Some(_) => "TaskSubscriptionNotifications",
                None => "TaskSubscriptionAcknowledgedNotifications",
            };
            self.check_in_extension(name, &json!({ "taskIds": ids }));
        }
    }

    fn result(&mut self, request: &Value, message: &Value, origins: &BTreeMap<&str, &Value>) {
        let envelope = self.newest_of("JSONRPCResultResponse", "JSONRPCResponse");
        let mut outside = message.clone();
        let result = outside["result"].take();
        outside["result"] =
            self.revision.is_modern().then_some(("resultType", "complete")).into_iter().collect();
        self.check(&[envelope], &outside);

        let method = request["method"].as_str().unwrap();
        let name = match (method, result["resultType"].as_str()) {
            (_, Some("input_required")) => "InputRequiredResult".into(),
            (_, Some("task")) => "CreateTaskResult".into(),
            _ if request["params"].get("task").is_some() => "CreateTaskResult".into(),
            ("tasks/result", _) => {
                let origin = origins[request["params"]["taskId"].as_str().unwrap()];
                self.replies.insert("GetTaskPayloadResult".into());
                self.result_name(origin["method"].as_str().unwrap())
            }
            _ => self.result_name(method),
        };
        match self.core.has(&name) {
            true => self.check(&[&name], &result),
            false => self.check_in_extension(&name, &result),
        }
        self.task_result(&result);
        for (_, question) in result["inputRequests"].as_object().into_iter().flatten() {
            self.sent.insert(("Server", question["method"].as_str().unwrap().to_owned()));
        }
        self.replies.insert(name);
    }

    /// The extension leaves a task's `result` open, but all of ours are calls of tools.
    fn task_result(&mut self, task: &Value) {
        if let Some(result) = task.get("result") {
            self.check(&["CallToolResult"], result);
        }
    }

    fn error(&mut self, message: &Value) {
        // No request can be named, and the schemas leave that case out.
        if message["id"].is_null() {
            return;
        }
        let name = match message["error"]["code"].as_i64() {
            Some(-32021) => "MissingRequiredClientCapabilityError",
            Some(-32022) => "UnsupportedProtocolVersionError",
            Some(-32042) => "URLElicitationRequiredError",
            _ => self.newest_of("JSONRPCErrorResponse", "JSONRPCError"),
        };
        self.check(&[name], message);
        self.replies.insert(name.into());
    }

    fn coverage(&mut self) {
        let mut missing = Vec::new();
        for (method, _) in self.extension.iter().chain([&self.core]).flat_map(Schema::methods) {
            if !self.sent.iter().any(|(_, sent)| *sent == method) {
                missing.push(method.clone());
            }
            // A modern client's answers are not results, and are checked inside its requests.
            let is_question =
                ["elicitation/create", "sampling/createMessage", "roots/list"].contains(&&*method);
            let has_result =
                !(method.starts_with("notifications/") || is_question && self.revision.is_modern());
            if has_result && !self.replies.contains(&self.result_name(&method)) {
                missing.push(format!("the result of {method}"));
            }
        }
        for sender in ["Client", "Server"] {
            let unions = ["Request", "Notification"].map(|kind| format!("{sender}{kind}"));
            let methods = unions.iter().flat_map(|union| self.core.methods_in(union));
            let unsent = methods.filter(|method| !self.sent.contains(&(sender, method.clone())));
            missing.extend(unsent.map(|method| format!("{method} from the {sender}")));
        }
        for name in [
            "InputRequiredResult",
            "CreateTaskResult",
            "MissingRequiredClientCapabilityError",
            "UnsupportedProtocolVersionError",
            "URLElicitationRequiredError",
        ] {
            let exists = self.extension.iter().chain([&self.core]).any(|schema| schema.has(name));
            missing.extend((exists && !self.replies.contains(name)).then(|| name.to_owned()));
        }
        self.faults.extend(missing.iter().map(|what| format!("never sent: {what}")));
    }

    fn result_name(&self, method: &str) -> String {
        let mut schemas = [&self.core].into_iter().chain(&self.extension);
        let named = schemas.find_map(|schema| {
            let name = schema.methods().get(method)?.replace("Request", "Result");
            schema.has(&name).then_some(name)
        });
        named.unwrap_or_else(|| "EmptyResult".into())
    }

    fn newest_of(&self, new: &'static str, old: &'static str) -> &'static str {
        if self.core.has(new) { new } else { old }
    }

    fn check(&mut self, names: &[&str], value: &Value) {
        self.faults.extend(self.core.faults(names, value));
    }

    fn check_in_extension(&mut self, name: &str, value: &Value) {
        let extension = self.extension.as_ref().unwrap_or_else(|| panic!("there is no {name}"));
        self.faults.extend(extension.faults(&[name], value));
    }
}
