//! Takes a client and a server through all that a revision has.

use std::time::Duration;

use mcp_proto::{testing::*, types::*, *};
use serde_json::{Value, json};

use crate::payloads::{self, KEY, URI};

pub(crate) fn run(revision: Revision) -> Vec<Pair> {
    let mut scenes: Vec<fn(&mut Script)> = vec![
        Script::lists,
        Script::results,
        Script::reports,
        Script::subscriptions,
        Script::questions,
        Script::cancellations,
        Script::errors,
    ];
    if revision >= Revision::V2025_11_25 {
        scenes.extend([Script::server_tasks as fn(&mut _), Script::ended_tasks]);
    }
    if revision == Revision::V2025_11_25 {
        scenes.extend([Script::client_tasks as fn(&mut _), Script::required_visits]);
    }
    scenes.push(if revision.is_modern() { Script::modern_only } else { Script::legacy_only });

    let play = |scene: fn(&mut Script)| {
        let mut script = Script::new(revision);
        scene(&mut script);
        script.pair.server.close(script.pair.now);
        script.pair.drive();
        script.pair
    };
    scenes.into_iter().map(play).collect()
}

struct Script {
    revision: Revision,
    pair: Pair,
}

impl Script {
    fn new(revision: Revision) -> Self {
        use Capability::*;
        #[rustfmt::skip]
        let (asked, offered) = (
            [SamplingTools, SamplingContext, ElicitationForm, ElicitationUrl, TasksList, TasksCancel,
                TasksSampling, TasksElicitation],
            [ToolsListChanged, PromptsListChanged, ResourcesListChanged, ResourcesSubscribe, Logging,
                Completions, TasksList, TasksCancel, TasksTools, TasksExtension],
        );
        let client = ClientConfig::new(payloads::implementation(), entropy(1))
            .capabilities(payloads::capabilities(&asked))
            .revisions(revision)
            .roots_on_demand()
            .look_up_tools(false);
        let server = ServerConfig::new(payloads::implementation(), entropy(2))
            .capabilities(payloads::capabilities(&offered))
            .instructions("Instructions");
        let mut pair = Pair::new(client, server);
        pair.drive();
        Self { revision, pair }
    }

    fn lists(&mut self) {
        macro_rules! page {
            ($params:ident, $result:ident, $items:expr) => {
                let result = $result::new($items).next_cursor("2").ttl_ms(Millis(5));
                let result = result.cache_scope(CacheScope::Public).meta(KEY, 1);
                self.exchange(&$params::new().cursor("1").meta(KEY, 1), result);
                self.exchange(&$params::new(), $result::new([]));
            };
        }
        page!(ListTools, ListToolsResult, payloads::tools());
        page!(ListPrompts, ListPromptsResult, [payloads::prompt()]);
        page!(ListResources, ListResourcesResult, [payloads::resource()]);
        page!(ListResourceTemplates, ListResourceTemplatesResult, [payloads::template()]);
    }

    fn results(&mut self) {
        for structured in payloads::every_kind_of_json() {
            self.exchange(&payloads::call_tool(), payloads::tool_result(structured));
        }
        self.exchange(&CallTool::new("tool"), CallToolResult::error("It failed"));

        let arguments = [("a".to_owned(), "b".to_owned())];
        let messages = payloads::blocks().into_iter().map(PromptMessage::user).collect::<Vec<_>>();
        self.exchange(
            &GetPrompt::new("prompt").arguments(arguments.clone()).meta(KEY, 1),
            GetPromptResult::new(messages).description("Description").meta(KEY, 1),
        );
        let read = ReadResourceResult::new(payloads::contents()).meta(KEY, 1);
        self.exchange(&ReadResource::new(URI), read.clone());
        self.exchange(
            &ReadResource::new(URI),
            read.ttl_ms(Millis(5)).cache_scope(CacheScope::Public),
        );
        for reference in [Reference::prompt("prompt"), Reference::resource("file:///{name}")] {
            let params = Complete::new(reference, CompletionArgument::new("a", "b"));
            self.exchange(
                &params.context(CompletionContext::new().arguments(arguments.clone())),
                CompleteResult::new(Completion::new(vec!["value".to_owned(); 101])).meta(KEY, 1),
            );
        }
    }

    fn reports(&mut self) {
        let call = self.request(Request::new(&SetLevel::new(LogLevel::Debug)));
        self.done(call).unwrap();
        let (call, served) = self.call_tool(TaskMode::Never);
        self.report(served);
        self.finish(call, served);
    }

    fn subscriptions(&mut self) {
        let listen = Request::new(&Listen::new(SubscriptionFilter::lists().resource(URI)));
        let call = self.subscribe(listen.clone());
        for change in
            [Change::Tools, Change::Prompts, Change::Resources, Change::Resource(URI.into())]
        {
            self.pair.server.publish(&change);
        }
        self.pair.drive();
        self.pair.client.cancel(self.pair.now, call);
        // This one lasts until the server closes.
        self.subscribe(listen);
    }

    fn subscribe(&mut self, listen: Request) -> CallId {
        let (call, read) = self.call(listen);
        self.pair.server.respond(self.pair.now, read, Ok(EmptyResult::new().into()));
        self.pair.drive();
        call
    }

    fn questions(&mut self) {
        let (call, served) = self.call_tool(TaskMode::Never);
        self.ask_everything(served);
        self.finish(call, served);
    }

    fn cancellations(&mut self) {
        let (call, _) = self.call_tool(TaskMode::Never);
        self.pair.client.cancel(self.pair.now, call);

        let (call, served) = self.call_tool(TaskMode::Never);
        let ask = self.pair.server.ask(self.pair.now, served, Question::Roots);
        self.input();
        self.pair.server.withdraw(self.pair.now, ask);
        self.pair.client.cancel(self.pair.now, call);
    }

    fn errors(&mut self) {
        for error in [
            RpcError::resource_not_found(URI),
            RpcError::invalid_params("Wrong").data(json!([1])),
            RpcError::missing_capability(Capability::SamplingTools),
            RpcError::url_elicitation_required("Sign in", &[payloads::visit().id("visit")]),
        ] {
            let (call, served) = self.call(Request::new(&ReadResource::new(URI)));
            self.pair.server.respond(self.pair.now, served, Err(error));
            self.done(call).unwrap_err();
        }

        let (call, served) = self.call_tool(TaskMode::Never);
        self.pair.server.ask(self.pair.now, served, payloads::sample("a"));
        let input = self.input();
        self.pair.client.refuse(self.pair.now, input, RpcError::user_rejected());
        self.pair.client.cancel(self.pair.now, call);

        self.pair
            .server
            .handle_bytes(self.pair.now, b"{\n{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":1}\n");
    }

    fn server_tasks(&mut self) {
        let (call, served) = self.call_tool(TaskMode::Follow);
        let task = self.pair.server.start_task(self.pair.now, served).unwrap();
        self.request(Request::new(&Listen::new(SubscriptionFilter::new().task(&task))));
        self.pair.server.set_task_message(self.pair.now, served, "Working");
        self.report(served);
        self.ask_everything(served);
        self.finish(call, served);
        let call = self.request(Request::new(&GetTask::new(task)));
        self.done(call).unwrap();
    }

    fn ended_tasks(&mut self) {
        let failures = [
            Err(RpcError::internal("Failed").data(json!(1))),
            Ok(CallToolResult::error("Failed").into()),
        ];
        for outcome in failures.map(Some).into_iter().chain([None]) {
            let (call, served) = self.call_tool(TaskMode::Detach);
            let task = self.pair.server.start_task(self.pair.now, served).unwrap();
            self.done(call).unwrap();
            self.request(Request::new(&Listen::new(SubscriptionFilter::new().task(&task))));
            if let Some(outcome) = outcome {
                self.pair.server.respond(self.pair.now, served, outcome);
            }
            self.request(Request::new(&CancelTask::new(&task)));
            self.request(Request::new(&GetTask::new(&task)));
            self.request(Request::new(&GetTaskResult::new(&task)));
        }
        self.request(Request::new(&GetTask::new("unknown")));
        self.request(Request::new(&ListTasks::new()));
    }

    fn client_tasks(&mut self) {
        let (call, served) = self.call_tool(TaskMode::Never);
        let mut elicit = payloads::form(true);
        elicit.task = Some(TaskParams::new());
        let sample = payloads::sample("a").task(TaskParams::new().ttl(Millis(60_000)));
        for (question, answer) in [
            (Question::from(elicit), Some(Answer::from(payloads::filled_in()))),
            (sample.clone().into(), Some(CreateMessageResult::from("a").into())),
            (sample.into(), None),
        ] {
            let Answer::Task(task) = self.ask(served, question) else { panic!("no task was made") };
            let (input, id) = (self.input(), &task.task_id);
            self.ask(served, other(&GetTask::new(id)));
            self.ask(served, other(&ListTasks::new()));
            match answer {
                Some(answer) => {
                    self.pair.client.answer(self.pair.now, input, answer).unwrap();
                    self.ask(served, other(&GetTaskResult::new(id)))
                }
                None => self.ask(served, other(&CancelTask::new(id))),
            };
        }
        self.finish(call, served);
    }

    fn required_visits(&mut self) {
        let (call, served) = self.call_tool(TaskMode::Never);
        let error = RpcError::url_elicitation_required(
            "Sign in",
            &[payloads::visit().id("visit"), payloads::visit()],
        );
        self.pair.server.respond(self.pair.now, served, Err(error));
        self.done(call).unwrap_err();
        self.pair.server.complete_elicitation("visit");
    }

    fn legacy_only(&mut self) {
        self.request(Request::new(&Ping::new()));
        self.pair.client.set_roots(payloads::roots());
        let (call, served) = self.call_tool(TaskMode::Never);
        self.ask(served, other(&Ping::new()));
        // Sessions ask no progress of a client, so only an application would send this.
        let progress = Progress::new(1).total(2).progress_token("token");
        self.pair.client.notify(&Notification::new(&progress).unwrap()).unwrap();
        self.finish(call, served);
    }

    fn modern_only(&mut self) {
        // Prompts and resources have rounds too, and one round may hold several questions.
        for request in
            [Request::new(&GetPrompt::new("prompt")), Request::new(&ReadResource::new(URI))]
        {
            let (_, served) = self.call(request);
            self.pair.server.ask(self.pair.now, served, Ask::new(payloads::form(true)).key("form"));
            self.pair.server.ask(self.pair.now, served, Question::Roots);
            for answer in [Answer::from(payloads::filled_in()), payloads::roots().into()] {
                let input = self.input();
                self.pair.client.answer(self.pair.now, input, answer).unwrap();
            }
            self.pair.server.respond(self.pair.now, served, Err(RpcError::internal("Failed")));
        }

        // A session ends a subscription with its result, so only an application would send this.
        let (call, served) = self.call_tool(TaskMode::Never);
        let cancelled = Notification::new(&Cancelled::new("listen").reason("Enough")).unwrap();
        self.pair.server.notify(Some(served), &cancelled).unwrap();
        self.finish(call, served);

        let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2999-01-01" });
        let request = json!({ "jsonrpc": "2.0", "id": "a", "method": "tools/list", "params": { "_meta": meta } });
        self.pair.server.handle_bytes(self.pair.now, format!("{request}\n").as_bytes());
    }

    fn ask_everything(&mut self, served: CallId) {
        let since = |revision| self.revision >= revision;
        let reply = |content: Blocks| Answer::from(CreateMessageResult::from(content).meta(KEY, 1));
        let mut script = vec![(
            Question::Roots,
            Answer::Roots(ListRootsResult::new(payloads::roots()).meta(KEY, 1)),
        )];
        for block in
            payloads::media().into_iter().take(if since(Revision::V2025_03_26) { 3 } else { 2 })
        {
            script.push((payloads::sample(vec![block.clone()]).into(), reply(vec![block].into())));
        }
        if since(Revision::V2025_06_18) {
            let form = payloads::form(since(Revision::V2025_11_25));
            let answers = [payloads::filled_in(), ElicitResult::decline(), ElicitResult::cancel()];
            script.extend(answers.map(|answer| (form.clone().into(), answer.into())));
        }
        if since(Revision::V2025_11_25) {
            let visits = [payloads::visit(), payloads::visit().id("visit")];
            script.extend(visits.map(|visit| (visit.into(), ElicitResult::consent().into())));
            for structured in payloads::every_kind_of_json() {
                let answer = reply(vec!["a".into(), payloads::tool_use().into()].into());
                script.push((payloads::sample_with_tools(structured).into(), answer));
            }
        }
        for (question, answer) in script {
            self.pair.server.ask(self.pair.now, served, question);
            let input = self.input();
            self.pair.client.answer(self.pair.now, input, answer).unwrap();
            self.answered();
        }
        self.pair.server.complete_elicitation("visit");
    }

    fn report(&mut self, served: CallId) {
        let progress = Progress::new(0.5).total(2).message("Halfway").meta(KEY, 1);
        self.pair.server.progress(self.pair.now, served, progress);
        for data in payloads::every_kind_of_json() {
            self.pair
                .server
                .log(served, LogMessage::new(LogLevel::Info, data).logger("a").meta(KEY, 1));
        }
    }

    fn exchange<M: Method<Result: Into<Reply>>>(&mut self, params: &M, result: M::Result) {
        let (call, served) = self.call(Request::new(params));
        self.pair.server.respond(self.pair.now, served, Ok(result.into()));
        self.done(call).unwrap();
    }

    fn call_tool(&mut self, mode: TaskMode) -> (CallId, CallId) {
        let request = Request::new(&payloads::call_tool()).progress();
        self.call(request.task_mode(mode).task_ttl(Duration::from_secs(600)))
    }

    fn finish(&mut self, call: CallId, served: CallId) {
        let result = payloads::tool_result(Value::from([1]));
        self.pair.server.respond(self.pair.now, served, Ok(result.into()));
        self.done(call).unwrap();
    }

    /// The call's id at the client, and at the server.
    fn call(&mut self, request: Request) -> (CallId, CallId) {
        let call = self.request(request);
        let served = self.wait(Pair::server_event, |event| match event {
            ServerEvent::Call(call) => Some(call.id()),
            _ => None,
        });
        (call, served)
    }

    fn request(&mut self, request: Request) -> CallId {
        let call = self.pair.client.request(self.pair.now, request);
        self.pair.drive();
        call
    }

    fn done(&mut self, wanted: CallId) -> Result<Response, CallError> {
        self.wait(Pair::client_event, |event| match event {
            ClientEvent::Done { call, result, .. } if call == wanted => Some(result),
            _ => None,
        })
    }

    fn input(&mut self) -> InputId {
        self.wait(Pair::client_event, |event| match event {
            ClientEvent::Input { input, .. } => Some(input),
            _ => None,
        })
    }

    /// For what the client's session answers by itself.
    fn ask(&mut self, served: CallId, question: Question) -> Answer {
        self.pair.server.ask(self.pair.now, served, question);
        self.answered()
    }

    fn answered(&mut self) -> Answer {
        self.wait(Pair::server_event, |event| match event {
            ServerEvent::Answered { answer, .. } => Some(answer.unwrap()),
            _ => None,
        })
    }

    /// Skips events, and lets time pass, until `pick` takes one.
    fn wait<E, T>(&mut self, next: fn(&mut Pair) -> Option<E>, pick: impl Fn(E) -> Option<T>) -> T {
        for _ in 0..100 {
            if let Some(found) = std::iter::from_fn(|| next(&mut self.pair)).find_map(&pick) {
                return found;
            }
            self.pair.advance_to_next_timer();
        }
        panic!("{} is stuck after {:?}", self.revision, self.pair.server_sent.last());
    }
}

fn other<M: Method>(params: &M) -> Question {
    Question::from_request(M::NAME, &Json::new(params).unwrap()).unwrap()
}
