//! One request to the hub, with its retries and redirects.

use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

const CONNECT_PATIENCE: Duration = Duration::from_secs(20);
/// A mirror may have to fetch the whole file itself before it answers.
const READ_PATIENCE: Duration = Duration::from_secs(300);
const REDIRECTS: usize = 10;
/// The seconds before each further try, unless the hub says how long to wait.
const WAITS: [u64; 5] = [1, 2, 4, 8, 8];
/// The hub counts requests over five minutes.
const LONGEST_WAIT: u64 = 300;

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) endpoint: String,
    pub(crate) token: Option<String>,
    /// For `http`, and for `https`.
    pub(crate) proxies: [Option<String>; 2],
    pub(crate) no_proxy: String,
}

pub(crate) struct Answer {
    pub(crate) body: Body,
    /// The commit that the revision stands for, and the name of the file's contents. A plain mirror gives neither.
    pub(crate) commit: Option<String>,
    pub(crate) etag: Option<String>,
}

pub(crate) enum Failure {
    /// The hub has said no, so a cached copy is not to be trusted either.
    Refused(String),
    Unreachable(String),
}

impl Client {
    pub(crate) fn get(&self, path: &str) -> Result<Answer, Failure> {
        let mut url = format!("{}/{path}", self.endpoint);
        let hub = origin(&url)?;
        let (mut commit, mut etag) = (None, None);
        for _ in 0..REDIRECTS {
            let here = origin(&url)?;
            let response = self.patiently(&url, here == hub)?;
            let header = |name| header(&response, name);
            if here == hub {
                commit = commit.or(header("x-repo-commit"));
                etag = etag
                    .or(header("x-linked-etag"))
                    .or(header("etag").filter(|_| response.status().is_success()));
            }
            url = match (response.status().as_u16(), header("location")) {
                (300..=399, Some(path)) if path.starts_with('/') => here + &path,
                (300..=399, Some(url)) => url,
                (200, _) if response.body().mime_type() == Some("text/html") => {
                    return Err(Failure::Unreachable(
                        "the answer was a web page; check HF_ENDPOINT and any proxy".into(),
                    ));
                }
                (200, _) => {
                    let etag =
                        etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"').into());
                    return Ok(Answer { body: response.into_body(), commit, etag });
                }
                (code @ (401 | 403 | 404), _) => {
                    return Err(Failure::Refused(format!(
                        "the hub answered {code}; check the name, and set HF_TOKEN if the model is private"
                    )));
                }
                (code, _) => return Err(Failure::Unreachable(format!("the hub answered {code}"))),
            };
        }
        Err(Failure::Unreachable("it is redirected too often".into()))
    }

    /// Tries again while the server is busy or failing. Only the hub itself gets the token.
    fn patiently(&self, url: &str, is_hub: bool) -> Result<Response<Body>, Failure> {
        // The system's roots, so that a company's own certificate is trusted.
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let config = Agent::config_builder().tls_config(tls).proxy(self.proxy(&uri(url)?)?);
        let config = config.max_redirects(0).http_status_as_error(false);
        let agent = config
            .timeout_connect(Some(CONNECT_PATIENCE))
            .timeout_per_read(Some(READ_PATIENCE))
            .build()
            .new_agent();
        let mut waits = WAITS.into_iter();
        loop {
            let mut request = agent.get(url);
            if let Some(token) = self.token.as_ref().filter(|_| is_hub) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let response =
                request.call().map_err(|cause| Failure::Unreachable(cause.to_string()))?;
            let may_pass = response.status() == 429 || response.status().is_server_error();
            let Some(usual) = waits.next().filter(|_| may_pass) else { return Ok(response) };
            let reset = || header(&response, "ratelimit")?.rsplit_once("t=")?.1.parse().ok();
            let asked = header(&response, "retry-after").and_then(|seconds| seconds.parse().ok());
            let asked = asked.or_else(|| reset().filter(|_| response.status() == 429));
            std::thread::sleep(Duration::from_secs(asked.unwrap_or(usual).min(LONGEST_WAIT)));
        }
    }

    fn proxy(&self, uri: &Uri) -> Result<Option<Proxy>, Failure> {
        let host = format!(".{}", uri.host().unwrap_or_default()).to_lowercase();
        let mut exempt = self
            .no_proxy
            .split(',')
            .map(|entry| entry.trim().trim_start_matches('.').to_lowercase());
        let is_exempt = exempt.any(|entry| entry == "*" || host.ends_with(&format!(".{entry}")));
        let proxy = self.proxies[usize::from(uri.scheme_str() == Some("https"))]
            .as_deref()
            .filter(|_| !is_exempt);
        proxy
            .map(Proxy::new)
            .transpose()
            .map_err(|cause| Failure::Unreachable(format!("the proxy cannot be used: {cause}")))
    }
}

fn header(response: &Response<Body>, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

fn uri(url: &str) -> Result<Uri, Failure> {
    url.parse().map_err(|cause| Failure::Unreachable(format!("it has a bad address: {cause}")))
}

fn origin(url: &str) -> Result<String, Failure> {
    let uri = uri(url)?;
    Ok(format!(
        "{}://{}",
        uri.scheme_str().unwrap_or_default(),
        uri.authority().map_or("", |own| own.as_str())
    ))
}
