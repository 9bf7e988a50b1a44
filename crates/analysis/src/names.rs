//! Small numbers for methods, the same for all that share an image name and a name. Native functions that one build has
//! in different source files are told apart.

use std::collections::HashMap;

use ringtrace_trace::{Catalog, Method, MethodId, MethodKind};

const UNSEEN: u32 = u32::MAX;

/// One of the functions that bear a name.
#[derive(Debug)]
struct Namesake {
    number: u32,
    /// A method of it that says where it begins, if there is one.
    id: MethodId,
}

/// The file in which a native function begins; empty if that is not known.
fn home(method: &Method) -> &str {
    if method.kind == MethodKind::Function { &method.file } else { &method.home_file }
}

/// Which of `namesakes` a method belongs to.
fn choose(catalog: &Catalog, namesakes: &[Namesake], id: MethodId) -> Option<usize> {
    let (method, others) = (catalog.method(id), || namesakes.iter().map(|it| catalog.method(it.id)));
    let build = |method: &Method| &catalog.image(method.image).build_id;
    let file = if home(method).is_empty() { &method.file } else { home(method) };
    let is_another =
        |other: &Method| !home(method).is_empty() && !home(other).is_empty() && build(other) == build(method);
    others().position(|other| home(other) == file).or_else(|| others().position(|other| !is_another(other)))
}

#[derive(Debug, Default)]
pub(crate) struct Names {
    by_id: Vec<u32>,
    by_name: HashMap<(String, String), Vec<Namesake>>,
    first_ids: Vec<MethodId>,
}

impl Names {
    /// The method's number, if it has been given one.
    #[inline(always)]
    pub(crate) fn known(&self, id: MethodId) -> Option<u32> {
        self.by_id.get(id.index()).copied().filter(|&number| number != UNSEEN)
    }

    /// The method's number. They count up from 0 in order of first use.
    #[inline]
    pub(crate) fn number(&mut self, catalog: &Catalog, id: MethodId) -> u32 {
        self.known(id).unwrap_or_else(|| self.learn(catalog, id))
    }

    #[cold]
    fn learn(&mut self, catalog: &Catalog, id: MethodId) -> u32 {
        let namesakes = self.by_name.entry(name_and_image(catalog, id)).or_default();
        let index = choose(catalog, namesakes, id).unwrap_or_else(|| {
            namesakes.push(Namesake { number: self.first_ids.len() as u32, id });
            self.first_ids.push(id);
            namesakes.len() - 1
        });
        let Namesake { number, id: known } = &mut namesakes[index];
        if home(catalog.method(*known)).is_empty() {
            *known = id;
        }
        let number = *number;
        self.by_id.resize(self.by_id.len().max(id.index() + 1), UNSEEN);
        self.by_id[id.index()] = number;
        number
    }

    /// The number of the methods with this one's name and image, if they have one.
    pub(crate) fn find(&self, catalog: &Catalog, id: MethodId) -> Option<u32> {
        self.known(id).or_else(|| {
            let namesakes = self.by_name.get(&name_and_image(catalog, id))?;
            Some(namesakes[choose(catalog, namesakes, id)?].number)
        })
    }

    /// One of the methods that bear this number.
    pub(crate) fn id(&self, number: u32) -> MethodId {
        self.first_ids[number as usize]
    }

    pub(crate) fn len(&self) -> usize {
        self.first_ids.len()
    }
}

pub(crate) fn name_and_image(catalog: &Catalog, id: MethodId) -> (String, String) {
    let method = catalog.method(id);
    (method.name.clone(), catalog.image(method.image).name.clone())
}

/// Sorts `items`, and gives the new place of each old index.
pub(crate) fn sort_and_renumber<T>(
    items: &mut Vec<T>,
    order: impl Fn(&T, &T) -> std::cmp::Ordering,
) -> Vec<u32> {
    let mut numbered: Vec<_> = std::mem::take(items).into_iter().enumerate().collect();
    numbered.sort_by(|a, b| order(&a.1, &b.1));
    let mut places = vec![0; numbered.len()];
    for (place, (old, item)) in numbered.into_iter().enumerate() {
        places[old] = place as u32;
        items.push(item);
    }
    places
}
