use std::{collections::BTreeSet, time::Duration};

use super::*;

/// One of the ways in which a call and its questions travel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) revision: Revision,
    pub(crate) task: bool,
    /// Each exchange has a stream of its own, as on HTTP.
    pub(crate) streams: bool,
}

impl Shape {
    /// Whether questions travel in rounds, with no request open while they wait.
    pub(crate) fn rounds(self) -> bool {
        self.modern() && !self.task
    }

    pub(crate) fn modern(self) -> bool {
        self.revision.is_modern()
    }
}

pub(crate) fn shapes(wanted: impl Fn(Shape) -> bool) -> Vec<Shape> {
    let plain = Revisions::ALL.iter().map(|revision| (revision, false));
    let all = plain.chain([(LEGACY, true), (MODERN, true)]).flat_map(|(revision, task)| {
        [false, true].map(|streams| Shape { revision, task, streams })
    });
    all.filter(|shape| wanted(*shape)).collect()
}

pub(crate) fn any(_: Shape) -> bool {
    true
}

pub(crate) fn plain(shape: Shape) -> bool {
    !shape.task
}

pub(crate) fn as_task(shape: Shape) -> bool {
    shape.task
}

pub(crate) fn legacy_task(shape: Shape) -> bool {
    shape.task && !shape.modern()
}

pub(crate) fn modern_task(shape: Shape) -> bool {
    shape.task && shape.modern()
}

pub(crate) fn elicits(shape: Shape) -> bool {
    shape.revision >= Revision::V2025_06_18
}

pub(crate) fn recent(shape: Shape) -> bool {
    shape.revision >= LEGACY
}

/// Runs `test` in each shape that is `wanted`, then checks that nothing is left over.
#[track_caller]
pub(crate) fn each(wanted: impl Fn(Shape) -> bool, test: impl FnMut(&mut World)) {
    each_with(client(), server(), wanted, test);
}

#[track_caller]
pub(crate) fn each_with(
    client: ClientConfig,
    server: ServerConfig,
    wanted: impl Fn(Shape) -> bool,
    mut test: impl FnMut(&mut World),
) {
    cases(shapes(wanted), |shape| {
        let mut world = World::new(shape, client.clone(), server.clone());
        test(&mut world);
        world.finish();
    });
}

/// A connected [`Pair`] that keeps account of what has begun and not ended.
pub(crate) struct World {
    pub(crate) pair: Pair,
    pub(crate) shape: Shape,
    pub(crate) client_events: Vec<ClientEvent>,
    pub(crate) server_events: Vec<ServerEvent>,
    made: BTreeSet<CallId>,
    served: BTreeSet<CallId>,
    inputs: BTreeSet<InputId>,
}

impl World {
    fn new(shape: Shape, client: ClientConfig, server: ServerConfig) -> Self {
        let client = client.revisions(shape.revision);
        let client = if shape.streams { client.stream_per_message() } else { client };
        let mut world = Self {
            pair: Pair::new(client, server),
            shape,
            client_events: Vec::new(),
            server_events: Vec::new(),
            made: BTreeSet::new(),
            served: BTreeSet::new(),
            inputs: BTreeSet::new(),
        };
        world.drive();
        assert_matches!(&world.client_events[..], [ClientEvent::Ready(_)]);
        world.client_events.clear();
        world.server_events.clear();
        world
    }

    pub(crate) fn drive(&mut self) {
        while let Some(event) = self.pair.client_event() {
            match &event {
                ClientEvent::Done { call, .. } => assert!(self.made.remove(call), "{event:?}"),
                ClientEvent::Progress { call, .. } | ClientEvent::Task { call, .. } => {
                    assert!(self.made.contains(call), "{event:?} follows the call's end");
                }
                ClientEvent::Input { input, .. } => assert!(self.inputs.insert(*input)),
                ClientEvent::InputWithdrawn { input, .. } => assert!(self.inputs.remove(input)),
                ClientEvent::PeerMisbehaved { how, .. } => panic!("the server misbehaved: {how}"),
                _ => {}
            }
            self.client_events.push(event);
        }
        while let Some(event) = self.pair.server_event() {
            match &event {
                ServerEvent::Call(call) => assert!(self.served.insert(call.id())),
                ServerEvent::Ended { call, .. } => assert!(self.served.remove(call), "{event:?}"),
                ServerEvent::PeerMisbehaved { how, .. } => panic!("the client misbehaved: {how}"),
                _ => {}
            }
            self.server_events.push(event);
        }
    }

    pub(crate) fn advance(&mut self, duration: Duration) {
        self.pair.advance(duration);
        self.drive();
    }

    /// Takes the first event that `pick` accepts, allowing time for a poll.
    #[track_caller]
    fn wait<E: Debug, T>(
        &mut self,
        events: fn(&mut Self) -> &mut Vec<E>,
        pick: impl Fn(&E) -> Option<T>,
    ) -> T {
        self.drive();
        for _ in 0..10 {
            if let Some(found) = take(events(self), &pick) {
                return found;
            }
            self.advance(millis(100));
        }
        panic!("the event is not among {:?}", events(self));
    }

    fn finish(mut self) {
        // A client waits a minute for a task that a cancelled call may yet create.
        self.advance(secs(60));
        assert_eq!((&self.made, &self.served), (&BTreeSet::new(), &BTreeSet::new()), "open calls");
        assert_eq!(self.inputs, BTreeSet::new(), "open questions");
        assert!(self.pair.client.is_idle(), "{:#?}", self.pair.client);
        assert!(self.pair.server.is_idle(), "{:#?}", self.pair.server);

        let Pair { client_sent, server_sent, .. } = &self.pair;
        for sent in [client_sent, server_sent] {
            let mut replied = BTreeSet::new();
            for message in sent {
                assert!(!message.as_str().contains(":null"), "{message} has a null");
                let id = message.get("id").filter(|_| message.get("method").is_none());
                assert!(id.is_none_or(|id| replied.insert(id.to_string())), "{message} repeats");
            }
        }
    }
}

/// The client's part.
impl World {
    pub(crate) fn request(&mut self, request: Request) -> CallId {
        let call = self.pair.client.request(self.pair.now, request);
        self.made.insert(call);
        call
    }

    /// A call that the sessions settle without the server's application.
    #[track_caller]
    pub(crate) fn call(&mut self, params: &impl Method) -> Result<Value, CallError> {
        let call = self.request(Request::new(params));
        self.done(call).map(|response| value(response.json()))
    }

    /// Why the client will not send `request`.
    #[track_caller]
    pub(crate) fn refused(&mut self, request: Request) -> CallError {
        self.drive();
        let (sent, call) = (self.pair.client_sent.len(), self.request(request));
        let error = self.done(call).unwrap_err();
        assert_eq!(self.pair.client_sent[sent..], []);
        error
    }

    pub(crate) fn cancel(&mut self, call: CallId) {
        self.pair.client.cancel(self.pair.now, call);
    }

    pub(crate) fn answer(
        &mut self,
        input: InputId,
        answer: impl Into<Answer>,
    ) -> Result<(), RpcError> {
        self.inputs.remove(&input);
        self.pair.client.answer(self.pair.now, input, answer)
    }

    pub(crate) fn refuse(&mut self, input: InputId, error: RpcError) {
        self.inputs.remove(&input);
        self.pair.client.refuse(self.pair.now, input, error);
    }

    #[track_caller]
    pub(crate) fn client_event<T>(&mut self, pick: impl Fn(&ClientEvent) -> Option<T>) -> T {
        self.wait(|world| &mut world.client_events, pick)
    }

    #[track_caller]
    pub(crate) fn input(&mut self) -> (InputId, Question) {
        self.client_event(pick::input)
    }

    #[track_caller]
    pub(crate) fn withdrawn(&mut self) -> InputId {
        self.client_event(pick::withdrawn)
    }

    #[track_caller]
    pub(crate) fn done(&mut self, call: CallId) -> Result<Response, CallError> {
        self.client_event(pick::done(call))
    }

    pub(crate) fn is_pending(&mut self, call: CallId) -> bool {
        self.drive();
        self.made.contains(&call)
    }

    /// Takes every event so far that `pick` accepts.
    pub(crate) fn heard<T>(&mut self, pick: impl Fn(&ClientEvent) -> Option<T>) -> Vec<T> {
        self.drive();
        std::iter::from_fn(|| take(&mut self.client_events, &pick)).collect()
    }

    /// The parameters of each `method` that the client has sent.
    pub(crate) fn client_sent(&mut self, method: &str) -> Vec<Value> {
        self.drive();
        params_of(&self.pair.client_sent, method)
    }
}

/// The server's part.
impl World {
    #[track_caller]
    pub(crate) fn served(&mut self) -> Call {
        self.wait(|world| &mut world.server_events, pick::call)
    }

    pub(crate) fn ask(&mut self, call: CallId, ask: impl Into<Ask>) -> AskId {
        self.pair.server.ask(self.pair.now, call, ask)
    }

    /// Why the server will not send `ask`.
    #[track_caller]
    pub(crate) fn unaskable(&mut self, call: CallId, ask: impl Into<Ask>) -> CallError {
        self.drive();
        let (sent, ask) = (self.pair.server_sent.len(), self.ask(call, ask));
        let error = self.answered(ask).unwrap_err();
        assert_eq!(self.pair.server_sent[sent..], []);
        error
    }

    #[track_caller]
    pub(crate) fn answered(&mut self, ask: AskId) -> Result<Answer, CallError> {
        self.wait(|world| &mut world.server_events, pick::answered(ask))
    }

    #[track_caller]
    pub(crate) fn ended(&mut self, call: CallId) -> EndReason {
        self.wait(|world| &mut world.server_events, pick::ended(call))
    }

    pub(crate) fn respond(&mut self, call: CallId, outcome: Result<Reply, RpcError>) {
        self.served.remove(&call);
        self.pair.server.respond(self.pair.now, call, outcome);
    }

    pub(crate) fn progress(&mut self, call: CallId, progress: impl Into<Progress>) {
        self.pair.server.progress(self.pair.now, call, progress);
    }

    /// The parameters of each `method` that the server has sent as a message.
    pub(crate) fn server_sent(&mut self, method: &str) -> Vec<Value> {
        self.drive();
        params_of(&self.pair.server_sent, method)
    }
}

/// Both parts. A call has one id on the client and another on the server, given in that order.
impl World {
    /// Calls a tool in this world's shape.
    #[track_caller]
    pub(crate) fn start(&mut self) -> (CallId, CallId) {
        self.start_with(tool_call())
    }

    #[track_caller]
    pub(crate) fn start_with(&mut self, request: Request) -> (CallId, CallId) {
        let mode = if self.shape.task { TaskMode::Follow } else { TaskMode::Never };
        let call = self.request(request.task_mode(mode));
        let job = self.served().id();
        self.pair.server.apply_task_support(self.pair.now, job, &TaskSupport::Optional).unwrap();
        assert_eq!(self.pair.server.task_id(job).is_some(), self.shape.task);
        self.drive();
        (call, job)
    }

    /// Starts a task that no call waits for. Returns its id, and the server's call.
    #[track_caller]
    pub(crate) fn detach(&mut self, request: Request) -> (String, CallId) {
        let call = self.request(request.task_mode(TaskMode::Detach));
        let job = self.served().id();
        let id = self.pair.server.start_task(self.pair.now, job).unwrap();
        assert_eq!(self.done(call).unwrap().task().unwrap().task_id, id);
        (id, job)
    }

    /// Asks and answers. Returns the question as the client saw it, and the answer as the server did.
    #[track_caller]
    pub(crate) fn exchange(
        &mut self,
        job: CallId,
        ask: impl Into<Ask>,
        answer: impl Into<Answer>,
    ) -> (Question, Answer) {
        let ask = self.ask(job, ask);
        let (input, question) = self.input();
        self.answer(input, answer).unwrap();
        (question, self.answered(ask).unwrap())
    }

    /// Responds, and checks that the result reaches the caller.
    #[track_caller]
    pub(crate) fn complete(&mut self, call: CallId, job: CallId) {
        let result = format!("result of {job}");
        self.respond(job, text(&result));
        assert_eq!(text_of(self.done(call)), result);
    }

    /// The error that the client gave for a question, wherever this shape takes it. Ends the call.
    #[track_caller]
    pub(crate) fn refusal(&mut self, call: CallId, job: CallId, ask: AskId) -> RpcError {
        if !self.shape.modern() {
            let Err(CallError::Rpc(error)) = self.answered(ask) else { panic!("not refused") };
            self.complete(call, job);
            return error;
        }
        let Err(CallError::Unanswered(error)) = self.done(call) else { panic!("not refused") };
        self.expect_abandoned(job);
        error
    }

    /// Checks that the server stops a call which the client left while a question was open.
    #[track_caller]
    pub(crate) fn expect_abandoned(&mut self, job: CallId) {
        if self.shape.rounds() {
            // Between rounds there is no request to cancel.
            self.advance(Limits::default().question_timeout);
            assert_eq!(self.ended(job), EndReason::Expired);
        } else {
            assert_eq!(self.ended(job), EndReason::Cancelled);
        }
    }
}

fn params_of(sent: &[Json], method: &str) -> Vec<Value> {
    let messages = sent.iter().map(value).filter(|message| message["method"] == method);
    messages.map(|mut message| message["params"].take()).collect()
}

pub(crate) fn take<E, T>(events: &mut Vec<E>, pick: impl Fn(&E) -> Option<T>) -> Option<T> {
    let (at, found) = events.iter().enumerate().find_map(|(at, event)| Some((at, pick(event)?)))?;
    events.remove(at);
    Some(found)
}

/// Each gives what an event of one kind holds.
pub(crate) mod pick {
    use super::*;

    macro_rules! picker {
        ($pattern:pat $(if $guard:expr)? => $found:expr) => {
            move |event: &_| match event {
                $pattern $(if $guard)? => Some($found),
                _ => None,
            }
        };
    }
    pub(crate) use picker;

    pub(crate) fn input(event: &ClientEvent) -> Option<(InputId, Question)> {
        picker!(ClientEvent::Input { input, question, .. } => (*input, question.clone()))(event)
    }

    pub(crate) fn withdrawn(event: &ClientEvent) -> Option<InputId> {
        picker!(ClientEvent::InputWithdrawn { input, .. } => *input)(event)
    }

    pub(crate) fn progress(event: &ClientEvent) -> Option<(CallId, f64)> {
        picker!(ClientEvent::Progress { call, progress, .. } => (*call, progress.progress))(event)
    }

    pub(crate) fn notification(event: &ClientEvent) -> Option<Notification> {
        picker!(ClientEvent::Notification(notification) => notification.clone())(event)
    }

    pub(crate) fn done(id: CallId) -> impl Fn(&ClientEvent) -> Option<Result<Response, CallError>> {
        picker!(ClientEvent::Done { call, result, .. } if *call == id => result.clone())
    }

    pub(crate) fn call(event: &ServerEvent) -> Option<Call> {
        picker!(ServerEvent::Call(call) => call.clone())(event)
    }

    pub(crate) fn answered(
        id: AskId,
    ) -> impl Fn(&ServerEvent) -> Option<Result<Answer, CallError>> {
        picker!(ServerEvent::Answered { ask, answer, .. } if *ask == id => answer.clone())
    }

    pub(crate) fn ended(id: CallId) -> impl Fn(&ServerEvent) -> Option<EndReason> {
        picker!(ServerEvent::Ended { call, reason, .. } if *call == id => *reason)
    }
}
pub(crate) use pick::picker;
