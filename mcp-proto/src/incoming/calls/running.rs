//! One call that the application handles, and the routes that its reply can take.

use std::{sync::Arc, time::Duration};

use smallvec::SmallVec;

use super::{admission::Place, resumable::Resumable, subscribing::Opening, unheard::Unheard};
use crate::{
    AskId, Call, CallError, CallId, Capability, Json, Notification, Peer, Question, RequestEnd,
    ServerEvent, StreamId, ToolRules, ToolStart,
    collections::Set,
    dialect::{Asking, TaskStyle},
    follower::TaskQuery,
    incoming::{Inbound, Turn, effect::Effect, report::Report},
    method::Side,
    rpc::Key,
    settings::Settings,
    store::{Asked, Op, Record, RecordId, Stage},
    task_support::Terms,
    types::{Millis, Progress, TaskParams},
    wire::Wire,
};

/// A century. An expiry that could not be put off any further would be rewritten without end.
const MAX_TTL: Duration = Duration::from_secs(36_500 * 24 * 60 * 60);

#[derive(Debug)]
pub(super) struct Running {
    pub(super) request: Arc<Inbound>,
    route: Route,
    /// The caller as of its latest retry, if that declared other capabilities.
    redeclared: Option<Box<Peer>>,
    /// Boxed, since every call is moved about and few ask.
    pub(super) questions: SmallVec<[Box<OpenQuestion>; 1]>,
    /// Every key that its questions have had.
    keys: Set<Arc<str>>,
    /// What its earlier rounds learnt, if it has been replayed.
    #[cfg(feature = "replay")]
    pub(super) journal: Option<Box<crate::replay::Journal>>,
    /// Its tool's own TTL.
    task_ttl: Option<Millis>,
    /// Set if it is to be resumable, should it become a task.
    pub(super) resumable: Option<Box<Resumable>>,
    /// The subscription that waits for it, if it is a read for one.
    pub(super) opening: Option<Box<Opening>>,
    pub(super) progress: f64,
    pub(super) dropped_logs: u64,
}

/// Where a call's questions and its outcome go. Once it has a record, it keeps it.
#[derive(Debug)]
pub(super) enum Route {
    /// Nowhere yet: the application has not been told of the call.
    Queued,
    /// To the request that started it.
    Direct,
    /// To that request too, but a round of questions ends the call.
    #[cfg(feature = "replay")]
    Replayed {
        /// The round must not close while the handler is in the middle of this many steps.
        holds: usize,
    },
    /// To a hidden record, which each retry waits on.
    Parked {
        record: RecordId,
        unheard: Option<Box<Unheard>>,
    },
    /// To a task that is not stored yet.
    NewTask {
        record: RecordId,
        /// Its handler waits to be told that it is.
        is_awaited: bool,
    },
    Task(RecordId),
}

#[derive(Debug)]
pub(super) struct OpenQuestion {
    pub(super) id: AskId,
    pub(super) asked: Arc<Asked>,
    pub(super) timeout: Option<Duration>,
    pub(super) via: Via,
    /// Set if it asks how the client's task stands, to explain the reply to an earlier question.
    pub(super) follow_up: Option<Box<TaskQuery>>,
}

/// How a question reaches the client.
#[derive(Debug)]
pub(super) enum Via {
    /// As the request with this id.
    Request(i64),
    /// In a round or a task, under this key.
    Key(Arc<str>),
}

impl Running {
    pub(super) fn new(request: Arc<Inbound>) -> Self {
        Self {
            request,
            route: Route::Queued,
            redeclared: None,
            questions: SmallVec::new(),
            keys: Set::default(),
            #[cfg(feature = "replay")]
            journal: None,
            task_ttl: None,
            resumable: None,
            opening: None,
            progress: f64::NEG_INFINITY,
            dropped_logs: 0,
        }
    }

    pub(super) fn streaming(request: Arc<Inbound>) -> Self {
        Self { route: Route::Direct, ..Self::new(request) }
    }

    /// The call of a task that has moved here.
    pub(super) fn resumed(request: Arc<Inbound>, task: &Record) -> Self {
        let resumable = Some(Resumable::of(task).into());
        Self { route: Route::Task(task.id()), resumable, ..Self::new(request) }
    }

    pub(super) fn route(&self) -> &Route {
        &self.route
    }

    /// Whether it has no record, and so owes its request a reply.
    pub(super) fn is_direct(&self) -> bool {
        !matches!(self.route, Route::Parked { .. } | Route::NewTask { .. } | Route::Task(_))
    }

    pub(super) fn record(&self) -> Option<RecordId> {
        match self.route {
            Route::Parked { record, .. } | Route::NewTask { record, .. } | Route::Task(record) => {
                Some(record)
            }
            _ => None,
        }
    }

    pub(super) fn task(&self) -> Option<RecordId> {
        if let Route::NewTask { record: id, .. } | Route::Task(id) = self.route {
            Some(id)
        } else {
            None
        }
    }

    pub(super) fn place(&self) -> Place {
        match self.route {
            Route::Queued => Place::Queued,
            _ if !self.is_direct() => Place::Recorded,
            _ if self.request.rule.streams => Place::Streaming,
            _ if self.questions.is_empty() => Place::Running,
            _ => Place::Asking,
        }
    }

    pub(super) fn is_between_rounds(&self) -> bool {
        matches!(self.route, Route::Parked { .. }) && !self.questions.is_empty()
    }

    pub(super) fn asks_by_request(&self) -> bool {
        self.is_direct() && self.request.dialect.asking == Asking::Requests
    }

    pub(super) fn start(&mut self, id: CallId) -> Call {
        self.route = Route::Direct;
        #[cfg(feature = "replay")]
        if self.journal.is_some() {
            self.replay();
        }
        Call { id, request: self.request.clone() }
    }

    #[cfg(feature = "replay")]
    pub(super) fn replay(&mut self) {
        if matches!(self.route, Route::Direct) && self.request.dialect.asking == Asking::Rounds {
            self.route = Route::Replayed { holds: 0 };
            self.journal.get_or_insert_default();
        }
    }

    /// Returns whether the call is replayed, and now has no holds.
    #[cfg(feature = "replay")]
    pub(super) fn hold_round(&mut self, more: isize) -> bool {
        let Route::Replayed { holds } = &mut self.route else { return false };
        *holds = holds.saturating_add_signed(more);
        *holds == 0
    }

    /// Writes the open questions to the call's record, and parks the call if it has none.
    pub(super) fn close_round(&mut self, turn: &mut Turn<'_>, call: CallId) {
        let (settings, now) = (&turn.wire.settings, turn.wire.now.unix);
        let patience = self.patience(settings);
        let open = self.keyed().map(|(key, open)| (key.clone(), open.asked.clone())).collect();
        let kept = self.resumable.as_ref().map(|it| it.inherited().into()).unwrap_or_default();
        let op = Op::Ask { open, kept, nonce: settings.entropy.next() as u64, patience };
        if let Some(id) = self.record() {
            return turn.push(Effect::Change(id, op));
        }

        let (id, request) = (RecordId(settings.entropy.next()), self.request.clone());
        let mut record = Record::new(id, request.access(), Some(request.original()), now);
        let _ = record.apply(&op, now, &settings.limits);
        self.route = Route::Parked { record: id, unheard: None };
        turn.push(Effect::Create { call, request, record });
    }

    /// Its record has been stored as a task.
    pub(super) fn task_stored(&mut self, turn: &mut Turn<'_>, call: CallId) {
        let Route::NewTask { record, is_awaited } = self.route else { return };
        self.route = Route::Task(record);
        if is_awaited {
            turn.push(Effect::Event(ServerEvent::TaskStored { call }.into()));
        }
    }

    /// If the call has become a task that is not stored yet, has its handler wait until it is.
    pub(super) fn wait_for_store(&mut self) -> ToolStart {
        let Route::NewTask { is_awaited, .. } = &mut self.route else { return ToolStart::Now };
        *is_awaited = true;
        ToolStart::OnceStored
    }

    /// Takes on what its tool says of its tasks. It may be one already, if a hook has asked.
    pub(super) fn follow_rules(&mut self, turn: &mut Turn<'_>, rules: &ToolRules) {
        let settings = &turn.wire.settings;
        let is_resumable =
            rules.resumable && settings.replica.is_some() && self.may_become_task(settings).is_ok();
        if self.request.is_resumed || (!is_resumable && rules.task_ttl.is_none()) {
            return;
        }
        self.task_ttl = rules.task_ttl.map(Millis::from);
        if is_resumable {
            self.resumable.get_or_insert_default();
        }
        if let Some(id) = self.task() {
            turn.push(Effect::Change(id, self.promotion(settings)));
        }
    }

    /// For a call that [may](Self::may_become_task), and is not one yet.
    pub(super) fn become_task(&mut self, turn: &mut Turn<'_>, call: CallId) -> RecordId {
        let (settings, now) = (&turn.wire.settings, turn.wire.now.unix);
        let id = self.record().unwrap_or_else(|| RecordId(settings.entropy.next()));
        let op = self.promotion(settings);
        if self.is_direct() {
            let mut record = Record::new(id, self.request.access(), None, now);
            let _ = record.apply(&op, now, &settings.limits);
            turn.push(Effect::Create { call, request: self.request.clone(), record });
        } else {
            turn.push(Effect::Change(id, op));
        }
        self.route = Route::NewTask { record: id, is_awaited: false };
        id
    }

    pub(super) fn may_become_task(&self, settings: &Settings) -> Result<(), CallError> {
        const EXTENSION: Capability = Capability::TasksExtension;
        let request = &self.request;
        let invalid = |why: &str| Err(CallError::InvalidRequest(why.into()));
        match request.dialect.tasks {
            _ if request.wants_task => Ok(()),
            _ if request.rule.as_task.is_none() => invalid("only a tool call can become a task"),
            TaskStyle::Requested => Err(CallError::not_in(
                request.peer.revision,
                "tasks that the caller did not ask for",
            )),
            TaskStyle::Extension if !settings.capabilities.has(EXTENSION) => {
                invalid("this server did not declare tasks")
            }
            TaskStyle::Extension if !self.client().capabilities.has(EXTENSION) => {
                Err(CallError::MissingCapability(EXTENSION))
            }
            TaskStyle::Extension => Ok(()),
        }
    }

    /// What the two sides have said about running this call as a task.
    pub(super) fn terms(&self, settings: &Settings) -> Terms {
        let Inbound { rule, peer, wants_task, .. } = &*self.request;
        match self.may_become_task(settings) {
            Ok(()) if *wants_task => Terms::Requested,
            Ok(()) => Terms::Extension,
            Err(CallError::MissingCapability(_)) => Terms::NoExtension,
            Err(_) if rule.offers_task(peer.revision, &settings.capabilities) => {
                Terms::NotRequested
            }
            Err(_) => Terms::NotOffered,
        }
    }

    /// Checks that the caller can be asked this, and fits it to the caller's revision.
    pub(super) fn prepare(
        &self,
        question: &mut Question,
        settings: &Settings,
    ) -> Result<(), CallError> {
        let Inbound { method, rule, peer, dialect, .. } = &*self.request;
        if self.opening.is_some() {
            let why = "a resource that asks a question cannot be subscribed to";
            return Err(CallError::InvalidRequest(why.into()));
        }
        question.prepare(self.client(), &settings.entropy)?;
        if let Question::Other { .. } = question {
            let Peer { revision, capabilities, .. } = self.client();
            _ = settings.methods.check(question.method(), Side::Server, *revision, capabilities)?;
        }
        if dialect.asking == Asking::Rounds && !rule.rounds {
            return Err(CallError::not_in(peer.revision, format!("questions during `{method}`")));
        }
        if self.keys.len().max(self.questions.len()) >= settings.limits.max_questions {
            return Err(CallError::Limit("max_questions"));
        }
        Ok(())
    }

    /// A client skips a key that it has answered, so none is used twice.
    pub(super) fn claim_key(&mut self, wanted: Option<&str>) -> Arc<str> {
        let stem: Arc<str> = match wanted {
            Some(wanted) => wanted.into(),
            None => format!("input-{}", self.keys.len() + 1).into(),
        };
        let (mut key, mut repeat) = (stem.clone(), 1);
        let earlier = self.resumable.as_ref().and_then(|it| it.record());
        while earlier.is_some_and(|it| it.question(&key).is_some())
            || !self.keys.insert(key.clone())
        {
            repeat += 1;
            key = format!("{stem}-{repeat}").into();
        }
        key
    }

    /// If an earlier run of the handler asked the same question: its key, and how it stands.
    pub(super) fn inherit(&mut self, asked: &Asked) -> Option<(Arc<str>, Stage)> {
        let (key, stage) = self.resumable.as_mut()?.inherit(asked.fingerprint?)?;
        self.keys.insert(key.clone());
        Some((key, stage))
    }

    /// Its task, if that has been told to keep what another replica would need.
    pub(super) fn resumable_task(&self) -> Option<RecordId> {
        self.task().filter(|_| self.resumable.is_some())
    }

    /// Whether closing a round would have anything to say.
    pub(super) fn has_round(&self) -> bool {
        !self.keys.is_empty() && self.place().is_waiting()
    }

    /// The open questions that have keys.
    pub(super) fn keyed(&self) -> impl Iterator<Item = (&Arc<str>, &OpenQuestion)> {
        self.questions.iter().filter_map(|open| match &open.via {
            Via::Key(key) => Some((key, &**open)),
            Via::Request(_) => None,
        })
    }

    /// How long a round stays valid: long enough for each question's own timeout to fire first.
    pub(super) fn patience(&self, Settings { limits, .. }: &Settings) -> Duration {
        let timeouts = self.questions.iter().filter_map(|open| open.timeout);
        let timeouts = timeouts.map(|timeout| timeout.saturating_add(limits.store_timeout));
        timeouts.fold(limits.question_timeout, Duration::max)
    }

    /// Goes on with the capabilities that the latest retry declared.
    pub(super) fn redeclare(&mut self, declared: &Json) {
        let Peer { revision, info, .. } = &*self.request.peer;
        let is_new = self.request.params.raw(Key::ClientCapabilities) != Some(declared.as_str());
        let declared = is_new.then(|| declared.parse().ok()).flatten();
        self.redeclared = declared.map(|it| Peer::new(*revision, &it, info.clone()).into());
    }

    /// Keeps progress for the next retry if the call is between rounds. Otherwise returns it.
    pub(super) fn keep_if_unheard(&mut self, progress: Progress) -> Option<Progress> {
        let Route::Parked { unheard, .. } = &mut self.route else { return Some(progress) };
        if self.questions.is_empty() {
            return Some(progress);
        }
        unheard.get_or_insert_default().progress = Some(progress);
        None
    }

    /// Sends a notification of the application's own. `stream` is where the call is heard, if anywhere.
    pub(super) fn notify(
        &mut self,
        turn: &mut Turn<'_>,
        stream: Option<StreamId>,
        notification: &Notification,
    ) -> Result<(), CallError> {
        // It would have gone through for a caller's own request, and the handler is not to fail.
        if self.request.is_unheard() {
            return Ok(());
        }
        let rule = turn.wire.check_notification(notification, Side::Server, self.client())?;
        let tag = match notification.tag() {
            _ if self.request.rule.streams => Some(Key::SubscriptionId),
            tag => tag.or(rule.is_of_call.then_some(Key::RelatedRequest)),
        };
        if let Route::Parked { record, unheard } = &mut self.route {
            let (method, params) = (notification.method().into(), notification.params().clone());
            let report = Json::encode(&Report::Other { method, params, is_tagged: tag.is_some() });
            let unheard = unheard.get_or_insert_default();
            match stream {
                _ if !self.questions.is_empty() => return unheard.keep(report),
                Some(stream) => turn.wire.outbox.check_backlog(stream)?,
                None => unheard.count_sent(&report, &turn.wire.settings.limits)?,
            }
            turn.push(Effect::Report(*record, report));
            return Ok(());
        }
        let why = "a 2026-07-28 task has no request to carry a notification";
        let stream = stream.ok_or_else(|| CallError::InvalidRequest(why.into()))?;
        let tag = tag.filter(|_| self.is_direct()).map(|key| (key, &self.request.address.id));
        turn.wire.outbox.check_backlog(stream)?;
        turn.wire.outbox.notify_raw(stream, notification, self.task(), tag);
        Ok(())
    }

    /// A retry has come, and can carry what was kept for it.
    pub(super) fn report_unheard(&mut self, turn: &mut Turn<'_>) {
        if let Route::Parked { record, unheard: Some(unheard) } = &mut self.route {
            unheard.take().for_each(|report| turn.push(Effect::Report(*record, report)));
        }
    }

    /// Notes the call's end in the audit trail, if there is one.
    #[inline]
    pub(super) fn audit(&self, wire: &mut Wire, call: CallId, end: impl FnOnce() -> RequestEnd) {
        wire.outbox.audit(&self.request.address, |trail, ticket| {
            trail.end_call(ticket, (call, self.task()), end());
        });
    }

    /// What makes its record a task. A caller may ask for a TTL up to the limit, or the tool's own.
    fn promotion(&self, Settings { limits, .. }: &Settings) -> Op {
        let params = self.request.params.parse::<TaskParams>(Key::Task).ok().flatten();
        let asked = params.filter(|_| self.request.wants_task).and_then(|params| params.ttl);
        let ttl = asked.or(self.task_ttl).map_or(limits.default_task_ttl, Duration::from);
        let longest = limits.max_task_ttl.max(self.task_ttl.unwrap_or_default().into());
        let resumption =
            self.resumable.is_some().then(|| Resumable::resumption(&self.request, self.client()));
        Op::Promote { ttl: ttl.min(longest).min(MAX_TTL), resumption }
    }

    fn client(&self) -> &Peer {
        self.redeclared.as_deref().unwrap_or(&self.request.peer)
    }
}
