//! Shortest paths on a road map that the host builds and a device extends, all in place.
//!
//! ```sh
//! cargo run --release -p myo-shim --example routes
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Instant;

use myo_shim::{Arena, Error, HashMap, Heap, Result, Shareable, Shared, String, Vec};
use offload_engine::{Device, kernel};

const SIDE: usize = 300;

#[derive(Shareable)]
struct Town {
    name: String,
    /// Where each road leads, and how many minutes it takes.
    roads: Vec<(usize, u32)>,
    /// From the last search: the minutes to get here, and the town before.
    best: Option<(u32, usize)>,
}

#[derive(Shareable)]
struct Atlas {
    towns: Vec<Town>,
    by_name: HashMap<String, usize>,
}

impl Atlas {
    fn add_town(&mut self, name: &str) -> Result<usize> {
        let (arena, index) = (self.towns.arena(), self.towns.len());
        let town =
            Town { name: String::from_str_in(name, arena)?, roads: Vec::new_in(arena), best: None };
        self.towns.push(town)?;
        self.by_name.insert(String::from_str_in(name, arena)?, index)?;
        Ok(index)
    }

    fn add_road(&mut self, from: usize, to: usize, minutes: u32) -> Result<()> {
        self.towns[from].roads.push((to, minutes))?;
        self.towns[to].roads.push((from, minutes))
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.by_name.get(name).copied().ok_or_else(|| Error::Invalid(format!("no town is {name}")))
    }
}

/// A square of towns, each with a road of random length to its neighbours.
fn survey(arena: Arena) -> Result<Shared<Atlas>> {
    let (_building, mut random) = (arena.acquire()?, fastrand::Rng::with_seed(1));
    let mut atlas = Atlas { towns: Vec::new_in(arena), by_name: HashMap::new_in(arena) };
    for (row, column) in (0..SIDE).flat_map(|row| (0..SIDE).map(move |column| (row, column))) {
        let town = atlas.add_town(&format!("{row}/{column}"))?;
        for step in [(column > 0).then_some(1), (row > 0).then_some(SIDE)].into_iter().flatten() {
            atlas.add_road(town, town - step, random.u32(5..60))?;
        }
    }
    Shared::new_in(atlas, arena)
}

/// Dijkstra's algorithm, which leaves its answers in the towns.
#[kernel]
fn search(atlas: Shared<Atlas>, from: &str) -> Result<()> {
    let atlas = &mut *atlas.write()?;
    atlas.towns.iter_mut().for_each(|town| town.best = None);
    let start = atlas.find(from)?;
    let mut frontier = BinaryHeap::from([Reverse((0, start, start))]);
    while let Some(Reverse((minutes, here, before))) = frontier.pop() {
        let town = &mut atlas.towns[here];
        if town.best.is_none() {
            town.best = Some((minutes, before));
            frontier
                .extend(town.roads.iter().map(|&(to, more)| Reverse((minutes + more, to, here))));
        }
    }
    Ok(())
}

/// Adds a line of stations along the diagonal, each joined to a town.
#[kernel]
fn build_railway(atlas: Shared<Atlas>, spacing: usize) -> Result<()> {
    let (atlas, mut last) = (&mut *atlas.write()?, None);
    for place in (spacing..SIDE).step_by(spacing) {
        let town = atlas.find(&format!("{place}/{place}"))?;
        let station = atlas.add_town(&format!("station {place}"))?;
        atlas.add_road(town, station, 10)?;
        if let Some(last) = last.replace(station) {
            atlas.add_road(last, station, 45)?;
        }
    }
    Ok(())
}

/// The device searches, and the host reads what it wrote, in towns that the host may never have made.
fn cross_the_map(device: &Device, atlas: &Shared<Atlas>, way: &str) -> Result<()> {
    let start = Instant::now();
    device.run(search(atlas.clone(), "0/0"))??;
    let (elapsed, atlas) = (start.elapsed(), atlas.read()?);
    let (towns, end) = (&atlas.towns, atlas.find(&format!("{0}/{0}", SIDE - 1))?);
    let back = |&here: &usize| towns[here].best.map(|it| it.1).filter(|&before| before != here);
    let route: std::vec::Vec<_> = std::iter::successors(Some(end), back).collect();
    println!(
        "{way}: {} minutes through {} places, {} of them stations ({} searched in {elapsed:.1?})",
        towns[end].best.map_or(0, |best| best.0),
        route.len(),
        route.iter().filter(|&&it| towns[it].name.starts_with("station")).count(),
        towns.len(),
    );
    Ok(())
}

#[allow(unsafe_code)]
fn main() -> Result<()> {
    // SAFETY: the only device is this program, whose kernels are safe Rust.
    let heap = unsafe { Heap::open() }?;
    let (atlas, device) = (survey(heap.default_arena())?, Device::spawn()?);
    cross_the_map(&device, &atlas, "by road")?;
    device.run(build_railway(atlas.clone(), 20))??;
    cross_the_map(&device, &atlas, "with a railway")
}
