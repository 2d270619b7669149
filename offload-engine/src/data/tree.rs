//! An ordered map of addresses: a B+ tree that stays quick when it outgrows the cache.
//!
//! The standard library's tree keeps values among its keys and branches on each comparison, so its
//! misses come one after another. Here keys lie apart, and a search fetches a node's all at once.
//!
//! Invariants:
//! - A branch's key is the least key of that child, and unused keys are [`UNUSED`].
//! - No node is full, and only a root that is a leaf is empty.
//! - Nodes are reused but never merged, so memory follows the peak.

/// The keys in a line of the cache.
const LINE: usize = 8;
const WIDTH: usize = 8 * LINE;
/// No key, since no range starts at the last address.
const UNUSED: usize = usize::MAX;

#[derive(Debug)]
#[repr(align(64))]
struct Keys([usize; WIDTH]);

/// All the leaves, or all the branches. A branch's items are the numbers of its children.
#[derive(Debug, Default)]
struct Nodes<Item> {
    keys: Vec<Keys>,
    items: Vec<[Item; WIDTH]>,
    free: Vec<usize>,
}

impl<Item: Default> Nodes<Item> {
    fn add(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| {
            self.keys.push(Keys([UNUSED; WIDTH]));
            self.items.push(std::array::from_fn(|_| Item::default()));
            self.keys.len() - 1
        })
    }

    /// How many of the node's keys are less than `key`.
    #[inline]
    fn rank(&self, node: usize, key: usize) -> usize {
        let lines = self.keys[node].0.as_chunks::<LINE>().0;
        let line = lines[..lines.len() - 1].iter().filter(|it| it[LINE - 1] < key).count();
        // The node is not full, so some key in that line is not less.
        let halve = |rank, half| rank + half * usize::from(lines[line][rank + half - 1] < key);
        line * LINE + [4, 2, 1].into_iter().fold(0, halve)
    }

    #[inline]
    fn len(&self, node: usize) -> usize {
        self.rank(node, UNUSED)
    }

    /// Returns the node's new upper half, if that has filled it.
    #[inline]
    fn insert(&mut self, node: usize, key: usize, item: Item) -> Option<usize> {
        let (place, length) = (self.rank(node, key), self.len(node));
        (self.keys[node].0[length], self.items[node][length]) = (key, item);
        if place < length {
            self.keys[node].0[place..=length].rotate_right(1);
            self.items[node][place..=length].rotate_right(1);
        }
        (length + 1 == WIDTH).then(|| self.split(node))
    }

    #[inline]
    fn remove(&mut self, node: usize, place: usize) -> Item {
        let last = self.len(node) - 1;
        if place < last {
            self.keys[node].0[place..=last].rotate_left(1);
            self.items[node][place..=last].rotate_left(1);
        }
        self.take(node, last).1
    }

    fn split(&mut self, node: usize) -> usize {
        let upper = self.add();
        for (to, from) in (WIDTH / 2..WIDTH).enumerate() {
            (self.keys[upper].0[to], self.items[upper][to]) = self.take(node, from);
        }
        upper
    }

    #[inline]
    fn take(&mut self, node: usize, place: usize) -> (usize, Item) {
        let key = std::mem::replace(&mut self.keys[node].0[place], UNUSED);
        (key, std::mem::take(&mut self.items[node][place]))
    }
}

#[derive(Clone, Copy, Debug)]
struct Subtree {
    node: usize,
    /// Zero for a leaf.
    height: usize,
}

#[derive(Debug)]
pub(super) struct Tree<Value> {
    leaves: Nodes<Option<Value>>,
    branches: Nodes<usize>,
    root: Subtree,
}

impl<Value> Tree<Value> {
    pub(super) fn new() -> Self {
        let mut leaves = Nodes::default();
        let root = Subtree { node: leaves.add(), height: 0 };
        Self { leaves, branches: Nodes::default(), root }
    }

    #[inline]
    fn child(&self, Subtree { node, height }: Subtree, place: usize) -> Subtree {
        Subtree { node: self.branches.items[node][place], height: height - 1 }
    }

    #[inline]
    fn least(&self, Subtree { node, height }: Subtree) -> usize {
        (if height == 0 { &self.leaves.keys } else { &self.branches.keys })[node].0[0]
    }

    /// The leaf and the place of the greatest key that is less than `limit`.
    #[inline(always)]
    fn locate(&self, limit: usize) -> Option<(usize, usize)> {
        let mut at = self.root;
        while at.height > 0 {
            at = self.child(at, self.branches.rank(at.node, limit).checked_sub(1)?);
        }
        // This starts the walk to the values' page, which so overlaps the wait for the keys.
        std::hint::black_box(self.leaves.items[at.node][WIDTH / 3].is_some());
        Some((at.node, self.leaves.rank(at.node, limit).checked_sub(1)?))
    }

    /// The last entry whose key is less than `limit`.
    #[inline]
    pub(super) fn before(&self, limit: usize) -> Option<(usize, &Value)> {
        let (leaf, place) = self.locate(limit)?;
        Some((self.leaves.keys[leaf].0[place], self.leaves.items[leaf][place].as_ref()?))
    }

    #[inline]
    pub(super) fn before_mut(&mut self, limit: usize) -> Option<(usize, &mut Value)> {
        let (leaf, place) = self.locate(limit)?;
        Some((self.leaves.keys[leaf].0[place], self.leaves.items[leaf][place].as_mut()?))
    }

    /// The first entry whose key is `least` or more.
    pub(super) fn first_from(&self, least: usize) -> Option<(usize, &Value)> {
        let (mut at, mut next) = (self.root, UNUSED);
        while at.height > 0 {
            let rank = self.branches.rank(at.node, least);
            next = next.min(self.branches.keys[at.node].0[rank]);
            at = self.child(at, rank.saturating_sub(1));
        }
        next = next.min(self.leaves.keys[at.node].0[self.leaves.rank(at.node, least)]);
        self.before(next.checked_add(1)?)
    }

    /// Adds a key that is not there.
    #[inline]
    pub(super) fn insert(&mut self, key: usize, value: Value) {
        if let Some(upper) = self.insert_into(self.root, key, value) {
            let root = Subtree { node: self.branches.add(), height: self.root.height + 1 };
            for half in [self.root, upper] {
                self.branches.insert(root.node, self.least(half), half.node);
            }
            self.root = root;
        }
    }

    /// Returns the upper half, if `at` has been split.
    fn insert_into(&mut self, at: Subtree, key: usize, value: Value) -> Option<Subtree> {
        let node = if at.height == 0 {
            self.leaves.insert(at.node, key, Some(value))
        } else {
            let place = self.branches.rank(at.node, key).saturating_sub(1);
            let least = &mut self.branches.keys[at.node].0[place];
            *least = key.min(*least);
            let upper = self.insert_into(self.child(at, place), key, value)?;
            self.branches.insert(at.node, self.least(upper), upper.node)
        }?;
        Some(Subtree { node, ..at })
    }

    #[inline]
    pub(super) fn remove(&mut self, key: usize) -> Option<Value> {
        let value = self.remove_from(self.root, key.checked_add(1)?)?;
        while self.root.height > 0 && self.branches.len(self.root.node) == 1 {
            self.branches.free.push(self.root.node);
            (_, self.root.node) = self.branches.take(self.root.node, 0);
            self.root.height -= 1;
        }
        Some(value)
    }

    /// Takes out the key just before `limit`.
    fn remove_from(&mut self, at: Subtree, limit: usize) -> Option<Value> {
        if at.height == 0 {
            let place = self.leaves.rank(at.node, limit).checked_sub(1)?;
            let is_there = self.leaves.keys[at.node].0[place] == limit - 1;
            return is_there.then(|| self.leaves.remove(at.node, place))?;
        }
        let place = self.branches.rank(at.node, limit).checked_sub(1)?;
        let child = self.child(at, place);
        let value = self.remove_from(child, limit)?;
        match self.least(child) {
            UNUSED => {
                self.branches.remove(at.node, place);
                let free =
                    if child.height == 0 { &mut self.leaves.free } else { &mut self.branches.free };
                free.push(child.node);
            }
            least => self.branches.keys[at.node].0[place] = least,
        }
        Some(value)
    }
}

#[test]
fn agrees_with_the_standard_librarys_tree_as_it_grows_and_shrinks() {
    let (mut tree, mut model) = (Tree::new(), std::collections::BTreeMap::new());
    let mut random = fastrand::Rng::with_seed(1);
    // In the last round of each three, it is emptied.
    for percent_added in [90, 30, 0, 70, 50, 0] {
        for step in 0..20_000 {
            let key =
                if percent_added == 0 { step * 7919 % 20_000 } else { random.usize(..20_000) };
            if random.u8(..100) >= percent_added {
                assert_eq!(tree.remove(key), model.remove(&key));
            } else if model.insert(key, !key).is_none() {
                tree.insert(key, !key);
            }
            let (probe, copied) =
                (random.usize(..20_001), |(key, value): (&usize, _)| (*key, value));
            assert_eq!(tree.before(probe), model.range(..probe).next_back().map(copied));
            assert_eq!(tree.first_from(probe), model.range(probe..).next().map(copied));
        }
    }
    assert!(tree.branches.keys.len() > 2, "it never had two levels of branches");
    let in_use = |made: usize, free: &[usize]| made - free.len();
    assert_eq!(in_use(tree.leaves.keys.len(), &tree.leaves.free), 1);
    assert_eq!(in_use(tree.branches.keys.len(), &tree.branches.free), 0);
}
