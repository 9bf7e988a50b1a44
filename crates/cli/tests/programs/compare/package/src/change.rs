pub const COPIES: usize = 1;
pub const ROUNDS: u64 = 1000;
pub const WORKS: bool = true;
