//! `ringtrace top`.
//!
//! One thread reads the trace (`feed`) and makes the tables of each second (`tables`). The other takes keys (`view`) and
//! draws (`draw`).

mod draw;
mod feed;
mod tables;
mod view;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use ratatui::crossterm::event::{self, Event, KeyEventKind};

use self::feed::{Feed, Recorder};
use self::view::View;
use crate::record::RecordingArgs;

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
pub struct Args {
    /// A trace, which may still be growing
    #[arg(value_name = "FILE", required_unless_present = "pid", conflicts_with_all = ["pid", "RecordingArgs"])]
    file: Option<PathBuf>,
    /// Attach to a running process as `record --pid` does, and keep no trace
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    recording: RecordingArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        io::stdout().is_terminal(),
        "`top` needs a terminal; `ringtrace report` prints the same figures for a pipe"
    );
    let (recorder, mut feed) = match (args.pid, &args.file) {
        (Some(pid), _) => Recorder::start(pid, &args.recording.to_options()?)
            .map(|(recorder, feed)| (Some(recorder), feed))?,
        (None, file) => (None, Feed::of_file(file.as_deref().context("no trace was given")?)?),
    };
    // Before the screen is taken over, so that a refusal is printed like any other error.
    let shown = feed.first().and_then(|first| {
        let shown = ratatui::try_init()
            .map_err(Into::into)
            .and_then(|mut terminal| show(&mut terminal, &mut feed, View::new(first)));
        ratatui::restore();
        shown
    });
    match recorder.map(Recorder::stop).transpose()?.flatten() {
        Some(failure) => Ok(failure),
        None => shown.map(|()| ExitCode::SUCCESS),
    }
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
