//! Pointer-rich data that both sides walk, change and grow.

use std::fmt::Write;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use myo_shim::{Arena, Box, HashMap, Result, Shareable, Shared, String, Vec};
use offload_engine::{Device, kernel};

use crate::{arena, device, shared};

#[derive(Debug, Shareable)]
enum Tree<T> {
    Leaf,
    Node(Box<(Tree<T>, T, Tree<T>)>),
}

impl<T: Shareable + Ord + Copy> Tree<T> {
    fn insert(&mut self, value: T, arena: Arena) -> Result<()> {
        match self {
            Self::Leaf => *self = Self::Node(Box::new_in((Self::Leaf, value, Self::Leaf), arena)?),
            Self::Node(node) if value < node.1 => node.0.insert(value, arena)?,
            Self::Node(node) => node.2.insert(value, arena)?,
        }
        Ok(())
    }

    fn in_order(&self) -> std::vec::Vec<T> {
        let Self::Node(node) = self else { return vec![] };
        [node.0.in_order(), vec![node.1], node.2.in_order()].concat()
    }
}

#[kernel]
fn plant(tree: Shared<Tree<u32>>, values: &[u32]) -> Result<std::vec::Vec<u32>> {
    let mut root = tree.write()?;
    values.iter().try_for_each(|&value| root.insert(value, tree.arena()))?;
    Ok(root.in_order())
}

#[test]
fn a_tree_grows_in_the_host_and_in_two_devices() {
    let (tree, mut values) = (shared(Tree::Leaf), (0..900).collect::<std::vec::Vec<_>>());
    fastrand::shuffle(&mut values);
    plant_body(tree.clone(), &values[..300]).unwrap();
    device().run(plant(tree.clone(), &values[300..600])).unwrap().unwrap();
    let seen = device().run(plant(tree.clone(), &values[600..])).unwrap().unwrap();
    values.sort();
    assert_eq!((&seen, &tree.read().unwrap().in_order()), (&values, &values));
}

#[derive(Debug, Shareable)]
struct Everything {
    text: String,
    numbers: Vec<u64>,
    nothings: Vec<()>,
    nothing: Box<()>,
    map: HashMap<String, Vec<u64>>,
    set: HashMap<(), ()>,
}

#[kernel]
fn empty(arena: Arena) -> Shared<Everything> {
    let everything = Everything {
        text: String::new_in(arena),
        numbers: Vec::with_capacity_in(0, arena).unwrap(),
        nothings: Vec::new_in(arena),
        nothing: Box::new_in((), arena).unwrap(),
        map: HashMap::new_in(arena),
        set: HashMap::new_in(arena),
    };
    Shared::new_in(everything, arena).unwrap()
}

#[kernel]
fn use_and_empty(everything: Shared<Everything>, way: u8) -> Result<std::string::String> {
    let (arena, it) = (everything.arena(), &mut *everything.write()?);
    let before = format!("{it:?} {:?} {:?}", it.map.get("key"), it.set.remove(&()));
    it.nothing = Box::new_in((), arena)?;
    it.map.reserve(0)?;
    if way > 0 {
        it.map.insert(String::from_str_in("key", arena)?, Vec::from_iter_in(0..9, arena)?)?;
        it.text.push('é').and(it.numbers.push(1)).and(it.nothings.push(()))?;
        assert_eq!(
            (it.text.pop(), it.numbers.drain(..).count(), it.nothings.pop()),
            (Some('é'), 1, Some(()))
        );
    }
    match way {
        1 => it.map.clear(),
        2 => it.map.retain(|_, _| false),
        _ => drop(it.map.remove("key")),
    }
    Ok(before)
}

#[test]
fn empty_containers_work_in_every_process_however_they_became_empty() {
    let (arena, devices) = (arena(), [device(), device()]);
    let expected = r#"Everything { text: "", numbers: [], nothings: [], nothing: (), map: {}, set: {} } None None"#;
    for everything in [empty_body(arena), devices[0].run(empty(arena)).unwrap()] {
        for way in 0..4 {
            for device in devices.iter().rev() {
                assert_eq!(
                    device.run(use_and_empty(everything.clone(), way)).unwrap().unwrap(),
                    expected
                );
            }
            assert_eq!(use_and_empty_body(everything.clone(), way).unwrap(), expected);
        }
    }
}

type Index = HashMap<String, u64>;

/// Checks the keys below `known`, and adds those up to `end`.
#[kernel]
fn extend_index(index: Shared<Index>, known: u64, end: u64) -> Result<()> {
    let mut map = index.write()?;
    assert!((0..known).all(|number| map.get(format!("key {number}").as_str()) == Some(&number)));
    for number in known..end {
        let mut key = String::new_in(index.arena());
        write!(key, "key {number}").unwrap();
        assert_eq!(map.insert(key, number)?, None);
    }
    Ok(())
}

#[test]
fn a_map_finds_the_keys_of_other_processes_through_every_rehash() {
    let (index, device) = (shared(Index::new_in(arena())), device());
    extend_index_body(index.clone(), 0, 1000).unwrap();
    device.run(extend_index(index.clone(), 1000, 5000)).unwrap().unwrap();
    extend_index_body(index.clone(), 5000, 5000).unwrap();
    assert_eq!(index.read().unwrap().values().sum::<u64>(), 4999 * 2500);
}

#[kernel]
fn count_up(numbers: Shared<Vec<u64>>, more: u64) -> Result<()> {
    let mut numbers = numbers.write()?;
    (0..more).try_for_each(|_| {
        let next = numbers.len() as u64;
        numbers.push(next)
    })
}

#[test]
fn a_vector_grows_from_small_blocks_to_large_on_either_side() {
    let (numbers, device) = (shared(Vec::new_in(arena())), device());
    for more in [1, 10, 1000, 100_000] {
        device.run(count_up(numbers.clone(), more)).unwrap().unwrap();
        count_up_body(numbers.clone(), more).unwrap();
    }
    assert!(numbers.read().unwrap().iter().copied().eq(0..202_022));
}

/// Counts its own drop.
#[derive(Shareable)]
struct Witness(Shared<AtomicU32>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.read().unwrap().fetch_add(1, Relaxed);
    }
}

static KEPT: std::sync::Mutex<std::vec::Vec<Shared<Witness>>> = std::sync::Mutex::new(vec![]);

#[kernel]
fn keep(witness: Shared<Witness>) -> Shared<Witness> {
    KEPT.lock().unwrap().push(witness.clone());
    witness
}

#[kernel]
fn let_go() {
    KEPT.lock().unwrap().clear();
}

#[test]
fn the_last_handle_drops_the_value_once_wherever_it_is() {
    let (drops, device) = (shared(AtomicU32::new(0)), device());
    let count = || drops.read().unwrap().load(Relaxed);
    let let_go = |device: &Device| device.run(let_go()).unwrap();

    let returned = device.run(keep(shared(Witness(drops.clone())))).unwrap();
    drop(device.run(keep(returned)).unwrap());
    assert_eq!(count(), 0);
    let_go(&device);
    assert_eq!(count(), 1);

    let (witness, stream) = (shared(Witness(drops.clone())), device.stream().unwrap());
    drop(stream.submit(keep(witness.clone())).unwrap());
    stream.synchronize().unwrap();
    let_go(&device);
    assert_eq!(count(), 1);
    drop(witness);
    assert_eq!(count(), 2);
}

#[test]
fn a_vector_behaves_as_the_standard_one_and_drops_each_item_once() {
    let (arena, mut model) = (arena(), std::vec::Vec::new());
    let mut ours = Vec::<Box<u32>>::new_in(arena);
    for number in 0..20_000_u32 {
        // An item that is dropped twice, or read after that, changes the value of a later one.
        let item = || Box::new_in(number, arena).unwrap();
        let [low, high] = [(); 2].map(|()| fastrand::usize(..=model.len()));
        match fastrand::u8(..40) {
            0 => assert!(
                ours.drain(low.min(high)..high).map(|it| *it).eq(model.drain(low.min(high)..high))
            ),
            1 => (_, _) = (ours.retain(|it| **it % 5 > 0), model.retain(|it| it % 5 > 0)),
            2 => (_, _) = (ours.truncate(low + high), model.truncate(low + high)),
            3..6 => assert_eq!(ours.pop().map(Box::into_inner), model.pop()),
            6..9 if low < model.len() => assert_eq!(*ours.remove(low), model.remove(low)),
            9..12 if low < model.len() => {
                assert_eq!(*ours.swap_remove(low), model.swap_remove(low))
            }
            12..24 => (_, _) = (ours.insert(low, item()).unwrap(), model.insert(low, number)),
            _ => (_, _) = (ours.push(item()).unwrap(), model.push(number)),
        }
        assert!(ours.iter().map(|it| &**it).eq(&model));
    }
    let mut bytes = Vec::from_iter_in(*b"abc", arena).unwrap();
    bytes.resize(2, 0).and_then(|()| bytes.resize(4, b'!')).unwrap();
    assert_eq!((&bytes[..], bytes.arena(), size_of::<Option<String>>()), (&b"ab!!"[..], arena, 24));
}

#[kernel]
fn gather(
    arena: Arena,
    parts: std::vec::Vec<Shared<u32>>,
) -> Result<Option<Shared<Vec<Shared<u32>>>>> {
    Shared::new_in(Vec::from_iter_in(parts, arena)?, arena).map(Some)
}

#[test]
fn handles_travel_inside_other_values_and_their_bytes_cannot_be_replayed_or_retyped() {
    let parts = vec![shared(1), shared(2)];
    let whole = device().run(gather(arena(), parts.clone())).unwrap().unwrap().unwrap();
    *whole.read().unwrap()[1].write().unwrap() += 5;
    assert_eq!(*parts[1].read().unwrap(), 7);

    let [first, second] = [(); 2].map(|()| postcard::to_stdvec(&parts[0]).unwrap());
    assert_eq!(postcard::from_bytes::<Shared<u32>>(&first).unwrap().as_ptr(), parts[0].as_ptr());
    assert!(postcard::from_bytes::<Shared<u32>>(&first).is_err());
    assert!(postcard::from_bytes::<Shared<f32>>(&second).is_err());
    assert!(postcard::from_bytes::<Shared<u32>>(&[0, 0]).is_err());
}
