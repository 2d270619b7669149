//! Aligns two DNA sequences as a wavefront of GPU tiles, and checks the score against a CPU task
//! that runs beside them.
//!
//! `cargo run --release --example align -- [LENGTH] [--dot]`

#![allow(unsafe_code)]

use std::time::Instant;

use atmi::{Graph, Launch, Place, Runtime};

// As in `kernels/align.cl`.
const TILE: usize = 128;
const MATCH: i32 = 2;
const MISMATCH: i32 = -1;
const GAP: i32 = -2;

/// The kernel counts in 32 bits, and the edges take memory by the square.
const LONGEST: usize = 100_000;

fn main() -> Result<(), atmi::BoxError> {
    let (flags, numbers): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|it| it == "--dot");
    let length = numbers.first().map_or(Some(2000), |number| number.parse().ok());
    let length = length.filter(|length| (1..=LONGEST).contains(length));
    run(length.ok_or(format!("give a length from 1 to {LONGEST}"))?, !flags.is_empty())
}

fn run(length: usize, only_draws: bool) -> Result<(), atmi::BoxError> {
    let (down, across) = relatives(length);
    let (height, width) = (down.len(), across.len());
    let (tiles_down, tiles_across) = (height.div_ceil(TILE), width.div_ceil(TILE));

    let runtime = Runtime::new()?;
    let kernel = runtime.load(include_bytes!("../kernels/align.hsaco"))?.kernel("align_tile")?;
    let memory = runtime.memory(Place::gpu(0))?;
    let (gpu_down, gpu_across) = (memory.upload(&down)?, memory.upload(&across)?);
    let rows = memory.upload(&edges(height, width))?;
    let columns = memory.upload(&edges(width, height))?;

    let (mut score, mut expected) = ([0], 0);
    let mut graph = Graph::new();
    graph.add("on the CPU", || expected = align(&down, &across));
    let mut tiles = Vec::new();
    for (y, x) in (0..tiles_down).flat_map(|y| (0..tiles_across).map(move |x| (y, x))) {
        let [height, width, tile_y, tile_x] = [height, width, y, x].map(|number| number as i32);
        // SAFETY: a tile writes its own two edges, and reads those of the tiles that precede it.
        let call = unsafe {
            kernel.call(
                Launch::linear(TILE as u32),
                &[&gpu_down, &height, &gpu_across, &width, &rows, &columns, &tile_y, &tile_x],
            )
        }?;
        let tile = graph.add(format!("tile {y}, {x}"), call);
        if y > 0 {
            graph.precede(tiles[tiles.len() - tiles_across], tile);
        }
        if x > 0 {
            graph.precede(tiles[tiles.len() - 1], tile);
        }
        tiles.push(tile);
    }
    let fetch = graph.add("fetch the score", || rows.read(rows.len() - 1, &mut score));
    graph.precede(tiles[tiles.len() - 1], fetch);
    if only_draws {
        print!("{}", graph.to_dot());
        return Ok(());
    }

    let start = Instant::now();
    runtime.run(&mut graph)?;
    drop(graph);
    let (count, time) = (tiles.len(), start.elapsed());
    println!("{height} by {width} letters, {count} tiles, {time:.1?}: the score is {}", score[0]);
    match score == [expected] {
        true => Ok(()),
        false => Err(format!("the CPU finds {expected}").into()),
    }
}

/// A random sequence, and a copy in which some letters are changed or doubled.
fn relatives(length: usize) -> (Vec<u8>, Vec<u8>) {
    let mut random = fastrand::Rng::with_seed(1);
    let first: Vec<_> = (0..length).map(|_| b"ACGT"[random.usize(..4)]).collect();
    let mutate = |&letter: &u8| match random.u8(..20) {
        0 => vec![letter; 2],
        1 => vec![b'A'],
        _ => vec![letter],
    };
    let second = first.iter().flat_map(mutate).collect();
    (first, second)
}

/// The edges between the tiles of one sequence, with the scores that are known at the start.
fn edges(cut: usize, along: usize) -> Vec<i32> {
    let edge = |edge: usize| (0..=along).map(move |at| GAP * (cut.min(edge * TILE) + at) as i32);
    (0..=cut.div_ceil(TILE)).flat_map(edge).collect()
}

fn align(down: &[u8], across: &[u8]) -> i32 {
    let mut row: Vec<_> = (0..=across.len() as i32).map(|x| GAP * x).collect();
    for letter in down {
        let mut diagonal = row[0];
        row[0] += GAP;
        for (x, other) in across.iter().enumerate() {
            let paired = diagonal + if letter == other { MATCH } else { MISMATCH };
            diagonal = row[x + 1];
            row[x + 1] = paired.max(row[x].max(diagonal) + GAP);
        }
    }
    row[across.len()]
}

#[test]
fn the_gpu_agrees_with_the_cpu_on_whole_and_ragged_tiles() {
    for length in [1, TILE - 1, TILE, TILE + 1, 1000] {
        run(length, false).unwrap();
    }
}
