//! `ringtrace aot pull`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use ringtrace_mono_formats::aot::{Profile, is_aotprofile};
use ringtrace_trace::options::parse_duration;

use super::files;

#[derive(clap::Args)]
pub struct Args {
    /// The `port=` of `--profile=ringtrace:aot` or `--profile=aot`, on 127.0.0.1
    port: u16,
    /// How long to wait for an answer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    output: files::Output,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, args.port));
    let timeout = args.timeout.max(Duration::from_millis(1));
    let mut stream = TcpStream::connect_timeout(&address, timeout).with_context(|| {
        format!(
            "cannot reach {address}; is a program running with --profile=ringtrace:aot,port={}?",
            args.port
        )
    })?;
    stream.set_read_timeout(Some(timeout))?;
    // Unlike `ctl`, this leaves the sending side open: `adb forward` would take its end for that of both.
    let answer = stream.write_all(b"save\n").and_then(|()| files::read_bytes(&stream));
    let answer = answer.map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            anyhow!("{address} did not answer within {timeout:?}")
        }
        _ => anyhow!("the connection to {address} failed: {error}"),
    })?;
    ensure!(
        is_aotprofile(&answer),
        "{address} did not answer `save` with a profile; is it the port of an aot profiler?"
    );
    args.output.write(&Profile::parse(&answer).with_context(|| format!("cannot read what {address} sent"))?)
}
