//! Takes requests from this machine's browser, and from nobody else.

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};

use super::answers::answer;
use super::opened::{Asker, Opened};

/// Each may read the trace.
const MOST_ANSWERS_AT_ONCE: usize = 6;
const TEXT: &str = "text/plain; charset=utf-8";

pub struct Server {
    listener: TcpListener,
    port: u16,
    /// Every path begins with it, since other users of the machine can reach the port.
    secret: String,
}

impl Server {
    pub fn bind(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| anyhow!("cannot make a secret: {error}"))?;
        let secret = format!("{:032x}", u128::from_le_bytes(random));
        Ok(Self { port: listener.local_addr()?.port(), listener, secret })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.secret)
    }

    /// Returns only with an error.
    pub fn serve(self, opened: Arc<Opened>) -> Result<ExitCode> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().max_blocking_threads(MOST_ANSWERS_AT_ONCE).build()?.block_on(async {
            self.listener.set_nonblocking(true)?;
            let (listener, secret) =
                (tokio::net::TcpListener::from_std(self.listener)?, Arc::<str>::from(self.secret));
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    // Such as too many open connections, which will time out.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                _ = stream.set_nodelay(true);
                let (opened, secret) = (Arc::clone(&opened), Arc::clone(&secret));
                let service =
                    service_fn(move |request| respond(request, Arc::clone(&opened), Arc::clone(&secret)));
                tokio::spawn(
                    http1::Builder::new()
                        .timer(TokioTimer::new())
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        })
    }
}

/// A foreign name that resolves to this machine would let its pages read the answers. The port is free, for tunnels.
fn is_for_us(request: &Request<Incoming>) -> bool {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_ours = |it: &Authority| ["127.0.0.1", "localhost"].contains(&it.host());
    host.as_ref().is_some_and(is_ours) && request.uri().authority().is_none_or(is_ours)
}

/// Takes the same time wherever the two differ.
fn is_same(given: &str, secret: &str) -> bool {
    given.len() == secret.len()
        && given.bytes().zip(secret.bytes()).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
}

async fn respond(
    request: Request<Incoming>,
    opened: Arc<Opened>,
    secret: Arc<str>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let path = request.uri().path().strip_prefix('/').and_then(|path| path.split_once('/'));
    let (status, kind, body) = match path.filter(|(given, _)| is_same(given, &secret)) {
        _ if !is_for_us(&request) => {
            (StatusCode::FORBIDDEN, TEXT, "This server answers only to 127.0.0.1 and localhost.".into())
        }
        None => (StatusCode::FORBIDDEN, TEXT, "Use the whole URL that `ringtrace view` printed.".into()),
        _ if request.method() != Method::GET => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "Only GET is served.".into())
        }
        Some((_, "")) => (StatusCode::OK, "text/html; charset=utf-8", ringtrace_export::served_html().into()),
        Some((_, question)) => {
            let (question, query) =
                (question.to_owned(), request.uri().query().unwrap_or_default().to_owned());
            // If the browser gives up, this future is dropped with `_waiting`, and the work stops.
            let (_waiting, asker) = Asker::new();
            match tokio::task::spawn_blocking(move || answer(&opened, &question, &query, &asker)).await {
                Ok(Ok(Some(json))) => (StatusCode::OK, "application/json", json),
                Ok(Ok(None)) => (StatusCode::NOT_FOUND, TEXT, "There is no such page.".into()),
                Ok(Err(error)) => (StatusCode::BAD_REQUEST, TEXT, format!("{error:#}").into()),
                Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string().into()),
            }
        }
    };
    let mut response = Response::new(Full::<Bytes>::new(body));
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}
