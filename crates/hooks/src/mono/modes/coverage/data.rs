//! What coverage has found, free of Mono's pointers so that it outlives an unload.

use std::collections::BTreeMap;
use std::sync::Arc;

/// The line that compilers give to code with no place in the source.
const HIDDEN_LINE: u32 = 0x00fe_efee;

#[derive(Default)]
pub(super) struct Assembly {
    pub(super) name: String,
    pub(super) guid: String,
    pub(super) file: String,
    /// By token.
    pub(super) methods: BTreeMap<u32, Method>,
}

impl Assembly {
    /// The methods of each class, by the class's name.
    pub(super) fn classes(&self) -> BTreeMap<&str, Vec<&Method>> {
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for method in self.methods.values() {
            classes.entry(method.class.as_str()).or_default().push(method);
        }
        classes
    }
}

#[derive(Default)]
pub(super) struct Method {
    /// Such as `Ns.Box<T>`.
    pub(super) class: String,
    /// The same as metadata spells it, such as ``Ns.Box`1``.
    pub(super) metadata_class: String,
    /// Such as `Add (int,string)`.
    pub(super) name: String,
    /// By IL offset.
    pub(super) statements: BTreeMap<u32, Statement>,
    /// Whether the statements are those that the JIT counted, rather than those that the symbols list.
    pub(super) was_compiled: bool,
}

impl Method {
    /// Adds the counters of one compiled copy: an instantiation, or the copy of another domain.
    pub(super) fn add_counts(&mut self, statements: Vec<(u32, Statement)>) {
        if !std::mem::replace(&mut self.was_compiled, true) {
            self.statements.clear();
        }
        for (offset, statement) in statements {
            let count = statement.count;
            self.statements.entry(offset).and_modify(|known| known.count += count).or_insert(statement);
        }
    }

    /// Its statements that have a place in a source file.
    pub(super) fn placed_statements(&self) -> impl Iterator<Item = &Statement> {
        let is_placed = |statement: &&Statement| {
            !statement.file.is_empty() && statement.line != 0 && statement.line != HIDDEN_LINE
        };
        self.statements.values().filter(is_placed)
    }

    pub(super) fn has_run(&self) -> bool {
        self.statements.values().any(|statement| statement.count > 0)
    }
}

pub(super) struct Statement {
    pub(super) count: u64,
    /// Empty without symbols.
    pub(super) file: Arc<str>,
    pub(super) line: u32,
    pub(super) column: u32,
}

#[derive(Default)]
pub(super) struct Totals {
    pub(super) methods: usize,
    /// Methods whose every statement ran.
    pub(super) full: usize,
    /// Methods of which some statements ran and some did not.
    pub(super) partial: usize,
    pub(super) statements: usize,
    pub(super) statements_run: usize,
}

impl Totals {
    pub(super) fn of<'a>(methods: impl IntoIterator<Item = &'a Method>) -> Self {
        let mut totals = Self::default();
        for method in methods {
            let run = method.statements.values().filter(|statement| statement.count > 0).count();
            totals.methods += 1;
            totals.full += usize::from(run > 0 && run == method.statements.len());
            totals.partial += usize::from(run > 0 && run < method.statements.len());
            totals.statements += method.statements.len();
            totals.statements_run += run;
        }
        totals
    }
}
