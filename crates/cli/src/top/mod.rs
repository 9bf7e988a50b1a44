//! `ringtrace top`.
//!
//! One thread reads the trace (`feed`) and makes the tables of each second (`tables`). The other takes keys (`view`) and
//! draws (`draw`).

mod draw;
mod feed;
#[cfg(target_os = "linux")]
mod recorder;
mod tables;
mod view;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use ratatui::crossterm::event::{self, Event, KeyEventKind};

use self::feed::Feed;
use self::view::View;
#[cfg(target_os = "linux")]
use crate::record::{FLIGHT_FLAGS, RecordingArgs, hiding};

/// How long a key, or a new table, may wait.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtrace top --pid 4242
  ringtrace top --pid 4242 --patch --adaptive --alloc-sample 512K
  ringtrace record -o live.rtrace -- ./server &  ringtrace top live.rtrace

Keys: up and down select, Tab goes to the next table, Enter opens callers, s sorts,
/ filters, p pauses, q quits.")]
#[cfg_attr(target_os = "linux", command(mut_args = hiding(&[FLIGHT_FLAGS, &["heapshot", "locals"]])))]
pub struct Args {
    /// A trace, which may still be growing
    #[arg(value_name = "FILE", required_unless_present = "pid", conflicts_with = "pid")]
    #[cfg_attr(target_os = "linux", arg(conflicts_with = "RecordingArgs"))]
    file: Option<PathBuf>,
    /// Attach to a running process as `record --pid` does, and keep no trace
    #[arg(long)]
    pid: Option<u32>,
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    recording: RecordingArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        io::stdout().is_terminal(),
        "`top` needs a terminal; `ringtrace report` prints the same figures for a pipe"
    );
    match (args.pid, &args.file) {
        #[cfg(not(target_os = "linux"))]
        (Some(_), _) => return crate::linux_only::refuse(),
        #[cfg(target_os = "linux")]
        (Some(pid), _) => {
            let (recorder, mut feed) = recorder::Recorder::start(pid, &args.recording.to_options()?)?;
            let shown = take_over_screen(&mut feed);
            if let Some(failure) = recorder.stop()? {
                return Ok(failure);
            }
            shown?;
        }
        (None, file) => {
            take_over_screen(&mut Feed::of_file(file.as_deref().context("no trace was given")?)?)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn take_over_screen(feed: &mut Feed) -> anyhow::Result<()> {
    // First, so that a refusal is printed like any other error.
    let view = View::new(feed.first()?);
    let shown =
        ratatui::try_init().map_err(Into::into).and_then(|mut terminal| show(&mut terminal, feed, view));
    ratatui::restore();
    shown
}

fn show(terminal: &mut ratatui::DefaultTerminal, feed: &mut Feed, mut view: View) -> anyhow::Result<()> {
    loop {
        terminal.draw(|frame| draw::draw(frame, &view))?;
        loop {
            if let Some(tables) = feed.latest()? {
                view.update(tables);
                break;
            }
            match event::poll(LOOK_INTERVAL)?.then(event::read).transpose()? {
                Some(Event::Key(key)) if key.kind != KeyEventKind::Release && !view.press(key) => {
                    return Ok(());
                }
                Some(_) => break,
                None => {}
            }
        }
    }
}
