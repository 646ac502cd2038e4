use std::{
    future::pending,
    process::{Output, Stdio},
    time::Duration,
};

use mcp_tokio::{
    Context, Error, Field, Form, HttpOptions, Resource, ServerBuilder, Tool, types::Progress,
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{net::TcpListener, process::Command, sync::mpsc};

pub(crate) const MCPCTL: &str = env!("CARGO_BIN_EXE_mcpctl");
pub(crate) const LEGACY: &str = "2025-11-25";
pub(crate) const ERAS: [&str; 2] = [LEGACY, "2026-07-28"];
/// Clears the screen, sets the title, starts a C1 sequence and reverses the text.
pub(crate) const HOSTILE: &str = "<\x1b[2J\x1b]0;x\x07\u{9b}\u{202e}>";
pub(crate) const HOSTILE_SHOWN: &str = r"<\u001b[2J\u001b]0;x\u0007\u009b\u202e>";

/// The reference server with a few more tools, on loopback.
pub(crate) struct Served {
    pub(crate) url: String,
    stopped: mpsc::UnboundedReceiver<()>,
}

impl Served {
    pub(crate) async fn start() -> Self {
        Self::with(|server| server).await
    }

    pub(crate) async fn with(more: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        let (stop, stopped) = mpsc::unbounded_channel();
        let hang_asking = stop.clone();
        let server = mcp_tests::reference_server()
            .tool(Tool::new("hang", move |cx, ()| hang(cx, Stop(stop.clone()))).task_optional())
            .tool(
                Tool::new("hang_asking", move |cx, ()| ask(cx, Stop(hang_asking.clone())))
                    .task_optional(),
            )
            .tool(Tool::new("hostile", hostile).description(HOSTILE))
            .resource(Resource::new("test://hostile", "hostile", |_, ()| async { Ok(HOSTILE) }));
        Self { url: serve(more(server)).await, stopped }
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Ran {
        run(&[args, &["--url", &self.url]].concat()).await
    }

    /// Waits until the server has dropped a handler that never ends by itself.
    pub(crate) async fn handler_stopped(&mut self) {
        soon("the handler to be stopped", self.stopped.recv()).await.unwrap();
    }
}

pub(crate) async fn serve(server: ServerBuilder) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let service = mcp_tokio::http_service(server.build().unwrap(), HttpOptions::new());
    tokio::spawn(mcp_tokio::serve_http_with(service, listener, pending()));
    url
}

pub(crate) struct Config(NamedTempFile);

impl Config {
    pub(crate) fn new(servers: Value) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, json!({ "mcpServers": servers }).to_string()).unwrap();
        Self(file)
    }

    pub(crate) fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Ran {
        run(&[&["--config", self.path()], args].concat()).await
    }
}

struct Stop(mpsc::UnboundedSender<()>);

impl Drop for Stop {
    fn drop(&mut self) {
        _ = self.0.send(());
    }
}

async fn hang(cx: Context, _stop: Stop) -> Result<(), Error> {
    cx.progress(Progress::new(1).total(4).message(HOSTILE));
    pending().await
}

async fn ask(cx: Context, _stop: Stop) -> Result<(), Error> {
    let form = Form::builder().required("name", Field::string()).build()?;
    _ = cx.elicit_form("Who?", form).await;
    pending().await
}

async fn hostile(cx: Context, (): ()) -> Result<&'static str, Error> {
    let field = Field::select([("a", HOSTILE)]).title(HOSTILE).description(HOSTILE).default("a");
    _ = cx.elicit_form(HOSTILE, Form::builder().required("pick", field).build()?).await?;
    Ok(HOSTILE)
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Ran {
    /// The output of a run that must have succeeded.
    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        assert_eq!(self.status, 0, "{}", self.stderr);
        str::from_utf8(&self.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        self.text().parse().unwrap()
    }

    /// The error that ended a run with `--json`.
    #[track_caller]
    pub(crate) fn error(&self, status: i32) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        let error = self.stderr.lines().last().unwrap().parse::<Value>().unwrap()["error"].take();
        assert_eq!(error["status"], status);
        error
    }

    #[track_caller]
    pub(crate) fn assert_failed(&self, status: i32, cause: &str) {
        assert!(self.status == status && self.stderr.contains(cause), "not {cause:?}: {self:?}");
    }
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        Self { status: status.code().unwrap(), stdout, stderr: String::from_utf8(stderr).unwrap() }
    }
}

pub(crate) fn command(args: &[&str]) -> Command {
    let mut command = Command::new(MCPCTL);
    command.args(args).env_remove("MCP_CLIENT_SECRET").stdin(Stdio::null()).kill_on_drop(true);
    // Whoever runs the tests may have a default config file.
    command.env_remove("MCPCTL_CONFIG").env_remove("MCPCTL_TOKEN");
    command.envs(["XDG_CONFIG_HOME", "APPDATA"].map(|name| (name, env!("CARGO_TARGET_TMPDIR"))));
    command
}

pub(crate) async fn run(args: &[&str]) -> Ran {
    finish(&mut command(args)).await
}

pub(crate) async fn finish(command: &mut Command) -> Ran {
    soon("mcpctl to exit", command.output()).await.unwrap().into()
}

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(Duration::from_secs(45), future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
