//! Small numbers for methods, the same for all that share an image name and a name.

use std::collections::HashMap;

use ringtrace_trace::{Catalog, MethodId};

const UNSEEN: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(crate) struct Names {
    by_id: Vec<u32>,
    by_name: HashMap<(String, String), u32>,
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
        let number = *self.by_name.entry(name_and_image(catalog, id)).or_insert_with(|| {
            self.first_ids.push(id);
            self.first_ids.len() as u32 - 1
        });
        self.by_id.resize(self.by_id.len().max(id.index() + 1), UNSEEN);
        self.by_id[id.index()] = number;
        number
    }

    /// The number of the methods with this one's name and image, if they have one.
    pub(crate) fn find(&self, catalog: &Catalog, id: MethodId) -> Option<u32> {
        self.known(id).or_else(|| self.by_name.get(&name_and_image(catalog, id)).copied())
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
