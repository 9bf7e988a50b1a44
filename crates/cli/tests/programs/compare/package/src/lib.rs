use std::hint::black_box;

pub mod change;

#[inline(never)]
pub fn label(order: u32) {
    for _ in 0..black_box(change::COPIES) {
        black_box(Box::new(order));
    }
}

#[inline(never)]
pub fn checksum() -> u64 {
    let (mut sum, mut round) = (1u64, black_box(change::ROUNDS));
    while round > 0 {
        (sum, round) = (sum.wrapping_mul(sum) ^ round, round - 1);
    }
    sum
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::mpsc;

    #[test]
    fn labels() {
        (0..100).for_each(super::label);
    }

    /// Its calls and allocations differ from run to run.
    #[test]
    fn races() {
        let (sender, receiver) = mpsc::channel();
        std::thread::scope(|scope| {
            for worker in 0..3 {
                let sender = sender.clone();
                scope.spawn(move || (0..100).for_each(|index| sender.send(format!("{worker} {index}")).unwrap()));
            }
            drop(sender);
            assert_eq!(receiver.into_iter().collect::<HashSet<_>>().len(), 300);
        });
    }

    #[test]
    fn works() {
        assert!(super::change::WORKS && std::path::Path::new("src/change.rs").exists());
    }

    #[test]
    #[ignore]
    fn ignored() {
        panic!();
    }
}
