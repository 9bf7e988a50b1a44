//! `ringtrace ctl`: the client of a program's command server.

use std::io::{self, IsTerminal, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY: u64 = 256 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Commands:
  status               the events so far, and what is switched on
  on|off EVENTS        switch calls, alloc, sample or waits on or off
  filter [LIST]        replace the filter, as in `filter include=App.*,exclude=*:get_*`
  flush                write out what is recorded
  snapshot             write what the flight recorder holds, and print the file
  heapshot             take a heap snapshot (Mono)
  save, quit           print the AOT profile, or write it and stop (Mono's aot mode)

Example:
  ringtrace record --port 7777 --flight 16M -- ./server &
  ringtrace ctl 7777 snapshot")]
pub struct Args {
    /// What the program was given as `port=`
    port: u16,
    #[arg(required = true, value_name = "COMMAND", trailing_var_arg = true)]
    command: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reply = exchange(args.port, &args.command.join(" "))?;
    if let Some(why) = reply.strip_prefix(b"error: ") {
        bail!("{}", String::from_utf8_lossy(why).trim_end());
    }
    let is_text =
        str::from_utf8(&reply).is_ok_and(|text| !text.contains(|c: char| c.is_control() && c != '\n'));
    if !is_text && io::stdout().is_terminal() {
        bail!("the reply is {} bytes that are not text: send it to a file", reply.len());
    }
    io::stdout().write_all(&reply)?;
    Ok(ExitCode::SUCCESS)
}

/// Sends one command to a program on this machine, and gives the whole reply.
pub fn exchange(port: u16, command: &str) -> anyhow::Result<Vec<u8>> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).with_context(|| {
        format!("nothing listens on 127.0.0.1:{port}; was the program started with `port={port}`?")
    })?;
    let mut reply = Vec::new();
    let mut talk = || {
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.write_all(format!("{command}\n").as_bytes())?;
        socket.shutdown(Shutdown::Write)?;
        (&socket).take(MAX_REPLY + 1).read_to_end(&mut reply)
    };
    // Not as an `io::Error`, which would pass for our own closed output.
    match talk() {
        Ok(length) if length as u64 > MAX_REPLY => bail!("the reply is longer than {} MiB", MAX_REPLY >> 20),
        Ok(_) => Ok(reply),
        Err(error) => bail!("no reply from 127.0.0.1:{port}: {error}"),
    }
}
