//! The hub: the start of the pool, where `record` and all the processes of its tree meet.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::handoff::Published;
use super::mailbox::Mailbox;
use super::notice::{self, Notice};
use super::stock::Stock;
use super::text;
use crate::sys::pool::{Backing, Pool};
use crate::sys::{self, ANY_PAGE, Mapping};

/// Changes with the layout of anything in the pool. `record` and the program must agree on it.
pub const LAYOUT: u32 = 2;
const HUB_BYTES: usize = 128 << 10;
/// Room for the longest list of options.
const TEXT_BYTES: usize = 128 << 10;
const CELLS: usize = 240;
const WAIT_STEP: Duration = Duration::from_micros(500);

/// Plain fields are set before any program starts, or are hints and counts, so they are relaxed.
#[repr(C)]
struct Board {
    /// Proves that this memory is the hub. These two fields never move.
    secret: [AtomicU64; 2],
    layout: AtomicU32,
    /// The port that `record` takes commands on, or 0.
    port: AtomicU32,
    /// The kernel marks it when `record` dies.
    owner: AtomicU32,
    /// Set when `record` stops listening.
    is_over: AtomicU32,
    /// Set by `record` while it sleeps; a futex.
    is_asleep: CachePadded<AtomicU32>,
    lost_notices: AtomicU64,
    /// The place of the options, as text, for a process whose environment has lost them.
    options: AtomicU64,
    /// The place of the latest commands, as text.
    commands: CachePadded<Published>,
    stock: Stock<31, 8>,
    mailbox: Mailbox<CELLS, { notice::WORDS }>,
    /// Set while a command has samples switched off. A signal handler can read it, and could obey no command.
    are_samples_off: AtomicU32,
}

/// This process's view of the hub, and through it of the pool.
#[derive(Debug)]
pub struct Hub {
    pool: Pool,
    board: Mapping,
}

fn words_of(secret: u128) -> [u64; 2] {
    [secret as u64, (secret >> 64) as u64]
}

/// What the programs of the tree do with it.
impl Hub {
    fn map(pool: Pool) -> io::Result<Self> {
        Ok(Self { board: pool.map(0, HUB_BYTES)?, pool })
    }

    /// The hub in `pool`, if it has the secret. Nothing is written before that is known.
    pub(crate) fn join(pool: Pool, secret: u128) -> Option<Self> {
        let hub = Self::map(pool).ok()?;
        let is_ours = hub.board().secret.each_ref().map(|word| word.load(Relaxed)) == words_of(secret);
        (is_ours && hub.board().layout.load(Relaxed) == LAYOUT).then_some(hub)
    }

    /// Makes this the view of another hub, at the same addresses: a late hook may still be reading it.
    pub(crate) fn become_other(&self, Self { pool, board }: Self) -> io::Result<()> {
        // SAFETY: a board is atomics.
        unsafe { board.replace(self.board.bytes()) }.and_then(|()| self.pool.become_other(pool))
    }

    /// Lets go of the pool. What is left looks like the hub of a `record` that has ended.
    pub(crate) fn leave(&self) -> io::Result<()> {
        let ended = Self { pool: Pool::none()?, board: Mapping::private(HUB_BYTES)? };
        ended.close();
        self.become_other(ended)
    }

    /// Whether anyone wants samples now.
    pub fn wants_samples(&self) -> bool {
        self.board().are_samples_off.load(Relaxed) == 0 && self.board().is_over.load(Relaxed) == 0
    }

    fn board(&self) -> &Board {
        const { assert!(size_of::<Board>() <= HUB_BYTES) };
        // SAFETY: a board is atomics, which are valid with any content, and it fits in the mapping.
        unsafe { &*self.board.bytes().cast() }
    }

    /// Reserves a zeroed piece, and gives its place.
    pub(super) fn take_piece(&self, size: usize) -> Option<u64> {
        // In a small pool, large rings leave half of it for new threads and processes.
        let limit = if size > 1 << 20 { self.pool.size() / 2 } else { self.pool.size() };
        self.board().stock.take(size.max(ANY_PAGE) as u64, limit)
    }

    pub(super) fn map_piece(&self, place: u64, size: usize) -> io::Result<Mapping> {
        if place < HUB_BYTES as u64 {
            Err(io::ErrorKind::InvalidData.into())
        } else {
            self.pool.map(place, size)
        }
    }

    /// Sends `record` a notice. If the mailbox is full it waits, unless `may_wait` is false: the notice is
    /// then counted as lost. It allocates nothing and takes no lock.
    pub(crate) fn post(&self, notice: &Notice<'_>, may_wait: bool) -> bool {
        let board = self.board();
        while self.is_listening() {
            let cell = board.mailbox.post(|words| notice.write(words));
            if cell.is_none_or(|cell| cell >= CELLS / 4) {
                self.wake();
            }
            if cell.is_some() {
                return true;
            } else if !may_wait {
                board.lost_notices.fetch_add(1, Relaxed);
                break;
            }
            sys::futex_wait(&board.is_over, 0, WAIT_STEP);
        }
        false
    }

    /// Leaves a notice that can be done without, unless half the mailbox is taken. It makes no system call.
    pub(crate) fn offer(&self, notice: &Notice<'_>) {
        self.board().mailbox.post_within(CELLS / 2, |words| notice.write(words));
    }

    /// Cuts `record`'s sleep short. A missed wake only costs the rest of that sleep.
    pub fn wake(&self) {
        if self.board().is_asleep.swap(0, SeqCst) != 0 {
            sys::futex_wake(&self.board().is_asleep);
        }
    }

    /// Whether `record` has ended without saying so.
    pub(crate) fn is_orphaned(&self) -> bool {
        self.board().is_over.load(Relaxed) == 0 && sys::has_owner_died(&self.board().owner)
    }

    pub(crate) fn is_listening(&self) -> bool {
        self.board().is_over.load(Relaxed) == 0 && !self.is_orphaned()
    }

    pub(crate) fn port(&self) -> Option<u16> {
        Some(self.board().port.load(Relaxed) as u16).filter(|&port| port != 0)
    }

    pub(crate) fn options(&self) -> Option<String> {
        self.with_text(self.board().options.load(Relaxed), text::load_string).ok()
    }

    /// A number that changes with each command; 0 before the first.
    #[inline]
    pub(crate) fn commands_version(&self) -> u64 {
        self.board().commands.get()
    }

    /// Where that number is.
    pub(crate) fn commands_word(&self) -> &AtomicU64 {
        &self.board().commands.0
    }

    pub(crate) fn read_commands(&self, version: u64) -> Option<String> {
        self.with_text(version, text::load_string).ok()
    }

    fn with_text<T>(&self, place: u64, work: impl FnOnce(&[AtomicU64]) -> T) -> io::Result<T> {
        let piece = self.map_piece(place, TEXT_BYTES)?;
        // SAFETY: atomics are valid with any content, and these fill the mapping, which outlives the call.
        Ok(work(unsafe { std::slice::from_raw_parts(piece.bytes().cast(), TEXT_BYTES / 8) }))
    }
}

/// What `record` does with it.
impl Hub {
    /// Makes a pool with a hub in it. The processes learn that `record` is gone when this thread ends.
    pub fn create(secret: u128, port: Option<u16>, options: &str) -> io::Result<(&'static Self, Backing)> {
        let (pool, backing) = Pool::create()?;
        let hub = &*Box::leak(Box::new(Self::map(pool)?));
        let board = hub.board();
        board.secret.iter().zip(words_of(secret)).for_each(|(word, value)| word.store(value, Relaxed));
        board.layout.store(LAYOUT, Relaxed);
        board.port.store(port.unwrap_or(0).into(), Relaxed);
        board.stock.used.store(HUB_BYTES as u64, Relaxed);
        board.options.store(hub.write_text(options)?, Relaxed);
        sys::own_until_death(&board.owner);
        Ok((hub, backing))
    }

    /// The notices that are waiting, oldest first.
    pub fn take_notices(&self) -> Vec<Notice<'static>> {
        let mut notices = Vec::new();
        self.board().mailbox.take(|words| notices.extend(Notice::read(words)));
        notices
    }

    /// How many notices found the mailbox full and could not wait.
    pub fn lost_notices(&self) -> u64 {
        self.board().lost_notices.load(Relaxed)
    }

    /// Offers free pieces of one size to the processes, and leaves in `places` those that must wait.
    pub fn offer_pieces(&self, size: usize, places: &mut Vec<u64>) {
        self.board().stock.offer(size as u64, places);
    }

    /// Shows every process the commands so far, which it obeys before its next event.
    pub fn publish_commands(&self, commands: &str) -> io::Result<()> {
        self.write_text(commands).map(|place| self.board().commands.set(place))
    }

    /// Switches every sampler's output on or off.
    pub fn set_samples(&self, on: bool) {
        self.board().are_samples_off.store((!on).into(), Relaxed);
    }

    fn write_text(&self, text: &str) -> io::Result<u64> {
        let place = self.take_piece(TEXT_BYTES).ok_or(io::ErrorKind::OutOfMemory)?;
        // The rest is zeros already, and stays out of memory.
        self.with_text(place, |words| {
            text::store(&words[..words.len().min(text.len() / 8 + 1)], text.as_bytes())
        })?;
        Ok(place)
    }

    /// Call before looking for work.
    pub fn prepare_to_sleep(&self) {
        // A full barrier, which pairs with the one in `wake`: the look for work comes after it.
        self.board().is_asleep.swap(1, SeqCst);
    }

    /// Sleeps, unless someone has called since `prepare_to_sleep`.
    pub fn sleep(&self, timeout: Duration) {
        sys::futex_wait(&self.board().is_asleep, 1, timeout);
    }

    /// Tells the processes that are left that nobody reads any more.
    pub fn close(&self) {
        self.board().is_over.store(1, Relaxed);
    }
}
