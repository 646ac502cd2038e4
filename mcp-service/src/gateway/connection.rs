//! One connection to a server, for the clients that may share it.

use std::{
    sync::{Arc, Mutex, Weak, atomic::AtomicBool},
    time::Duration,
};

use mcp_proto::{
    Answer, Attribution, CallError, Change, Notification, Notify, Question, RpcError,
    ServerSession, types::*,
};

use super::{
    calls::{Calls, OpenCall},
    downstream::{Downstream, Session, Sharing},
    roots::{self, Roots},
    settings::Settings,
};
use crate::{
    Client, Error, Host, HostError, HostedServer, ServerState,
    host::Source,
    sync::{Flag, lock},
};

/// What is known of a server from its latest connection.
pub(super) type Learnt = Arc<Mutex<Option<Attribution>>>;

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
    roots: Roots,
    /// The level that a legacy server was last given.
    log_level: Mutex<Option<LogLevel>>,
    learnt: Learnt,
    settings: Arc<Settings>,
}

impl Connection {
    pub(super) fn open(
        (name, source): (&str, &Source),
        founder: Downstream,
        patience: Duration,
        learnt: Learnt,
        settings: Arc<Settings>,
    ) -> Arc<Self> {
        let calls = Calls::new(settings.runtime.clone());
        Arc::new_cyclic(|this: &Weak<Self>| {
            let (taker, asker, listener) = (calls.clone(), this.clone(), this.clone());
            let client = settings.options.client.clone().on_behalf_of(
                founder.takes,
                Arc::new(move |it| it.is_for_caller() && taker.take(it)),
                move |_, question| Self::ask(asker.clone(), question),
            );
            let host = Host::builder(client).add(name, source.clone()).patience(patience);
            let host = host.on_notification(move |_, notification| {
                listener.upgrade().inspect(|this| this.announce(notification));
            });
            let (retired, ended, is_awaited, roots, log_level) = Default::default();
            let host = (settings.start_host)(host);
            Self {
                host,
                founder,
                calls,
                retired,
                ended,
                is_awaited,
                roots,
                log_level,
                learnt,
                settings,
            }
        })
    }

    pub(super) fn server(&self) -> Result<HostedServer, HostError> {
        self.host.server(0)
    }

    /// Waits until the server has been reached, and notes how much it attributes.
    pub(super) async fn client(&self) -> Result<(Client, Attribution), HostError> {
        let client = self.server()?.client().await?;
        let attribution = Attribution::of(client.server(), client.is_over_http());
        *lock(&self.learnt) = Some(attribution);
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
        self.founder.sharing(*lock(&self.learnt))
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
        let hears_of_changes = caller.takes.announces_roots() && self.session().is_some();
        if caller.takes.can_be_asked() && self.roots.need_refresh(hears_of_changes) {
            Box::pin(roots::refresh(client, call)).await;
        }
    }

    /// Takes a notification from the client of the session at this address.
    pub(super) fn hear(&self, session: usize, notification: &Notification) {
        if self.sharing() != Sharing::Session(session) {
            return;
        }
        if notification.method() == RootsChanged::NAME {
            self.roots.mark_stale();
        } else if notification.is_for_caller()
            && let Some(client) = self.server().ok().and_then(|server| server.current_client())
        {
            _ = client.notify(notification);
        }
    }

    /// Acts on the sessions of the clients that may be using it.
    pub(super) fn tell(&self, act: impl Fn(&mut ServerSession)) {
        match self.session() {
            Some(session) => session.with(act),
            None => self.settings.servers.with_sessions(|user| self.founder.may_be(user), act),
        }
    }

    /// Passes on a notification that no call has taken.
    fn announce(&self, notification: &Notification) {
        match notification.method() {
            ToolsChanged::NAME => self.tell(|session| session.publish(&Change::Tools)),
            PromptsChanged::NAME => self.tell(|session| session.publish(&Change::Prompts)),
            ResourcesChanged::NAME => self.tell(|session| session.publish(&Change::Resources)),
            _ if let Some(ElicitationComplete { elicitation_id, .. }) = notification.parse() => {
                self.tell(|session| session.complete_elicitation(&elicitation_id));
            }
            _ if let Some(session) = self.session().filter(|_| notification.is_for_caller()) => {
                session.with(|session| session.relay(None, notification));
            }
            _ => {}
        }
    }

    /// Takes a question that names no call.
    async fn ask(this: Weak<Self>, question: Question) -> Result<Answer, Error> {
        let this = this.upgrade().ok_or("the gateway has closed this connection")?;
        let is_roots = question == Question::Roots;
        if is_roots {
            this.roots.note_question();
        }
        let answer = this.calls.ask(question).await;
        let answer =
            answer.ok_or("the gateway cannot tell whose call this is for; ask during a call")?;
        let answer = answer.map_err(RpcError::from)?;
        if is_roots {
            this.roots.note_answer();
        }
        Ok(answer)
    }
}
