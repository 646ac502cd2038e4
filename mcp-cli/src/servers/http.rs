//! `--header` and `--root-certificate`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use mcp_tokio::{
    HostConfig, HttpTarget,
    http::{HeaderName, HeaderValue},
};

use crate::exit::Failure;

/// What the command line adds to an HTTP server.
#[derive(Clone)]
pub(super) struct Http {
    headers: Vec<(String, String)>,
    roots: Vec<String>,
}

impl Http {
    pub(super) fn new(headers: &[String], roots: &[PathBuf]) -> Result<Self, Failure> {
        Ok(Self {
            headers: headers.iter().map(|line| header(line)).collect::<Result<_, _>>()?,
            roots: roots.iter().map(|path| certificates(path)).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn add_to(&self, target: HttpTarget) -> HttpTarget {
        let target = self.headers.iter().fold(target, |it, (name, value)| it.header(name, value));
        self.roots.iter().fold(target, |it, pem| it.root_certificates(pem.as_str()))
    }

    pub(super) fn add_to_all(&self, config: HostConfig) -> HostConfig {
        let config = self.headers.iter().fold(config, |it, (name, value)| it.header(name, value));
        self.roots.iter().fold(config, |it, pem| it.root_certificates(pem.as_str()))
    }
}

/// Not a clap parser, whose error would repeat a secret.
fn header(line: &str) -> Result<(String, String), Failure> {
    let header =
        line.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()));
    let is_valid = |(name, value): &(String, String)| {
        HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
    };
    header.filter(is_valid).ok_or(Failure::usage("--header must look like 'Name: value'"))
}

fn certificates(path: &Path) -> Result<String, Failure> {
    let fail = |why: &str| Failure::usage(format!("--root-certificate {}: {why}", path.display()));
    let bytes = fs::read(path).map_err(|error| fail(&error.to_string()))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if !text.contains("-----BEGIN CERTIFICATE-----") {
        return Err(fail("it has no `BEGIN CERTIFICATE`; export it as PEM (Base-64 X.509)"));
    }
    Ok(text.into_owned())
}
