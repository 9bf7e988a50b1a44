//! What `record` shares with its whole tree: the mailbox, the stock of memory, and commands.

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;

use crate::shared::handoff::{Lendable, Published};
use crate::shared::mailbox::Mailbox;
use crate::shared::stock::{Place, Stock};
use crate::sync::AtomicU64;
use crate::sync::Ordering::Relaxed;

struct Post<const CELLS: usize> {
    mailbox: Mailbox<CELLS, 1>,
    /// Touched with each cell, for loom to see a write that races with a read.
    shadows: [UnsafeCell<()>; CELLS],
}

// SAFETY: the cells hold nothing; they are there for loom to check the accesses to them.
unsafe impl<const CELLS: usize> Sync for Post<CELLS> {}

impl<const CELLS: usize> Post<CELLS> {
    fn new() -> Arc<Self> {
        let word = |_| AtomicU64::default();
        let mailbox = Mailbox {
            posted: AtomicU64::default(),
            states: std::array::from_fn(word),
            cells: std::array::from_fn(|index| [word(index)]),
        };
        Arc::new(Self { mailbox, shadows: std::array::from_fn(|_| UnsafeCell::new(())) })
    }

    fn shadow(&self, cell: &[AtomicU64; 1]) -> &UnsafeCell<()> {
        &self.shadows[self.mailbox.cells.iter().position(|known| std::ptr::eq(known, cell)).unwrap()]
    }

    fn post(&self, value: u64) -> bool {
        self.mailbox.post(|cell| self.shadow(cell).with_mut(|_| cell[0].store(value, Relaxed))).is_some()
    }

    fn take(&self) -> Vec<u64> {
        let mut values = Vec::new();
        self.mailbox.take(|cell| self.shadow(cell).with(|_| values.push(cell[0].load(Relaxed))));
        values
    }
}

/// Runs `first` and `second` on threads of their own, in every order.
fn race<S: Send + Sync + 'static, A: 'static, B: 'static>(
    shared: &Arc<S>,
    first: impl FnOnce(&S) -> A + 'static,
    second: impl FnOnce(&S) -> B + 'static,
) -> (A, B) {
    let (one, other) = (shared.clone(), shared.clone());
    let (first, second) = (thread::spawn(move || first(&one)), thread::spawn(move || second(&other)));
    (first.join().unwrap(), second.join().unwrap())
}

#[test]
fn a_notice_is_seen_whole() {
    loom::model(|| {
        // The number comes before the words are there, as when another poster's number vouches for it.
        let post = Post::<1>::new();
        let number = post.mailbox.next_number();
        let publish = move |post: &Post<1>| {
            post.shadows[0].with_mut(|_| post.mailbox.cells[0][0].store(7, Relaxed));
            post.mailbox.publish(0, number);
        };
        let ((), mut values) = race(&post, publish, Post::take);
        values.extend(post.take());
        assert_eq!(values, [7]);
    });
}

#[test]
fn a_cell_is_not_written_while_it_is_read() {
    loom::model(|| {
        let post = Post::<1>::new();
        assert!(post.post(1));
        let (mut values, is_posted) = race(&post, Post::take, |post| post.post(2));
        values.extend(post.take());
        assert_eq!(values, [1, 2][..1 + usize::from(is_posted)]);
    });
}

#[test]
fn a_notice_never_overtakes_its_cause() {
    loom::model(|| {
        let post = Post::<2>::new();
        let (are_posted, mut values) = race(&post, |post| post.post(1) && post.post(2), Post::take);
        values.extend(post.take());
        assert_eq!((are_posted, values), (true, vec![1, 2]));
    });
}

#[test]
fn a_poster_that_is_killed_holds_up_no_other() {
    loom::model(|| {
        let post = Post::<2>::new();
        let (is_claimed, is_posted) =
            race(&post, |post| post.mailbox.states.iter().any(Mailbox::<2, 1>::claim), |post| post.post(5));
        assert_eq!((is_claimed, is_posted, post.take()), (true, true, vec![5]));
    });
}

#[test]
fn no_piece_is_handed_out_twice() {
    loom::model(|| {
        let stock = Arc::new(Stock::<1, 1> {
            used: AtomicU64::default(),
            offers: [[Lendable(AtomicU64::default())]],
        });
        stock.used.store(10, Relaxed);
        stock.offer(1, &mut vec![3]);
        let offer_and_take = |stock: &Stock<1, 1>| {
            let mut free = vec![4];
            stock.offer(1, &mut free);
            free.extend(stock.take(1, 12));
            free
        };
        let (mut pieces, taken) = race(&stock, offer_and_take, |stock| stock.take(1, 12));
        pieces.extend(taken.into_iter().chain(std::iter::from_fn(|| stock.take(1, 12))));
        pieces.sort_unstable();
        assert_eq!(pieces, [3, 4, 10, 11]);
    });
}

#[test]
fn all_agree_on_where_a_piece_is() {
    loom::model(|| {
        let place = Arc::new(Place::default());
        let (first, second) =
            race(&place, |place| place.get_or_take(|| Some(1)), |place| place.get_or_take(|| Some(2)));
        assert_eq!([first, second], [place.get(); 2]);
    });
}

#[test]
fn commands_are_whole_when_their_place_is_seen() {
    loom::model(|| {
        let hub = Arc::new((Published(AtomicU64::default()), AtomicU64::default()));
        let give = |(place, text): &(Published, AtomicU64)| {
            text.store(7, Relaxed);
            place.set(1);
        };
        let ((), read) = race(&hub, give, |(place, text)| (place.get() == 1).then(|| text.load(Relaxed)));
        assert!(matches!(read, None | Some(7)));
    });
}
