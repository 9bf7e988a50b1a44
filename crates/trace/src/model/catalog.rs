//! The tables behind the ids of a trace.

use std::collections::HashSet;

use super::{
    Class, ClassId, Counter, CounterId, Definition, Image, ImageId, Instance, InstanceId, Method, MethodId,
    Note, Patching, PatchingId, Process, ProcessId, Stack, StackId, Table, Thread, ThreadId,
};

/// The name of whatever has the id `NONE`.
const UNKNOWN: &str = "[unknown]";

macro_rules! catalog {
    ($($(#[$meta:meta])* $type:ident $id:ident $one:ident $all:ident $add:ident;)*) => {
        /// Everything that a trace has defined so far.
        ///
        /// It only grows, and an entry refers only to entries that were there before it. Every id
        /// in an event is defined by the time a [`Sink`](super::Sink) sees the event. Two ids may
        /// bear one name, as when two processes run the same program.
        #[derive(Clone, Debug)]
        pub struct Catalog {
            $($all: Vec<$type>,)*
            notes: Vec<Note>,
            /// Additions and updates in order, so that a writer can pick up where it left off.
            changes: Vec<(Table, u32)>,
        }

        impl Default for Catalog {
            fn default() -> Self {
                let mut catalog = Self {
                    $($all: vec![$type::default()],)*
                    notes: Vec::new(),
                    changes: Vec::new(),
                };
                catalog.methods[0].name = UNKNOWN.into();
                catalog.classes[0].name = UNKNOWN.into();
                catalog
            }
        }

        impl Catalog {
            $(
                #[doc = concat!("The ", stringify!($one), " with this id; a blank one for `NONE`.")]
                $(#[$meta])*
                #[inline]
                pub fn $one(&self, id: $id) -> &$type {
                    self.$all.get(id.index()).unwrap_or(&self.$all[0])
                }

                #[doc = concat!("All ", stringify!($all), ", in order of id.")]
                $(#[$meta])*
                pub fn $all(&self) -> impl ExactSizeIterator<Item = ($id, &$type)> {
                    let entries = self.$all.iter().enumerate().skip(1);
                    entries.map(|(index, entry)| ($id::from_index(index), entry))
                }

                #[doc(hidden)]
                pub fn $add(&mut self, entry: $type) -> $id {
                    let id = $id::from_index(self.$all.len());
                    self.$all.push(entry);
                    self.changes.push((Table::$type, id.0));
                    id
                }
            )*

            pub(crate) fn add(&mut self, definition: Definition) -> u32 {
                match definition {
                    $(Definition::$type(entry) => self.$add(entry).0,)*
                    Definition::Note(note) => {
                        self.add_note(note);
                        0
                    }
                }
            }

            /// The additions and updates after the first `seen`, each with its id.
            pub(crate) fn changes_since(&self, seen: usize) -> impl Iterator<Item = (u32, Definition)> {
                self.changes[seen..].iter().map(|&(table, id)| match table {
                    $(Table::$type => (id, self.$all[id as usize].clone().into()),)*
                    Table::Note => (0, self.notes[id as usize].clone().into()),
                })
            }
        }
    };
}

catalog! {
    Process ProcessId process processes add_process;
    Thread ThreadId thread threads add_thread;
    Image ImageId image images add_image;
    Class ClassId class classes add_class;
    #[doc(hidden)] Instance InstanceId instance instances add_instance;
    Method MethodId method methods add_method;
    #[doc(hidden)] Stack StackId stack stacks add_stack;
    Counter CounterId counter counters add_counter;
    #[doc(hidden)] Patching PatchingId patching patchings add_patching;
}

impl Catalog {
    /// The frames of a stack, innermost first, with inlined calls as frames of their own.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = MethodId> {
        let known = |id: StackId| (id != StackId::NONE).then(|| self.stack(id));
        std::iter::successors(known(stack), move |stack| known(stack.parent))
            .flat_map(|stack| self.inlined(stack.method))
    }

    /// A place in code, and then each place that it is inlined at, outwards.
    #[doc(hidden)]
    pub fn inlined(&self, place: MethodId) -> impl Iterator<Item = MethodId> {
        let outer = |&id: &MethodId| Some(self.method(id).inlined_into).filter(|&id| id != MethodId::NONE);
        std::iter::successors(Some(place), outer)
    }

    /// Messages about the trace: lost data, damage and advice.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    #[doc(hidden)]
    pub fn has_problems(&self) -> bool {
        self.notes.iter().any(|note| note.is_problem)
    }

    #[doc(hidden)]
    pub fn add_note(&mut self, note: Note) {
        self.changes.push((Table::Note, self.notes.len() as u32));
        self.notes.push(note);
    }

    /// Notes something that a reader should know, though nothing is lost.
    #[doc(hidden)]
    pub fn add_advice(&mut self, process: ProcessId, text: impl Into<String>) {
        self.add_note(Note { process, is_problem: false, text: text.into() });
    }

    /// Notes that data is lost or missing.
    #[doc(hidden)]
    pub fn add_problem(&mut self, process: ProcessId, text: impl Into<String>) {
        self.add_note(Note { process, is_problem: true, text: text.into() });
    }

    #[doc(hidden)]
    pub fn update_process(&mut self, id: ProcessId, update: impl FnOnce(&mut Process)) {
        if let Some(process) = self.processes.get_mut(id.index()).filter(|_| id.0 != 0) {
            update(process);
            self.changes.push((Table::Process, id.0));
        }
    }

    #[doc(hidden)]
    pub fn rename_thread(&mut self, id: ThreadId, name: &str) {
        if let Some(thread) = self.threads.get_mut(id.index())
            && id.0 != 0
            && thread.name != name
        {
            name.clone_into(&mut thread.name);
            self.changes.push((Table::Thread, id.0));
        }
    }

    /// Takes threads out, as if they had never been defined, so that a flight recorder stays bounded. No sink
    /// may have seen this catalog, since its revision goes back.
    #[doc(hidden)]
    pub fn remove_threads(&mut self, threads: &[ThreadId]) {
        let gone: HashSet<u32> = threads.iter().map(|thread| thread.0).collect();
        self.changes.retain(|(table, id)| *table != Table::Thread || !gone.contains(id));
    }

    /// Defines a thread under the id of one that was removed.
    #[doc(hidden)]
    pub fn put_thread(&mut self, id: ThreadId, thread: Thread) -> ThreadId {
        self.threads[id.index()] = thread;
        self.changes.push((Table::Thread, id.0));
        id
    }

    /// The bytes that it takes in a file, before compression.
    #[doc(hidden)]
    pub fn stored_size(&self) -> usize {
        let mut bytes = Vec::new();
        self.changes_since(0).for_each(|(id, definition)| definition.encode(id, &mut bytes));
        bytes.len()
    }

    /// A number that grows with every addition and update.
    #[doc(hidden)]
    pub fn revision(&self) -> usize {
        self.changes.len()
    }
}
