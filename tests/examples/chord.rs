//! The layers together, in one task graph. A device process synthesises four notes in the shared heap,
//! the GPU mixes them into a chord, and the device listens to that.
//!
//! `OFFLANE_TRACE=chord.json cargo run --release --example chord`

#![allow(unsafe_code)]

use std::f32::consts::TAU;

use atmi::{BoxError, Graph, Launch, Runtime};
use myo_shim::{Heap, Ownership, Shared};
use offload_engine::{Device, kernel};

/// A second of sound.
const SAMPLES: usize = 96_000;

/// Each with its pitch in hertz, and its gain.
const NOTES: [(&str, u32, f32); 4] =
    [("A", 440, 0.4), ("C♯", 554, 0.3), ("E", 659, 0.2), ("G", 784, 0.1)];

type Sound = Shared<myo_shim::Vec<f32>>;

fn tone(pitch: u32) -> impl Iterator<Item = f32> {
    (0..SAMPLES)
        .map(move |at| (TAU * (at * pitch as usize % SAMPLES) as f32 / SAMPLES as f32).sin())
}

#[kernel]
fn synthesise(sound: Sound, pitch: u32) -> myo_shim::Result<()> {
    sound.write()?.iter_mut().zip(tone(pitch)).for_each(|(sample, value)| *sample = value);
    Ok(())
}

#[kernel]
fn loudness(sound: Sound, pitch: u32) -> myo_shim::Result<f32> {
    let sum: f32 = sound.read()?.iter().zip(tone(pitch)).map(|(one, other)| one * other).sum();
    Ok(2.0 * sum / SAMPLES as f32)
}

/// In an arena of its own, so that it is locked apart from the others.
fn silence(heap: Heap) -> myo_shim::Result<Sound> {
    let arena = heap.arena(Ownership::Ours)?;
    let mut samples = myo_shim::Vec::new_in(arena);
    (0..SAMPLES).try_for_each(|_| samples.push(0.0))?;
    Shared::new_in(samples, arena)
}

fn main() -> Result<(), BoxError> {
    // SAFETY: the only device is this program, whose kernels are safe Rust.
    let heap = unsafe { Heap::open() }?;
    let (device, runtime) = (&Device::spawn()?, Runtime::new()?);
    let saxpy = runtime.load(include_bytes!("../../atmi/kernels/saxpy.hsaco"))?.kernel("saxpy")?;
    let (chord, gpu_chord) = (&silence(heap)?, runtime.zeros::<f32>(SAMPLES)?);

    let mut heard = [0.0; NOTES.len()];
    let mut graph = Graph::new();
    let fetch = graph.add("fetch", || -> Result<(), BoxError> {
        let mut chord = chord.write()?;
        Ok(gpu_chord.with(|mixed| chord.copy_from_slice(mixed))?)
    });
    let mut last_mix = None;
    for ((name, pitch, gain), heard) in NOTES.into_iter().zip(&mut heard) {
        let (note, gpu_note) = (silence(heap)?, runtime.zeros::<f32>(SAMPLES)?);
        // SAFETY: each work-item has one sample of both, and the graph orders all who use them.
        let mix =
            unsafe { saxpy.call(Launch::linear(SAMPLES as u32), &[&gain, &gpu_note, &gpu_chord]) }?;
        let play = graph.add(format!("play {name}"), move || -> Result<(), BoxError> {
            device.run(synthesise(note.clone(), pitch))??;
            let note = note.read()?;
            Ok(gpu_note.with_mut(|samples| samples.copy_from_slice(&note))?)
        });
        let mix = graph.add(format!("mix {name}"), mix);
        let hear = graph.add(format!("hear {name}"), move || -> Result<(), BoxError> {
            *heard = device.run(loudness(chord.clone(), pitch))??;
            Ok(())
        });
        let in_turn = last_mix.replace(mix).map(|last| (last, mix));
        for (first, then) in [(play, mix), (mix, fetch), (fetch, hear)].into_iter().chain(in_turn) {
            graph.precede(first, then);
        }
    }
    runtime.run(&mut graph)?;
    drop(graph);

    for ((name, _, gain), heard) in NOTES.into_iter().zip(heard) {
        println!("{name} was mixed at {gain:.2}, and is heard at {heard:.2}");
    }
    Ok(())
}
