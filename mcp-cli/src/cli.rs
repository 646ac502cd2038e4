//! The command line. The comments on its types are the text of `--help`.

use std::{env, path::PathBuf, process, time::Duration};

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use mcp_tokio::{Client, ClientBuilder, JsonObject, Revision, skills, types::LogLevel};
use serde_json::Value;

use crate::{
    arguments::Arguments, exit::Failure, input, save::Save, serve::Serve, servers::Target,
};

const TARGET_HELP: &str = "\
Say which server with --url URL, with --config FILE, or by ending with -- COMMAND ARGS...
Without any of them, the servers are those of your default config file.

  mcpctl tools --url http://127.0.0.1:8000/mcp
  mcpctl call add a=40 b=2 -- ./server --quiet
  mcpctl tools search --server wiki";

/// Look at and call Model Context Protocol servers
#[derive(Parser)]
#[command(name = "mcpctl", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) action: Action,
    #[command(flatten, next_help_heading = "Server")]
    pub(crate) target: Target,
    #[command(flatten, next_help_heading = "General")]
    pub(crate) options: Options,
}

impl Cli {
    /// Exits on a mistake, or after giving help.
    pub(crate) fn from_args() -> Self {
        // clap has no global positional arguments, so the server's command is split off first.
        let mut ours = Vec::from_iter(env::args_os());
        let dashes = ours.iter().position(|arg| arg == "--");
        let command = dashes.map(|at| ours.drain(at..).skip(1).collect());
        let matches = explain_target(Self::command()).try_get_matches_from(&ours);
        let mut cli = match matches.and_then(|matches| Self::from_arg_matches(&matches)) {
            Ok(cli) => cli,
            Err(error) if error.use_stderr() && ours.iter().any(|arg| arg == "--json") => {
                let cause = error.to_string();
                let failure = Failure::usage(cause.trim_start_matches("error: ").trim_end());
                process::exit(failure.report(true) as i32)
            }
            Err(error) => error.exit(),
        };
        cli.target.command = command;
        cli
    }

    pub(crate) fn completions(shell: Shell) -> Vec<u8> {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "mcpctl", &mut script);
        script
    }
}

#[derive(Subcommand)]
pub(crate) enum Action {
    #[command(flatten)]
    Server(Command),
    /// Offer the servers to any client, on stdio or HTTP
    Serve(Serve),
    /// Sign in to a server that needs OAuth, and save the tokens for later commands
    Login(Login),
    /// Forget a server's tokens, and revoke them
    Logout,
    /// Print a shell's completion script
    Completions { shell: Shell },
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the server's name, protocol revision and capabilities
    Info,
    /// List the tools, or show one with its schemas
    Tools { name: Option<String> },
    /// Call a tool
    Call(Call),
    /// List the resources
    Resources {
        /// List the resource templates instead
        #[arg(long)]
        templates: bool,
    },
    /// Read a resource
    Read { uri: String },
    /// List the prompts
    Prompts,
    /// Fill in a prompt
    Prompt {
        name: String,
        #[arg(value_name = "KEY=VALUE", value_parser = pair)]
        pairs: Vec<(String, String)>,
        #[command(flatten)]
        save: Save,
    },
    /// List the skills, or show or save one
    Skills {
        /// A skill's name, or the URI of its SKILL.md
        name: Option<String>,
        /// Verify all its files, and save them in a new folder: DIR/SERVER/SKILL
        #[arg(long, value_name = "DIR", requires = "name")]
        #[arg(num_args = 0..=1, default_missing_value = "mcp-skills")]
        save: Option<PathBuf>,
    },
    /// Look after tasks that were started earlier
    #[command(subcommand)]
    Task(TaskCommand),
    /// Print each change to a list, or to one of the given resources, until interrupted
    Watch {
        #[arg(value_name = "URI")]
        uris: Vec<String>,
    },
    /// Send any request, and print its result as JSON
    Request {
        /// Such as completion/complete
        method: String,
        /// A JSON object, @FILE, or - for standard input
        #[arg(value_parser = input::object)]
        params: Option<Arguments>,
    },
}

impl Command {
    pub(crate) fn when_interrupted(&self) -> &'static str {
        match self {
            Self::Task(TaskCommand::Result { .. }) => {
                "stopped waiting; `task cancel` stops the task"
            }
            Self::Watch { .. } => "stopped watching",
            _ => "cancelled",
        }
    }
}

#[derive(Args)]
pub(crate) struct Login {
    /// Ask for this scope, beside those that the server demands. May be repeated
    #[arg(long = "scope", value_name = "SCOPE")]
    pub(crate) scopes: Vec<String>,
    /// Use this registered client. Its secret, if it has one, is read from MCP_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    pub(crate) client_id: Option<String>,
    /// Send the client's secret in this way [default: basic, unless the issuer lists only post]
    #[arg(long, value_name = "HOW", requires = "client_id")]
    pub(crate) auth_method: Option<SecretIn>,
    /// Sign in as the client itself, with its secret and no browser
    #[arg(long, requires = "client_id", conflicts_with_all = ["port", "redirect_uri", "parameters"])]
    pub(crate) client_credentials: bool,
    /// Use only this authorization server
    #[arg(long, value_name = "URL")]
    pub(crate) issuer: Option<String>,
    /// Take that issuer to support PKCE although it does not say so, as with Entra and Cognito
    #[arg(long, requires = "issuer")]
    pub(crate) danger_assume_pkce: bool,
    #[command(flatten)]
    pub(crate) browser: Browser,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum SecretIn {
    Basic,
    Post,
}

#[derive(Args)]
pub(crate) struct Browser {
    /// Have the browser come back to http://127.0.0.1:PORT/callback [default: any free port]
    #[arg(long)]
    pub(crate) port: Option<u16>,
    /// Have it come back to this URL on localhost, 127.0.0.1 or `[::1]`. With no port, any is used
    #[arg(long, value_name = "URL")]
    pub(crate) redirect_uri: Option<String>,
    /// Add this parameter to the URL to visit. May be repeated
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = pair)]
    pub(crate) parameters: Vec<(String, String)>,
    /// Only print the URL to visit
    #[arg(long)]
    pub(crate) no_browser: bool,
}

#[derive(Args)]
pub(crate) struct Call {
    /// The tool's name
    pub(crate) tool: String,
    /// Arguments, typed by the tool's schema. Repeat a key to make a list
    #[arg(value_name = "KEY=VALUE", value_parser = pair)]
    pub(crate) pairs: Vec<(String, String)>,
    /// Arguments as a JSON object, @FILE, or - for standard input. KEY=VALUE adds to them
    #[arg(long, value_name = "JSON", value_parser = input::object)]
    pub(crate) args: Option<Arguments>,
    /// Run the call as a task, and follow it to its result
    #[arg(long)]
    pub(crate) task: bool,
    /// Start the call as a task, print the task's id, and exit
    #[arg(long, conflicts_with = "save")]
    pub(crate) detach: bool,
    #[command(flatten)]
    pub(crate) save: Save,
}

#[derive(Subcommand)]
pub(crate) enum TaskCommand {
    /// Show a task's status
    Get(TaskId),
    /// Wait for a task's result, answering its questions
    Result {
        #[command(flatten)]
        task: TaskId,
        #[command(flatten)]
        save: Save,
    },
    /// List the tasks (2025-11-25 only)
    List,
    /// Cancel a task
    Cancel(TaskId),
}

#[derive(Args)]
pub(crate) struct TaskId {
    #[arg(allow_hyphen_values = true)]
    pub(crate) id: String,
}

#[derive(Args)]
pub(crate) struct Options {
    /// Print the server's JSON, and errors as JSON on standard error
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Speak only this revision, such as 2025-11-25
    #[arg(long, global = true, value_name = "REV")]
    pub(crate) protocol: Option<Revision>,
    /// Cancel a request after this long [default: 60 of silence]
    #[arg(long, global = true, value_name = "SECS", value_parser = seconds)]
    pub(crate) timeout: Option<Duration>,
    /// Fail if a result does not match its tool's output schema
    #[arg(long, global = true)]
    pub(crate) strict: bool,
    /// Show the wire and the server's logs on standard error
    #[arg(long, global = true)]
    pub(crate) trace: bool,
    /// Show the server's logs from this level up: debug, info, notice, warning, error, ...
    #[arg(long, global = true, value_name = "LEVEL", value_parser = log_level)]
    pub(crate) log_level: Option<LogLevel>,
    /// Add this to the request's `_meta`, as JSON if it is that. May be repeated
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = meta)]
    pub(crate) meta: Vec<(String, Value)>,
    /// Accept the next form with this content. May be repeated
    #[arg(long = "answer", global = true, value_name = "JSON", value_parser = answer)]
    pub(crate) answers: Vec<JsonObject>,
    /// Answer every sampling request with this text
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) sample_text: Option<String>,
}

impl Options {
    pub(crate) fn client(&self) -> ClientBuilder {
        let mut client = Client::builder("mcpctl", env!("CARGO_PKG_VERSION"));
        client = client.extension(&skills::SPEC);
        if let Some(revision) = self.protocol {
            client = client.revisions(revision);
        }
        if let Some(timeout) = self.timeout {
            client = client.timeout(timeout);
        }
        if self.strict {
            client = client.strict_output();
        }
        client
    }
}

fn explain_target(command: clap::Command) -> clap::Command {
    match command.get_name() {
        "completions" => command,
        _ => command.after_help(TARGET_HELP).mut_subcommands(explain_target),
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    let (key, value) = pair.ok_or("expected KEY=VALUE; a server's command goes after `--`")?;
    Ok((key.into(), value.into()))
}

fn meta(text: &str) -> Result<(String, Value), &'static str> {
    let (key, text) = pair(text)?;
    // A long id, or a version such as 1.10, would not survive as a number.
    let is_intact = |value: &Value| value.as_number().is_none_or(|it| it.to_string() == text);
    let value = text.parse().ok().filter(is_intact);
    Ok((key, value.unwrap_or(text.into())))
}

fn log_level(text: &str) -> Result<LogLevel, &'static str> {
    serde_json::from_value(text.into())
        .or(Err("expected debug, info, notice, warning, error, critical, alert or emergency"))
}

fn answer(text: &str) -> Result<JsonObject, String> {
    serde_json::from_str(text).map_err(|error| format!("expected a JSON object: {error}"))
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}
