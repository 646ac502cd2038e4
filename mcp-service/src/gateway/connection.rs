//! One connection to a server, for the clients that may share it.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use mcp_proto::{
    Answer, Attribution, CallError, Change, Notification, Notify, Question, RpcError,
    ServerSession, is_standard_method, types::*,
};

use super::{
    calls::{Calls, OpenCall},
    downstream::{Downstream, Session, Sharing},
    failure,
    hints::Hints,
    roots::{self, Roots},
    settings::Settings,
};
use crate::{
    Client, Error, Host, HostError, HostedServer, ServerState,
    host::Source,
    sync::{Flag, lock},
};

/// It is a host of one server, and so is kept connected, and has that server's lists.
pub(super) struct Connection {
    pub(super) host: Host,
    /// The client whose call opened it.
    pub(super) founder: Downstream,
    pub(super) calls: Arc<Calls>,
    /// Set once it takes no more calls.
    pub(super) retired: Flag,
    /// Set once it is to be closed.
    pub(super) ended: Flag,
    /// Whether its clients are to be told when it has a list again.
    pub(super) is_awaited: AtomicBool,
    pub(super) roots: Roots,
    /// The level that a legacy server was last given.
    log_level: Mutex<Option<LogLevel>>,
    hints: Arc<Hints>,
    settings: Arc<Settings>,
}

impl Connection {
    pub(super) fn open(
        (name, source): (&str, &Source),
        founder: Downstream,
        hints: Arc<Hints>,
        settings: Arc<Settings>,
    ) -> Arc<Self> {
        let calls = Calls::new(settings.runtime.clone());
        Arc::new_cyclic(|this: &Weak<Self>| {
            let (taker, asker, listener) = (calls.clone(), this.clone(), this.clone());
            let known = settings.clone();
            let client = settings.options.client.clone().on_behalf_of(
                founder.declares(),
                Arc::new(move |it| {
                    it.is_for_caller() && known.topic_of(it.method()).is_none() && taker.take(it)
                }),
                move |_, question| Self::ask(asker.clone(), question),
            );
            let patience = hints.patience(&settings.options);
            let host = Host::builder(client).add(name, source.clone()).patience(patience);
            // It is for the gateway's clients to keep these from their models.
            let host = host.danger_show_app_only_tools();
            let host = host.on_notification(move |_, notification| {
                listener.upgrade().inspect(|this| this.announce(notification));
            });
            Self {
                host: (settings.start_host)(host),
                founder,
                calls,
                retired: Flag::default(),
                ended: Flag::default(),
                is_awaited: AtomicBool::new(false),
                roots: Roots::default(),
                log_level: Mutex::default(),
                hints,
                settings,
            }
        })
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(super) fn server(&self) -> Result<HostedServer, HostError> {
        self.host.server(0)
    }

    /// Waits until the server has been reached, and notes how much it attributes.
    pub(super) async fn client(&self) -> Result<(Client, Attribution), HostError> {
        let client = self.server()?.client().await?;
        let attribution = Attribution::of(client.server(), client.is_over_http());
        self.hints.note_attribution(attribution);
        Ok((client, attribution))
    }

    pub(super) fn end(&self) {
        self.retired.set();
        self.ended.set();
    }

    /// Whether its session has ended, or its host has given up for a mistake that may be mended.
    pub(super) fn is_spent(&self) -> bool {
        let state = self.server().map(|server| server.state());
        self.session().is_some_and(Session::has_ended)
            || matches!(state, Ok(ServerState::Failed(CallError::InvalidRequest(_))))
    }

    fn sharing(&self) -> Sharing {
        self.founder.sharing(self.hints.attribution())
    }

    /// The session that it is for, if that is only one.
    pub(super) fn session(&self) -> Option<&Session> {
        self.founder.session.as_ref().filter(|_| matches!(self.sharing(), Sharing::Session(_)))
    }

    /// Gives a legacy server, which keeps them for its session, the caller's log level and roots.
    pub(super) async fn introduce(&self, client: &Client, caller: &Downstream, call: &OpenCall) {
        if let Some(level) = caller.takes.chosen_log_level()
            && lock(&self.log_level).replace(level) != Some(level)
        {
            Box::pin(self.host.set_log_level(level)).await;
        }
        let has_others = match &caller.roots {
            Some(roots) => self.roots.pin(roots),
            None => caller.announces_roots() && self.roots.set_stale(false),
        };
        if has_others {
            client.roots_changed();
        }
        if (self.roots.note_call() && caller.takes.has_roots()) || has_others {
            Box::pin(roots::settle(client, call, &self.hints, &*self.settings.runtime)).await;
        }
    }

    /// Takes a notification from the client of the session at this address.
    pub(super) fn hear(&self, session: usize, notification: &Notification) {
        if self.sharing() != Sharing::Session(session) {
            return;
        }
        if notification.method() == RootsChanged::NAME {
            self.roots.set_stale(true);
        } else if notification.is_for_caller()
            && let Some(client) = self.server().ok().and_then(|server| server.current_client())
        {
            _ = client.notify(notification);
        }
    }

    /// Acts on the sessions of the clients that may be using it.
    pub(super) fn tell(&self, act: impl Fn(&mut ServerSession)) {
        match self.session() {
            Some(session) => _ = session.with(act),
            None => self.settings.servers.with_sessions(|user| self.founder.may_be(user), act),
        }
    }

    /// Passes on a notification that no call has taken.
    fn announce(&self, notification: &Notification) {
        match notification.method() {
            ToolsChanged::NAME => self.tell(|session| session.publish(&Change::Tools)),
            PromptsChanged::NAME => self.tell(|session| session.publish(&Change::Prompts)),
            ResourcesChanged::NAME => self.tell(|session| session.publish(&Change::Resources)),
            method if let Some(topic) = self.settings.topic_of(method) => {
                self.tell(|session| session.publish(&Change::Extension(topic.into())));
            }
            _ if let Some(ElicitationComplete { elicitation_id, .. }) = notification.parse() => {
                self.tell(|session| session.complete_elicitation(&elicitation_id));
            }
            _ if let Some(session) = self.session().filter(|_| notification.is_for_caller()) => {
                failure::note_dropped(
                    session.with(|it| it.relay(None, notification)).unwrap_or(Ok(())),
                );
            }
            method if !is_standard_method(method) => {
                tracing::warn!("the notification {method:?} was dropped, since it names no call");
            }
            _ => {}
        }
    }

    /// Takes a question that names no call.
    async fn ask(this: Weak<Self>, question: Question) -> Result<Answer, Error> {
        let this = this.upgrade().ok_or("the gateway has closed this connection")?;
        if question != Question::Roots {
            return this.ask_client(question).await;
        }
        this.hints.asks_for_roots.store(true, Relaxed);
        if let Some(roots) = this.roots.pinned() {
            return Ok(roots.into());
        }
        // The server lacks them until this has been answered.
        this.roots.set_stale(true);
        let answer = this.ask_client(question).await?;
        this.roots.set_stale(false);
        if let Answer::Roots(result) = &answer
            && !this.founder.announces_roots()
        {
            this.roots.pin(&result.roots);
        }
        Ok(answer)
    }

    async fn ask_client(&self, question: Question) -> Result<Answer, Error> {
        let answer = self.calls.ask(question).await;
        let answer =
            answer.ok_or("the gateway cannot tell whose call this is for; ask during a call")?;
        Ok(answer.map_err(RpcError::from)?)
    }
}
