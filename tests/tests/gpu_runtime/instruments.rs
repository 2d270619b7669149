//! A program's own instrument, which observes all that the runtime runs.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use offlane_hsa::Grid;
use offlane_isa::{Context, Event, Hooks, Instrument, Observer, Position, Selector};
use offlane_tests::isolated;

use crate::Gpu;

static WAVES: AtomicU32 = AtomicU32::new(0);

struct WaveCount;

impl Instrument for WaveCount {
    fn selector(&self) -> Selector {
        |_| Hooks::NONE
    }

    fn observe(&self, _: &Position) -> Box<dyn Observer> {
        Box::new(Self)
    }
}

impl Observer for WaveCount {
    fn event(&mut self, _: &mut Context<'_>, event: Event) {
        WAVES.fetch_add((event == Event::Ended).into(), SeqCst);
    }
}

#[test]
fn an_added_instrument_sees_every_wave_of_every_dispatch() {
    isolated("OFFLANE_GPU_THREADS=3", || {
        offlane_gpu_runtime::add_instrument(Arc::new(WaveCount));
        let gpu = Gpu::new();
        let cells = gpu.zeros(3000);
        for (group, waves) in [(256, 47), (100, 47 + 60)] {
            gpu.run("visit", Grid::linear(3000, group), &[cells.address()]).unwrap();
            assert_eq!(WAVES.load(SeqCst), waves);
        }
    });
}
