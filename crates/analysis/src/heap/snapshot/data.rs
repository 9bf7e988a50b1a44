//! What is kept of a snapshot.

use serde::Serialize;

/// The objects of a managed heap after one collection.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Snapshot {
    /// Its place among its process's snapshots, from 1.
    pub number: usize,
    /// Its process.
    pub pid: u32,
    /// When it was taken, since the trace began.
    pub time_ns: u64,
    /// Objects.
    pub count: u64,
    /// Their bytes.
    pub bytes: u64,
    /// References from roots to objects.
    pub root_count: u64,
    /// Whether none of its events were lost.
    pub complete: bool,
    /// Whether `types` and `holders` were kept. The middle of a long series has only totals.
    pub detailed: bool,
    /// By type, most bytes first.
    pub types: Vec<TypeShare>,
    /// Roots, by what they alone keep alive, most first.
    pub holders: Vec<Holder>,
}

/// The objects of one type in a snapshot.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TypeShare {
    /// The type.
    pub name: String,
    /// Objects.
    pub count: u64,
    /// Their own bytes.
    pub bytes: u64,
    /// Those, and the bytes of whatever is reachable only through one of the objects.
    pub retained_bytes: u64,
    /// The change in `count` since the previous snapshot.
    pub count_change: i64,
    /// The change in `bytes`.
    pub bytes_change: i64,
    /// References to the objects straight from roots.
    pub root_count: u64,
    /// The types that refer to the objects, most references first.
    pub referrers: Vec<Referrer>,
    /// The shortest path among those of the root and the type of owner that hold most of the bytes.
    pub path: Option<RootPath>,
}

/// A type that refers to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Referrer {
    /// The type.
    pub name: String,
    /// References.
    pub count: u64,
}

/// A static field, or all the unnamed roots of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Holder {
    /// A field such as `Bus.Tick`, or a kind such as `[stack]`.
    pub name: String,
    /// The bytes that it keeps alive and no other root of its rank does. Static fields rank first.
    pub retained_bytes: u64,
}

/// Why an object is alive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RootPath {
    /// From the object outwards: each step is held by the next, and the last by the root.
    pub steps: Vec<Step>,
    /// How many steps next to the root are left out of a very long path.
    pub omitted_steps: u64,
    /// The name of a [`Holder`].
    pub root: String,
    /// How many objects of the type have this root and this type of owner.
    pub count: u64,
}

/// An object on a [`RootPath`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    /// Its type.
    #[serde(rename = "type")]
    pub class: String,
    /// Its field that holds the previous step; empty for the first step, elements and unknown fields.
    pub field: String,
}

/// What changed between two snapshots.
#[derive(Clone, Debug, Serialize)]
pub struct Growth {
    /// Their process.
    pub pid: u32,
    /// The number of one.
    pub from: usize,
    /// The number of the other.
    pub to: usize,
    /// The change in objects.
    pub count_change: i64,
    /// The change in bytes.
    pub bytes_change: i64,
    /// The types that changed, greatest growth first.
    pub types: Vec<TypeGrowth>,
}

/// How one type changed between two snapshots.
#[derive(Clone, Debug, Serialize)]
pub struct TypeGrowth {
    /// The type.
    pub name: String,
    /// The change in objects.
    pub count_change: i64,
    /// The change in bytes.
    pub bytes_change: i64,
    /// What holds them in the second snapshot.
    pub path: Option<RootPath>,
}
